/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Arrays that grow. */
#ifndef PTB_LIB_ARRAY_H
#define PTB_LIB_ARRAY_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define PTB_HUGE_PAGE (2 << 20)

/* For fresh memory that will mostly be used.  Small pages cost ten times as much to fault in. */
static inline void ptb_prefer_huge_pages(void *memory, size_t size)
{
	size_t lead = (uintptr_t)memory % 4096;

	if (memory && size >= PTB_HUGE_PAGE)
		madvise((char *)memory - lead, lead + size, MADV_HUGEPAGE);
}

/* Makes room for @count items in *@array, a pointer to them.  On failure nothing changes. */
static inline bool ptb_reserve(void *array, size_t *capacity, size_t count, size_t item_size)
{
	size_t wanted = count + count / 2 + 8;
	void *items;

	if (count <= *capacity)
		return true;
	memcpy(&items, array, sizeof(items));
	items = reallocarray(items, wanted, item_size);
	if (!items)
		return false;
	ptb_prefer_huge_pages(items, wanted * item_size);
	memcpy(array, &items, sizeof(items));
	*capacity = wanted;
	return true;
}

#endif

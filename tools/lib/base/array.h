/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Arrays that grow. */
#ifndef PTB_LIB_ARRAY_H
#define PTB_LIB_ARRAY_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define PTB_HUGE_PAGE (2 << 20)

/* Zeroes that will mostly be used, for free().  Small pages cost ten times as much to fault in. */
static inline void *ptb_alloc_dense(size_t size)
{
	void *memory;

	if (size < PTB_HUGE_PAGE)
		return calloc(size, 1);
	size = roundup(size, PTB_HUGE_PAGE);
	if (posix_memalign(&memory, PTB_HUGE_PAGE, size))
		return NULL;
	madvise(memory, size, MADV_HUGEPAGE);
	return memset(memory, 0, size);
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
	memcpy(array, &items, sizeof(items));
	*capacity = wanted;
	return true;
}

#endif

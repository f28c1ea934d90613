// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The positions that paths leave from, in a hash table with linear probing. */
#include <stdlib.h>

#include "base/array.h"
#include "packing.h"

#define FIRST_SIZE 1024

static struct ptb_junction *slot_of(const struct ptb_junctions *junctions, u64 position)
{
	for (u32 i = ptb_mix(junctions->seed, position);; i++) {
		struct ptb_junction *slot = &junctions->slots[i & (junctions->size - 1)];

		if (!slot->nr_paths || slot->position == position)
			return slot;
	}
}

struct ptb_junction *ptb_junction_find(const struct ptb_junctions *junctions, u64 position)
{
	struct ptb_junction *slot = junctions->size ? slot_of(junctions, position) : NULL;

	return slot && slot->nr_paths ? slot : NULL;
}

void ptb_junction_expect(const struct ptb_junctions *junctions, u64 position)
{
	if (junctions->size)
		__builtin_prefetch(&junctions->slots[ptb_mix(junctions->seed, position) &
						     (junctions->size - 1)]);
}

static bool grow(struct ptb_junctions *junctions)
{
	struct ptb_junctions larger = {
		.size = 2 * junctions->size ?: FIRST_SIZE,
		.used = junctions->used,
		.seed = ptb_fresh_number(junctions),
	};

	larger.slots = ptb_alloc_dense(larger.size * sizeof(*larger.slots));
	if (!larger.slots)
		return false;
	for (u32 i = 0; i < junctions->size; i++) {
		if (junctions->slots[i].nr_paths)
			*slot_of(&larger, junctions->slots[i].position) = junctions->slots[i];
	}
	free(junctions->slots);
	*junctions = larger;
	return true;
}

struct ptb_junction *ptb_junction_add_path(struct ptb_junctions *junctions, u64 position)
{
	struct ptb_junction *slot;

	if (junctions->used >= junctions->size / 2 && !grow(junctions))
		return NULL;
	slot = slot_of(junctions, position);
	slot->position = position;
	junctions->used += !slot->nr_paths++;
	return slot;
}

void ptb_junctions_free(struct ptb_junctions *junctions)
{
	free(junctions->slots);
	*junctions = (struct ptb_junctions){};
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A path is known by its start and a 64-bit hash of its records, which are not kept: comparing
 * them would cost two more cache misses.  The hash has secret keys, so no trace can aim at it.
 * Two of the few paths from one start then agree far less often than memory fails.
 */
#include <stdlib.h>

#include "base/array.h"
#include "define.h"

#define FIRST_SLOTS 4096

struct ptb_path_slot {
	u64 hash;
	struct ptb_memo memo; /* none if the slot is free */
};

static bool grow_slots(struct ptb_definer *definer)
{
	u32 count = 2 * definer->nr_slots ?: FIRST_SLOTS;
	struct ptb_path_slot *slots = ptb_alloc_dense(count * sizeof(*slots));

	if (!slots)
		return false;
	for (u32 old = 0; old < definer->nr_slots; old++) {
		u32 i = definer->slots[old].hash;

		if (!definer->slots[old].memo.size)
			continue;
		while (slots[i & (count - 1)].memo.size)
			i++;
		slots[i & (count - 1)] = definer->slots[old];
	}
	free(definer->slots);
	definer->slots = slots;
	definer->nr_slots = count;
	return true;
}

static u64 hash_path(const struct ptb_definer *definer, u64 start, const u64 *records, u32 count)
{
	u64 hash = ptb_mix(definer->secrets[0], start);

	for (u32 i = 0; i < count; i++) {
		unsigned __int128 product =
			(unsigned __int128)(hash ^ records[i]) * definer->secrets[1];

		hash = product ^ product >> 64;
	}
	return hash;
}

u32 ptb_spot_at(struct ptb_definer *definer, u64 position)
{
	u32 next = definer->junctions.used + 1;
	struct ptb_junction *junction = ptb_junction_find(&definer->junctions, position);

	if (junction)
		return junction->exits;
	if (ptb_reserve(&definer->spots, &definer->max_spots, next + 1, sizeof(*definer->spots)))
		junction = ptb_junction_add_path(&definer->junctions, position);
	if (!junction) {
		definer->out_of_memory = true;
		return 0;
	}
	definer->spots[next] = (struct ptb_spot){ .position = position };
	junction->exits = next;
	return next;
}

static struct ptb_memo code_rank(u32 rank)
{
	u32 medium = rank - PTB_SHORT_RANKS, code = rank, size = 1;

	if (medium < PTB_MEDIUM_RANKS) {
		code = (PTB_SHORT_RANKS + (medium >> 8)) | (medium & U8_MAX) << 8;
		size = 2;
	} else if (rank >= PTB_SHORT_RANKS) {
		code = (PTB_LONG_RANK + (rank >> 16)) | (rank & U16_MAX) << 8;
		size = PTB_MAX_RANK_BYTES;
	}
	return (struct ptb_memo){ .code = code, .size = size };
}

/* Returns the position after the path. */
static u64 write_definition(struct ptb_definer *definer, u64 position, const u64 *records,
			    u32 count)
{
	bool moved = position != definer->defined_up_to;
	u8 *out = ptb_put_number(definer->out, 2 * count + moved);

	if (moved)
		out = ptb_put_difference(out, position - definer->defined_up_to);
	for (u32 i = 0; i < count; i++) {
		u64 surprise = PTB_RECORD_VALUE(records[i]) - ptb_guess_value(position, records[i]);

		out = ptb_put_number(out, (u16)records[i]);
		out = ptb_put_difference(out, sign_extend64(surprise, 47));
		position = ptb_position_after(position, records[i]);
	}
	definer->out = out;
	definer->defined_up_to = position;
	return position;
}

static noinline struct ptb_memo define_path(struct ptb_definer *definer, struct ptb_path_slot *slot,
					    u32 start, const u64 *records, u32 count)
{
	struct ptb_spot *spot = &definer->spots[start];
	struct ptb_memo memo = code_rank(spot->nr_paths++);

	memo.start = start;
	memo.end = ptb_spot_at(definer, write_definition(definer, spot->position, records, count));
	slot->memo = memo;
	definer->nr_records += count;
	if (++definer->nr_paths > definer->nr_slots / 2 && !grow_slots(definer))
		definer->out_of_memory = true;
	return memo;
}

struct ptb_memo ptb_memo_of(struct ptb_definer *definer, u32 start, const u64 *records, u32 count)
{
	u64 hash;

	if (definer->out_of_memory)
		return (struct ptb_memo){};
	hash = hash_path(definer, definer->spots[start].position, records, count);
	for (u32 i = hash;; i++) {
		struct ptb_path_slot *slot = &definer->slots[i & (definer->nr_slots - 1)];

		if (slot->hash == hash && slot->memo.start == start)
			return slot->memo;
		if (!slot->memo.size) {
			slot->hash = hash;
			return define_path(definer, slot, start, records, count);
		}
	}
}

void ptb_definer_expect(const struct ptb_definer *definer, u64 start, const u64 *records, u32 count)
{
	u64 hash = hash_path(definer, start, records, count);

	__builtin_prefetch(&definer->slots[hash & (definer->nr_slots - 1)]);
	ptb_junction_expect(&definer->junctions, PTB_RECORD_VALUE(records[count - 1]));
}

bool ptb_definer_init(struct ptb_definer *definer)
{
	definer->secrets[0] = ptb_fresh_number(definer);
	definer->secrets[1] = ptb_fresh_number(definer->secrets + 1) | BIT_ULL(63) | 1;
	return grow_slots(definer);
}

void ptb_definer_exit(struct ptb_definer *definer)
{
	ptb_junctions_free(&definer->junctions);
	free(definer->spots);
	free(definer->slots);
}

void ptb_definer_reset(struct ptb_definer *definer)
{
	ptb_junctions_free(&definer->junctions);
	memset(definer->slots, 0, definer->nr_slots * sizeof(*definer->slots));
	definer->nr_paths = 0;
	definer->nr_records = 0;
	definer->defined_up_to = 0;
}

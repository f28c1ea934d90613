// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A rank means something only at a position, which the previous path gives.  That
 * chain is what reading waits for, so each link of it is one load: the entry for a
 * path says where the paths that can follow it are listed.
 */
#include "base/array.h"
#include "decode/record.h"
#include "unpack.h"

/*
 * A path, in the list of those that leave a junction.  A list has room for a power
 * of two, and is copied when it is full.  The old one stays right as far as it goes,
 * so an exit that still points to it is corrected only when a rank lies beyond.
 */
struct ptb_path_exit {
	u32 next; /* the list for the path's end; 0, which is empty, until one is needed */
	u32 next_order : 5;
	u32 count : 7; /* of records; 0 in unused room */
	u32 has_gap : 1;
	u32 id : PTB_FILE_PATH_BITS;
};

static_assert(PTB_MAX_PATH_RECORDS < 1 << 7, "a count has to fit");

/* exits[0] is the empty list, and exits[ORIGIN] stands for the way to a chunk's address. */
#define ORIGIN 1

void ptb_unpacker_exit(struct ptb_unpacker *unpacker)
{
	ptb_dictionary_exit(&unpacker->dictionary);
	ptb_junctions_free(&unpacker->junctions);
	free(unpacker->exits);
	free(unpacker->pending);
}

void ptb_unpacker_reset(struct ptb_unpacker *unpacker)
{
	ptb_dictionary_reset(&unpacker->dictionary);
	ptb_junctions_free(&unpacker->junctions);
	unpacker->nr_exits = 0;
	unpacker->defined_up_to = 0;
	unpacker->nr_pending = 0;
	unpacker->definition_bytes = 0;
}

int ptb_unpacker_define(struct ptb_unpacker *unpacker, const u8 *definitions, size_t size)
{
	if (!size)
		return 0;
	unpacker->definition_bytes += size;
	if (unpacker->definition_bytes > PTB_MAX_DEFINITION_BYTES)
		return -EBADMSG;
	if (!ptb_reserve(&unpacker->pending, &unpacker->max_pending, unpacker->nr_pending + size,
			 1))
		return -ENOMEM;
	memcpy(unpacker->pending + unpacker->nr_pending, definitions, size);
	unpacker->nr_pending += size;
	return 0;
}

static bool add_exits(struct ptb_unpacker *unpacker, size_t count)
{
	if (!ptb_reserve(&unpacker->exits, &unpacker->max_exits, unpacker->nr_exits + count,
			 sizeof(*unpacker->exits)))
		return false;
	memset(unpacker->exits + unpacker->nr_exits, 0, count * sizeof(*unpacker->exits));
	unpacker->nr_exits += count;
	return true;
}

static int add_path(struct ptb_unpacker *unpacker, u64 start, const u64 *records, u32 count)
{
	struct ptb_dictionary *dictionary = &unpacker->dictionary;
	struct ptb_junction *junction;
	bool has_gap = false;
	u32 rank;
	int id;

	if (dictionary->nr_paths == PTB_MAX_FILE_PATHS ||
	    dictionary->nr_records + count > PTB_MAX_FILE_RECORDS)
		return -EBADMSG;
	id = ptb_dictionary_add(dictionary, start, records, count);
	junction = id < 0 ? NULL : ptb_junction_add_path(&unpacker->junctions, start);
	if (!junction)
		return -ENOMEM;

	rank = junction->nr_paths - 1;
	if (!(rank & (rank - 1))) {
		u32 list = unpacker->nr_exits;

		if (!add_exits(unpacker, 2 * rank ?: 1))
			return -ENOMEM;
		memcpy(unpacker->exits + list, unpacker->exits + junction->exits,
		       rank * sizeof(*unpacker->exits));
		junction->exits = list;
	}
	for (u32 i = 0; i < count; i++)
		has_gap |= ptb_is_gap(records[i]);
	unpacker->exits[junction->exits + rank] =
		(struct ptb_path_exit){ .count = count, .has_gap = has_gap, .id = id };
	return 0;
}

/* Points exits[@from] to the current list for its end.  Returns false if that lacks @rank. */
static noinline bool correct_exit(struct ptb_unpacker *unpacker, u32 from, u32 rank, u64 address)
{
	struct ptb_path_exit *exit = &unpacker->exits[from];
	const struct ptb_junction *junction;
	u64 position = address;

	if (from != ORIGIN) {
		const struct ptb_path *path = &unpacker->dictionary.paths[exit->id];

		position = path->start;
		for (u32 i = 0; i < path->count; i++)
			position = ptb_position_after(
				position, unpacker->dictionary.records[path->first + i]);
	}
	junction = ptb_junction_find(&unpacker->junctions, position);
	if (!junction || rank >= junction->nr_paths)
		return false;
	exit->next = junction->exits;
	exit->next_order = __fls(2 * junction->nr_paths - 1);
	return true;
}

static inline bool leads_to(const struct ptb_path_exit *exits, struct ptb_path_exit from, u32 rank)
{
	return !(rank >> from.next_order) && exits[from.next + rank].count;
}

static int get_path(struct ptb_unpacker *unpacker, struct ptb_path_code *code)
{
	u64 records[PTB_MAX_PATH_RECORDS], head = ptb_get_number(code), count = head / 2;
	u64 start = unpacker->defined_up_to + (head % 2 ? ptb_get_difference(code) : 0);
	u64 position = start;

	if (!count || count > ARRAY_SIZE(records))
		return -EBADMSG;
	for (u32 i = 0; i < count; i++) {
		u64 record = (u16)ptb_get_number(code);

		record |= (ptb_guess_value(position, record) + ptb_get_difference(code))
			  << PTB_VALUE_SHIFT;
		position = ptb_position_after(position, record);
		records[i] = record;
	}
	unpacker->defined_up_to = position;
	return add_path(unpacker, start, records, count);
}

static int work_out_definitions(struct ptb_unpacker *unpacker)
{
	struct ptb_path_code code = { .next = unpacker->pending };
	int ret = 0;

	if (!unpacker->nr_exits && !add_exits(unpacker, ORIGIN + 1))
		return -ENOMEM;
	if (!unpacker->nr_pending)
		return 0;
	code.end = code.next + unpacker->nr_pending;
	unpacker->nr_pending = 0;
	while (!ret && code.next != code.end)
		ret = get_path(unpacker, &code);
	return code.overrun ? -EBADMSG : ret;
}

/* One size of rank is as likely as the other in an interpreter, so neither is a branch. */
static __always_inline u32 get_rank(struct ptb_path_code *code)
{
	const u8 *next = code->next;
	u32 rank = *next, is_medium = rank >= PTB_SHORT_RANKS;

	if (likely(code->end - next >= 2 && rank < PTB_LONG_RANK)) {
		code->next += 1 + is_medium;
		return rank + (((rank - PTB_SHORT_RANKS) * 0xff + next[1]) & -is_medium);
	}
	code->next++;
	code->overrun |= is_medium && code->end - next < PTB_MAX_RANK_BYTES;
	if (!is_medium || code->overrun)
		return rank;
	code->next += sizeof(u16);
	return (rank - PTB_LONG_RANK) << 16 | ptb_load16(next + 1);
}

int ptb_unpack_steps(struct ptb_unpacker *unpacker, struct ptb_path_code ranks,
		     struct ptb_path_code times, u64 duration, struct ptb_lazy_chunk *lazy)
{
	struct ptb_chunk_facts facts = { .duration = duration };
	u32 *out = lazy->steps, *out_end = out + ARRAY_SIZE(lazy->steps);
	u32 at = ORIGIN, nr_times = 0, nr_records = 0;
	int ret = work_out_definitions(unpacker);
	const struct ptb_path_exit *exits = unpacker->exits;
	struct ptb_path_exit taken = {};
	u64 time = 0, advance = 0;

	if (ret)
		return ret;
	for (;;) {
		bool timed = times.next != times.end;
		u64 room = out_end - out, count = timed ? ptb_get_number(&times) : room;

		if (timed && count >= room)
			return -EBADMSG;
		for (; count && ranks.next != ranks.end; count--) {
			u32 rank = get_rank(&ranks), from = at;

			at = taken.next + rank;
			if (unlikely(!leads_to(exits, taken, rank))) {
				if (!correct_exit(unpacker, from, rank, lazy->chunk.address))
					return -EBADMSG;
				at = exits[from].next + rank;
			}
			taken = exits[at];
			*out++ = taken.id;
			nr_records += taken.count;
			facts.has_gap |= taken.has_gap;
		}
		if (!timed)
			break;
		advance += ptb_get_difference(&times);
		time += advance;
		lazy->literals[nr_times] = ptb_event_record(PTB_EVENT_TIME, 0, time);
		*out++ = PTB_STEP_LITERAL | nr_times++;
	}

	if (ranks.next != ranks.end || ranks.overrun || times.overrun ||
	    nr_records + nr_times != ptb_chunk_records(&lazy->chunk))
		return -EBADMSG;
	ptb_lazy_chunk_bind(lazy, out - lazy->steps, facts, &unpacker->dictionary);
	return 0;
}

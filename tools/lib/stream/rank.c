// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A chunk comes as records, which are cut into paths here; as a reader's steps; or as a
 * decoder's.  The last two have numbers for their paths, under which a memo is kept.
 * A step then costs one load, so that writing keeps up with decoding.
 */
#include <sys/param.h>

#include "base/array.h"
#include "decode/record.h"
#include "rank.h"

/* Longer paths save steps, but there are ever more of them. */
#define MIN_CUT_RECORDS 6
#define MAX_CUT_RECORDS 16

/* The memos for one numbering of paths. */
struct ptb_memos {
	struct ptb_memo *items;
	size_t count, capacity;
	size_t first_new; /* with the chunk in hand */
	u64 generation;
};

/* Returns where the next code goes.  It writes over a few bytes more. */
static __always_inline u8 *put_code(u8 *out, struct ptb_memo memo)
{
	memcpy(out, &memo, sizeof(u32));
	return out + memo.size;
}

/*
 * Whether a reader that wants only later times needs @record all the same: it
 * changes the state of its thread, or keeps a time out of the chunk's summary.
 */
static bool is_lasting(struct ptb_ranker *ranker, u64 record, bool last)
{
	if (ptb_is_event(record, PTB_EVENT_MODE)) {
		ranker->other_modes |= PTB_RECORD_VALUE(record) != 64;
		return ranker->other_modes;
	}
	return ptb_is_event(record, PTB_EVENT_TSX) || ptb_is_event(record, PTB_EVENT_TIME) ||
	       (last && ptb_is_event(record, PTB_EVENT_HIGH));
}

/* Returns the path's memo; or none if it has events that each chunk has to see. */
static __always_inline struct ptb_memo put_path(struct ptb_ranker *ranker, const u64 *records,
						u32 count, bool only_branches)
{
	struct ptb_memo memo = ptb_memo_of(&ranker->definer, ranker->spot, records, count);

	ranker->out = put_code(ranker->out, memo);
	ranker->spot = memo.end;
	ranker->times.nr_steps++;
	for (u32 i = 0; i < count && !only_branches; i++) {
		if (PTB_RECORD_KIND(records[i]) == PTB_EVENT &&
		    PTB_RECORD_TYPE(records[i]) != PTB_EVENT_CAUSE) {
			ranker->lasting |= is_lasting(ranker, records[i], i == count - 1);
			memo = (struct ptb_memo){};
		}
	}
	return memo;
}

static inline bool is_time(u64 record)
{
	return (u16)record == (PTB_EVENT_TIME << 4 | PTB_EVENT);
}

static __always_inline void put_time(struct ptb_time_code *times, s64 time)
{
	s64 advance = time - times->time;
	u8 *out = ptb_put_number(times->end, times->nr_steps);

	times->end = ptb_put_difference(out, advance - times->advance);
	times->nr_steps = 0;
	times->time = time;
	times->advance = advance;
	times->latest = MAX(times->latest, time);
}

static inline bool turns_back(u64 position, u64 record)
{
	return PTB_RECORD_KIND(record) == PTB_RET ||
	       (PTB_RECORD_KIND(record) != PTB_CALL && PTB_RECORD_VALUE(record) <= position);
}

/*
 * A path ends where the code returns or loops.  That depends on the records alone,
 * so after a time has cut one short, the same code soon gives the same paths again.
 */
void ptb_rank_records(struct ptb_ranker *ranker, const struct ptb_chunk *chunk)
{
	const u64 *next = chunk->records, *end = next + ptb_chunk_records(chunk);
	u64 position = chunk->address;

	while (next != end) {
		const u64 *first = next, *limit = first + MIN(end - first, MAX_CUT_RECORDS);
		u64 record;

		if (is_time(*next)) {
			put_time(&ranker->times, PTB_RECORD_VALUE(*next++));
			continue;
		}
		do {
			record = *next++;
			if (PTB_RECORD_KIND(record) > PTB_RET ||
			    (next - first >= MIN_CUT_RECORDS && turns_back(position, record)))
				break;
			position = PTB_RECORD_VALUE(record);
		} while (next != limit && !is_time(*next));
		position = ptb_position_after(position, record);
		put_path(ranker, first, next - first, PTB_RECORD_KIND(record) != PTB_EVENT);
	}
}

/* Room for the memos of @count paths, from source number @source.  NULL without memory. */
static struct ptb_memos *prepare_memos(struct ptb_ranker *ranker, size_t source, u64 generation,
				       size_t count)
{
	struct ptb_memos *memos;

	if (!ptb_reserve(&ranker->memos, &ranker->max_memos, source + 1, sizeof(*memos)))
		return NULL;
	while (ranker->nr_memos <= source)
		ranker->memos[ranker->nr_memos++] = (struct ptb_memos){};
	memos = &ranker->memos[source];
	if (memos->generation != generation)
		memos->count = 0;
	memos->generation = generation;
	if (!ptb_reserve(&memos->items, &memos->capacity, count + 1, sizeof(*memos->items)))
		return NULL;
	memos->first_new = memos->count;
	while (memos->count < count)
		memos->items[memos->count++] = (struct ptb_memo){};
	return memos;
}

/* Puts a record that is in no path. */
static void put_literal(struct ptb_ranker *ranker, u64 record)
{
	if (is_time(record))
		put_time(&ranker->times, PTB_RECORD_VALUE(record));
	else
		put_path(ranker, &record, 1, false);
}

/*
 * Puts the steps from @next on that have a memo, and returns the first other.  The steps
 * are a decoder's if @decoded, and else a reader's.
 */
static __always_inline const u32 *put_known_steps(struct ptb_ranker *ranker, const u32 *next,
						  const u32 *end, const struct ptb_memo *memos,
						  size_t nr_memos, bool decoded)
{
	const u32 *first = next;
	u8 *out = ranker->out;
	u32 spot = ranker->spot;

	for (; next != end; next++) {
		/* A step of another kind gets a number beyond all paths. */
		u32 step = decoded ? *next - PTB_STEP_PATH : *next;
		u32 number = decoded ? step >> 4 | step << 28 : step;
		struct ptb_memo memo;

		if (unlikely(number >= nr_memos))
			break;
		memo = memos[number];
		if (unlikely(memo.start != spot))
			break;
		out = put_code(out, memo);
		spot = memo.end;
	}
	ranker->times.nr_steps += next - first;
	ranker->out = out;
	ranker->spot = spot;
	return next;
}

int ptb_rank_steps(struct ptb_ranker *ranker, const struct ptb_steps *steps)
{
	struct ptb_memos *memos = prepare_memos(ranker, 0, steps->generation, steps->nr_paths);
	const u32 *next = steps->steps, *end = next + steps->count;

	while (memos) {
		const struct ptb_path *path;
		u32 step;

		next = put_known_steps(ranker, next, end, memos->items, steps->nr_paths, false);
		if (next == end)
			return 0;
		step = *next++;
		if (step & PTB_STEP_LITERAL) {
			put_literal(ranker, steps->literals[step & ~PTB_STEP_LITERAL]);
			continue;
		}
		path = &steps->paths[step];
		memos->items[step] =
			put_path(ranker, steps->records + path->first, path->count, path->plain);
	}
	return -ENOMEM;
}

/* A decoder's chunk on its way into the block. */
struct decoded {
	const struct ptb_dictionary *dictionary;
	const struct ptb_numbering *numbering;
	struct ptb_memo *memos;
	const u32 *next, *end;
	const u64 *stamp; /* above the next */
	/*
	 * The number of records is not checked, which would take a second load for each step.  A
	 * reader does that.  Here it is enough that those which are defined stay within the limit.
	 */
	int room;
};

/* A decoder tells its paths just before they are taken.  Their cache misses can thus overlap. */
static void expect_paths(const struct ptb_ranker *ranker, const struct decoded *in, size_t first)
{
	for (size_t i = first; i < in->numbering->nr_aliases; i++) {
		struct ptb_alias alias = in->numbering->aliases[i];
		const struct ptb_path *path;

		if (!alias.count)
			continue;
		path = &in->dictionary->paths[alias.id];
		ptb_definer_expect(&ranker->definer, path->start,
				   in->dictionary->records + path->first, path->count);
	}
}

/* Apart from its caller, so that the loop has all the registers. */
static noinline const u32 *put_known_decoded(struct ptb_ranker *ranker, const struct decoded *in)
{
	return put_known_steps(ranker, in->next, in->end, in->memos, in->numbering->nr_aliases,
			       true);
}

/* Puts the steps up to one that is no path.  Returns false if a path is wrong. */
static bool put_decoded_paths(struct ptb_ranker *ranker, struct decoded *in)
{
	for (;;) {
		const struct ptb_path *path;
		struct ptb_alias alias;
		u32 number;

		in->next = put_known_decoded(ranker, in);
		if (in->next == in->end || PTB_RECORD_KIND(*in->next) != PTB_STEP_PATH)
			return true;
		number = PTB_STEP_VALUE(*in->next++);
		if (number >= in->numbering->nr_aliases)
			return false;
		alias = in->numbering->aliases[number];
		in->room -= alias.count;
		if (!alias.count || in->room < 0)
			return false;
		path = &in->dictionary->paths[alias.id];
		in->memos[number] = put_path(ranker, in->dictionary->records + path->first,
					     path->count, path->plain);
	}
}

/* Puts the stamps among the paths that were just put, at the indexes from @first to @last. */
static bool put_stamps(struct ptb_ranker *ranker, struct decoded *in, u32 first, u32 last)
{
	struct ptb_time_code times = ranker->times;
	const u64 *stamp = in->stamp;

	times.nr_steps -= last - first;
	/* One with PTB_STAMP_HIGH is beyond any index, and so is never put. */
	for (; stamp != (const u64 *)in->end && (u16)stamp[-1] <= last; stamp--) {
		if ((u16)stamp[-1] < first)
			return false;
		times.nr_steps += (u16)stamp[-1] - first;
		first = (u16)stamp[-1];
		put_time(&times, PTB_RECORD_VALUE(stamp[-1]));
	}
	times.nr_steps += last - first;
	ranker->times = times;
	in->stamp = stamp;
	return true;
}

int ptb_rank_decoded(struct ptb_ranker *ranker, const struct ptb_path_chunk *chunk,
		     const struct ptb_translator *translator)
{
	struct decoded in = {
		.dictionary = &translator->dictionary,
		.numbering = ptb_numbering_of(translator, chunk),
		.next = chunk->steps,
		.end = ptb_steps_end(chunk),
		.stamp = (const void *)chunk + chunk->frame.size,
		.room = PTB_MAX_RECORDS,
	};
	const struct ptb_memos *memos;

	if (!in.numbering)
		return -ENOENT;
	memos = prepare_memos(ranker, 1 + chunk->dictionary, in.numbering->starts,
			      in.numbering->nr_aliases);
	if (!memos)
		return -ENOMEM;
	in.memos = memos->items;
	expect_paths(ranker, &in, memos->first_new);
	for (;;) {
		u32 first = in.next - chunk->steps, step;

		if (!put_decoded_paths(ranker, &in) ||
		    !put_stamps(ranker, &in, first, in.next - chunk->steps))
			return -ENOENT;
		if (in.next == in.end)
			return in.stamp == (const u64 *)in.end ? 0 : -ENOENT;
		step = *in.next++;
		if (PTB_RECORD_KIND(step) == PTB_STEP_PAD)
			continue;
		if (in.next == in.end || --in.room < 0)
			return -ENOENT;
		put_literal(ranker, step | (u64)*in.next++ << 32);
	}
}

void ptb_rank_begin(struct ptb_ranker *ranker, u64 address, u8 *ranks, u8 *times)
{
	ranker->out = ranks;
	ranker->spot = ptb_spot_at(&ranker->definer, address);
	ranker->times = (struct ptb_time_code){ .end = times };
	ranker->lasting = false;
}

void ptb_ranker_reset(struct ptb_ranker *ranker)
{
	ptb_definer_reset(&ranker->definer);
	for (size_t i = 0; i < ranker->nr_memos; i++)
		ranker->memos[i].count = 0;
}

void ptb_ranker_exit(struct ptb_ranker *ranker)
{
	ptb_definer_exit(&ranker->definer);
	for (size_t i = 0; i < ranker->nr_memos; i++)
		free(ranker->memos[i].items);
	free(ranker->memos);
}

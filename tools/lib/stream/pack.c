// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A chunk comes as records, which are cut into paths here; as a reader's steps; or as a
 * decoder's.  The last two have numbers for their paths, under which a memo is kept.
 * A step then costs one load, so that writing keeps up with decoding.
 */
#include <sys/param.h>
#include <zlib.h>

#include "base/array.h"
#include "decode/record.h"
#include "define.h"
#include "pack.h"

/* Longer paths save steps, but there are ever more of them. */
#define MIN_CUT_RECORDS 6
#define MAX_CUT_RECORDS 16

#define MAX_STEPS (PTB_MAX_FRAME / sizeof(u32))
#define MAX_TIME_BYTES 12

static_assert(PTB_FULL_BLOCK + 2 * PTB_MAX_RECORDS * PTB_MAX_RECORD_DEFINITION +
			      MAX_STEPS * MAX_TIME_BYTES <
		      PTB_MAX_FILE_BLOCK,
	      "one more frame has to fit");

/* The memos for one numbering of paths. */
struct memos {
	struct ptb_memo *items;
	size_t count, capacity;
	size_t first_new; /* with the chunk in hand */
	u64 generation;
};

/* The times of a chunk so far. */
struct timeline {
	u8 *end;      /* of their codes */
	u32 nr_steps; /* since the last one */
	s64 time, advance, latest;
};

struct ptb_packer {
	struct ptb_definer definer;
	size_t definition_bytes; /* since the last reset */

	struct memos *memos; /* the first for a reader's steps, and then by decoder */
	size_t nr_memos, max_memos;

	/* The chunk in hand. */
	u32 spot;
	struct timeline timeline;
	bool lasting; /* it matters beyond its last time */
	u8 *first_rank, *first_definition;

	bool other_modes; /* some code has not been 64-bit */
	u32 header_checksum;
	struct ptb_file_block head;
	struct ptb_chunk_summary last_chunk;
	struct ptb_thread last_thread;
	u8 *index_end, *steps_end;
	u8 times[MAX_STEPS * MAX_TIME_BYTES];
	u8 front[PTB_MAX_FILE_BLOCK];
	u8 definitions[PTB_MAX_FILE_BLOCK];
	u8 steps[PTB_MAX_FILE_BLOCK];
};

/* Also makes @last a copy of @item. */
static u8 *put_changes(u8 *out, u8 tag, const void *item, void *last, size_t size)
{
	u8 *next = out + 1 + sizeof(u16);
	u16 changed = 0;

	for (size_t at = 0; at < size; at += sizeof(u32)) {
		s32 difference = ptb_load32(item + at) - ptb_load32(last + at);

		if (difference) {
			changed |= BIT(at / sizeof(u32));
			next = ptb_put_difference(next, difference);
		}
	}
	*out = tag;
	memcpy(out + 1, &changed, sizeof(changed));
	memcpy(last, item, size);
	return next;
}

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
static bool is_lasting(struct ptb_packer *packer, u64 record, bool last)
{
	if (ptb_is_event(record, PTB_EVENT_MODE)) {
		packer->other_modes |= PTB_RECORD_VALUE(record) != 64;
		return packer->other_modes;
	}
	return ptb_is_event(record, PTB_EVENT_TSX) || ptb_is_event(record, PTB_EVENT_TIME) ||
	       (last && ptb_is_event(record, PTB_EVENT_HIGH));
}

/* Returns the path's memo; or none if it has events that each chunk has to see. */
static __always_inline struct ptb_memo put_path(struct ptb_packer *packer, const u64 *records,
						u32 count, bool only_branches)
{
	struct ptb_memo memo = ptb_memo_of(&packer->definer, packer->spot, records, count);

	packer->steps_end = put_code(packer->steps_end, memo);
	packer->spot = memo.end;
	packer->timeline.nr_steps++;
	for (u32 i = 0; i < count && !only_branches; i++) {
		if (PTB_RECORD_KIND(records[i]) == PTB_EVENT &&
		    PTB_RECORD_TYPE(records[i]) != PTB_EVENT_CAUSE) {
			packer->lasting |= is_lasting(packer, records[i], i == count - 1);
			memo = (struct ptb_memo){};
		}
	}
	return memo;
}

static inline bool is_time(u64 record)
{
	return (u16)record == (PTB_EVENT_TIME << 4 | PTB_EVENT);
}

static __always_inline void put_time(struct timeline *timeline, s64 time)
{
	s64 advance = time - timeline->time;
	u8 *out = ptb_put_number(timeline->end, timeline->nr_steps);

	timeline->end = ptb_put_difference(out, advance - timeline->advance);
	timeline->nr_steps = 0;
	timeline->time = time;
	timeline->advance = advance;
	timeline->latest = MAX(timeline->latest, time);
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
static void put_records(struct ptb_packer *packer, const struct ptb_chunk *chunk)
{
	const u64 *next = chunk->records, *end = next + ptb_chunk_records(chunk);
	u64 position = chunk->address;

	while (next != end) {
		const u64 *first = next, *limit = first + MIN(end - first, MAX_CUT_RECORDS);
		u64 record;

		if (is_time(*next)) {
			put_time(&packer->timeline, PTB_RECORD_VALUE(*next++));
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
		put_path(packer, first, next - first, PTB_RECORD_KIND(record) != PTB_EVENT);
	}
}

/* Room for the memos of @count paths, from source number @source.  NULL without memory. */
static struct memos *prepare_memos(struct ptb_packer *packer, size_t source, u64 generation,
				   size_t count)
{
	struct memos *memos;

	if (!ptb_reserve(&packer->memos, &packer->max_memos, source + 1, sizeof(*memos)))
		return NULL;
	while (packer->nr_memos <= source)
		packer->memos[packer->nr_memos++] = (struct memos){};
	memos = &packer->memos[source];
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
static void put_literal(struct ptb_packer *packer, u64 record)
{
	if (is_time(record))
		put_time(&packer->timeline, PTB_RECORD_VALUE(record));
	else
		put_path(packer, &record, 1, false);
}

/*
 * Puts the steps from @next on that have a memo, and returns the first other.  The steps
 * are a decoder's if @decoded, and else a reader's.
 */
static __always_inline const u32 *put_known_steps(struct ptb_packer *packer, const u32 *next,
						  const u32 *end, const struct ptb_memo *memos,
						  size_t nr_memos, bool decoded)
{
	const u32 *first = next;
	u8 *out = packer->steps_end;
	u32 spot = packer->spot;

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
	packer->timeline.nr_steps += next - first;
	packer->steps_end = out;
	packer->spot = spot;
	return next;
}

static int put_steps(struct ptb_packer *packer, const struct ptb_steps *steps)
{
	struct memos *memos = prepare_memos(packer, 0, steps->generation, steps->nr_paths);
	const u32 *next = steps->steps, *end = next + steps->count;

	while (memos) {
		const struct ptb_path *path;
		u32 step;

		next = put_known_steps(packer, next, end, memos->items, steps->nr_paths, false);
		if (next == end)
			return 0;
		step = *next++;
		if (step & PTB_STEP_LITERAL) {
			put_literal(packer, steps->literals[step & ~PTB_STEP_LITERAL]);
			continue;
		}
		path = &steps->paths[step];
		memos->items[step] =
			put_path(packer, steps->records + path->first, path->count, path->plain);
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
static void expect_paths(const struct ptb_packer *packer, const struct decoded *in, size_t first)
{
	for (size_t i = first; i < in->numbering->nr_aliases; i++) {
		struct ptb_alias alias = in->numbering->aliases[i];
		const struct ptb_path *path;

		if (!alias.count)
			continue;
		path = &in->dictionary->paths[alias.id];
		ptb_definer_expect(&packer->definer, path->start,
				   in->dictionary->records + path->first, path->count);
	}
}

/* Apart from its caller, so that the loop has all the registers. */
static noinline const u32 *put_known_decoded(struct ptb_packer *packer, const struct decoded *in)
{
	return put_known_steps(packer, in->next, in->end, in->memos, in->numbering->nr_aliases,
			       true);
}

/* Puts the steps up to one that is no path.  Returns false if a path is wrong. */
static bool put_decoded_paths(struct ptb_packer *packer, struct decoded *in)
{
	for (;;) {
		const struct ptb_path *path;
		struct ptb_alias alias;
		u32 number;

		in->next = put_known_decoded(packer, in);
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
		in->memos[number] = put_path(packer, in->dictionary->records + path->first,
					     path->count, path->plain);
	}
}

/* Puts the stamps among the paths that were just put, at the indexes from @first to @last. */
static bool put_stamps(struct ptb_packer *packer, struct decoded *in, u32 first, u32 last)
{
	struct timeline timeline = packer->timeline;
	const u64 *stamp = in->stamp;

	timeline.nr_steps -= last - first;
	/* One with PTB_STAMP_HIGH is beyond any index, and so is never put. */
	for (; stamp != (const u64 *)in->end && (u16)stamp[-1] <= last; stamp--) {
		if ((u16)stamp[-1] < first)
			return false;
		timeline.nr_steps += (u16)stamp[-1] - first;
		first = (u16)stamp[-1];
		put_time(&timeline, PTB_RECORD_VALUE(stamp[-1]));
	}
	timeline.nr_steps += last - first;
	packer->timeline = timeline;
	in->stamp = stamp;
	return true;
}

static int put_decoded_steps(struct ptb_packer *packer, const struct ptb_path_chunk *chunk,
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
	const struct memos *memos;

	if (!in.numbering)
		return -ENOENT;
	memos = prepare_memos(packer, 1 + chunk->dictionary, in.numbering->starts,
			      in.numbering->nr_aliases);
	if (!memos)
		return -ENOMEM;
	in.memos = memos->items;
	expect_paths(packer, &in, memos->first_new);
	for (;;) {
		u32 first = in.next - chunk->steps, step;

		if (!put_decoded_paths(packer, &in) ||
		    !put_stamps(packer, &in, first, in.next - chunk->steps))
			return -ENOENT;
		if (in.next == in.end)
			return in.stamp == (const u64 *)in.end ? 0 : -ENOENT;
		step = *in.next++;
		if (PTB_RECORD_KIND(step) == PTB_STEP_PAD)
			continue;
		if (in.next == in.end || --in.room < 0)
			return -ENOENT;
		put_literal(packer, step | (u64)*in.next++ << 32);
	}
}

static void begin_chunk(struct ptb_packer *packer, u64 address)
{
	packer->spot = ptb_spot_at(&packer->definer, address);
	packer->timeline = (struct timeline){ .end = packer->times };
	packer->lasting = false;
	packer->first_rank = packer->steps_end;
	packer->first_definition = packer->definer.out;
}

/* @result is that of putting the chunk's steps. */
static int end_chunk(struct ptb_packer *packer, const struct ptb_chunk *head, int result)
{
	struct ptb_chunk_summary summary;

	if (packer->definer.out_of_memory) {
		packer->definer.out = packer->first_definition;
		result = -ENOMEM;
	}
	if (result) {
		packer->steps_end = packer->first_rank;
		return result;
	}
	memcpy(summary.head, head, sizeof(summary.head));
	summary.duration = packer->lasting ? U64_MAX : (u64)packer->timeline.latest;
	summary.ranks_size = packer->steps_end - packer->first_rank;
	summary.times_size = packer->timeline.end - packer->times;
	packer->steps_end = mempcpy(packer->steps_end, packer->times, summary.times_size);
	packer->index_end = put_changes(packer->index_end, PTB_TAG_CHUNK, &summary,
					&packer->last_chunk, sizeof(summary));
	return 0;
}

int ptb_packer_add_decoded(struct ptb_packer *packer, const struct ptb_path_chunk *chunk,
			   const struct ptb_translator *translator)
{
	struct ptb_chunk head;

	if (!ptb_path_chunk_head(chunk, &head))
		return -ENOENT;
	begin_chunk(packer, head.address);
	return end_chunk(packer, &head, put_decoded_steps(packer, chunk, translator));
}

static int put_chunk(struct ptb_packer *packer, const struct ptb_chunk *chunk,
		     const struct ptb_steps *steps)
{
	begin_chunk(packer, chunk->address);
	if (!steps)
		put_records(packer, chunk);
	return end_chunk(packer, chunk, steps ? put_steps(packer, steps) : 0);
}

int ptb_packer_add(struct ptb_packer *packer, const struct ptb_frame *frame,
		   const struct ptb_steps *steps)
{
	if (frame->type == PTB_FRAME_CHUNK)
		return put_chunk(packer, (const struct ptb_chunk *)frame, steps);
	if (frame->type == PTB_FRAME_THREAD && frame->size == sizeof(packer->last_thread))
		packer->index_end = put_changes(packer->index_end, PTB_TAG_THREAD, frame,
						&packer->last_thread, frame->size);
	else
		packer->index_end = mempcpy(packer->index_end, frame, frame->size);
	return 0;
}

/*
 * Whether the next chunk could pass a limit.  Each of its records may be in a new path, and
 * in a second one if it is first tried as a decoder's steps.
 */
static bool needs_reset(const struct ptb_packer *packer)
{
	const struct ptb_definer *definer = &packer->definer;

	return definer->nr_paths > PTB_MAX_FILE_PATHS - 2 * PTB_MAX_RECORDS ||
	       definer->nr_records > PTB_MAX_FILE_RECORDS - 2 * PTB_MAX_RECORDS ||
	       definer->junctions.used >= BIT(PTB_SPOT_BITS) - 2 * (PTB_MAX_RECORDS + 1) ||
	       packer->definition_bytes + (packer->definer.out - packer->definitions) >
		       PTB_MAX_DEFINITION_BYTES - 2 * PTB_MAX_RECORD_DEFINITION * PTB_MAX_RECORDS;
}

size_t ptb_packer_size(const struct ptb_packer *packer)
{
	if (needs_reset(packer))
		return PTB_FULL_BLOCK;
	return (packer->index_end - packer->front - sizeof(packer->head)) +
	       (packer->definer.out - packer->definitions) + (packer->steps_end - packer->steps);
}

static void begin_block(struct ptb_packer *packer, u32 number)
{
	packer->head = (struct ptb_file_block){ .magic = PTB_FILE_BLOCK_MAGIC, .number = number };
	packer->index_end = packer->front + sizeof(packer->head);
	packer->definer.out = packer->definitions;
	packer->steps_end = packer->steps;
	if (!needs_reset(packer))
		return;

	packer->head.flags = PTB_FILE_BLOCK_RESET;
	ptb_definer_reset(&packer->definer);
	packer->definition_bytes = 0;
	for (size_t i = 0; i < packer->nr_memos; i++)
		packer->memos[i].count = 0;
}

struct ptb_packed ptb_packer_take(struct ptb_packer *packer)
{
	struct ptb_file_block head = packer->head;
	u8 *index = packer->front + sizeof(head);

	head.index_size = packer->index_end - index;
	head.paths_size = packer->definer.out - packer->definitions;
	head.steps_size = packer->steps_end - packer->steps;
	memcpy(packer->index_end, packer->definitions, head.paths_size);
	packer->definition_bytes += head.paths_size;
	head.front_checksum = crc32(0, index, head.index_size + head.paths_size);
	head.steps_checksum = crc32(0, packer->steps, head.steps_size);
	head.head_checksum = crc32(packer->header_checksum, (const u8 *)&head,
				   offsetof(struct ptb_file_block, head_checksum));
	memcpy(packer->front, &head, sizeof(head));

	begin_block(packer, head.number + 1);
	return (struct ptb_packed){ packer->front, sizeof(head) + head.index_size + head.paths_size,
				    packer->steps, head.steps_size };
}

struct ptb_packer *ptb_packer_new(const struct ptb_header *header)
{
	struct ptb_packer *packer = calloc(1, sizeof(*packer));

	if (!packer || !ptb_definer_init(&packer->definer)) {
		free(packer);
		return NULL;
	}
	packer->header_checksum = crc32(0, (const u8 *)header, sizeof(*header));
	begin_block(packer, 0);
	return packer;
}

void ptb_packer_free(struct ptb_packer *packer)
{
	if (!packer)
		return;
	ptb_definer_exit(&packer->definer);
	for (size_t i = 0; i < packer->nr_memos; i++)
		free(packer->memos[i].items);
	free(packer->memos);
	free(packer);
}

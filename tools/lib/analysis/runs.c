// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A cache by address takes the load; the table behind it is by place in a file. */
#include <stddef.h>
#include <libiberty/hashtab.h>
#include <ptb/counts.h>
#include <ptb/runs.h>
#include <sys/param.h>

#include "base/array.h"
#include "decode/record.h"
#include "model/object.h"
#include "model/places.h"
#include "stream/steps.h"

#define CACHE_BITS 16
#define NR_SLOTS (1U << CACHE_BITS)
#define HASH_FACTOR 0x9e3779b97f4a7c15ULL

/* A run as the chunks spell it.  It lies where its hash says, or in the other slot of that pair. */
struct slot {
	u64 start;
	u64 record;
	u32 tag;	     /* from tag_of() */
	u32 count;	     /* not yet added to the run's */
	struct ptb_run *run; /* NULL if there was no room for the run */
};

/* A plain path that has been taken.  Its runs are counted when this is emptied. */
struct path_count {
	u32 count;
	u32 tag; /* the epoch in which its runs were found, plus 1; or 0 */
};

struct ptb_runs {
	struct slot *slots;
	struct ptb_symbols *symbols;
	htab_t table;
	uint64_t uncounted;

	/* For the paths of one generation.  The first two go by id, and the last by record. */
	u64 generation;
	struct path_count *path_counts;
	struct ptb_path *paths;
	struct ptb_run **path_runs;
	size_t nr_paths, max_counts, max_paths, max_path_runs;

	bool by_origin;
	s32 tid;      /* of the latest chunk */
	u64 position; /* at its end */
	bool jumped;  /* a jump led to the present position, and @by_origin is set */
	u64 records[PTB_MAX_RECORDS + PTB_COPY_RECORDS];
};

static hashval_t hash_run(const void *item)
{
	const struct ptb_run *run = item;

	return (run->from.address + (run->to.address << 20) + run->length) * HASH_FACTOR >> 32;
}

static int same_run(const void *run, const void *other)
{
	return !memcmp(run, other, offsetof(struct ptb_run, count));
}

struct ptb_runs *ptb_runs_new(struct ptb_symbols *symbols, bool by_origin)
{
	struct ptb_runs *runs = calloc(1, sizeof(*runs));
	size_t size = NR_SLOTS * sizeof(*runs->slots);

	if (!runs)
		return NULL;
	runs->symbols = symbols;
	runs->by_origin = by_origin;
	runs->table = htab_create_alloc(4096, hash_run, same_run, free, calloc, free);
	/* The slots fill one huge page.  In small ones, most look-ups would miss the TLB. */
	runs->slots = ptb_alloc_dense(size);
	if (!runs->table || !runs->slots) {
		ptb_runs_free(runs);
		return NULL;
	}
	/* An event is never looked up, so its kind marks a slot as unused. */
	for (size_t i = 0; i < NR_SLOTS; i++)
		runs->slots[i] = (struct slot){ .record = PTB_EVENT };
	return runs;
}

void ptb_runs_free(struct ptb_runs *runs)
{
	if (!runs)
		return;
	if (runs->table)
		htab_delete(runs->table);
	free(runs->slots);
	free(runs->path_counts);
	free(runs->paths);
	free(runs->path_runs);
	free(runs);
}

static void add_to_run(struct ptb_runs *runs, struct ptb_run *run, u64 count)
{
	*(run ? &run->count : &runs->uncounted) += count;
}

static void empty_slot(struct ptb_runs *runs, struct slot *slot)
{
	add_to_run(runs, slot->run, slot->count);
	slot->count = 0;
}

static u16 file_flags(const struct ptb_run *run)
{
	const struct ptb_object *object = run->from.function->object;
	const struct ptb_symbol *symbol;

	if (!object || !object->segments.count || run->length > run->from.address)
		return 0;
	symbol = ptb_table_find(&object->table, run->from.address - run->length);
	if (symbol && symbol->rank != PTB_RANK_LABEL && !(symbol->flags & PTB_FUNCTION_PLT))
		return PTB_RUN_IN_FILE | PTB_RUN_COMPILED;
	return PTB_RUN_IN_FILE;
}

/* @key comes with its length, kind and flags. */
static struct ptb_run *find_run(struct ptb_runs *runs, struct ptb_run key, u64 from, u64 to)
{
	/* An open run may end just past its mapping. */
	bool back = key.kind == PTB_RUN_OPEN && key.length;
	struct ptb_run *run;
	void **slot;

	key.to = ptb_symbols_locate(runs->symbols, to);
	key.from = ptb_symbols_locate(runs->symbols, from - back);
	key.from.address += back;
	key.from.file_offset += back;
	key.flags |= file_flags(&key);
	run = htab_find(runs->table, &key);
	if (run || htab_elements(runs->table) == PTB_MAX_RUNS)
		return run;

	run = malloc(sizeof(*run));
	slot = run ? htab_find_slot(runs->table, &key, INSERT) : NULL;
	if (!slot) {
		free(run);
		return NULL;
	}
	*run = key;
	*slot = run;
	return run;
}

static u32 tag_of(u32 epoch, bool jumped)
{
	return 2 * epoch + jumped;
}

static bool holds(const struct slot *slot, u64 start, u64 record, u32 tag)
{
	return slot->record == record && slot->start == start && slot->tag == tag;
}

/* What @slot held moves to the other of its pair, so two runs with one hash both stay. */
static noinline struct slot *refill_slot(struct ptb_runs *runs, struct slot *slot, u64 start,
					 u64 record, u32 tag)
{
	struct slot *other = &runs->slots[(slot - runs->slots) ^ 1], wanted = *other;
	struct ptb_run key = {
		.length = PTB_RECORD_LENGTH(record),
		.kind = PTB_RECORD_KIND(record) < PTB_ASYNC ? PTB_RECORD_KIND(record) :
							      PTB_RUN_OPEN,
		.flags = tag & 1 ? PTB_RUN_JUMPED : 0,
	};

	if (!holds(other, start, record, tag)) {
		empty_slot(runs, other);
		wanted = (struct slot){ start, record, tag, 0,
					find_run(runs, key, start + key.length,
						 PTB_RECORD_VALUE(record)) };
	}
	*other = *slot;
	*slot = wanted;
	return slot;
}

static __always_inline struct slot *find_slot(struct ptb_runs *runs, u64 start, u64 record, u32 tag)
{
	/* Each tag has its own hash, or forked processes would push each other's runs out. */
	u64 factor = HASH_FACTOR * (2 * (u64)tag + 1);
	struct slot *slot = &runs->slots[(start + record) * factor >> (64 - CACHE_BITS)];

	if (unlikely(!holds(slot, start, record, tag)))
		slot = refill_slot(runs, slot, start, record, tag);
	return slot;
}

static __always_inline void count_record(struct ptb_runs *runs, u64 start, u64 record, u32 tag)
{
	struct slot *slot = find_slot(runs, start, record, tag);

	if (unlikely(!++slot->count))
		add_to_run(runs, slot->run, 1ULL << 32);
}

/* Counts up to the next record that is more than a branch.  Returns how many there were. */
static __always_inline size_t count_plain_records(struct ptb_runs *runs,
						  struct ptb_chunk_cursor *cursor, bool by_origin)
{
	const __u64 *first = cursor->next, *next = first, *end = cursor->end;
	bool jumped = by_origin && runs->jumped;
	u32 epoch = runs->symbols->epoch;
	u64 position = cursor->position;

	while (next != end && PTB_RECORD_KIND(*next) < PTB_BEGIN) {
		u64 record = *next++;

		count_record(runs, position, record, tag_of(epoch, jumped));
		position = PTB_RECORD_VALUE(record);
		jumped = by_origin && PTB_RECORD_KIND(record) <= PTB_JMP;
	}
	runs->jumped = jumped;
	cursor->next = next;
	cursor->position = position;
	return next - first;
}

static void count_entry(struct ptb_runs *runs, const struct ptb_entry *entry)
{
	u64 length = entry->from - entry->start;
	u64 record = ptb_branch_record(entry->kind, length, entry->to);
	struct ptb_run key = { .length = length, .kind = PTB_RUN_OPEN };

	if (entry->kind == PTB_BEGIN || length > U32_MAX)
		return;
	if (entry->kind < PTB_BEGIN && PTB_RECORD_LENGTH(record) == length &&
	    PTB_RECORD_VALUE(record) == entry->to) {
		count_record(runs, entry->start, record,
			     tag_of(runs->symbols->epoch, runs->jumped));
		return;
	}
	if (ptb_entry_completed(entry))
		key.kind = entry->kind == PTB_END ? entry->detail : entry->kind;
	key.flags =
		(runs->jumped ? PTB_RUN_JUMPED : 0) | (entry->kind == PTB_END ? PTB_RUN_LEAVES : 0);
	add_to_run(runs, find_run(runs, key, entry->from, entry->to), 1);
}

static void note_time(struct ptb_chunk_counts *counts, u64 time)
{
	if (!counts->times || time != counts->last) {
		counts->first = counts->times++ ? counts->first : time;
		counts->last = time;
	}
}

static void count_records(struct ptb_runs *runs, struct ptb_chunk_cursor *cursor, u64 from, u64 to,
			  struct ptb_chunk_counts *counts)
{
	struct ptb_entry entry = {};

	for (;;) {
		if (ptb_chunk_next_open_run(cursor, &entry.start)) {
			entry.kind = PTB_RUN_OPEN;
			entry.from = cursor->position;
			entry.to = 0;
		} else if (!ptb_chunk_next(cursor, &entry)) {
			return;
		} else if (entry.kind == PTB_EVENT) {
			continue;
		}
		if (cursor->time >= from && cursor->time <= to)
			count_entry(runs, &entry);
		runs->jumped = runs->by_origin && entry.kind <= PTB_JMP;
		if (cursor->time < from || cursor->time > to || entry.kind == PTB_RUN_OPEN)
			continue;

		note_time(counts, entry.time);
		counts->branches +=
			1 + (runs->by_origin ? count_plain_records(runs, cursor, true) :
					       count_plain_records(runs, cursor, false));
	}
}

static void empty_path(struct ptb_runs *runs, u32 id)
{
	const struct ptb_path *path = &runs->paths[id];
	u32 count = runs->path_counts[id].count;

	for (u32 i = 0; count && i < path->count; i++)
		add_to_run(runs, runs->path_runs[path->first + i], count);
	runs->path_counts[id].count = 0;
}

static void empty_paths(struct ptb_runs *runs)
{
	for (u32 id = 0; id < runs->nr_paths; id++)
		empty_path(runs, id);
}

/* Returns false without memory. */
static bool make_room_for_paths(struct ptb_runs *runs, const struct ptb_steps *steps)
{
	size_t count = steps->nr_paths, nr_records = 0;

	if (runs->generation != steps->generation) {
		empty_paths(runs);
		runs->nr_paths = 0;
		runs->generation = steps->generation;
	}
	for (size_t id = runs->nr_paths; id < count; id++)
		nr_records = MAX(nr_records, steps->paths[id].first + steps->paths[id].count);
	if (!ptb_reserve(&runs->path_counts, &runs->max_counts, count,
			 sizeof(*runs->path_counts)) ||
	    !ptb_reserve(&runs->paths, &runs->max_paths, count, sizeof(*runs->paths)) ||
	    !ptb_reserve(&runs->path_runs, &runs->max_path_runs, nr_records, sizeof(void *)))
		return false;
	for (; runs->nr_paths < count; runs->nr_paths++) {
		runs->path_counts[runs->nr_paths] = (struct path_count){};
		runs->paths[runs->nr_paths] = steps->paths[runs->nr_paths];
	}
	return true;
}

/* Finds the runs of a path in the present epoch.  Returns false if it is not plain. */
static noinline bool prepare_path(struct ptb_runs *runs, const struct ptb_steps *steps, u32 id,
				  u32 epoch)
{
	const struct ptb_path *path = &steps->paths[id];
	u64 position = path->start;

	if (!path->plain)
		return false;
	empty_path(runs, id);
	for (u32 i = path->first; i < path->first + path->count; i++) {
		runs->path_runs[i] =
			find_slot(runs, position, steps->records[i], tag_of(epoch, false))->run;
		position = PTB_RECORD_VALUE(steps->records[i]);
	}
	runs->path_counts[id].tag = epoch + 1;
	return true;
}

/* Counts from @next up to a step that is no plain path, and returns that one. */
static const u32 *count_plain_paths(struct ptb_runs *runs, const struct ptb_steps *steps,
				    const u32 *next)
{
	const u32 *end = steps->steps + steps->count;
	struct path_count *path_counts = runs->path_counts;
	u32 epoch = runs->symbols->epoch;

	for (; next != end && !(*next & PTB_STEP_LITERAL); next++) {
		struct path_count *path = &path_counts[*next];

		if (unlikely(path->tag != epoch + 1 || path->count == U32_MAX) &&
		    !prepare_path(runs, steps, *next, epoch))
			break;
		path->count++;
	}
	return next;
}

/* What is no plain path or time goes through @cursor, a branch at a time. */
static void count_steps(struct ptb_runs *runs, const struct ptb_steps *steps,
			struct ptb_chunk_cursor *cursor, struct ptb_chunk_counts *counts)
{
	const u32 *next = steps->steps, *end = next + steps->count, *last_plain = NULL;
	u64 *records = runs->records;

	while (next != end) {
		const u32 *first = next;

		if (!(*next & PTB_STEP_LITERAL) &&
		    (last_plain || steps->paths[*next].start == cursor->position))
			next = count_plain_paths(runs, steps, next);
		if (next != first) {
			note_time(counts, cursor->time);
			last_plain = next - 1;
		}
		if (next == end)
			break;
		if (ptb_step_is_time(steps, *next)) {
			cursor->time =
				cursor->chunk_time +
				PTB_RECORD_VALUE(steps->literals[*next++ & ~PTB_STEP_LITERAL]);
			continue;
		}

		if (last_plain)
			cursor->position = ptb_path_end(steps, *last_plain);
		last_plain = NULL;
		cursor->next = records;
		cursor->end = records + ptb_steps_take_branch(steps, &next, records);
		count_records(runs, cursor, 0, U64_MAX, counts);
	}
}

struct ptb_chunk_counts ptb_runs_add(struct ptb_runs *runs, const struct ptb_chunk *chunk,
				     const struct ptb_steps *steps, uint64_t from, uint64_t to)
{
	struct ptb_chunk_counts counts = {};
	struct ptb_chunk_cursor cursor;
	struct ptb_entry entry;

	runs->jumped &= chunk->tid == runs->tid && chunk->address == runs->position;
	ptb_chunk_begin(&cursor, chunk, &entry);
	if (!steps || runs->by_origin || chunk->frame.time < from || steps->until > to ||
	    !make_room_for_paths(runs, steps)) {
		if (steps) {
			ptb_steps_expand(steps, runs->records);
			cursor.next = runs->records;
			cursor.end = runs->records + ptb_chunk_records(chunk);
		}
		count_records(runs, &cursor, from, to, &counts);
		runs->tid = chunk->tid;
		runs->position = cursor.position;
		return counts;
	}
	count_steps(runs, steps, &cursor, &counts);
	counts.branches = chunk->branches;
	return counts;
}

uint64_t ptb_runs_add_counts(struct ptb_runs *runs, const struct ptb_counts *counts)
{
	u64 branches = 0;

	for (size_t i = 0; i < ptb_counts_size(counts); i++) {
		const struct ptb_count *count = &counts->counts[i];
		struct ptb_run key = { .length = count->length, .kind = PTB_RUN_OPEN };

		branches += count->kind == PTB_EVENT ? 0 : count->count;
		if (count->kind == PTB_BEGIN ||
		    (count->kind == PTB_EVENT && count->event != PTB_EVENT_RUN))
			continue;
		if (ptb_count_completed(count))
			key.kind = count->kind == PTB_END ? count->detail : count->kind;
		if (runs->by_origin && count->flags & PTB_COUNT_JUMPED)
			key.flags |= PTB_RUN_JUMPED;
		if (count->kind == PTB_END)
			key.flags |= PTB_RUN_LEAVES;
		add_to_run(runs, find_run(runs, key, count->from, count->to), count->count);
	}
	return branches;
}

uint64_t ptb_runs_uncounted(const struct ptb_runs *runs)
{
	return runs->uncounted;
}

static int collect_run(void **slot, void *context)
{
	struct ptb_run **next = context;

	*(*next)++ = *(struct ptb_run *)*slot;
	return 1;
}

static struct ptb_run *sort_runs(struct ptb_runs *runs, size_t *count,
				 int (*compare)(const void *, const void *))
{
	struct ptb_run *list = calloc(htab_elements(runs->table) + 1, sizeof(*list)), *next = list;

	if (!list)
		return NULL;
	empty_paths(runs);
	for (size_t i = 0; i < NR_SLOTS; i++)
		empty_slot(runs, &runs->slots[i]);
	htab_traverse_noresize(runs->table, collect_run, &next);
	*count = next - list;
	qsort(list, *count, sizeof(*list), compare);
	return list;
}

static int compare_files(const struct ptb_location *left, const struct ptb_location *right)
{
	const struct ptb_object *a = left->function->object, *b = right->function->object;

	if (a == b || !a || !b)
		return COMPARE(!!a, !!b);
	return strcmp(a->path, b->path) ?: COMPARE((uintptr_t)a, (uintptr_t)b);
}

static int compare_branches(const void *left, const void *right)
{
	const struct ptb_run *a = left, *b = right;
	int order = compare_files(&a->from, &b->from) ?: COMPARE(a->from.address, b->from.address);

	order = order ?: COMPARE(a->from.function->id, b->from.function->id);
	order = order ?: COMPARE(a->kind, b->kind);
	order = order ?: COMPARE(a->to.function->id, b->to.function->id);
	return order ?: COMPARE(a->to.address, b->to.address);
}

static int compare_starts(const void *left, const void *right)
{
	const struct ptb_run *a = left, *b = right;
	int order = compare_files(&a->from, &b->from);

	order = order ?: COMPARE(a->from.address - a->length, b->from.address - b->length);
	order = order ?: compare_branches(a, b);
	return order ?: COMPARE(a->flags, b->flags);
}

struct ptb_run *ptb_runs_list(struct ptb_runs *runs, size_t *count)
{
	return sort_runs(runs, count, compare_starts);
}

/* The index of the first of the sorted runs that ends at or after @address in the file of @run. */
static size_t first_from(const struct ptb_run *list, size_t count, const struct ptb_run *run,
			 u64 address)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = (low + count) / 2;
		const struct ptb_location *from = &list[middle].from;

		if ((compare_files(from, &run->from) ?: COMPARE(from->address, address)) < 0)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

/*
 * A branch that is not taken has no record, but lies inside a run.  Each run adds its
 * count at the first branch that it reaches and takes it away after the last, so a
 * running sum gives the result.  @branches has room for one more than @list.
 */
static void count_reached(struct ptb_branch *branches, const struct ptb_run *list, size_t count)
{
	for (const struct ptb_run *run = list; run < list + count; run++) {
		u64 start = run->from.address - MIN(run->length, run->from.address);
		u64 end = run->from.address + (run->kind != PTB_RUN_OPEN);

		branches[first_from(list, count, run, start)].reached += run->count;
		branches[first_from(list, count, run, end)].reached -= run->count;
	}
	for (size_t i = 1; i < count; i++)
		branches[i].reached += branches[i - 1].reached;
}

static int compare_counts(const void *left, const void *right)
{
	const struct ptb_branch *a = left, *b = right;
	int order = COMPARE(b->taken, a->taken) ?: COMPARE(a->from.address, b->from.address);

	return order ?: COMPARE(a->to.address, b->to.address);
}

struct ptb_branch *ptb_runs_branches(struct ptb_runs *runs, size_t *count)
{
	size_t nr_runs;
	struct ptb_run *list = sort_runs(runs, &nr_runs, compare_branches), *last = NULL;
	struct ptb_branch *branches = list ? calloc(nr_runs + 1, sizeof(*branches)) : NULL;

	*count = 0;
	if (!branches) {
		free(list);
		return NULL;
	}
	count_reached(branches, list, nr_runs);
	for (struct ptb_run *run = list; run < list + nr_runs; run++) {
		if (run->kind == PTB_RUN_OPEN || (run->flags & PTB_RUN_LEAVES))
			continue;
		if (!last || compare_branches(last, run))
			branches[(*count)++] =
				(struct ptb_branch){ run->from, run->to, 0,
						     branches[run - list].reached, run->kind };
		branches[*count - 1].taken += run->count;
		last = run;
	}
	qsort(branches, *count, sizeof(*branches), compare_counts);
	free(list);
	return branches;
}

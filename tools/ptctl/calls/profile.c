// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "decode/base.h"
#include "profile.h"

/*
 * Latencies are counted in buckets: 32 for each power of two, so the middle of
 * one is within 1.6% of all that it holds.  Octave 0 has the values below 32.
 */
#define BUCKET_BITS 5
#define BUCKETS (1U << BUCKET_BITS)
#define OCTAVES (64 - BUCKET_BITS + 1)
#define BAR_WIDTH 40
/* Columns give way until the names have so much room. */
#define MIN_NAME_WIDTH 30

const char *const order_names[NR_ORDERS] = {
	[ORDER_SELF] = "self",	   [ORDER_TOTAL] = "total", [ORDER_CALLS] = "calls",
	[ORDER_MEDIAN] = "median", [ORDER_P99] = "p99",	    [ORDER_WORST] = "worst",
};

struct tally {
	uint64_t instants; /* calls within one step of the clock; not yet in the figures below */
	uint64_t timed;	   /* calls that were seen from start to end */
	uint64_t figures[NR_ORDERS]; /* the median and p99 only once taken */
	uint64_t best;
	uint64_t worst_start;
	int32_t worst_tid;
	const struct ptb_routine *routine;
	uint64_t *octaves[OCTAVES]; /* each allocated when first needed */
};

static inline void add_latency(struct tally *tally, uint64_t latency, uint64_t count)
{
	unsigned int octave = latency < BUCKETS ? 0 : __fls(latency) - BUCKET_BITS + 1;

	if (unlikely(!tally->octaves[octave]))
		tally->octaves[octave] = need(calloc(BUCKETS, sizeof(uint64_t)));
	tally->octaves[octave][(latency >> (octave - !!octave)) % BUCKETS] += count;
	if (unlikely(latency < tally->best || !tally->timed))
		tally->best = latency;
	tally->timed += count;
}

static noinline void add_call(const struct ptb_stack *stack, const struct ptb_call *call,
			      enum ptb_ending ending)
{
	struct tally *tally = call->routine->data;
	uint64_t latency = duration_of(stack, call);

	if (unlikely(!tally)) {
		tally = call->routine->data = need(calloc(1, sizeof(*tally)));
		tally->routine = call->routine;
	}
	tally->figures[ORDER_CALLS] += !(call->flags & PTB_CALL_CONTINUED);
	tally->figures[ORDER_SELF] += self_of(stack, call);
	if (!(call->flags & PTB_CALL_RECURSIVE))
		tally->figures[ORDER_TOTAL] += stack->now - call->start;
	if (ending > PTB_UNWOUND || call->flags & PTB_CALL_PARTIAL)
		return;

	if (unlikely(latency > tally->figures[ORDER_WORST] || !tally->timed)) {
		tally->figures[ORDER_WORST] = latency;
		tally->worst_start = call->start;
		tally->worst_tid = stack->tid;
	}
	add_latency(tally, latency, 1);
}

void profile_leave(void *owner, struct ptb_stack *stack, struct ptb_call *call,
		   enum ptb_ending ending)
{
	struct tally *tally = call->routine->data;

	/* Most calls are shorter than a step of the clock, and only need counting. */
	if (call->start == stack->now && ending == PTB_RETURNED &&
	    !(call->flags & (PTB_CALL_CONTINUED | PTB_CALL_PARTIAL)) && tally && tally->timed)
		tally->instants++;
	else
		add_call(stack, call, ending);
}

static uint64_t bucket_middle(unsigned int octave, unsigned int bucket)
{
	if (!octave)
		return bucket;
	return ((uint64_t)(BUCKETS + bucket) << (octave - 1)) + (1ULL << (octave - 1)) / 2;
}

/* The least latency that @percent of the calls did not exceed. */
static uint64_t percentile(const struct tally *tally, unsigned int percent)
{
	uint64_t rank = (tally->timed * percent + 99) / 100, seen = 0;
	uint64_t worst = tally->figures[ORDER_WORST];

	for (unsigned int octave = 0; octave < OCTAVES && rank < tally->timed; octave++) {
		for (unsigned int i = 0; i < BUCKETS && tally->octaves[octave]; i++) {
			uint64_t middle = bucket_middle(octave, i);

			seen += tally->octaves[octave][i];
			if (seen >= rank)
				return middle < tally->best ? tally->best :
				       middle > worst	    ? worst :
							      middle;
		}
	}
	return worst;
}

static int compare_tallies(const void *left, const void *right, void *order)
{
	const struct tally *a = *(struct tally **)left, *b = *(struct tally **)right;
	enum order key = *(enum order *)order;

	if (a->figures[key] == b->figures[key])
		key = ORDER_CALLS;
	if (a->figures[key] == b->figures[key])
		return strcmp(a->routine->name, b->routine->name);
	return a->figures[key] < b->figures[key] ? 1 : -1;
}

static void free_tally(struct tally *tally)
{
	for (unsigned int octave = 0; octave < OCTAVES; octave++)
		free(tally->octaves[octave]);
	free(tally);
}

static void free_rows(struct profile *profile)
{
	while (profile->nr_rows)
		free_tally(profile->rows[--profile->nr_rows]);
}

static void take_tally(struct profile *profile, struct tally *tally)
{
	bool counts = !profile->code_only || !ptb_routine_is_absence(tally->routine);

	if (tally->instants) {
		tally->figures[ORDER_CALLS] += tally->instants;
		add_latency(tally, 0, tally->instants);
	}
	if (counts)
		profile->self += tally->figures[ORDER_SELF];
	if (!counts || !label_of(&profile->analysis, tally->routine)->selected ||
	    !(tally->figures[ORDER_CALLS] || tally->figures[ORDER_TOTAL])) {
		free_tally(tally);
		return;
	}
	tally->figures[ORDER_MEDIAN] = percentile(tally, 50);
	tally->figures[ORDER_P99] = percentile(tally, 99);
	profile->rows[profile->nr_rows++] = tally;
}

void profile_take(struct profile *profile)
{
	const struct ptb_stacks *stacks = profile->analysis.stacks;
	uint32_t count = ptb_stacks_nr_routines(stacks);

	free_rows(profile);
	profile->rows = need(reallocarray(profile->rows, count, sizeof(*profile->rows)));
	profile->self = 0;
	for (uint32_t id = 0; id < count; id++) {
		struct ptb_routine *routine = ptb_stacks_routine(stacks, id);

		if (routine->data)
			take_tally(profile, routine->data);
		routine->data = NULL;
	}
}

void profile_sort(struct profile *profile)
{
	if (profile->nr_rows)
		qsort_r(profile->rows, profile->nr_rows, sizeof(*profile->rows), compare_tallies,
			&profile->order);
}

static const struct column all_columns[] = {
	{ "calls", "CALLS", COLUMN_COUNT, 9 },	    { "self_percent", "SELF%", COLUMN_SHARE, 6 },
	{ "self", "SELF", COLUMN_AMOUNT, 9 },	    { "total", "TOTAL", COLUMN_AMOUNT, 9 },
	{ "median", "MEDIAN", COLUMN_AMOUNT, 9 },   { "p99", "P99", COLUMN_AMOUNT, 9 },
	{ "worst", "WORST", COLUMN_AMOUNT, 9 },	    { "worst_start", NULL, COLUMN_COUNT, 0 },
	{ "worst_tid", NULL, COLUMN_COUNT, 0 },	    { "timed_calls", NULL, COLUMN_COUNT, 0 },
	{ "function", "FUNCTION", COLUMN_TEXT, 0 }, { "file", NULL, COLUMN_TEXT, 0 },
};

/* The column that the rows are sorted by always stays. */
static void choose_columns(struct column *columns, enum order order, int max_width)
{
	static const enum order first_to_go[] = { ORDER_P99,   ORDER_MEDIAN, ORDER_SELF,
						  ORDER_WORST, ORDER_TOTAL,  ORDER_CALLS };
	int width = MIN_NAME_WIDTH;

	for (size_t i = 0; i < ARRAY_SIZE(all_columns); i++) {
		columns[i] = all_columns[i];
		width += columns[i].title ? columns[i].width + 1 : 0;
	}
	for (size_t i = 0; i < NR_ORDERS && max_width && width > max_width; i++) {
		struct column *column = columns;

		if (first_to_go[i] == order)
			continue;
		while (strcmp(column->key, order_names[first_to_go[i]]))
			column++;
		column->title = NULL;
		width -= column->width + 1;
	}
}

void profile_print(struct profile *profile, struct table *table, const char *heading, size_t limit)
{
	struct column columns[ARRAY_SIZE(all_columns)];

	choose_columns(columns, profile->order, table->max_width);
	table_begin(table, "functions", heading, columns, ARRAY_SIZE(columns));
	for (size_t i = 0; i < profile->nr_rows && i < limit; i++) {
		const struct tally *tally = profile->rows[i];
		const struct ptb_function *function = tally->routine->function;
		char *path = function->object ? escape(function->path) : NULL;
		uint64_t unknown = tally->timed ? 0 : NO_VALUE;
		const union cell cells[] = {
			{ tally->figures[ORDER_CALLS] },
			{ share(tally->figures[ORDER_SELF], profile->self) },
			{ tally->figures[ORDER_SELF] },
			{ tally->figures[ORDER_TOTAL] },
			{ unknown ?: tally->figures[ORDER_MEDIAN] },
			{ unknown ?: tally->figures[ORDER_P99] },
			{ unknown ?: tally->figures[ORDER_WORST] },
			{ unknown ?: tally->worst_start },
			{ unknown ?: (uint64_t)tally->worst_tid },
			{ tally->timed },
			{ .text = label_of(&profile->analysis, tally->routine)->text },
			{ .text = path },
		};

		table_row(table, cells);
		free(path);
	}
}

/* A row for each power of two, from the best latency's to the worst's. */
static void print_histogram(struct profile *profile, struct table *table, const struct tally *tally)
{
	const char *name = label_of(&profile->analysis, tally->routine)->text;
	uint64_t counts[65] = {}, most = 0;

	for (unsigned int octave = 0; octave < OCTAVES; octave++) {
		for (unsigned int i = 0; i < BUCKETS && tally->octaves[octave]; i++) {
			uint64_t middle = bucket_middle(octave, i);
			uint64_t *count = &counts[middle ? __fls(middle) + 1 : 0];

			*count += tally->octaves[octave][i];
			most = *count > most ? *count : most;
		}
	}
	if (!table->json)
		printf("%s\n", name);
	for (unsigned int bits = 0; bits < ARRAY_SIZE(counts); bits++) {
		uint64_t from = bits ? 1ULL << (bits - 1) : 0, last = bits ? 2 * from - 1 : 0;
		char bar[BAR_WIDTH + 1] = "";
		const union cell cells[] = {
			{ .text = name }, { from }, { last + 1 }, { counts[bits] }, { .text = bar },
		};

		memset(bar, '#', (counts[bits] * BAR_WIDTH + most - 1) / most);
		if (last >= tally->best && from <= tally->figures[ORDER_WORST])
			table_row(table, cells);
	}
}

void profile_print_histograms(struct profile *profile, struct table *table, size_t limit)
{
	static const struct column columns[] = {
		{ "function", NULL, COLUMN_TEXT, 0 },	{ "from", "FROM", COLUMN_AMOUNT, 11 },
		{ "below", "BELOW", COLUMN_AMOUNT, 9 }, { "calls", "CALLS", COLUMN_COUNT, 9 },
		{ NULL, "", COLUMN_TEXT, 0 },
	};

	table_begin(table, "histograms", "Latency", columns, ARRAY_SIZE(columns));
	for (size_t i = 0; i < profile->nr_rows && i < limit; i++)
		if (profile->rows[i]->timed)
			print_histogram(profile, table, profile->rows[i]);
	table_end(table, 0);
}

void profile_free(struct profile *profile)
{
	profile_take(profile);
	free_rows(profile);
	free(profile->rows);
}

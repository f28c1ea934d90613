// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Counting edges.  The decoder writes steps as ever, but into a buffer of its own, and
 * each step then adds to its path's counter.  Only when the counts are told does a path
 * become edges.  The few records of the slow path become edges at once, each counted once.
 */
#include "state.h"

/* The counters' share of the memory, as one part in so many.  Runs fill their part first. */
#define COUNTER_SHARE 8

/*
 * A counter is one word, so that a step is one addition:
 *
 *    63                           32 31                 1   0
 *   | of those, the ones after a jump | how often taken    | ends with a jump |
 */
#define ENDS_WITH_JUMP 1
#define ONCE 2
#define JUMPED_SHIFT 32
/* Every step has a branch, so counts that are told after this many cannot overflow. */
#define MAX_UNTOLD_BRANCHES BIT(30)

/* No step and no counter gives more counts. */
#define STEP_ROOM (PTB_WINDOW_MAX_RECORDS + 3)
#define COST_COUNTED_WORD 2
#define COST_COUNT 8

static_assert(STEP_ROOM * sizeof(struct ptb_count) <= PTB_FLOW_MIN_ROOM * sizeof(u64),
	      "a step might not fit a frame");

/* The free part of a frame. */
struct output {
	struct ptb_count *next;
	struct ptb_count *end;
};

/* Shares @size bytes, from the cache's start on, between the cache and the counters. */
void ptb_counting_init(struct ptb_flow *flow, size_t size)
{
	struct ptb_counting *counting = &flow->counting;
	size_t each = sizeof(*counting->counters) + sizeof(*counting->taken);
	size_t nr_paths = ptb_at_most(size / COUNTER_SHARE / each, PTB_MAX_PATHS);

	size = (size - nr_paths * each) & -sizeof(u64);
	counting->counters = ptb_cache_at(&flow->cache, size);
	counting->taken = (u32 *)(counting->counters + nr_paths);
	ptb_cache_init(&flow->cache, size, nr_paths);
}

static bool is_jump(u64 record)
{
	return PTB_RECORD_KIND(record) <= PTB_JMP;
}

static __always_inline struct ptb_count run_up_to(const struct ptb_edge_maker *edges, u64 from,
						  u64 count)
{
	/* Only a damaged trace can lead backwards, or so far. */
	u64 length = from - edges->start <= U32_MAX ? from - edges->start : 0;

	return (struct ptb_count){
		.from = from,
		.count = count,
		.length = length,
		.kind = PTB_EVENT,
		.event = PTB_EVENT_RUN,
		.flags = edges->jumped ? PTB_COUNT_JUMPED : 0,
	};
}

static __always_inline void move_on(struct ptb_edge_maker *edges, u64 position, bool jumped)
{
	*edges = (struct ptb_edge_maker){ .start = position,
					  .position = position,
					  .jumped = jumped };
}

static __always_inline void put_branch(struct ptb_edge_maker *edges, u64 record, u64 target,
				       u64 count, struct output *out)
{
	struct ptb_count *edge = out->next++;

	if (PTB_RECORD_KIND(record) == PTB_BEGIN)
		move_on(edges, 0, false);
	*edge = run_up_to(edges, edges->position + PTB_RECORD_LENGTH(record), count);
	edge->to = target;
	edge->kind = PTB_RECORD_KIND(record);
	edge->event = 0;
	edge->detail = edges->cause;
	move_on(edges, target, is_jump(record));
}

/* The flow breaks off, perhaps some way after its last branch. */
static void break_off(struct ptb_edge_maker *edges, struct output *out)
{
	if (edges->position != edges->start)
		*out->next++ = run_up_to(edges, edges->position, 1);
	move_on(edges, 0, false);
}

static noinline void take_record(struct ptb_edge_maker *edges, u64 record, struct output *out)
{
	unsigned int type = PTB_RECORD_TYPE(record);
	u64 value = PTB_RECORD_VALUE(record);

	if (edges->high)
		value = PTB_RECORD_VALUE(edges->high) << 48 | record >> PTB_VALUE_SHIFT;
	edges->high = 0;

	if (PTB_RECORD_KIND(record) != PTB_EVENT) {
		put_branch(edges, record, value, 1, out);
	} else if (type == PTB_EVENT_HIGH) {
		edges->high = record;
	} else if (type == PTB_EVENT_CAUSE) {
		edges->cause = PTB_RECORD_DETAIL(record);
	} else if (type == PTB_EVENT_RUN) {
		edges->position = value;
	} else if (type == PTB_EVENT_SKIP) {
		move_on(edges, value, false);
		edges->skipped = true;
	} else if (PTB_EVENT_IS_GAP(type)) {
		break_off(edges, out);
		*out->next++ = (struct ptb_count){
			.to = value,
			.count = 1,
			.kind = PTB_EVENT,
			.event = type,
			.detail = PTB_RECORD_DETAIL(record),
		};
	}
}

static u64 last_record(const struct ptb_cache *cache, u32 number)
{
	const struct ptb_cached_run *run = &cache->runs[number];

	return ptb_run_words(cache, run)->records[run->nr_records - 1];
}

/* Counts up to the next step that is a record. */
static noinline void count_paths(struct ptb_flow *flow)
{
	struct ptb_counting *counting = &flow->counting;
	const u32 *next = counting->reading.next, *end = counting->reading.end;
	u64 *counters = counting->counters, jumped = counting->reading.edges.jumped;
	u32 number = 0;

	for (; next != end; next++) {
		u64 counter;

		if (unlikely(PTB_RECORD_KIND(*next) != PTB_STEP_PATH))
			break;
		number = PTB_STEP_VALUE(*next);
		counter = counters[number];
		if (unlikely(!counter)) {
			counting->taken[counting->nr_taken++] = number;
			counter = is_jump(last_record(&flow->cache, number));
		}
		counters[number] = counter + ONCE + (jumped << JUMPED_SHIFT);
		jumped = counter & ENDS_WITH_JUMP;
	}
	counting->reading.next = next;
	/* No step names run 0, which has no records. */
	if (number)
		move_on(&counting->reading.edges,
			PTB_RECORD_VALUE(last_record(&flow->cache, number)), jumped);
}

/*
 * The edge after a PTB_EVENT_SKIP is given at once, even if a path has it.  So a caller
 * that cut the trace there finds it first, and can join it to the run that was open.
 */
static void take_step(struct ptb_flow *flow, struct output *out)
{
	struct ptb_step_reader *reading = &flow->counting.reading;
	u32 step = *reading->next;

	if (PTB_RECORD_KIND(step) != PTB_STEP_PATH) {
		take_record(&reading->edges, ptb_load64(reading->next), out);
		reading->next += 2;
	} else if (!reading->edges.skipped) {
		count_paths(flow);
	} else {
		const struct ptb_cached_run *run = &flow->cache.runs[PTB_STEP_VALUE(step)];

		reading->next++;
		for (unsigned int i = 0; i < run->nr_records; i++)
			take_record(&reading->edges, ptb_run_words(&flow->cache, run)->records[i],
				    out);
	}
}

static bool has_room(const struct output *out)
{
	return out->end - out->next >= STEP_ROOM;
}

/* Returns false if the frame is full first.  Else there is still room for a step. */
static bool take_steps(struct ptb_flow *flow, struct output *out)
{
	const struct ptb_step_reader *reading = &flow->counting.reading;

	while (has_room(out) && reading->next != reading->end)
		take_step(flow, out);
	return has_room(out);
}

static void tell_path(const struct ptb_cache *cache, const struct ptb_cached_run *run, u64 counter,
		      struct output *out)
{
	const u64 *records = ptb_run_words(cache, run)->records;
	u64 count = (u32)counter / ONCE, jumped = counter >> JUMPED_SHIFT;
	struct ptb_count *first = out->next;
	struct ptb_edge_maker edges;

	move_on(&edges, PTB_RECORD_VALUE(ptb_run_start(run)), false);
	for (unsigned int i = 0; i < run->nr_records; i++) {
		if (PTB_RECORD_KIND(records[i]) == PTB_EVENT)
			edges.cause = PTB_RECORD_DETAIL(records[i]);
		else
			put_branch(&edges, records[i], PTB_RECORD_VALUE(records[i]), count, out);
	}

	/* Only the first edge depends on what came before the path. */
	if (!jumped || first->kind == PTB_BEGIN)
		return;
	if (jumped < count) {
		*out->next = *first;
		out->next++->count = count - jumped;
	}
	first->count = jumped;
	first->flags = PTB_COUNT_JUMPED;
}

static void tell_paths(struct ptb_flow *flow, struct output *out)
{
	struct ptb_counting *counting = &flow->counting;

	while (counting->nr_taken && has_room(out)) {
		u32 number = counting->taken[--counting->nr_taken];

		tell_path(&flow->cache, &flow->cache.runs[number], counting->counters[number], out);
		counting->counters[number] = 0;
	}
}

static struct output open_frame(struct ptb_counts *frame, size_t room)
{
	return (struct output){ frame->counts,
				frame->counts + (room - sizeof(*frame)) / sizeof(*frame->counts) };
}

/* Returns what the frame costs of a budget. */
static long close_frame(struct ptb_counts *frame, const struct output *out, u64 time)
{
	frame->frame = (struct ptb_frame){
		.size = out->next == frame->counts ? 0 : (void *)out->next - (void *)frame,
		.type = PTB_FRAME_COUNTS,
		.time = time,
	};
	return (out->next - frame->counts) * COST_COUNT;
}

/* Decodes one buffer of steps. */
static enum ptb_flow_stop make_steps(struct ptb_flow *flow, struct ptb_flow_io *io)
{
	struct ptb_step_reader *reading = &flow->counting.reading;
	u8 *buffer = flow->dictionary.bytes + sizeof(flow->dictionary.waiting);
	enum ptb_flow_stop stop;

	io->paths = true;
	io->out = (u64 *)buffer;
	io->out_end = (u64 *)(flow->dictionary.bytes + sizeof(flow->dictionary.bytes));
	io->first_step = io->steps;
	io->stamps = io->out_end;
	io->chunk_time = ptb_flow_time(flow);
	stop = ptb_flow_run(flow, io);

	reading->next = (u32 *)buffer;
	reading->end = io->steps;
	reading->ends_segment = stop == PTB_FLOW_DONE;
	io->budget -= (reading->end - reading->next) * COST_COUNTED_WORD;
	return stop;
}

static bool must_tell(struct ptb_flow *flow)
{
	struct ptb_counting *counting = &flow->counting;

	if (!counting->nr_taken)
		counting->branches_told = flow->stats.branches;
	return counting->nr_taken &&
	       (ptb_cache_needs_flush(&flow->cache) ||
		flow->stats.branches - counting->branches_told > MAX_UNTOLD_BRANCHES);
}

/* If the frame fills up first, any other reason to stop comes up again with the next call. */
static enum ptb_flow_stop count(struct ptb_flow *flow, struct ptb_flow_io *io, struct output *out)
{
	struct ptb_step_reader *reading = &flow->counting.reading;
	enum ptb_flow_stop stop = PTB_FLOW_FULL;

	while (take_steps(flow, out)) {
		if (reading->ends_segment) {
			break_off(&reading->edges, out);
			return PTB_FLOW_DONE;
		}
		if (stop != PTB_FLOW_FULL)
			return stop;
		if (must_tell(flow))
			tell_paths(flow, out);
		else
			stop = make_steps(flow, io);
	}
	return PTB_FLOW_FULL;
}

enum ptb_flow_stop ptb_counting_fill(struct ptb_flow *flow, struct ptb_flow_io *io,
				     struct ptb_counts *frame, size_t room)
{
	struct output out = open_frame(frame, room);
	enum ptb_flow_stop stop = count(flow, io, &out);

	io->budget -= close_frame(frame, &out, flow->segment.clock.earliest);
	return stop;
}

bool ptb_flow_has_counts(const struct ptb_flow *flow)
{
	return flow->counting.nr_taken;
}

long ptb_flow_tell_counts(struct ptb_flow *flow, struct ptb_frame *frame, size_t room)
{
	struct output out = open_frame((struct ptb_counts *)frame, room);

	tell_paths(flow, &out);
	return close_frame((struct ptb_counts *)frame, &out, flow->segment.clock.earliest);
}

struct ptb_count ptb_flow_open_run(const struct ptb_flow *flow)
{
	return run_up_to(&flow->counting.reading.edges, ptb_flow_ip(flow), !!ptb_flow_ip(flow));
}

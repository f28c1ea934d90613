// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The control-flow decoder's entry points, its main loop, and input that comes in pieces. */
#include "state.h"

/* Bytes to pass over in one step. */
#define MAX_SKIP 256
/* Records for the sieve at a time, so that its share of the budget is taken in small parts. */
#define SIEVE_BATCH 1024
/* Scouts start by clearing their tables, which is not worth it for less input than this. */
#define WARM_UP_SHARE 64

static_assert(PTB_RUN_ROOM + PTB_SIEVE_LEAD <= PTB_FLOW_MIN_ROOM, "a step might not fit");

struct ptb_flow *ptb_flow_init(void *memory, size_t size, const struct ptb_flow_config *config)
{
	struct ptb_flow *flow = memory;

	flow->config = *config;
	flow->shown.mode_bits = 64;
	flow->scouts.wait = size / WARM_UP_SHARE;
	size -= offsetof(struct ptb_flow, cache);
	if (config->counts)
		ptb_counting_init(flow, size);
	else
		ptb_cache_init(&flow->cache, size, PTB_MAX_PATHS);
	return flow;
}

void ptb_flow_switch(struct ptb_flow *flow, const struct ptb_flow_segment *segment)
{
	flow->segment = *segment;
	ptb_scouts_recall(&flow->scouts);
	ptb_cache_select(&flow->cache, segment->context, flow->cache.mode);
	if (flow->at.now < segment->clock.earliest)
		flow->at.now = segment->clock.earliest;
}

void ptb_flow_begin(struct ptb_flow *flow, const struct ptb_flow_segment *segment)
{
	/* This may be another thread, so any mode but the usual one is reported again. */
	bool usual_mode = segment->standalone || flow->shown.mode_bits == 64;

	flow->at = (struct ptb_stream){
		.tnt = PTB_NO_TNT,
		.next_mode = PTB_INSN_MODE_64,
		.parser.errata = flow->config.errata,
	};
	flow->shown = (struct ptb_shown){
		.mode_bits = usual_mode ? 64 : 0,
		.cbr = segment->standalone ? 0 : flow->shown.cbr,
	};
	flow->sieve = (struct ptb_sieve){};
	flow->dictionary.waiting.size = 0;
	flow->counting.reading = (struct ptb_step_reader){};
	flow->cache.mode = PTB_INSN_MODE_64;
	ptb_time_init(&flow->time, &flow->config.timing, flow->config.errata);
	ptb_flow_switch(flow, segment);
}

void ptb_flow_forget(struct ptb_flow *flow, u32 context, u64 start, u64 end)
{
	ptb_cache_forget(&flow->cache, context, start, end);
}

/* The next bytes in one piece: PTB_LOOKAHEAD or more, unless the input ends first. */
static const u8 *peek(struct ptb_flow *flow, const u8 **end)
{
	size_t size = flow->io.in_end - flow->io.in;

	if (likely(!flow->at.nr_carried)) {
		*end = flow->io.in_end;
		return flow->io.in;
	}
	if (size > PTB_LOOKAHEAD)
		size = PTB_LOOKAHEAD;
	for (size_t i = 0; i < size; i++)
		flow->carry[flow->at.nr_carried + i] = flow->io.in[i];
	*end = flow->carry + flow->at.nr_carried + size;
	return flow->carry;
}

static void consume(struct ptb_flow *flow, size_t size)
{
	size_t carried = flow->at.nr_carried;

	if (likely(size >= carried)) {
		flow->io.in += size - carried;
		flow->at.nr_carried = 0;
		return;
	}
	flow->at.nr_carried -= size;
	for (size_t i = size; i < carried; i++)
		flow->carry[i - size] = flow->carry[i];
}

/* All that is left is less than PTB_LOOKAHEAD, and needs more to be understood. */
static void carry_over(struct ptb_flow *flow)
{
	while (flow->io.in < flow->io.in_end)
		flow->carry[flow->at.nr_carried++] = *flow->io.in++;
}

/*
 * How many bytes at @pos cannot be the start of a PSB.  What comes before a PSB
 * may end in its pattern, so of a longer run of that the last 16 bytes count.
 */
static size_t count_unsynced(const u8 *pos, const u8 *end)
{
	size_t size = 0;

	while (size < MAX_SKIP && end - pos - size >= PTB_LOOKAHEAD &&
	       (!ptb_is_psb(pos + size, end) ||
		ptb_load16(pos + size + PTB_PSB_SIZE) == (PTB_PSB_WORD & U16_MAX)))
		size++;
	return size;
}

static size_t count_padding(const u8 *pos, const u8 *end)
{
	size_t size = 0;

	while (size < MAX_SKIP && end - pos - size >= sizeof(u64)) {
		size_t pads = ptb_count_pads(pos + size);

		size += pads;
		if (pads < sizeof(u64))
			break;
	}
	return size;
}

/* MTCs go on coming while tracing is off.  Returns how many bytes of them it has taken. */
static size_t take_mtcs(struct ptb_flow *flow, const u8 *pos, const u8 *end)
{
	size_t size = 0;

	if (!flow->time.steady || flow->at.maybe_guest || flow->at.parser.item_size)
		return 0;
	while (size < MAX_SKIP && end - pos - size >= PTB_MTC_SIZE && pos[size] == PTB_OP_MTC &&
	       !ptb_past_deadline(flow)) {
		ptb_time_steady_mtc(&flow->time, pos[size + 1]);
		ptb_read_clock(flow);
		size += PTB_MTC_SIZE;
	}
	return size;
}

/* Returns false when the input is used up. */
static bool next_packet(struct ptb_flow *flow)
{
	const u8 *end, *pos = peek(flow, &end);
	bool unsynced = flow->at.tracing == PTB_UNSYNCED;
	size_t skipped = unsynced ? count_unsynced(pos, end) : 0;
	struct ptb_pkt pkt;
	int size;

	if (!unsynced && pos < end && *pos == PTB_OP_MTC)
		skipped = take_mtcs(flow, pos, end);
	if (skipped) {
		flow->io.budget -= skipped;
		consume(flow, skipped);
		return true;
	}
	if (unsynced && end - pos < PTB_LOOKAHEAD)
		size = PTB_PKT_NEED_MORE;
	else
		size = ptb_pkt_parse(&pkt, pos, end, &flow->at.parser);

	if (size > 0) {
		/* Padding goes with the packet before it, which saves a turn of the main loop. */
		skipped = count_padding(pos + size, end);
		flow->io.budget -= skipped / 4;
		consume(flow, size + skipped);
		ptb_take_packet(flow, &pkt);
	} else if (size == PTB_PKT_NEED_MORE) {
		carry_over(flow);
	} else {
		ptb_lose_sync(flow);
	}
	return size != PTB_PKT_NEED_MORE;
}

static enum ptb_flow_stop end_of_input(struct ptb_flow *flow)
{
	if (!flow->io.last)
		return PTB_FLOW_INPUT;
	ptb_emit_remainder(flow);
	return PTB_FLOW_DONE;
}

static void tidy_cache(struct ptb_flow *flow)
{
	if (ptb_cache_needs_flush(&flow->cache)) {
		ptb_cache_flush(&flow->cache);
		flow->stats.cache_flushes++;
	}
	flow->io.budget -= ptb_cache_clear_some(&flow->cache) / PTB_CLEARED_BYTES_PER_COST;
}

static bool is_worth_replaying(const struct ptb_flow *flow)
{
	if (flow->at.goal)
		return flow->at.goal == PTB_GOAL_TNT;
	return flow->at.tracing == PTB_ON && !flow->at.in_psb && !flow->at.in_guest &&
	       flow->io.in < flow->io.in_end && *flow->io.in != PTB_OP_EXTENDED;
}

static enum ptb_flow_stop decode(struct ptb_flow *flow)
{
	struct ptb_flow_io *io = &flow->io;
	const u64 *start = io->out;
	bool replayed = false;

	for (;;) {
		if (io->out_end - io->out < (replayed ? PTB_STEP_ROOM : PTB_RUN_ROOM))
			return PTB_FLOW_FULL;
		if (!flow->at.goal && ptb_past_deadline(flow))
			return PTB_FLOW_DEADLINE;
		/* What stopped the fast path gets a step, or a small budget might never get on. */
		if (io->budget <= 0 && !replayed)
			return PTB_FLOW_BUDGET;

		if (unlikely(ptb_cache_is_dirty(&flow->cache) ||
			     ptb_cache_needs_flush(&flow->cache))) {
			/* The steps and counts so far name paths that are about to go. */
			if (io->paths && (io->out != start || ptb_flow_has_counts(flow)))
				return PTB_FLOW_FULL;
			tidy_cache(flow);
			replayed = false;
			continue;
		}

		if (!replayed && ptb_scouts_are_due(&flow->scouts) && ptb_scouts_work(flow))
			continue;
		replayed = !replayed && is_worth_replaying(flow);
		if (replayed) {
			replayed = !ptb_replay(flow);
			continue;
		}

		io->budget -= PTB_COST_STEP;
		if (flow->at.goal) {
			if (!ptb_walk(flow))
				return PTB_FLOW_CODE;
		} else if (!next_packet(flow)) {
			return end_of_input(flow);
		}
	}
}

static enum ptb_flow_stop decode_some_kinds(struct ptb_flow *flow)
{
	struct ptb_flow_io *io = &flow->io;
	u64 *out_end = io->out_end;
	enum ptb_flow_stop stop = PTB_FLOW_FULL;

	while (stop == PTB_FLOW_FULL && out_end - io->out >= PTB_SIEVE_LEAD + PTB_RUN_ROOM) {
		u64 *kept = io->out, *all = kept + PTB_SIEVE_LEAD;

		io->out = all;
		io->out_end = out_end - all > SIEVE_BATCH ? all + SIEVE_BATCH : out_end;
		stop = decode(flow);
		io->out = ptb_sieve_records(flow, kept, all, io->out);
	}
	io->out_end = out_end;
	return stop;
}

enum ptb_flow_stop ptb_flow_run(struct ptb_flow *flow, struct ptb_flow_io *io)
{
	enum ptb_flow_stop stop;

	/* A new chunk tells its reader the time. */
	if (flow->shown.time < io->chunk_time)
		flow->shown.time = io->chunk_time;
	if (flow->at.now < io->chunk_time)
		flow->at.now = io->chunk_time;

	/* What the scouts have seen must still be there. */
	if (io->in != flow->io.in || io->in_end != flow->io.in_end)
		ptb_scouts_recall(&flow->scouts);
	flow->io = *io;
	stop = flow->config.kinds ? decode_some_kinds(flow) : decode(flow);
	*io = flow->io;
	flow->stats.cache_bytes = ptb_cache_used(&flow->cache);
	return stop;
}

u64 ptb_flow_position(const struct ptb_flow *flow)
{
	return flow->config.kinds ? flow->sieve.position_out : flow->shown.position;
}

u64 ptb_flow_ip(const struct ptb_flow *flow)
{
	return flow->at.tracing == PTB_ON && !flow->at.unproven ? flow->at.ip : 0;
}

u64 ptb_flow_time(const struct ptb_flow *flow)
{
	return flow->at.now;
}

const struct ptb_flow_stats *ptb_flow_stats(const struct ptb_flow *flow)
{
	return &flow->stats;
}

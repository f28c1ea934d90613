// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The fast path.  Nearly all of a trace is TNTs and TIPs, with padding and time
 * between them.  For those, one lookup finds a run, and its number or its records
 * are written.
 *
 *   ptb_replay()		loads a cursor from the decoder's state, and stores it back
 *     replay_packets()		makes missing runs, and takes the less common packets
 *       inner_loop()		turns short TNTs and TIPs into keys
 *       replay_long_tnt()	cuts a long TNT into keys
 *         replay_key()		looks up the runs for one key, and writes them
 *
 * Bounds are tested once for each packet or run, against limits that leave a
 * margin for all that it may read and write.  The same limits keep the budget and
 * the return stack's size, so the loops count nothing.
 */
#include "cursor.h"

/* Between two tests we read a TNT, padding and a TIP, or one other packet, a word at a time. */
#define IN_MARGIN 24

#define OP_LONG_TNT 0xa302
#define LONG_TNT_SIZE 8

enum outcome {
	KEY_USED,
	TIP_DEFERRED, /* a TIP was taken before the bits ran out; the key has the rest */
	NO_RUN,	      /* for the place and the key, which now has its PTB_KEY_TIP and _MORE */
	OTHER_PACKET, /* the next one is not for the inner loop */
	GIVE_UP,      /* the cursor is valid, and the slow path goes on from it */
};

static __always_inline bool has_room(const struct ptb_flow *flow, const struct cursor *cursor)
{
	return likely(cursor->in < flow->replay.in_limit) && likely(cursor->room > 0);
}

static __always_inline bool starts_at(const struct ptb_flow *flow, const struct ptb_cached_run *run,
				      u64 place)
{
	return likely(run->place == place) && likely(run->space == flow->cache.space);
}

static __always_inline enum outcome replay_tip_run(struct ptb_flow *flow, struct cursor *cursor,
						   u32 number, u8 rest, bool more, bool paths)
{
	const struct ptb_cached_run *run = ptb_run_at(&flow->cache, number);

	if (unlikely((void *)cursor->stack + run->stack_change < (void *)flow->returns) ||
	    unlikely(!read_address(cursor)))
		return GIVE_UP;

	push_returns(flow, cursor, run, run->stack_change);
	take_exit(flow, cursor, run, number, cursor->last_ip, paths);
	if (likely(rest == PTB_KEY_NO_BITS && !more))
		return KEY_USED;

	flow->at.defers_tips = true;
	cursor->key = rest;
	return TIP_DEFERRED;
}

/*
 * Replays runs until the key's bits are used up, or a TIP has been taken.  Each
 * turn uses at least one bit.  @follows holds PTB_KEY_TIP and PTB_KEY_MORE, and is
 * a constant, so that each caller gets only the tests that it needs.
 */
static __always_inline enum outcome replay_key(struct ptb_flow *flow, struct cursor *cursor,
					       u32 follows, bool paths)
{
	const bool tip = follows & PTB_KEY_TIP;

	for (;;) {
		const struct ptb_run_slot *slot =
			&flow->cache.slots[cursor->home + cursor->key + follows];
		u32 number = slot->run, next = slot->next;
		const struct ptb_cached_run *run = ptb_run_at(&flow->cache, number);

		if (!starts_at(flow, run, cursor->place)) {
			cursor->key |= follows;
			return NO_RUN;
		}

		/* PTB_EXIT_NONE needs a key without a TIP, and PTB_EXIT_TIP a key with one. */
		if (!tip && likely(!ptb_next_reaches(next, PTB_EXIT_SHORT))) {
			push_returns(flow, cursor, run, run->stack_change);
			write_run(flow, cursor, run, number, paths);
			cursor->place = run->end;
			cursor->home = next;
			return KEY_USED;
		}
		if (tip && likely(ptb_next_reaches(next, PTB_EXIT_TIP)))
			return replay_tip_run(flow, cursor, number, ptb_next_rest(next),
					      follows & PTB_KEY_MORE, paths);

		if (likely(ptb_next_reaches(next, PTB_EXIT_RETURN))) {
			if (unlikely(cursor->stack == flow->returns))
				return GIVE_UP;
			take_exit(flow, cursor, run, number, *--cursor->stack << PTB_VALUE_SHIFT,
				  paths);
		} else {
			push_returns(flow, cursor, run, run->stack_change);
			write_run(flow, cursor, run, number, paths);
			move_to(flow, cursor, run->end);
		}

		/* When the bits run out, a TIP that directly follows them is still to be taken. */
		cursor->key = ptb_next_rest(next);
		if (follows != PTB_KEY_TIP && cursor->key == PTB_KEY_NO_BITS)
			return KEY_USED;
		if (unlikely(cursor->room <= 0))
			return GIVE_UP;
	}
}

/* After a timing packet of @size bytes has gone into flow->time. */
static __always_inline void pass_time(struct ptb_flow *flow, struct cursor *cursor, size_t size,
				      bool paths)
{
	ptb_read_clock(flow);
	stamp_time(flow, cursor, paths);
	cursor->in += size;
	if (unlikely(ptb_past_deadline(flow)))
		flow->replay.in_limit = cursor->in;
}

/* Real CPUs pad a TNT that a TIP does not fit after, and one run should still take both. */
static __always_inline u8 pass_padding(struct ptb_flow *flow, struct cursor *cursor)
{
	flow->replay.padded_tnt = cursor->in - 1;
	cursor->in += ptb_count_pads(cursor->in);
	flow->replay.padding_end = cursor->in;
	return *cursor->in;
}

/*
 * Most of the decoder's time is spent here.  It works on a copy of the cursor and
 * calls nothing, so that the cursor stays in registers.
 */
static __always_inline enum outcome inner_loop(struct ptb_flow *flow, struct cursor *saved,
					       bool paths)
{
	struct cursor cursor = *saved;
	enum outcome outcome;
	u8 op;

	/* Jumping in saves each turn from resetting the key and testing it. */
	if (cursor.key != PTB_KEY_NO_BITS) {
		if (!has_room(flow, &cursor))
			return GIVE_UP;
		op = *cursor.in;
		goto have_key;
	}

	for (;;) {
		if (!has_room(flow, &cursor)) {
			outcome = GIVE_UP;
			cursor.key = PTB_KEY_NO_BITS;
			break;
		}
		op = *cursor.in;
		__builtin_prefetch(cursor.in + IN_AHEAD);
		if (likely(ptb_op_is_short_tnt(op))) {
			cursor.key = op;
			op = *++cursor.in;
			if (op == PTB_OP_PAD)
				op = pass_padding(flow, &cursor);
		} else if (likely(is_tip(op))) {
			cursor.key = PTB_KEY_NO_BITS;
		} else if (op == PTB_OP_PAD) {
			cursor.in += ptb_count_pads(cursor.in);
			continue;
		} else if (op == PTB_OP_MTC && flow->time.steady) {
			ptb_time_steady_mtc(&flow->time, cursor.in[1]);
			pass_time(flow, &cursor, PTB_MTC_SIZE, paths);
			continue;
		} else {
			outcome = OTHER_PACKET;
			cursor.key = PTB_KEY_NO_BITS;
			break;
		}
have_key:
		if (is_tip(op))
			outcome = replay_key(flow, &cursor, PTB_KEY_TIP, paths);
		else
			outcome = replay_key(flow, &cursor, 0, paths);
		if (unlikely(outcome != KEY_USED))
			break;
	}
	*saved = cursor;
	return outcome;
}

static noinline enum outcome inner_loop_paths(struct ptb_flow *flow, struct cursor *cursor)
{
	return inner_loop(flow, cursor, true);
}

static noinline enum outcome inner_loop_records(struct ptb_flow *flow, struct cursor *cursor)
{
	return inner_loop(flow, cursor, false);
}

/* Works through flow->at.tnt.  On KEY_USED, the last few bits have moved from there to the key. */
static noinline enum outcome replay_long_tnt(struct ptb_flow *flow, struct cursor *cursor)
{
	u64 *tnt = &flow->at.tnt;

	while (__fls(*tnt) > PTB_KEY_BITS) {
		unsigned int nr_later = __fls(*tnt) - PTB_KEY_BITS;
		enum outcome outcome;
		u64 unused;

		if (!has_room(flow, cursor))
			return GIVE_UP;
		cursor->key = ptb_key_from_tnt(*tnt >> nr_later);
		if (is_tip(*cursor->in))
			outcome = replay_key(flow, cursor, PTB_KEY_MORE | PTB_KEY_TIP,
					     flow->io.paths);
		else
			outcome = replay_key(flow, cursor, PTB_KEY_MORE, flow->io.paths);

		unused = outcome == KEY_USED ? PTB_NO_TNT : ptb_key_to_tnt(cursor->key);
		*tnt = unused << nr_later | (*tnt & (BIT_ULL(nr_later) - 1));
		if (outcome != KEY_USED && outcome != TIP_DEFERRED)
			return outcome;
	}
	cursor->key = ptb_key_from_tnt(*tnt);
	*tnt = PTB_NO_TNT;
	return KEY_USED;
}

/* Puts the run for the cursor's place and @key first in its slot.  NULL if there is none. */
static const struct ptb_cached_run *get_run(struct ptb_flow *flow, const struct cursor *cursor,
					    unsigned int key)
{
	const struct ptb_cached_run *run = ptb_run_find(
		flow, &flow->cache.slots[cursor->home + key], cursor->place, flow->cache.space);
	struct ptb_run_targets targets = {};
	struct cursor ahead = *cursor;

	if (run)
		return flow->io.budget > 0 ? run : NULL;
	/* Any targets would be right.  Those at hand are the likeliest to come again. */
	if (key & PTB_KEY_TIP && read_address(&ahead))
		targets.of_tip = ahead.last_ip;
	if (cursor->stack != flow->returns)
		targets.of_return = cursor->stack[-1] << PTB_VALUE_SHIFT;
	return ptb_run_make(flow, cursor->place, key, targets);
}

/* Returns the size of the MTC or CYC at @in, or 0 to leave it to the slow path. */
static noinline size_t update_time(struct ptb_flow *flow, const u8 *in)
{
	struct ptb_pkt pkt;

	if (*in == PTB_OP_MTC) {
		ptb_time_mtc(&flow->time, in[1]);
		return PTB_MTC_SIZE;
	}
	if (ptb_pkt_parse(&pkt, in, in + IN_MARGIN, &flow->at.parser) <= 0 ||
	    pkt.type != PTB_PKT_CYC)
		return 0;
	ptb_time_update(&flow->time, &pkt, false);
	return pkt.size;
}

static __always_inline bool take_time(struct ptb_flow *flow, struct cursor *cursor)
{
	size_t size = update_time(flow, cursor->in);

	if (!size)
		return false;
	pass_time(flow, cursor, size, flow->io.paths);
	flow->io.budget -= PTB_COST_STEP;
	return flow->io.budget > 0;
}

static __always_inline bool take_long_tnt(struct ptb_flow *flow, struct cursor *cursor)
{
	u64 tnt = ptb_load48(cursor->in + 2);

	/* One without any bits is a bad packet. */
	if (tnt <= PTB_NO_TNT)
		return false;
	flow->at.tnt = tnt;
	cursor->in += LONG_TNT_SIZE;
	return true;
}

/* Whether a TIP.PGD to @target stands for the run's exit, and for no branch before that. */
static bool exit_ends_tracing(const struct ptb_cache *cache, const struct ptb_cached_run *run,
			      u64 target)
{
	for (size_t i = 0; i + 1 < run->nr_records; i++)
		if (!((ptb_run_words(cache, run)->records[i] ^ target) >> PTB_VALUE_SHIFT))
			return false;

	/* It may be an entry to a guest, which the slow path notes. */
	if (PTB_RECORD_KIND(run->end) == PTB_FAR)
		return false;
	/* If the return is from a call within the run, that call's address has not been kept. */
	return run->exit == PTB_EXIT_TIP &&
	       (PTB_RECORD_KIND(run->end) != PTB_RET || run->stack_change < 0);
}

/* A branch that ends tracing leaves the stack alone, so its share of the change is taken out. */
static long stack_change_before_exit(const struct ptb_cached_run *run)
{
	enum ptb_kind kind = PTB_RECORD_KIND(run->end);

	return run->stack_change + ((kind == PTB_RET) - (kind == PTB_CALL)) * (long)sizeof(u64);
}

/*
 * A TIP.PGD mostly takes the place of a TIP: that of a system call, or of a branch
 * out of a filter's range.  So the run that leads to a TIP serves for it.
 */
static __always_inline bool take_disable(struct ptb_flow *flow, struct cursor *cursor)
{
	const unsigned int key = PTB_KEY_NO_BITS | PTB_KEY_TIP;
	const struct ptb_run_slot *slot = &flow->cache.slots[cursor->home + key];
	struct cursor after = *cursor;
	const struct ptb_cached_run *run;
	u64 target = 0, end;

	if (*cursor->in == PTB_OP_TIP_PGD)
		after.in++;
	else if (read_address(&after))
		target = after.last_ip;
	else
		return false;
	/* SKL014: any direct branch on the way may have left the ranges. */
	if (!target && flow->segment.nr_filters)
		return false;

	run = ptb_run_at(&flow->cache, slot->run);
	if (!starts_at(flow, run, cursor->place))
		run = get_run(flow, cursor, key);
	if (!run || !exit_ends_tracing(&flow->cache, run, target))
		return false;

	*cursor = after;
	push_returns(flow, cursor, run, stack_change_before_exit(run));
	write_run(flow, cursor, run, slot->run, flow->io.paths);
	end = target | ptb_branch_record(PTB_END, PTB_RECORD_LENGTH(run->end), 0);
	if (flow->io.paths) {
		add_detour(flow, cursor->out - sizeof(u32), end, true);
	} else {
		((u64 *)cursor->out)[-1] = ptb_cause_record(run->end);
		cursor->out = ptb_put_record(cursor->out, end, 0);
	}
	cursor->room--;
	cursor->place = target;
	flow->replay.nr_events++;
	flow->scouts.wait += PTB_COST_GUESS / PTB_GAIN_PER_BYTE;
	flow->at.tracing = PTB_OFF;
	return true;
}

static __always_inline bool take_enable(struct ptb_flow *flow, struct cursor *cursor)
{
	while (has_room(flow, cursor) && *cursor->in == PTB_OP_PAD)
		cursor->in += ptb_count_pads(cursor->in);
	if (!has_room(flow, cursor) || (*cursor->in & PTB_OP_IP_MASK) != PTB_OP_TIP_PGE ||
	    !read_address(cursor))
		return false;

	if (flow->io.paths) {
		/* A variant of run 0, which has no records. */
		*(u32 *)cursor->out = PTB_STEP_PATH;
		add_detour(flow, cursor->out, cursor->last_ip | PTB_BEGIN, true);
		cursor->out += sizeof(u32);
	} else {
		cursor->out = ptb_put_record(cursor->out, cursor->last_ip | PTB_BEGIN, 0);
	}
	cursor->room--;
	move_to(flow, cursor, cursor->last_ip);
	flow->at.tracing = PTB_ON;
	return true;
}

/* The packets that the inner loop has no registers for.  False to give up. */
static __always_inline bool take_other_packet(struct ptb_flow *flow, struct cursor *cursor)
{
	u8 op = *cursor->in;

	if ((op & PTB_OP_IP_MASK) == PTB_OP_TIP_PGD)
		return take_disable(flow, cursor) && take_enable(flow, cursor);
	if (op == PTB_OP_MTC || (op & PTB_OP_CYC) == PTB_OP_CYC)
		return take_time(flow, cursor);
	return ptb_load16(cursor->in) == OP_LONG_TNT && take_long_tnt(flow, cursor);
}

/* Bits that are left at the end go back to flow->at.tnt. */
static __always_inline void replay_packets(struct ptb_flow *flow, struct cursor *cursor)
{
	for (;;) {
		enum outcome outcome = KEY_USED;

		if (flow->at.tnt != PTB_NO_TNT)
			outcome = replay_long_tnt(flow, cursor);
		if (outcome == KEY_USED)
			outcome = flow->io.paths ? inner_loop_paths(flow, cursor) :
						   inner_loop_records(flow, cursor);

		if (outcome == NO_RUN) {
			if (!get_run(flow, cursor, cursor->key))
				break;
			cursor->key &= ~(PTB_KEY_TIP | PTB_KEY_MORE);
		} else if (outcome == GIVE_UP ||
			   (outcome == OTHER_PACKET && !take_other_packet(flow, cursor))) {
			break;
		}
	}
	if (flow->at.tnt == PTB_NO_TNT)
		flow->at.tnt = ptb_key_to_tnt(cursor->key);
}

/* Whether a cursor can say all that there is to the decoder's state. */
bool ptb_fits_cursor(const struct ptb_flow *flow)
{
	const struct ptb_stream *at = &flow->at;

	/* Half way along a chain of jumps, or with bits that wait for a deferred TIP. */
	if (at->goal ? at->goal != PTB_GOAL_TNT || at->walked : at->tnt != PTB_NO_TNT)
		return false;
	if (at->in_transaction && flow->config.errata & PTB_ERRATUM_BDM64)
		return false;
	if (at->ip - flow->shown.position > PTB_MAX_LENGTH ||
	    !ptb_record_fits(flow->shown.position) || !ptb_record_fits(at->last_ip))
		return false;
	return !(at->wide | at->fup_role | at->nr_notes | at->nr_carried | at->cr3_writes |
		 at->unproven | at->interrupted | at->holding | at->parser.item_size) &&
	       at->next_mode == flow->cache.mode;
}

/* Sets the limit of the input, and returns how many records there is room for, or 0. */
static long set_limits(struct ptb_flow *flow)
{
	const struct ptb_flow_io *io = &flow->io;
	long bytes = io->in_end - io->in - IN_MARGIN;
	long records = io->out_end - io->out - PTB_RUN_ROOM + 1;

	/* Each push and each detour comes with a record, so one limit does for all. */
	records = ptb_at_most(records, PTB_RETURN_SLOTS - flow->at.depth - PTB_RUN_MAX_PUSHES);
	records = ptb_at_most(records, ptb_cache_run_room(&flow->cache) / (4 * PTB_VARIANT_BYTES));
	if (bytes <= 0 || records <= 0)
		return 0;

	/* Half of the budget for each.  Making runs is paid for as it happens, on top of that. */
	flow->replay.in_limit = io->in + ptb_at_most(bytes, io->budget / (2 * PTB_COST_TRACE_BYTE));
	if (flow->scouts.meeting && flow->scouts.meeting < flow->replay.in_limit)
		flow->replay.in_limit = flow->scouts.meeting;
	flow->replay.reserved = records * PTB_VARIANT_BYTES;
	return ptb_at_most(records, io->budget / (2 * PTB_COST_RECORD));
}

void ptb_load_cursor(struct ptb_flow *flow, struct cursor *cursor, long room)
{
	flow->replay.nr_events = 0;
	flow->replay.stamp_end = NULL;
	flow->replay.padding_end = NULL;
	flow->replay.next_detour = flow->detours;

	cursor->in = flow->io.in;
	cursor->out = flow->io.out;
	cursor->room = room;
	cursor->stack = flow->returns + flow->at.depth;
	cursor->last_ip = flow->at.last_ip << PTB_VALUE_SHIFT;
	cursor->key = PTB_KEY_NO_BITS;
	move_to(flow, cursor, ptb_place(flow));
	stamp_time(flow, cursor, flow->io.paths);
}

void ptb_store_cursor(struct ptb_flow *flow, struct cursor *cursor, long room)
{
	struct ptb_flow_io *io = &flow->io;
	long bytes = cursor->in - io->in, records;

	retract_time(flow, cursor, io->paths);
	records = room - cursor->room;
	flow->stats.branches += records - flow->replay.nr_events;
	io->in += bytes;
	io->out_end = cursor->out + (io->out_end - io->out - records) * sizeof(u64);
	io->out = cursor->out;

	/*
	 * This matters only if bits are left and no TIP has been deferred.  Then the last
	 * packet was a TNT, and if that is full, in either size, its very last bit is set.
	 */
	if (io->in == flow->replay.padding_end)
		flow->at.tnt_was_full = *flow->replay.padded_tnt >> 7;
	else if (bytes)
		flow->at.tnt_was_full = io->in[-1] >> 7;
	flow->shown.position = PTB_RECORD_VALUE(cursor->place);
	flow->at.ip = flow->shown.position + PTB_RECORD_LENGTH(cursor->place);
	flow->at.last_ip = PTB_RECORD_VALUE(cursor->last_ip);
	flow->at.depth = cursor->stack - flow->returns;
	ptb_set_goal(flow, flow->at.tnt == PTB_NO_TNT ? PTB_GOAL_NONE : PTB_GOAL_TNT);
}

/*
 * Goes as far as it can while tracing is on.  That may be nowhere.  Returns whether it
 * has stopped only because of its own limit on records, or to meet a scout's trail.
 */
bool ptb_replay(struct ptb_flow *flow)
{
	long room = ptb_fits_cursor(flow) ? set_limits(flow) : 0;
	const u64 *start = flow->io.out;
	struct cursor cursor;
	long bytes;

	if (room <= 0)
		return false;
	ptb_load_cursor(flow, &cursor, room);
	replay_packets(flow, &cursor);
	bytes = cursor.in - flow->io.in;
	ptb_store_cursor(flow, &cursor, room);
	flow->io.budget -= bytes * PTB_COST_TRACE_BYTE + (room - cursor.room) * PTB_COST_RECORD;
	flow->scouts.wait -= bytes;
	ptb_take_detours(flow);
	return (cursor.room <= 0 && flow->io.out != start) ||
	       (bytes && flow->scouts.meeting && cursor.in >= flow->scouts.meeting);
}

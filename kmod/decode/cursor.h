/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The fast path's cursor, and how runs and times are written at it.  Where @paths
 * chooses steps or records it is mostly a constant, so that it costs no test.
 *
 * Addresses are held as they stand in a record, shifted up by PTB_VALUE_SHIFT.
 * One that does not fit is left to the slow path.
 */
#ifndef PTB_DECODE_CURSOR_H
#define PTB_DECODE_CURSOR_H

#include "state.h"

/* How far ahead the trace is fetched.  The CPU's own prefetcher stops at each page. */
#define IN_AHEAD 512

/* The part of the decoder's state that the inner loop keeps in registers. */
struct cursor {
	const u8 *in;
	void *out;
	long room;   /* in records; it may go below 0, into the margin */
	u64 *stack;  /* above the youngest return address */
	u64 place;   /* see struct ptb_cached_run */
	u64 last_ip; /* shifted */
	size_t home; /* of @place */
	size_t key;  /* the bits that are still to be used; stale after KEY_USED */
};

/* replay.c */
bool ptb_fits_cursor(const struct ptb_flow *flow);
void ptb_load_cursor(struct ptb_flow *flow, struct cursor *cursor, long room);
void ptb_store_cursor(struct ptb_flow *flow, struct cursor *cursor, long room);

/* Only if ptb_fits_cursor(). */
static inline u64 ptb_place(const struct ptb_flow *flow)
{
	return ptb_branch_record(0, flow->at.ip - flow->shown.position, flow->shown.position);
}

static __always_inline bool is_tip(u8 op)
{
	return (op & PTB_OP_IP_MASK) == PTB_OP_TIP;
}

/* Takes an address packet into @last_ip.  If the address is missing or too wide, does nothing. */
static __always_inline bool read_address(struct cursor *cursor)
{
	/* What the three short forms replace, by their payload's size, which is twice the IPC. */
	static const u64 masks[16] = {
		[2 * PTB_IPC_UPDATE_16] = GENMASK_ULL(15, 0) << PTB_VALUE_SHIFT,
		[2 * PTB_IPC_UPDATE_32] = GENMASK_ULL(31, 0) << PTB_VALUE_SHIFT,
		[2 * PTB_IPC_SEXT_48] = GENMASK_ULL(47, 0) << PTB_VALUE_SHIFT,
	};
	size_t size = (size_t)*cursor->in >> PTB_OP_IPC_SHIFT << 1;
	u64 payload = ptb_load64(cursor->in + 1), mask = masks[size];

	if (likely(mask)) {
		cursor->last_ip ^= (cursor->last_ip ^ payload << PTB_VALUE_SHIFT) & mask;
	} else {
		unsigned int ipc = size / 2;
		u64 ip = ptb_ip_expand(PTB_RECORD_VALUE(cursor->last_ip), ipc, payload);

		size = ptb_ipc_size(ipc);
		if (!size || !ptb_record_fits(ip))
			return false;
		cursor->last_ip = ip << PTB_VALUE_SHIFT;
	}
	cursor->in += 1 + size;
	return true;
}

static __always_inline void move_to(const struct ptb_flow *flow, struct cursor *cursor, u64 place)
{
	cursor->place = place;
	cursor->home = ptb_run_home(&flow->cache, place);
}

/* @number is the run's, placed as in a step. */
static __always_inline void write_run(struct ptb_flow *flow, struct cursor *cursor,
				      const struct ptb_cached_run *run, u32 number, bool paths)
{
	size_t nr_records = run->nr_records;

	if (paths) {
		*(u32 *)cursor->out = number | PTB_STEP_PATH;
		cursor->out += !!nr_records * sizeof(u32);
	} else {
		cursor->out = ptb_copy_words(cursor->out, ptb_run_words(&flow->cache, run)->records,
					     nr_records);
	}
	cursor->room -= nr_records;
}

/* Leaves the step that was just written to variant.c, unless it ends with @record anyway. */
static __always_inline void add_detour(struct ptb_flow *flow, u32 *step, u64 record, bool needed)
{
	*flow->replay.next_detour = (struct ptb_detour){ step, record };
	flow->replay.next_detour += needed;
}

/* Writes a run that ends with a return or a TIP, this time to @target. */
static __always_inline void take_exit(struct ptb_flow *flow, struct cursor *cursor,
				      const struct ptb_cached_run *run, u32 number, u64 target,
				      bool paths)
{
	u64 record = target | (u16)run->end;

	if (paths) {
		*(u32 *)cursor->out = number | PTB_STEP_PATH;
		cursor->room -= run->nr_records;
		add_detour(flow, cursor->out, record, record != run->end);
		cursor->out += sizeof(u32);
	} else {
		write_run(flow, cursor, run, number, false);
		((u64 *)cursor->out)[-1] = record;
	}
	move_to(flow, cursor, target);
}

/*
 * Pushes the first return address even if the run has none, since a branch would
 * often be mispredicted.  What lies above the stack means nothing.  @change is in bytes.
 */
static __always_inline void push_returns(struct ptb_flow *flow, struct cursor *cursor,
					 const struct ptb_cached_run *run, long change)
{
	cursor->stack[0] = PTB_RECORD_VALUE(cursor->place) + run->push;
	if (unlikely(change > (long)sizeof(u64)))
		__builtin_memcpy(cursor->stack + 1,
				 ptb_run_words(&flow->cache, run)->records + run->nr_records,
				 (PTB_RUN_MAX_PUSHES - 1) * sizeof(u64));
	cursor->stack = (void *)cursor->stack + change;
}

/* Takes back the last time if no branch has followed it. */
static __always_inline void retract_time(struct ptb_flow *flow, struct cursor *cursor, bool paths)
{
	struct ptb_replay *replay = &flow->replay;

	if (likely(cursor->out != replay->stamp_end))
		return;
	flow->shown.time = replay->time_before_stamp;
	replay->nr_events -= replay->stamp_records;
	replay->stamp_end = NULL;
	cursor->room += replay->stamp_records;
	if (paths)
		flow->io.stamps += replay->stamp_records;
	else
		cursor->out -= replay->stamp_records * sizeof(u64);
}

/* Writes one stamp or two below @stamps, and returns the latest. */
static __always_inline u64 *put_stamp(u64 *stamps, size_t index, u64 value)
{
	if (unlikely(!ptb_record_fits(value)))
		*--stamps = value >> 48 << PTB_VALUE_SHIFT | PTB_STAMP_HIGH | index;
	*--stamps = value << PTB_VALUE_SHIFT | index;
	return stamps;
}

/* Writes the time if it has changed. */
static __always_inline void stamp_time(struct ptb_flow *flow, struct cursor *cursor, bool paths)
{
	struct ptb_replay *replay = &flow->replay;
	u64 now = flow->at.now, value = now - flow->io.chunk_time;
	long records = 1 + !ptb_record_fits(value);

	if (unlikely(now == flow->shown.time))
		return;
	retract_time(flow, cursor, paths);
	if (paths)
		flow->io.stamps =
			put_stamp(flow->io.stamps, (u32 *)cursor->out - flow->io.first_step, value);
	else
		cursor->out = ptb_put_event(cursor->out, PTB_EVENT_TIME, 0, value);
	replay->time_before_stamp = flow->shown.time;
	flow->shown.time = now;
	replay->stamp_end = cursor->out;
	replay->stamp_records = records;
	replay->nr_events += records;
	cursor->room -= records;
}

#endif

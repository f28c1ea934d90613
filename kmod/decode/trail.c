// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Following the scouts' trails.  No MTC can be foreseen, so a branch on one would be
 * mispredicted.  A first loop therefore only lists them, for a second to stamp.
 */
#include "cursor.h"

#define MAX_MISSES 10

static_assert(PTB_WINDOW_MAX_RECORDS + 2 * PTB_MTC_RECORDS <= PTB_RUN_ROOM,
	      "a stride might not fit");

/* Passes @skipped strides, and on to one that can be followed from @in or later.  NULL if none. */
static struct ptb_trail *catch_up(struct ptb_flow *flow, const u8 *in, long skipped)
{
	struct ptb_scouts *scouts = &flow->scouts;

	for (; scouts->nr_done < scouts->nr_trails; scouts->nr_done++) {
		struct ptb_trail *trail = &scouts->trails[scouts->nr_done];

		for (; trail->next != trail->end; trail->next++) {
			bool is_guess = !trail->next->size;

			if (skipped-- <= 0 && trail->in >= in && !is_guess)
				return trail;
			trail->in += is_guess ? trail->next->step : trail->next->size;
			flow->io.budget--;
		}
		scouts->nr_misses = 0;
		skipped = 0;
	}
	return NULL;
}

/* Whether the decoder is in @stance, but for older calls, and has room for any other. */
static bool is_in(const struct ptb_flow *flow, const struct ptb_stance *stance)
{
	const struct ptb_stance *stances = flow->scouts.stances;
	const u64 *top = flow->returns + flow->at.depth;

	if (flow->at.tracing != PTB_ON || flow->at.goal || flow->at.in_psb || flow->at.in_guest ||
	    !ptb_fits_cursor(flow) || stance->place != ptb_place(flow) ||
	    stance->zone != (u32)(flow->at.last_ip >> 16) || stance->depth > flow->at.depth ||
	    flow->at.depth >= PTB_RETURN_SLOTS - PTB_RETURN_DEPTH - PTB_RUN_MAX_PUSHES)
		return false;
	for (stance = &stances[stance->caller]; stance->depth; stance = &stances[stance->caller])
		if (*--top != PTB_RECORD_VALUE(stance->place))
			return false;
	return stance->place == flow->cache.space;
}

/* The cursor's stack has only the calls that are older than the stance's. */
static void enter_stance(const struct ptb_scouts *scouts, struct cursor *cursor,
			 const struct ptb_stance *stance)
{
	cursor->place = stance->place;
	cursor->last_ip = (u64)stance->zone << 32;
	cursor->stack += stance->depth;
	for (u64 *top = cursor->stack; (stance = &scouts->stances[stance->caller])->depth;)
		*--top = PTB_RECORD_VALUE(stance->place);
}

/* Writes the steps of a trail, up to an odd stride.  Returns how many MTCs it has listed. */
static noinline size_t take_strides(struct ptb_flow *flow, struct cursor *cursor,
				    struct ptb_trail *trail)
{
	const union ptb_stride *next = trail->next;
	long room = ptb_at_most(cursor->room, PTB_MAX_TRAIL_MTCS), left = room;
	struct ptb_trail_mtc *mtc = flow->mtcs;
	const u8 *in = cursor->in;
	void *out = cursor->out;

	do {
		size_t count = next->count;

		if (unlikely(count & PTB_STRIDE_ODD))
			break;
		*(u32 *)out = next->step;
		out += (count & PTB_STRIDE_PATH) / PTB_STRIDE_PATH * sizeof(u32);
		in += next++->size;
		*mtc = (struct ptb_trail_mtc){ out, in };
		mtc += count / PTB_STRIDE_MTC;
		left -= count & PTB_STRIDE_RECORDS;
	} while (left > 0);
	trail->next = next;
	cursor->in = in;
	cursor->out = out;
	/* The MTCs take their room when they are stamped. */
	cursor->room -= room - left - (mtc - flow->mtcs) * PTB_MTC_RECORDS;
	return mtc - flow->mtcs;
}

/* Stamps the MTCs before @last.  Here it is known whether a branch follows, so none is taken back. */
static noinline void stamp_steady_mtcs(struct ptb_flow *flow, struct cursor *cursor,
				       const struct ptb_trail_mtc *mtc,
				       const struct ptb_trail_mtc *last)
{
	const struct ptb_flow_clock clock = flow->segment.clock;
	u64 now = flow->at.now, shown = flow->shown.time, *stamp = flow->io.stamps;
	struct ptb_mtc_clock steady = ptb_time_mtc_clock(&flow->time);
	const u64 chunk_time = flow->io.chunk_time;

	for (; mtc != last; mtc++) {
		ptb_mtc_clock_advance(&steady, &flow->time, mtc->in[-1]);
		now = ptb_clock_at(&clock, steady.tsc, now);
		if (unlikely(now == shown || mtc[1].out == mtc->out))
			continue;
		stamp = put_stamp(stamp, (u32 *)mtc->out - flow->io.first_step, now - chunk_time);
		shown = now;
	}
	ptb_time_set_mtc_clock(&flow->time, steady);
	flow->at.now = now;
	flow->shown.time = shown;
	flow->replay.nr_events += flow->io.stamps - stamp;
	cursor->room -= flow->io.stamps - stamp;
	flow->io.stamps = stamp;
}

static void stamp_mtcs(struct ptb_flow *flow, struct cursor *cursor, size_t count)
{
	const struct ptb_trail_mtc *mtc = flow->mtcs, *end = mtc + count;
	void *out = cursor->out;

	for (; mtc != end; mtc++) {
		cursor->out = mtc->out;
		if (flow->time.steady && flow->time.have_tsc) {
			retract_time(flow, cursor, true);
			stamp_steady_mtcs(flow, cursor, mtc, end - 1);
			mtc = end - 1;
			cursor->out = mtc->out;
		}
		ptb_time_mtc(&flow->time, mtc->in[-1]);
		ptb_read_clock(flow);
		stamp_time(flow, cursor, true);
	}
	cursor->out = out;
}

/* For a stride that returns from a call that its stance does not have. */
static void take_unwinding(struct ptb_flow *flow, struct cursor *cursor, union ptb_stride stride)
{
	*(u32 *)cursor->out = stride.step;
	cursor->out += sizeof(u32);
	cursor->room -= stride.count & PTB_STRIDE_RECORDS;
	cursor->in += stride.size;
	cursor->stack -= cursor->stack != flow->returns;
}

/* Takes one stride whatever the room, and goes on up to the trail's next guess. */
static void take_trail(struct ptb_flow *flow, struct cursor *cursor, struct ptb_trail *trail)
{
	do {
		if (trail->next->count & PTB_STRIDE_ODD)
			take_unwinding(flow, cursor, *trail->next++);
		else
			stamp_mtcs(flow, cursor, take_strides(flow, cursor, trail));
	} while (cursor->room > 0 && trail->next->size);
	trail->in = cursor->in;
}

static void follow(struct ptb_flow *flow, struct ptb_trail *trail)
{
	long room =
		ptb_at_most(flow->io.out_end - flow->io.out - PTB_RUN_ROOM, flow->io.budget) + 1;
	struct ptb_scouts *scouts = &flow->scouts;
	struct cursor cursor;
	long bytes;

	ptb_load_cursor(flow, &cursor, room);
	cursor.stack -= scouts->stances[trail->next[-1].stance].depth;
	take_trail(flow, &cursor, trail);
	enter_stance(scouts, &cursor, &scouts->stances[trail->next[-1].stance]);

	bytes = cursor.in - flow->io.in;
	ptb_store_cursor(flow, &cursor, room);
	flow->io.budget -= PTB_COST_STEP + bytes;
	scouts->nr_misses = 0;
	scouts->credit += bytes * PTB_GAIN_PER_BYTE;
}

/* Returns whether the decoder has moved.  If not, says where the fast path is to stop next. */
bool ptb_trail_meet(struct ptb_flow *flow)
{
	struct ptb_scouts *scouts = &flow->scouts;
	struct ptb_trail *trail = catch_up(flow, flow->io.in, 0);

	if (trail && trail->in == flow->io.in) {
		if (is_in(flow, &scouts->stances[trail->next[-1].stance])) {
			follow(flow, trail);
			return true;
		}
		/* After a PSB the place is right only from the first taken branch on. */
		trail = catch_up(flow, flow->io.in, BIT(scouts->nr_misses));
		scouts->nr_misses += scouts->nr_misses < MAX_MISSES;
	}
	scouts->meeting = trail ? trail->in : scouts->end;
	return false;
}

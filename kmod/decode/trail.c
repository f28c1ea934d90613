// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Sending the scouts for as long as that pays, and following their trails. */
#include "cursor.h"

/* What the first try may lose, as the scouts start by knowing nothing. */
#define LOAN 1200000
/* What they may save up, for when the program turns to something new. */
#define MOST_CREDIT (4 * LOAN)
/* A try needs so much input for each run that has been made: the code is being reused. */
#define BYTES_PER_RUN 32
/* After a try, the runs take so many bytes for each unit lent.  Both double each time. */
#define PAUSE_PER_LOAN 16L
#define LEAST_PAUSE (PAUSE_PER_LOAN * LOAN)
#define MOST_PAUSE (64 * LEAST_PAUSE)

#define MAX_STANCES 32768
#define CLEAR_STEP (16 << 10)
/* A little less than from one PSB to the next by default, so that the search is short. */
#define PIECE_SIZE (15 << 10)
#define MAX_PIECE_SIZE (48 << 10)
#define COST_BATCH 1000
#define MAX_MISSES 10

static_assert(PTB_WINDOW_MAX_RECORDS + 4 <= PTB_RUN_ROOM, "a stride might not fit");

/* The input or its code is not what the scouts saw. */
void ptb_scouts_recall(struct ptb_scouts *scouts)
{
	scouts->end = NULL;
	scouts->meeting = NULL;
	scouts->nr_out = 0;
	scouts->nr_trails = 0;
	scouts->nr_done = 0;
}

/* Lays out the scouts' tables, in proportion to the runs' slots.  False if they would not fit. */
static bool take_room(struct ptb_scouts *scouts, struct ptb_cache *cache)
{
	size_t nr_buckets = ptb_at_most((cache->home_mask + 1) / 4, 2 * MAX_STANCES), size;

	scouts->window_mask = (nr_buckets - 1) * PTB_BUCKET_SIZE;
	scouts->max_stances = nr_buckets / 2;
	scouts->trail_size = scouts->max_stances / 8 + PTB_ROUND + 1;
	size = nr_buckets * PTB_WINDOW_WAYS * sizeof(*scouts->windows) +
	       scouts->max_stances *
		       (2 * sizeof(*scouts->stance_table) + sizeof(*scouts->stances)) +
	       scouts->trail_size * PTB_SCOUTS * sizeof(*scouts->strides);

	scouts->windows = ptb_cache_lend(cache, size);
	if (!scouts->windows)
		return false;
	scouts->generation = cache->generation;
	scouts->nr_stances = 0;
	scouts->stance_table = (u16 *)(scouts->windows + nr_buckets * PTB_WINDOW_WAYS);
	scouts->stances = (struct ptb_stance *)(scouts->stance_table + 2 * scouts->max_stances);
	scouts->strides = (union ptb_stride *)(scouts->stances + scouts->max_stances);
	return true;
}

static bool try_again(struct ptb_flow *flow)
{
	struct ptb_scouts *scouts = &flow->scouts;

	if (-scouts->wait < (long)flow->cache.nr_runs * BYTES_PER_RUN)
		return false;
	scouts->pause = ptb_at_most(2 * scouts->pause ?: LEAST_PAUSE, MOST_PAUSE);
	scouts->wait = scouts->pause;
	if (!scouts->windows && !take_room(scouts, &flow->cache))
		return false;
	/* What earlier tries have learned is kept, while there is room for more. */
	if (!scouts->nr_stances || scouts->nr_stances > scouts->max_stances / 2) {
		scouts->nr_stances = 1;
		scouts->uncleared = (u8 *)(scouts->stances + 1) - (u8 *)scouts->windows;
	}
	scouts->credit = ptb_at_most(scouts->pause / PAUSE_PER_LOAN, MOST_CREDIT);
	return true;
}

static void clear_some(struct ptb_flow *flow)
{
	struct ptb_scouts *scouts = &flow->scouts;
	size_t size = ptb_at_most(scouts->uncleared, CLEAR_STEP);

	scouts->uncleared -= size;
	memset((u8 *)scouts->windows + scouts->uncleared, 0, size);
	flow->io.budget -= 1 + size / PTB_CLEARED_BYTES_PER_COST;
}

/* The first PSB from @in on, or else as far as it has looked. */
static const u8 *next_psb(struct ptb_flow *flow, const u8 *in, const u8 *end)
{
	const u8 *limit = in + ptb_at_most(end - in, MAX_PIECE_SIZE);
	const u8 *psb = ptb_psb_find(in, limit) ?: limit;

	flow->io.budget -= (psb - in) / 4;
	return psb;
}

/* Gives each scout a piece of the input.  The batch ends at a PSB, where the next can begin. */
static void send(struct ptb_flow *flow)
{
	const u8 *end = flow->io.in_end - PTB_SCOUT_MARGIN, *in = next_psb(flow, flow->io.in, end);
	size_t size = ptb_at_most((end - in) / PTB_SCOUTS + 1, PIECE_SIZE);
	struct ptb_scouts *scouts = &flow->scouts;

	ptb_scouts_recall(scouts);
	while (scouts->nr_out < PTB_SCOUTS && ptb_is_psb(in, end)) {
		unsigned int number = scouts->nr_out++;
		union ptb_stride *trail = scouts->strides + number * scouts->trail_size;

		/* The first stride stands for no stance, so the scout begins with a guess. */
		trail->word = 0;
		scouts->trails[number] = (struct ptb_trail){ in, trail + 1, NULL };
		scouts->out[number] = (struct ptb_scout){
			.in = in,
			.window = scouts->windows,
			.key = PTB_NO_KEY,
			.trail = trail + 1,
			.trail_end = trail + scouts->trail_size - PTB_ROUND - 1,
			.end = next_psb(flow, in + size, end),
			.number = number,
		};
		in = scouts->out[number].end;
		size = ptb_at_most(size, end - in);
	}
	scouts->nr_trails = scouts->nr_out;
	scouts->end = in;
	scouts->credit -= COST_BATCH;
	flow->io.budget -= PTB_COST_STEP;
}

/* Passes @skipped strides, and on to one that can be followed from @in or later.  NULL if none. */
static struct ptb_trail *catch_up(struct ptb_flow *flow, const u8 *in, long skipped)
{
	struct ptb_scouts *scouts = &flow->scouts;

	for (; scouts->nr_done < scouts->nr_trails; scouts->nr_done++) {
		struct ptb_trail *trail = &scouts->trails[scouts->nr_done];

		for (; trail->next != trail->end; trail->next++) {
			bool is_guess = trail->next->count & PTB_STRIDE_GUESS;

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

/* Writes the steps of a trail, up to its next guess. */
static noinline void take_strides(struct ptb_flow *flow, struct cursor *saved,
				  struct ptb_trail *trail)
{
	const union ptb_stride *next = trail->next;
	struct cursor cursor = *saved;

	do {
		size_t count = next->count, nr_records = count & PTB_STRIDE_RECORDS;

		*(u32 *)cursor.out = next->step;
		cursor.out += !!nr_records * sizeof(u32);
		cursor.room -= nr_records;
		cursor.in += next->size;
		if (unlikely(count != nr_records)) {
			if (unlikely(count & PTB_STRIDE_GUESS))
				break;
			if (likely(count & PTB_STRIDE_MTC)) {
				ptb_time_mtc(&flow->time, cursor.in[-1]);
				ptb_read_clock(flow);
				stamp_time(flow, &cursor, true);
			} else {
				cursor.stack -= cursor.stack != flow->returns;
			}
		}
		next++;
	} while (cursor.room > 0);
	trail->next = next;
	trail->in = cursor.in;
	*saved = cursor;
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
	take_strides(flow, &cursor, trail);
	enter_stance(scouts, &cursor, &scouts->stances[trail->next[-1].stance]);

	bytes = cursor.in - flow->io.in;
	ptb_store_cursor(flow, &cursor, room);
	flow->io.budget -= PTB_COST_STEP + bytes;
	scouts->nr_misses = 0;
	scouts->credit = ptb_at_most(scouts->credit + bytes * PTB_GAIN_PER_BYTE, MOST_CREDIT);
}

/* Returns whether the decoder has moved.  If not, says where the fast path is to stop next. */
static bool meet(struct ptb_flow *flow)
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

/* The cache has been flushed.  Scouts that were doing well start again at once. */
static void lose_room(struct ptb_scouts *scouts)
{
	if (scouts->credit > LOAN) {
		scouts->wait = 0;
		scouts->pause = 0;
	}
	scouts->windows = NULL;
	scouts->credit = 0;
	scouts->uncleared = 0;
	ptb_scouts_recall(scouts);
}

/*
 * One turn of the main loop, which has budget and room, and a cache that is fit for use.
 * Returns false if it has left the turn to the fast and the slow path.
 */
bool ptb_scouts_work(struct ptb_flow *flow)
{
	struct ptb_scouts *scouts = &flow->scouts;
	const struct ptb_flow_io *io = &flow->io;

	if (scouts->windows && scouts->generation != flow->cache.generation)
		lose_room(scouts);
	/* Windows have no links to their pages, and a trail cannot stop at a given time. */
	if (!io->paths || io->deadline || flow->cache.keeps_links) {
		ptb_scouts_recall(scouts);
		return false;
	}

	if (scouts->uncleared) {
		clear_some(flow);
	} else if (scouts->nr_out) {
		ptb_scouts_march(flow);
	} else if (scouts->end && io->in < scouts->end) {
		return meet(flow);
	} else if (scouts->credit > 0 && io->in_end - io->in > 2 * PTB_SCOUT_MARGIN) {
		send(flow);
	} else {
		ptb_scouts_recall(scouts);
		return scouts->credit <= 0 && try_again(flow);
	}
	return true;
}

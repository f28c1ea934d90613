// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Sending the scouts, for as long as that pays. */
#include "state.h"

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

#define MAX_STANCES 65536
#define MAX_STRIDES 4096 /* in a trail */
#define CLEAR_STEP (16 << 10)
/* A little less than from one PSB to the next by default, so that the search is short. */
#define PIECE_SIZE (15 << 10)
#define MAX_PIECE_SIZE (48 << 10)
#define COST_BATCH 1000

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
static bool take_room(struct ptb_scouts *scouts, struct ptb_cache *cache, bool counts)
{
	size_t nr_windows = ptb_at_most((cache->home_mask + 1) / 2, 4 * MAX_STANCES), size;

	scouts->window_mask = (nr_windows - 1) * sizeof(*scouts->windows);
	/* Counting keeps the records of all windows, which need the room more. */
	scouts->max_stances = ptb_at_most(nr_windows / (counts ? 4 : 2), MAX_STANCES);
	scouts->nr_ways = nr_windows / scouts->max_stances;
	scouts->hash_shift = 48 - __fls(scouts->nr_ways * sizeof(*scouts->windows));
	scouts->trail_size = ptb_at_most(nr_windows / 32, MAX_STRIDES) + PTB_ROUND + 1;
	scouts->max_untold = counts ? 0 : nr_windows / 4;
	size = scouts->max_untold * sizeof(*scouts->untold) +
	       nr_windows * sizeof(*scouts->windows) +
	       scouts->max_stances *
		       (2 * sizeof(*scouts->stance_table) + sizeof(*scouts->stances)) +
	       scouts->trail_size * PTB_SCOUTS * sizeof(*scouts->strides);

	scouts->windows = ptb_cache_lend(cache, size);
	if (!scouts->windows)
		return false;
	scouts->generation = cache->generation;
	scouts->nr_stances = 0;
	scouts->stance_table = (u16 *)(scouts->windows + nr_windows);
	scouts->stances = (struct ptb_stance *)(scouts->stance_table + 2 * scouts->max_stances);
	scouts->strides = (union ptb_stride *)(scouts->stances + scouts->max_stances);
	scouts->untold = (u64 *)(scouts->strides + scouts->trail_size * PTB_SCOUTS);
	scouts->nr_untold = 0;
	return true;
}

static bool try_again(struct ptb_flow *flow)
{
	struct ptb_scouts *scouts = &flow->scouts;

	if (-scouts->wait < (long)flow->cache.nr_runs * BYTES_PER_RUN)
		return false;
	scouts->pause = ptb_at_most(2 * scouts->pause ?: LEAST_PAUSE, MOST_PAUSE);
	scouts->wait = scouts->pause;
	if (!scouts->windows && !take_room(scouts, &flow->cache, flow->config.counts))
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
	scouts->credit = ptb_at_most(scouts->credit, MOST_CREDIT) - COST_BATCH;
	flow->io.budget -= PTB_COST_STEP;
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
		return ptb_trail_meet(flow);
	} else if (scouts->credit > 0 && io->in_end - io->in > 2 * PTB_SCOUT_MARGIN) {
		send(flow);
	} else {
		ptb_scouts_recall(scouts);
		return scouts->credit <= 0 && try_again(flow);
	}
	return true;
}

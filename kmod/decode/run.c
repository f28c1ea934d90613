// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Making runs.  A run ends right after a TNT bit, or at a branch whose target
 * only the stack or a TIP can give.  Anything unusual on the way cuts it short.
 */
#include "draft.h"

/* A run before it is stored. */
struct outline {
	struct ptb_draft draft;
	enum ptb_draft_end end;
	bool pops; /* the exit is a return, by a TIP, from a call before the run */
};

/* Follows the first @count bits of @tnt.  False if they make no run. */
static bool try_outline(struct ptb_flow *flow, struct outline *outline, u64 place, unsigned int tnt,
			enum ptb_draft_goal goal)
{
	struct ptb_draft *draft = &outline->draft;

	*draft = ptb_draft_begin(flow, place);
	draft->bits = ptb_draft_bits(tnt);
	outline->end = ptb_draft_follow(flow, draft, goal);
	outline->pops = false;
	if (outline->end == PTB_DRAFT_AT_TIP && draft->block->class == PTB_INSN_RET) {
		outline->pops = draft->pushes == draft->first_push;
		draft->pushes -= !outline->pops;
	}
	return outline->end != PTB_DRAFT_FAILED &&
	       draft->records - flow->draft_records <= PTB_RUN_MAX_RECORDS &&
	       draft->pushes - draft->first_push <= PTB_RUN_MAX_PUSHES;
}

/* Stores the outline as the newest run, and returns its number, or 0. */
static u32 keep_run(struct ptb_flow *flow, struct outline *outline, u64 place, unsigned int rest,
		    enum ptb_run_exit exit, struct ptb_run_targets targets)
{
	struct ptb_cache *cache = &flow->cache;
	struct ptb_cached_run *run = &cache->runs[cache->nr_runs];
	struct ptb_draft *draft = &outline->draft;
	long nr_pushes = draft->pushes - draft->first_push, nr_others = nr_pushes - !!nr_pushes;
	s64 push = nr_pushes ? draft->first_push[0] - PTB_RECORD_VALUE(place) : 0;
	u64 *words;
	u32 number;

	if (push != (s32)push)
		return 0;
	run->end = ptb_draft_place(draft);
	if (exit >= PTB_EXIT_RETURN) {
		run->end = ptb_draft_exit(draft) |
			   (exit == PTB_EXIT_TIP ? targets.of_tip : targets.of_return);
		*draft->records++ = run->end;
	}
	run->place = place;
	run->space = cache->space;
	run->push = push;
	run->nr_records = draft->records - flow->draft_records;
	run->stack_change = (nr_pushes - outline->pops) * sizeof(u64);
	run->exit = exit;
	run->rest = ptb_key_from_tnt(rest);

	number = ptb_cache_add_run(cache, run->nr_records + nr_others);
	words = ptb_run_words(cache, run)->records;
	for (unsigned int i = 0; i < run->nr_records; i++)
		*words++ = flow->draft_records[i];
	for (long i = 1; i < nr_pushes; i++)
		*words++ = draft->first_push[i];
	return number;
}

static u32 make_run(struct ptb_flow *flow, u64 place, unsigned int key,
		    struct ptb_run_targets targets)
{
	unsigned int tnt = ptb_key_to_tnt(key), left = 0;
	enum ptb_draft_goal goal = key & PTB_KEY_TIP ? PTB_DRAFT_BITS_OR_TIP : PTB_DRAFT_BITS;
	bool on_to_tip = (key & (PTB_KEY_TIP | PTB_KEY_MORE)) == PTB_KEY_TIP;
	enum ptb_run_exit exit;
	struct outline outline;

	if (!try_outline(flow, &outline, place, tnt, on_to_tip ? PTB_DRAFT_TIP : goal)) {
		/* Once more, with the first bit alone, to stop short of the trouble. */
		if (tnt == PTB_NO_TNT)
			return 0;
		left = __fls(tnt) - 1;
		if (!try_outline(flow, &outline, place, tnt >> left, goal))
			return 0;
	}

	left += ptb_draft_count_bits(&outline.draft);
	if (outline.end == PTB_DRAFT_DONE)
		exit = left || key & PTB_KEY_TIP ? PTB_EXIT_SHORT : PTB_EXIT_NONE;
	else
		exit = outline.end == PTB_DRAFT_AT_TIP ? PTB_EXIT_TIP : PTB_EXIT_RETURN;
	return keep_run(flow, &outline, place, (tnt & (BIT(left) - 1)) | BIT(left), exit, targets);
}

/* Puts a run first in its slot. */
void ptb_run_file(struct ptb_cache *cache, struct ptb_run_slot *slot, u32 number)
{
	struct ptb_cached_run *run = ptb_run_at(cache, number);

	ptb_run_words(cache, run)->chain = slot->run;
	run->is_last = !slot->run;
	slot->run = number;
	slot->next =
		run->exit ? ptb_next_exit(run->exit, run->rest) : ptb_run_home(cache, run->end);
}

/* Looks behind the slot's first run for one, and moves it to the front. */
const struct ptb_cached_run *ptb_run_find(struct ptb_flow *flow, struct ptb_run_slot *slot,
					  u64 place, u32 space)
{
	struct ptb_cache *cache = &flow->cache;
	u32 *link = &slot->run;

	for (int i = 0; *link && i < PTB_MAX_CHAIN; i++) {
		u32 number = *link;
		const struct ptb_cached_run *run = ptb_run_at(cache, number);
		struct ptb_run_words *words = ptb_run_words(cache, run);

		flow->io.budget -= PTB_COST_LOOKUP;
		if (run->place == place && run->space == space) {
			*link = words->chain;
			ptb_run_file(cache, slot, number);
			return run;
		}
		if (run->is_last)
			break;
		link = &words->chain;
	}
	return NULL;
}

/* Makes a run that is not in its slot.  NULL if there can be none for now. */
const struct ptb_cached_run *ptb_run_make(struct ptb_flow *flow, u64 place, unsigned int key,
					  struct ptb_run_targets targets)
{
	struct ptb_cache *cache = &flow->cache;
	u32 number;

	if (flow->io.budget <= 0 || ptb_cache_needs_flush(cache) ||
	    ptb_cache_run_room(cache) < PTB_CACHE_STEP + flow->replay.reserved)
		return NULL;
	flow->io.budget -= PTB_COST_LOOKUP;
	number = make_run(flow, place, key, targets);
	if (!number)
		return NULL;
	ptb_run_file(cache, &cache->slots[ptb_run_home(cache, place) + key], number);
	return ptb_run_at(cache, number);
}

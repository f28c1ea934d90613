// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Making runs.  A run ends right after a TNT bit, or at a branch whose target
 * only the stack or a TIP can give.  Whatever is unusual on the way, such as an
 * error or a long chain of jumps, cuts it short and is left to walk.c.
 */
#include "state.h"

/* Each block may add another, and two links for either it or the run. */
static_assert((PTB_RUN_MAX_BLOCKS + 1) * (sizeof(struct ptb_block) + 4 * sizeof(struct ptb_link)) <=
		      PTB_CACHE_STEP / 2,
	      "two tries at a run might not fit");

struct draft {
	u64 *records;
	u64 ip;
	u64 position;	      /* the last target */
	unsigned int bits;    /* the key's; the next is bit nr_bits - 1 */
	unsigned int nr_bits; /* that are left */
	unsigned int nr_records;
	unsigned int nr_pushes;
	enum ptb_run_exit exit;
	enum ptb_kind exit_kind;
	bool pops; /* the exit is a return, by a TIP, from a call before the run */
	u64 *pushes;
};

static bool add_record(struct draft *draft, enum ptb_kind kind, u64 from, u64 to)
{
	u64 length = from - draft->position;

	if (draft->nr_records == PTB_RUN_MAX_RECORDS || length > PTB_MAX_LENGTH ||
	    !ptb_record_fits(to))
		return false;
	draft->records[draft->nr_records++] = ptb_branch_record(kind, length, to);
	draft->position = to;
	draft->ip = to;
	return true;
}

static bool add_push(struct draft *draft, const struct ptb_block *block)
{
	if (!ptb_block_pushes(block))
		return true;
	if (draft->nr_pushes == PTB_RUN_MAX_PUSHES || !ptb_record_fits(ptb_block_end(block)))
		return false;
	draft->pushes[draft->nr_pushes++] = ptb_block_end(block);
	return true;
}

static bool take_bit(struct draft *draft)
{
	return draft->bits >> --draft->nr_bits & 1;
}

static __always_inline struct ptb_block *next_block(struct ptb_flow *flow, struct ptb_block *block,
						    bool taken, u64 ip)
{
	struct ptb_block *next;

	if (!block->next[taken])
		block->next[taken] = ptb_block_find(flow, ip);
	next = &flow->cache.blocks[block->next[taken]];
	return likely(next->class != PTB_BLOCK_UNREAD) || ptb_block_read(flow, next) ? next : NULL;
}

/* The run stops at the block's last instruction. */
static bool add_exit(struct draft *draft, const struct ptb_block *block, enum ptb_run_exit exit)
{
	draft->ip = ptb_block_last(block);
	draft->exit = exit;
	draft->exit_kind = ptb_block_kind(block);

	if (exit == PTB_EXIT_TIP && block->class == PTB_INSN_RET) {
		if (draft->nr_pushes)
			draft->nr_pushes--;
		else
			draft->pops = true;
	}
	return add_push(draft, block);
}

/*
 * Follows the code until the bits are used up or, with @on_to_tip, on to the branch
 * that takes the TIP.  With @tip_next, that branch may also come before the bits'
 * end.  If this fails, *@safe_bits is how many bits did work.
 */
static __always_inline bool follow_code(struct ptb_flow *flow, struct draft *draft, bool on_to_tip,
					bool tip_next, unsigned int *safe_bits)
{
	struct ptb_block *block = ptb_block_get(flow, draft->ip);
	struct ptb_cache *cache = &flow->cache;
	unsigned int all_bits = draft->nr_bits;
	u64 noted = U64_MAX;

	for (int i = 0; block && i < PTB_RUN_MAX_BLOCKS; i++) {
		u64 last = ptb_block_last(block), end = ptb_block_end(block);
		bool taken = true;

		*safe_bits = all_bits - draft->nr_bits;
		flow->io.budget -= PTB_COST_STEP;
		if (unlikely(cache->keeps_links))
			ptb_cache_note_block(cache, block, &cache->runs[cache->nr_runs], &noted);

		if (block->class == PTB_INSN_JCC) {
			if (!draft->nr_bits)
				return false;
			taken = take_bit(draft) && block->displacement;
			if (!taken)
				draft->ip = end;
			else if (!add_record(draft, PTB_JCC, last, ptb_block_target(block)))
				return false;
		} else if (block->class == PTB_INSN_JMP || block->class == PTB_INSN_CALL) {
			if (!add_push(draft, block) || !add_record(draft, ptb_block_kind(block),
								   last, ptb_block_target(block)))
				return false;
		} else if (block->class == PTB_INSN_RET && draft->nr_bits) {
			if (!take_bit(draft))
				return false;
			if (!draft->nr_pushes)
				return add_exit(draft, block, PTB_EXIT_RETURN);
			if (!add_record(draft, PTB_RET, last, draft->pushes[--draft->nr_pushes]))
				return false;
			block = NULL; /* its successor varies */
		} else if (ptb_block_falls_through(block)) {
			/* This could end tracing, and runs also serve for the way to a TIP.PGD. */
			if (block->class == PTB_INSN_MOV_CR3)
				return false;
			taken = false;
			draft->ip = end;
		} else {
			return tip_next && add_exit(draft, block, PTB_EXIT_TIP);
		}

		if (!draft->nr_bits && !on_to_tip)
			return true;
		block = block ? next_block(flow, block, taken, draft->ip) :
				ptb_block_get(flow, draft->ip);
	}
	return false;
}

/* Stores the draft as the newest run, and returns its number, or 0. */
static __always_inline u32 keep_run(struct ptb_cache *cache, struct draft *draft, u64 place,
				    u8 rest, struct ptb_run_targets targets)
{
	struct ptb_cached_run *run = &cache->runs[cache->nr_runs];
	unsigned int nr_others = draft->nr_pushes - !!draft->nr_pushes;
	s64 push = draft->nr_pushes ? draft->pushes[0] - PTB_RECORD_VALUE(place) : 0;
	u64 *words;
	u32 number;

	if (draft->ip - draft->position > PTB_MAX_LENGTH || push != (s32)push)
		return 0;
	run->end =
		ptb_branch_record(draft->exit_kind, draft->ip - draft->position, draft->position);
	if (draft->exit >= PTB_EXIT_RETURN) {
		run->end = (u16)run->end |
			   (draft->exit == PTB_EXIT_TIP ? targets.of_tip : targets.of_return);
		draft->records[draft->nr_records++] = run->end;
	}
	run->place = place;
	run->space = cache->space;
	run->push = push;
	run->nr_records = draft->nr_records;
	run->stack_change = (draft->nr_pushes - draft->pops) * sizeof(u64);
	run->exit = draft->exit;
	run->rest = rest;

	number = ptb_cache_add_run(cache, draft->nr_records + nr_others);
	words = ptb_run_words(cache, run)->records;
	for (unsigned int i = 0; i < draft->nr_records; i++)
		*words++ = draft->records[i];
	for (unsigned int i = 1; i < draft->nr_pushes; i++)
		*words++ = draft->pushes[i];
	return number;
}

static u32 make_run(struct ptb_flow *flow, u64 place, unsigned int key,
		    struct ptb_run_targets targets)
{
	unsigned int tnt = ptb_key_to_tnt(key), nr_bits = __fls(tnt), used = nr_bits, left;
	bool tip_next = key & PTB_KEY_TIP;
	bool on_to_tip = tip_next && !(key & PTB_KEY_MORE);
	u64 pushes[PTB_RUN_MAX_PUSHES];
	struct draft draft;

	for (bool again = false;; again = true) {
		unsigned int safe_bits = 0;

		draft = (struct draft){
			.records = flow->draft_records,
			.pushes = pushes,
			.ip = PTB_RECORD_VALUE(place) + PTB_RECORD_LENGTH(place),
			.position = PTB_RECORD_VALUE(place),
			.bits = tnt >> (nr_bits - used),
			.nr_bits = used,
		};
		if (follow_code(flow, &draft, on_to_tip, tip_next, &safe_bits))
			break;
		/* Once more, and stop short of the trouble. */
		if (again || !safe_bits)
			return 0;
		used = safe_bits;
		on_to_tip = false;
	}

	left = nr_bits - used + draft.nr_bits;
	if (!draft.exit && (left || tip_next))
		draft.exit = PTB_EXIT_SHORT;
	return keep_run(&flow->cache, &draft, place,
			ptb_key_from_tnt((tnt & (BIT(left) - 1)) | BIT(left)), targets);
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

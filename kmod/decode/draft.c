// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Following a draft.  Most of what a cold trace costs is spent here, and the CPU has never
 * seen the way.  So the loop has no branch on a TNT bit, and tests its limits at the end.
 */
#include "draft.h"

/* Each block may add another, and two links for either it or the run. */
static_assert((PTB_DRAFT_MAX_BLOCKS + 1) *
			      (sizeof(struct ptb_block) + 4 * sizeof(struct ptb_link)) <=
		      PTB_CACHE_STEP / 2,
	      "two tries at a run might not fit");

static __always_inline bool take_bit(struct ptb_draft *draft)
{
	bool bit = draft->bits >> 31;

	draft->bits <<= 1;
	return bit;
}

/* Links only what a record can say, so that the loop need not ask.  Returns 0 for the rest. */
static noinline u32 link_block(struct ptb_flow *flow, struct ptb_block *block, bool taken)
{
	u64 ip = taken ? ptb_block_target(block) : ptb_block_end(block);

	if (!ptb_record_fits(ip) || !ptb_record_fits(ptb_block_end(block)) ||
	    (taken && block->class == PTB_INSN_JCC && !block->displacement))
		return 0;
	block->next[taken] = ptb_block_find(flow, ip);
	return block->next[taken];
}

/* Writes the record even if the branch is not taken.  @lengths gathers the bits of all. */
static __always_inline void leave(struct ptb_draft *draft, enum ptb_kind kind, size_t taken,
				  struct ptb_block *next, u64 *lengths)
{
	u64 length = draft->length + draft->block->last;

	*lengths |= length;
	*draft->records = ptb_branch_record(kind, 0, next->ip) | length << PTB_LENGTH_SHIFT;
	draft->records += taken;
	draft->length = (length + draft->block->last_size) & (taken - 1);
	draft->block = next;
}

static __always_inline bool go_on(struct ptb_flow *flow, struct ptb_draft *draft,
				  enum ptb_kind kind, size_t taken, u64 *lengths)
{
	size_t next = draft->block->next[taken];

	if (unlikely(!next)) {
		/* A conditional branch to the next instruction counts as not taken. */
		taken &= kind != PTB_JCC || draft->block->displacement;
		next = draft->block->next[taken] ?: link_block(flow, draft->block, taken);
		if (!next)
			return false;
	}
	leave(draft, kind, taken, &flow->cache.blocks[next], lengths);
	return true;
}

static __always_inline void push(struct ptb_draft *draft)
{
	*draft->pushes = ptb_block_end(draft->block);
	draft->pushes += ptb_block_pushes(draft->block);
}

static __always_inline enum ptb_draft_end follow(struct ptb_flow *flow, struct ptb_draft *draft,
						 enum ptb_draft_goal goal, bool links, u64 *lengths)
{
	const u32 last_bits = goal == PTB_DRAFT_TIP ? 0 : PTB_DRAFT_NO_BITS;
	struct ptb_cache *cache = &flow->cache;
	int left = PTB_DRAFT_MAX_BLOCKS - PTB_KEY_BITS; /* of blocks that are no PTB_INSN_JCC */
	u64 noted = U64_MAX;

	do {
		struct ptb_block *block = draft->block;

		if (links && block->class != PTB_BLOCK_UNREAD)
			ptb_cache_note_block(cache, block, &cache->runs[cache->nr_runs], &noted);
		if (likely(block->class == PTB_INSN_JCC)) {
			if (unlikely(draft->bits == PTB_DRAFT_NO_BITS) ||
			    !go_on(flow, draft, PTB_JCC, take_bit(draft), lengths))
				return PTB_DRAFT_FAILED;
			continue;
		}
		if (unlikely(block->class == PTB_BLOCK_UNREAD)) {
			if (!ptb_block_read(flow, block))
				return PTB_DRAFT_FAILED;
			continue;
		}

		flow->io.budget -= PTB_COST_STEP;
		if (unlikely(!left--))
			return PTB_DRAFT_FAILED;
		if (block->class == PTB_INSN_JMP || block->class == PTB_INSN_CALL) {
			push(draft);
			if (!go_on(flow, draft, PTB_JMP + (block->class - PTB_INSN_JMP), 1,
				   lengths))
				return PTB_DRAFT_FAILED;
		} else if (block->class == PTB_INSN_RET && draft->bits != PTB_DRAFT_NO_BITS) {
			if (unlikely(!take_bit(draft)))
				return PTB_DRAFT_FAILED;
			if (draft->pushes == draft->first_push)
				return PTB_DRAFT_AT_RETURN;
			leave(draft, PTB_RET, 1, ptb_draft_block(flow, *--draft->pushes), lengths);
		} else if (likely(!ptb_block_falls_through(block))) {
			push(draft);
			return goal != PTB_DRAFT_BITS && ptb_record_fits(ptb_block_end(block)) ?
				       PTB_DRAFT_AT_TIP :
				       PTB_DRAFT_FAILED;
		} else if (block->class == PTB_INSN_MOV_CR3 ||
			   !go_on(flow, draft, PTB_JMP, 0, lengths)) {
			/* MOV CR3 could end tracing, and runs also serve for the way to a TIP.PGD. */
			return PTB_DRAFT_FAILED;
		}
	} while (draft->bits != last_bits);
	return PTB_DRAFT_DONE;
}

static __always_inline enum ptb_draft_end follow_copy(struct ptb_flow *flow,
						      struct ptb_draft *saved,
						      enum ptb_draft_goal goal, bool links)
{
	struct ptb_draft draft = *saved;
	u64 lengths = 0;
	enum ptb_draft_end end = follow(flow, &draft, goal, links, &lengths);

	flow->io.budget -= PTB_KEY_BITS * PTB_COST_STEP;
	if (end != PTB_DRAFT_DONE)
		draft.length += draft.block->last;
	*saved = draft;
	return (lengths | draft.length) > PTB_MAX_LENGTH ? PTB_DRAFT_FAILED : end;
}

static noinline enum ptb_draft_end follow_with_links(struct ptb_flow *flow, struct ptb_draft *draft,
						     enum ptb_draft_goal goal)
{
	return follow_copy(flow, draft, goal, true);
}

/* With PTB_DRAFT_FAILED, the draft is of no more use. */
enum ptb_draft_end ptb_draft_follow(struct ptb_flow *flow, struct ptb_draft *draft,
				    enum ptb_draft_goal goal)
{
	if (unlikely(flow->cache.keeps_links))
		return follow_with_links(flow, draft, goal);
	return follow_copy(flow, draft, goal, false);
}

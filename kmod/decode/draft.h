/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Drafts: following TNT bits through the blocks, for a path that is being made.  Whatever
 * is unusual on the way, such as an error or a long chain of jumps, is left to walk.c.
 */
#ifndef PTB_DECODE_DRAFT_H
#define PTB_DECODE_DRAFT_H

#include "state.h"

/* Each block adds a record and a push at most, so their arrays need that much to spare. */
struct ptb_draft {
	u64 *records; /* where the next one goes */
	u64 *pushes;  /* likewise, for the return address of a call */
	const u64 *first_push;
	struct ptb_block *block; /* where it has got to */
	u64 length;		 /* from the last target to there */
	u32 bits;		 /* those that are left, from the top down, and a stop bit */
};

#define PTB_DRAFT_NO_BITS BIT(31)

enum ptb_draft_goal {
	PTB_DRAFT_BITS,	       /* up to the last bit */
	PTB_DRAFT_BITS_OR_TIP, /* or to a branch before it, which takes a deferred TIP */
	PTB_DRAFT_TIP,	       /* to the branch that takes a TIP */
};

enum ptb_draft_end {
	PTB_DRAFT_FAILED,
	PTB_DRAFT_DONE,
	/* These two stop at the last instruction of the block, and give no record for it. */
	PTB_DRAFT_AT_RETURN, /* from a call before the draft; its bit is used */
	PTB_DRAFT_AT_TIP,
};

enum ptb_draft_end ptb_draft_follow(struct ptb_flow *flow, struct ptb_draft *draft,
				    enum ptb_draft_goal goal);

static inline struct ptb_block *ptb_draft_block(struct ptb_flow *flow, u64 ip)
{
	return &flow->cache.blocks[ptb_block_find(flow, ip)];
}

static inline struct ptb_draft ptb_draft_begin(struct ptb_flow *flow, u64 place)
{
	return (struct ptb_draft){
		.records = flow->draft_records,
		.pushes = flow->draft_pushes,
		.first_push = flow->draft_pushes,
		.length = PTB_RECORD_LENGTH(place),
		.block = ptb_draft_block(flow, PTB_RECORD_VALUE(place) + PTB_RECORD_LENGTH(place)),
	};
}

/* @tnt has its bits below a stop bit, as in a packet. */
static inline u32 ptb_draft_bits(unsigned int tnt)
{
	return (2 * tnt + 1) << (31 - __fls(tnt));
}

static inline unsigned int ptb_draft_count_bits(const struct ptb_draft *draft)
{
	return 31 - __builtin_ctz(draft->bits);
}

/* After PTB_DRAFT_DONE. */
static inline u64 ptb_draft_place(const struct ptb_draft *draft)
{
	return ptb_branch_record(0, draft->length, draft->block->ip - draft->length);
}

/* After the other ends: the record of the branch that it is at, but for the target. */
static inline u64 ptb_draft_exit(const struct ptb_draft *draft)
{
	return ptb_branch_record(ptb_block_kind(draft->block), draft->length, 0);
}

#endif

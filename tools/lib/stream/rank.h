/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Coding one chunk of format version 2: the ranks of its paths, and its times. */
#ifndef PTB_STREAM_RANK_H
#define PTB_STREAM_RANK_H

#include "define.h"
#include "translate.h"

/* The most that the times of one chunk take. */
#define PTB_MAX_TIMES_SIZE (PTB_MAX_FRAME / sizeof(u32) * 12)

/* The times of a chunk so far. */
struct ptb_time_code {
	u8 *end;
	u32 nr_steps; /* since the last one */
	s64 time, advance, latest;
};

/* It starts as zeroes, and with ptb_definer_init(). */
struct ptb_ranker {
	struct ptb_definer definer;
	struct ptb_memos *memos; /* the first for a reader's steps, and then by decoder */
	size_t nr_memos, max_memos;
	bool other_modes; /* some code has not been 64-bit */

	/* The chunk in hand. */
	u8 *out; /* where the next rank goes */
	u32 spot;
	struct ptb_time_code times;
	bool lasting; /* it matters beyond its last time */
};

void ptb_ranker_exit(struct ptb_ranker *ranker);
/* Forgets all paths. */
void ptb_ranker_reset(struct ptb_ranker *ranker);

/* For a chunk that starts at @address.  One of the next three follows. */
void ptb_rank_begin(struct ptb_ranker *ranker, u64 address, u8 *ranks, u8 *times);

void ptb_rank_records(struct ptb_ranker *ranker, const struct ptb_chunk *chunk);
/* 0 or -ENOMEM. */
int ptb_rank_steps(struct ptb_ranker *ranker, const struct ptb_steps *steps);
/* Likewise, or -ENOENT if the chunk is malformed or @translator lacks its paths. */
int ptb_rank_decoded(struct ptb_ranker *ranker, const struct ptb_path_chunk *chunk,
		     const struct ptb_translator *translator);

#endif

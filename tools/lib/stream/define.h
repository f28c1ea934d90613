/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Defining the paths of format version 2.  They are told apart by their contents, so those
 * of all CPUs, and those from before and after the decoder's cache was flushed, are defined once.
 */
#ifndef PTB_STREAM_DEFINE_H
#define PTB_STREAM_DEFINE_H

#include "packing.h"

/* The most that one record adds to the definitions. */
#define PTB_MAX_RECORD_DEFINITION 24

static inline u8 *ptb_put_number(u8 *out, u64 number)
{
	for (; number >= 0x80; number >>= 7)
		*out++ = number | 0x80;
	*out++ = number;
	return out;
}

static inline u8 *ptb_put_difference(u8 *out, s64 difference)
{
	return ptb_put_number(out, (u64)difference << 1 ^ difference >> 63);
}

/* A position that a path starts or ends at.  Spots have numbers, and 0 is none. */
struct ptb_spot {
	u64 position;
	u32 nr_paths; /* that start here */
};

#define PTB_SPOT_BITS 19

/* All that it takes to write a step.  All zeroes is none. */
struct ptb_memo {
	u64 code : 8 * PTB_MAX_RANK_BYTES; /* of the path's rank */
	u64 size : 2;			   /* of the code */
	u64 start : PTB_SPOT_BITS;	   /* the rank holds only there */
	u64 end : PTB_SPOT_BITS;
};

/* The paths since the last reset.  The owner resets it before either limit is passed. */
struct ptb_definer {
	struct ptb_junctions junctions; /* ->exits is the spot */
	struct ptb_spot *spots;
	size_t max_spots;
	struct ptb_path_slot *slots;
	u32 nr_slots;
	u32 nr_paths;
	size_t nr_records;
	u64 secrets[2];
	u64 defined_up_to;  /* the position after the last definition */
	u8 *out;	    /* where the next definition goes; the owner sets it */
	bool out_of_memory; /* memos are wrong from then on */
};

/* @definer is all zeroes.  Returns false without memory. */
bool ptb_definer_init(struct ptb_definer *definer);
void ptb_definer_exit(struct ptb_definer *definer);
void ptb_definer_reset(struct ptb_definer *definer);

u32 ptb_spot_at(struct ptb_definer *definer, u64 position);
/* For the path of those records from the spot @start, which is defined first if it is new. */
struct ptb_memo ptb_memo_of(struct ptb_definer *definer, u32 start, const u64 *records, u32 count);
/* Fetches what that will need into the CPU's cache, for a path from the position @start. */
void ptb_definer_expect(const struct ptb_definer *definer, u64 start, const u64 *records,
			u32 count);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Scouts: the fastest way through code that does the same things again and again.
 *
 * A window is the next eight bytes of the trace.  With the stance that it is met in, it
 * says all that happens, so one lookup gives its path and the next stance: no packet is
 * parsed and no stack is kept.  That lookup waits for memory, so several scouts take
 * turns, each from a PSB of its own.  Each leaves a trail of what it found.
 *
 * Scouts only guess their way past the rare packets, and write no record.  The decoder
 * follows a trail only from where it has the scout's stance, and only up to the next
 * guess.  So a scout that goes wrong wastes time, and nothing else.
 *
 *   scouts.c	sends them while that pays
 *   march.c	makes the trails
 *   trail.c	follows those
 *   window.c	works out windows and stances
 */
#ifndef PTB_DECODE_SCOUT_H
#define PTB_DECODE_SCOUT_H

#include "base.h"

#define PTB_SCOUTS 8
#define PTB_WINDOW_MAX_RECORDS 28
#define PTB_MTC_RECORDS 2 /* that an MTC may give: a time, and its PTB_EVENT_HIGH */
/* Limits are tested between rounds, of so many turns for each scout. */
#define PTB_ROUND 32
/* A scout reads no further beyond its piece's end: a stride is a window and an MTC's payload. */
#define PTB_SCOUT_MARGIN (9 * PTB_ROUND + 32)

/*
 * A place, with as much of the return stack as has been seen.  Stances have numbers, and 0
 * is none.  A stack is a stance too: its place is the youngest return address, and its
 * caller the rest.  The empty one has the cache's space for a place.
 */
struct ptb_stance {
	u64 place;
	u32 zone; /* bits 47:16 of the last IP; every address packet replaces the others */
	u16 caller;
	u16 depth;
};

/* A stride's count has the records that it may give, its MTC's too, and three flags. */
#define PTB_STRIDE_RECORDS 0x1f
#define PTB_STRIDE_PATH 0x20 /* it has one */
#define PTB_STRIDE_MTC 0x40  /* its last packet is one */
/*
 * With a size, it ends with a return from a call that is older than its stance's stack.
 * Without, it is a guess: it has no path, and @step is its size.
 */
#define PTB_STRIDE_ODD 0x80

/* What a scout makes of some whole packets. */
union ptb_stride {
	struct {
		u32 step;
		u8 count;
		u8 size;
		u16 stance; /* after it */
	};
	u64 word;
};

/* The stance picks the bucket, together with the key's hash, so it need not be compared. */
struct ptb_window {
	u64 key;
	union ptb_stride stride;
};

/* Neither a window's key, nor that of an empty entry. */
#define PTB_NO_KEY 2

struct ptb_scout {
	const u8 *in;
	struct ptb_window *window; /* where the next one would be */
	u64 key;
	union ptb_stride *trail;     /* in a round, where the stride of its first turn would be */
	union ptb_stride *trail_end; /* beyond it there is room for a round and one stride more */
	const u8 *end;		     /* of its piece */
	long number;
} __attribute__((__aligned__(64)));

struct ptb_scouts {
	/* What they have learned.  It is taken from the runs' room, and goes with the runs. */
	struct ptb_window *windows; /* NULL if there is no such room yet */
	struct ptb_stance *stances;
	u16 *stance_table;
	union ptb_stride *strides; /* for the trails */
	u64 *untold;		   /* the records of windows' paths, until they are told */
	size_t window_mask;	   /* for an entry's offset in bytes */
	u32 hash_shift;
	u32 nr_ways; /* entries in a bucket */
	u32 nr_evicted;
	u32 nr_untold;
	u32 max_untold; /* 0 when counting */
	u32 nr_stances;
	u32 max_stances;
	u32 trail_size;
	u32 generation; /* the cache's */
	u32 uncleared;	/* bytes from @windows on */

	/* Whether it pays, in the units of a budget.  They are out while there is credit. */
	long credit;
	long wait;  /* bytes for the runs to take before the next try */
	long pause; /* the wait after the next failure */

	/* The batch of input that they were last sent through. */
	const u8 *end;
	unsigned int nr_out;
	unsigned int nr_trails;
	struct ptb_scout out[PTB_SCOUTS];
	struct ptb_trail {
		const u8 *in;
		const union ptb_stride *next; /* starts at @in, in the stance of the one before */
		const union ptb_stride *end;  /* a guess of size 0, so that following stops there */
	} trails[PTB_SCOUTS];
	unsigned int nr_done;	/* trails that the decoder has left behind */
	unsigned int nr_misses; /* times in a row that its stance was not the scout's */
	const u8 *meeting;	/* where it tries next; NULL if nowhere */
};

static inline bool ptb_scouts_are_due(const struct ptb_scouts *scouts)
{
	return scouts->credit > 0 || scouts->wait < 0 || scouts->end;
}

/* Measured roughly, on interpreters.  A guess counts double, so that many end a try soon. */
#define PTB_COST_STRIDE 6
#define PTB_COST_GUESS 800
#define PTB_COST_LEARNING 300
#define PTB_GAIN_PER_BYTE 3

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * How frames are coded in the three parts of a block.  A "number" is LEB128, and a
 * "difference" is a number with its sign in the lowest bit.
 *
 * The index.  An item is a frame as it is, whose first byte is a multiple of 8; or
 * a tag and the changes to the last structure of that tag in the recording, which
 * starts as zeroes: 16 bits that say which 32-bit words differ, then the differences.
 *
 * The paths.  Those that leave one position have ranks, in order of definition.
 * The position is what ptb_position_after() makes of the records so far; it starts
 * as 0 after a reset.  A definition is:
 *
 *   a number	    twice its count of records, plus 1 if the next item is there
 *   a difference   to the position where the path starts
 *   each record    its low 16 bits as a number, and its value as a difference from
 *		    ptb_guess_value()
 *
 * The steps.  For each chunk, the rank of every path that it takes, from its address
 * on; then its PTB_EVENT_TIME records.  Each of those is the number of paths since
 * the previous one, and the difference between its advance and the previous advance.
 */
#ifndef PTB_STREAM_PACKING_H
#define PTB_STREAM_PACKING_H

#include "format.h"
#include "steps.h"

/* Between two resets, at most so many paths, records in them, and bytes that define them. */
#define PTB_FILE_PATH_BITS 19
#define PTB_MAX_FILE_PATHS (1U << PTB_FILE_PATH_BITS)
#define PTB_MAX_FILE_RECORDS (1U << 22)
#define PTB_MAX_DEFINITION_BYTES (1U << 24)

enum {
	PTB_TAG_CHUNK = 1, /* struct ptb_chunk_summary */
	PTB_TAG_THREAD,	   /* struct ptb_thread */
};

struct ptb_chunk_summary {
	u64 head[sizeof(struct ptb_chunk) / sizeof(u64)]; /* with the size that it expands to */
	u64 duration; /* up to the last time that it matters to; see ptb_chunk_filter */
	u32 ranks_size;
	u32 times_size;
};

/*
 * A rank below PTB_SHORT_RANKS is one byte.  The next ones are two: what they exceed
 * it by, the high byte first and raised by it.  The rest are three: their high byte,
 * raised by PTB_LONG_RANK, and then the low 16 bits.
 */
#define PTB_SHORT_RANKS 216
#define PTB_LONG_RANK (0x100 - (PTB_MAX_FILE_PATHS >> 16))
#define PTB_MEDIUM_RANKS ((PTB_LONG_RANK - PTB_SHORT_RANKS) << 8)
#define PTB_MAX_RANK_BYTES 3

static inline bool ptb_moves_position(u64 record)
{
	return PTB_RECORD_KIND(record) != PTB_EVENT || ptb_is_event(record, PTB_EVENT_RUN) ||
	       ptb_is_event(record, PTB_EVENT_SKIP);
}

/* The reader's position, but for gaps and PTB_EVENT_HIGH.  It only serves to predict. */
static inline u64 ptb_position_after(u64 position, u64 record)
{
	return ptb_moves_position(record) ? PTB_RECORD_VALUE(record) : position;
}

/* Needs only the low 16 bits of @record. */
static inline u64 ptb_guess_value(u64 position, u64 record)
{
	if (PTB_RECORD_KIND(record) != PTB_EVENT)
		return position + PTB_RECORD_LENGTH(record);
	return ptb_moves_position(record) || ptb_is_event(record, PTB_EVENT_AT) ? position : 0;
}

/* A position that paths leave from. */
struct ptb_junction {
	u64 position;
	u32 nr_paths; /* 0 in a slot that is free */
	u32 exits;    /* the reader's: where its paths are listed by rank */
};

/* All zeroes is an empty table. */
struct ptb_junctions {
	struct ptb_junction *slots;
	u32 size;
	u32 used;
	u64 seed; /* random, so that neither a traced program nor a file can choose collisions */
};

/* NULL if no path leaves @position. */
struct ptb_junction *ptb_junction_find(const struct ptb_junctions *junctions, u64 position);
/* Fetches what finding it will need into the CPU's cache. */
void ptb_junction_expect(const struct ptb_junctions *junctions, u64 position);
/* Counts one more path from @position.  NULL without memory.  Other junctions may move. */
struct ptb_junction *ptb_junction_add_path(struct ptb_junctions *junctions, u64 position);
/* Leaves the table empty. */
void ptb_junctions_free(struct ptb_junctions *junctions);

#endif

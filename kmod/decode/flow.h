/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The control-flow decoder: packets and code in, records out.
 *
 * It allocates nothing, takes no lock and never sleeps.  One context at a time
 * may use a decoder.
 */
#ifndef PTB_DECODE_FLOW_H
#define PTB_DECODE_FLOW_H

#include <linux/ptrace_branches.h>

#include "time.h"

#define PTB_FLOW_MIN_MEMORY (256 << 10)
/* With room for this many records, ptb_flow_run() makes progress. */
#define PTB_FLOW_MIN_ROOM 128

enum ptb_code_answer {
	PTB_CODE_FOUND,
	PTB_CODE_MISSING,  /* for good: the decoder reports a gap */
	PTB_CODE_CHANGING, /* likewise, with another cause */
	PTB_CODE_LATER,	   /* the decoder stops, and asks again when it is next run */
};

/* Some code from the address asked for onwards; valid until the next request. */
struct ptb_code {
	const u8 *bytes;
	size_t size; /* at least 1 */
};

struct ptb_flow_config {
	enum ptb_code_answer (*read_code)(void *owner, u64 address, struct ptb_code *code);
	void *owner;
	u32 errata;
	u32 kinds;	/* as in struct ptb_config */
	u16 dictionary; /* as in struct ptb_paths */
	struct ptb_time_params timing;
	/* The code and the clock are a host's, so what a virtual machine ran is PTB_LOSS_GUEST. */
	bool skip_guests;
	bool counts; /* count edges, and give no records; @kinds must be 0 */
};

/*
 * Times in records are base_time + ((tsc - base_tsc) * mult >> shift), with the
 * difference taken as a signed 56-bit number, held between @earliest and
 * @latest and never going back.
 */
struct ptb_flow_clock {
	u64 base_tsc;
	u64 base_time;
	u32 mult;
	u32 shift;
	u64 earliest;
	u64 latest;
};

/* A stretch of trace that decodes alone.  Bytes before its first PSB are skipped. */
struct ptb_flow_segment {
	/* Names the code, by its low 30 bits: what was cached under one name serves no other. */
	u32 context;
	struct ptb_flow_clock clock;
	unsigned int nr_filters;
	struct {
		u64 first;
		u64 last;
	} filters[PTB_MAX_RANGES];
	/* Report the mode and the CBR as if there had been no segment before. */
	bool standalone;
};

/* ptb_flow_run() advances @in and @out and counts @budget down. */
struct ptb_flow_io {
	const u8 *in;
	const u8 *in_end;
	bool last; /* the segment ends at @in_end */
	/*
	 * For ptb_flow_fill(): write steps in place of records, unless config.kinds is set.
	 * @out_end then comes down by what a step saves, so that the records would fit too.
	 */
	bool paths;
	union {
		u64 *out;
		u32 *steps;
	};
	u64 *out_end;	 /* all up to here may be written over */
	u32 *first_step; /* with @paths, what the stamps' indexes count from */
	u64 *stamps;	 /* likewise, the latest; they come down from where @out_end was at first */
	u64 chunk_time;	 /* what PTB_EVENT_TIME counts from: ptb_flow_time() as the chunk began */
	u64 deadline;	 /* if not 0, use no more packets once ptb_flow_time() has got there */
	/*
	 * Work allowed, in units of roughly a nanosecond whatever the trace and the code.
	 * At worst a run does twice as much, and one step more.
	 */
	long budget;
};

enum ptb_flow_stop {
	PTB_FLOW_INPUT, /* all input is taken; what was cut short is kept in the decoder */
	PTB_FLOW_DONE,	/* all input is taken, and it was the last */
	PTB_FLOW_FULL,	/* a new chunk is needed */
	PTB_FLOW_BUDGET,
	PTB_FLOW_CODE, /* read_code() said PTB_CODE_LATER */
	PTB_FLOW_DEADLINE,
};

/* Since ptb_flow_init(); exact whenever ptb_flow_run() has returned. */
struct ptb_flow_stats {
	u64 branches;
	u64 errors;
	u64 overflows;
	u64 guests; /* gaps for them */
	u64 cache_bytes;
	u64 cache_flushes;
};

struct ptb_flow;

/* The decoder and its cache live in @memory, which is page-aligned and zeroed. */
struct ptb_flow *ptb_flow_init(void *memory, size_t size, const struct ptb_flow_config *config);
void ptb_flow_begin(struct ptb_flow *flow, const struct ptb_flow_segment *segment);
/* Takes another context, clock and filters, and goes on with the same stream of packets. */
void ptb_flow_switch(struct ptb_flow *flow, const struct ptb_flow_segment *segment);
/*
 * The code from @start up to @end has changed in @context: drops what the cache knows
 * of those pages.  It may be called between any two runs.
 */
void ptb_flow_forget(struct ptb_flow *flow, u32 context, u64 start, u64 end);
/* Never stops between a prefix and its record, so a chunk may end at any return. */
enum ptb_flow_stop ptb_flow_run(struct ptb_flow *flow, struct ptb_flow_io *io);

/*
 * Like ptb_flow_run(), but makes one frame of up to @room bytes: a chunk or, with
 * @io->paths, a path chunk or the paths that the next one needs.  Its size is 0 if there
 * is none.  The caller adds the CPU and, to a chunk, the thread, sequence and flags.
 */
enum ptb_flow_stop ptb_flow_fill(struct ptb_flow *flow, struct ptb_flow_io *io,
				 struct ptb_frame *frame, size_t room);
/* The least @room for the next call. */
size_t ptb_flow_room_needed(const struct ptb_flow *flow);

/*
 * With config.counts, only ptb_flow_fill() may decode, and its frames are PTB_FRAME_COUNTS.
 * Most counts stay in the decoder, even from one segment to the next, until the cache is
 * flushed or the caller asks for them: before the thread or its maps change, and at the end.
 */
bool ptb_flow_has_counts(const struct ptb_flow *flow);
/* Moves some of them into one frame, and returns what that costs of a budget. */
long ptb_flow_tell_counts(struct ptb_flow *flow, struct ptb_frame *frame, size_t room);
/* The code that has run since the last branch, which no count has yet.  Its count is 0 if none. */
struct ptb_count ptb_flow_open_run(const struct ptb_flow *flow);

/* The address and the time for a chunk that starts now. */
u64 ptb_flow_position(const struct ptb_flow *flow);
u64 ptb_flow_time(const struct ptb_flow *flow);
/* Where the code is known to have got to, at or after the position; 0 if nowhere. */
u64 ptb_flow_ip(const struct ptb_flow *flow);

const struct ptb_flow_stats *ptb_flow_stats(const struct ptb_flow *flow);

#endif

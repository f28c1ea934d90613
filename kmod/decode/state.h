/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Inside the control-flow decoder.
 *
 * Packets drive it.  The code is followed only as far as the packet in hand
 * proves it ran, so there is no reading ahead and nothing to take back.
 *
 *   flow.c	the entry points and the main loop
 *   event.c	what each packet means; most set a goal
 *   walk.c	goes to the goal, a block at a time
 *   replay.c	the fast path: does the work of those two for the common packets, from runs
 *   run.c	makes runs
 *   draft.c	follows the blocks, for a run or a window
 *   variant.c	makes the paths for a run's other targets
 *   scouts.c	goes faster still, through code that repeats itself: see scout.h
 *   block.c	makes blocks
 *   emit.c	writes records
 *   kinds.c	takes unwanted records out again
 *   dictionary.c	puts steps and paths into frames
 *   count.c	counts the steps instead
 *
 * The fast path is only a short cut.  It may give up at any packet, and the
 * records are the same whichever way they were made.
 */
#ifndef PTB_DECODE_STATE_H
#define PTB_DECODE_STATE_H

#include "cache.h"
#include "errata.h"
#include "flow.h"
#include "packet.h"
#include "record.h"
#include "scout.h"
#include "time.h"

/* What work takes from the budget. */
#define PTB_COST_STEP 16
#define PTB_COST_LOOKUP 32 /* in a table, where a cache miss is likely */
#define PTB_COST_BLOCK 128
#define PTB_COST_CODE_BYTE 2
#define PTB_COST_TRACE_BYTE 8 /* each may be a run that is not in the CPU's cache */
#define PTB_COST_RECORD 2
#define PTB_CLEARED_BYTES_PER_COST 8

/* No step outside the fast path writes more records. */
#define PTB_STEP_ROOM 48
/* With less, a chunk is full: the fast path may write a run and a few records before a step. */
#define PTB_RUN_ROOM (PTB_RUN_MAX_RECORDS + 6 + PTB_STEP_ROOM)

#define PTB_RETURN_DEPTH 64   /* as in the CPU */
#define PTB_RETURN_SLOTS 1024 /* more, so that the oldest can be dropped many at a time */
#define PTB_MAX_NOTES 4
#define PTB_DRAFT_MAX_BLOCKS 24
#define PTB_NO_TNT 1 /* a stop bit alone */
#define PTB_LONG_TNT_BITS 47

/* A PSB is known for one only by the two bytes after it. */
#define PTB_LOOKAHEAD (PTB_PSB_SIZE + 2)

enum ptb_tracing {
	PTB_UNSYNCED, /* looking for a PSB */
	PTB_OFF,
	PTB_ADRIFT, /* after a gap: waiting for a packet with an address */
	PTB_ON,
};

/* Where the packet in hand says that the code went. */
enum ptb_goal {
	PTB_GOAL_NONE,
	PTB_GOAL_TNT,	  /* through branches, until the bits are used up */
	PTB_GOAL_TIP,	  /* through the next indirect branch, to the address */
	PTB_GOAL_DISABLE, /* to the instruction that ended tracing */
	PTB_GOAL_FUP,	  /* to the address */
	PTB_GOAL_PSB,	  /* likewise */
	PTB_GOAL_PTWRITE, /* past the next such instruction */
	PTB_GOAL_PIP,	  /* past a write to CR3, or up to the next branch that needs a packet */
};

/* What the next FUP stands for. */
enum ptb_fup_role {
	PTB_FUP_ASYNC, /* the source of an interrupt */
	PTB_FUP_ABORT, /* the same, after a MODE.TSX */
	PTB_FUP_PLACE, /* where an earlier packet applies */
	PTB_FUP_PTWRITE,
};

/* An event that waits to learn its address. */
struct ptb_note {
	u64 value;
	u8 type;
	u8 detail;
};

struct ptb_held_branch {
	u64 from;
	u64 to;
	u8 kind;
	bool taken;
};

/* What the reader of the records knows so far. */
struct ptb_shown {
	u64 position;
	u64 time;
	u8 mode_bits;
	u8 cbr;
};

/* kinds.c follows the records on both of its sides. */
struct ptb_sieve {
	u64 position_in;
	u64 position_out;
	u64 time_in;
	u64 time_out;
	bool placed; /* @position_out is one */
};

/* A step that names a run, but whose last record is another. */
struct ptb_detour {
	u32 *step;
	u64 record;
};

/* An MTC on a scout's trail, by where the steps and the input are after it. */
struct ptb_trail_mtc {
	void *out;
	const u8 *in;
};

#define PTB_MAX_TRAIL_MTCS 1024

/* What the fast path uses often, but has no registers for. */
struct ptb_replay {
	const u8 *in_limit;
	const u8 *padded_tnt; /* the latest that padding was taken with */
	const u8 *padding_end;
	long nr_events; /* records that it has written and that are no branches */
	/*
	 * A time is worth a record only if a branch follows.  It is written at once,
	 * and taken back if none has by the next time or the end of the loop.
	 */
	void *stamp_end; /* where the next record would go if none has */
	long stamp_records;
	u64 time_before_stamp;

	struct ptb_detour *next_detour;
	u32 reserved; /* bytes of the cache, for the detours' variants */
};

/* What the reader has been told of the paths. */
struct ptb_dictionary_state {
	u32 nr_told;
	u32 generation;
	bool ends_segment; /* @waiting does */
	/* A path chunk whose paths come first.  Its size is 0 if there is none. */
	union {
		struct ptb_frame waiting;
		u8 bytes[PTB_MAX_FRAME];
	};
};

/* Follows records, to make an edge of each branch. */
struct ptb_edge_maker {
	u64 start; /* of the straight code up to @position */
	u64 position;
	u64 high; /* the PTB_EVENT_HIGH before the next record, or 0 */
	u8 cause;
	bool jumped;  /* to @start */
	bool skipped; /* likewise, by PTB_EVENT_SKIP */
};

/* The steps that await counting, in the dictionary's bytes, and what came before them. */
struct ptb_step_reader {
	const u32 *next;
	const u32 *end;
	bool ends_segment;
	struct ptb_edge_maker edges;
};

struct ptb_counting {
	u64 *counters; /* by a path's number; 0 for all but those in @taken */
	u32 *taken;
	u32 nr_taken;
	u64 branches_told; /* stats.branches when @taken was last empty */
	struct ptb_step_reader reading;
};

/* All of this starts from zero with each segment. */
struct ptb_stream {
	u64 ip;	     /* the code is known to have got here */
	u64 tnt;     /* unused bits, the oldest first, below a stop bit */
	u64 last_ip; /* for address compression */
	u64 address; /* of the goal; 0 if its packet has none */
	u64 now;

	u16 depth; /* of the return stack */
	u8 tracing;
	u8 goal;
	u8 fup_role;
	u8 next_mode; /* from the next address on */
	u8 nr_notes;
	u8 nr_carried;
	u8 event_data; /* BIT(type) of each EVD that awaits its CFE */
	u8 cr3_writes; /* PIPs that came while @unproven */

	bool unproven;	  /* @ip came from a PSB+ or after a gap, and nothing has used it yet */
	bool interrupted; /* at @ip; the next TIP or TIP.PGD says where to */
	bool mode_known;
	bool in_transaction;
	bool in_psb;
	bool psb_has_fup;
	bool wide;	  /* an address that needs PTB_EVENT_HIGH has been on the return stack */
	bool in_guest;	  /* only with skip_guests; the fast path is never entered then */
	bool guest_told;  /* this stay in the guest has its gap */
	bool maybe_guest; /* in a PSB+ whose TSC may be a guest's: only its PIP will tell */
	bool tnt_was_full;
	bool defers_tips; /* this CPU has been seen to */
	bool tip_unsafe;  /* while adrift: bits that belong after the next TIP may have gone by */
	bool holding;	  /* BDM64: @held has not been written, as its target may be wrong */

	/* Brent's way to find a cycle among the blocks walked since a packet was last needed. */
	u64 walked;
	u64 landmark;

	struct ptb_held_branch held;
	struct ptb_pkt_parser parser;
};

struct ptb_flow {
	struct ptb_flow_io io;
	struct ptb_stream at;
	struct ptb_shown shown;
	struct ptb_replay replay;
	struct ptb_scouts scouts;
	struct ptb_flow_stats stats;
	struct ptb_time time;
	struct ptb_flow_config config;
	struct ptb_flow_segment segment;
	struct ptb_sieve sieve;
	struct ptb_note notes[PTB_MAX_NOTES];
	u8 carry[2 * PTB_LOOKAHEAD]; /* the start of a packet that the input cut short */

	/* Why ptb_block_get() last failed. */
	bool code_later;
	u8 code_fault;

	u64 draft_records[PTB_WINDOW_MAX_RECORDS + PTB_DRAFT_MAX_BLOCKS + PTB_COPY_BATCH];
	u64 draft_pushes[PTB_WINDOW_MAX_RECORDS + PTB_DRAFT_MAX_BLOCKS + PTB_COPY_BATCH];
	u64 returns[PTB_RETURN_SLOTS];
	union {
		struct ptb_detour detours[PTB_RETURN_SLOTS + PTB_RUN_ROOM];
		struct ptb_trail_mtc mtcs[PTB_MAX_TRAIL_MTCS];
	};
	struct ptb_counting counting;
	struct ptb_dictionary_state dictionary;
	struct ptb_cache cache; /* and all the memory after it */
};

/* block.c */
u32 ptb_block_find(struct ptb_flow *flow, u64 ip);
bool ptb_block_read(struct ptb_flow *flow, struct ptb_block *block);
struct ptb_block *ptb_block_get(struct ptb_flow *flow, u64 ip);
enum ptb_kind ptb_block_kind(const struct ptb_block *block);

/* run.c */
struct ptb_run_targets {
	u64 of_tip; /* each as it stands in a record */
	u64 of_return;
};

const struct ptb_cached_run *ptb_run_find(struct ptb_flow *flow, struct ptb_run_slot *slot,
					  u64 place, u32 space);
const struct ptb_cached_run *ptb_run_make(struct ptb_flow *flow, u64 place, unsigned int key,
					  struct ptb_run_targets targets);
void ptb_run_file(struct ptb_cache *cache, struct ptb_run_slot *slot, u32 number);

/* variant.c */
/* No variant takes more of the cache for each record that it stands for. */
#define PTB_VARIANT_BYTES \
	(sizeof(struct ptb_cached_run) + sizeof(struct ptb_run_words) + sizeof(u64))
void ptb_take_detours(struct ptb_flow *flow);

/* replay.c */
bool ptb_replay(struct ptb_flow *flow);

/* window.c */
u16 ptb_stance_find(struct ptb_scouts *scouts, struct ptb_stance stance);
u16 ptb_stance_push(struct ptb_scouts *scouts, u16 stack, u64 address);
union ptb_stride ptb_window_learn(struct ptb_flow *flow, u16 number, const u8 *in, size_t size);

/* @last_ip is as it stands in a record.  Returns 0 without a @stack, or without room. */
static inline u16 ptb_stance_at(struct ptb_scouts *scouts, u64 place, u64 last_ip, u16 stack)
{
	struct ptb_stance stance = { place, last_ip >> 32, stack, scouts->stances[stack].depth };

	return stack ? ptb_stance_find(scouts, stance) : 0;
}

/* march.c */
void ptb_scouts_march(struct ptb_flow *flow);

/* trail.c */
bool ptb_trail_meet(struct ptb_flow *flow);

/* scouts.c */
bool ptb_scouts_work(struct ptb_flow *flow);
void ptb_scouts_recall(struct ptb_scouts *scouts);

/* event.c */
void ptb_take_packet(struct ptb_flow *flow, const struct ptb_pkt *pkt);
void ptb_goal_reached(struct ptb_flow *flow);
void ptb_goal_missed(struct ptb_flow *flow, enum ptb_fault fault, u64 address);
void ptb_lose_sync(struct ptb_flow *flow);

/* walk.c */
bool ptb_walk(struct ptb_flow *flow);
void ptb_trim_returns(struct ptb_flow *flow);

/* emit.c */
void ptb_emit_branch(struct ptb_flow *flow, enum ptb_kind kind, u64 from, u64 to);
void ptb_emit_begin(struct ptb_flow *flow, u64 to);
void ptb_emit_end(struct ptb_flow *flow, enum ptb_kind cause, u64 from, u64 to);
void ptb_emit_gap(struct ptb_flow *flow, enum ptb_event type, unsigned int detail, u64 value);
void ptb_emit_cbr(struct ptb_flow *flow, u8 cbr);
void ptb_emit_held(struct ptb_flow *flow);
void ptb_emit_position(struct ptb_flow *flow);
void ptb_emit_remainder(struct ptb_flow *flow);
void ptb_emit_notes(struct ptb_flow *flow, const u64 *ip);
void ptb_add_note(struct ptb_flow *flow, enum ptb_event type, unsigned int detail, u64 value);
void ptb_apply_mode(struct ptb_flow *flow);

/* count.c */
void ptb_counting_init(struct ptb_flow *flow, size_t size);
enum ptb_flow_stop ptb_counting_fill(struct ptb_flow *flow, struct ptb_flow_io *io,
				     struct ptb_counts *frame, size_t room);

/* kinds.c */
#define PTB_SIEVE_LEAD 8 /* records by which the input must be ahead of the output */
u64 *ptb_sieve_records(struct ptb_flow *flow, u64 *out, const u64 *in, const u64 *end);

static inline void ptb_set_goal(struct ptb_flow *flow, enum ptb_goal goal)
{
	flow->at.goal = goal;
	flow->at.walked = 0;
}

/* The time of the records at @tsc, if it has been @now. */
static __always_inline u64 ptb_clock_at(const struct ptb_flow_clock *clock, u64 tsc, u64 now)
{
	s64 ticks = sign_extend64(tsc - clock->base_tsc, 55);
	s64 elapsed = (__int128)ticks * clock->mult >> (clock->shift & 63);
	u64 time = clock->base_time + elapsed;

	/* It would be below zero. */
	if (unlikely(elapsed < 0 && time > clock->base_time))
		return now;
	if (time > clock->latest)
		time = clock->latest;
	return time > now ? time : now;
}

/* Converts the estimated TSC to the time of the records, after a timing packet. */
static __always_inline void ptb_read_clock(struct ptb_flow *flow)
{
	const struct ptb_time *time = &flow->time;
	/* CYCs may overshoot the next MTC.  Our time never goes back, so it must not follow. */
	bool ahead = time->fine > time->mtc_period && time->mtc_period && time->have_tma;
	u64 tsc = unlikely(ahead) ? time->base + time->mtc_period : time->tsc;

	if (likely(time->have_tsc))
		flow->at.now = ptb_clock_at(&flow->segment.clock, tsc, flow->at.now);
}

/* How many PADs start the word at @in. */
static __always_inline size_t ptb_count_pads(const u8 *in)
{
	u64 word = ptb_load64(in);

	return word ? __builtin_ctzll(word) / 8 : 8;
}

static inline bool ptb_past_deadline(const struct ptb_flow *flow)
{
	return flow->io.deadline && flow->at.now >= flow->io.deadline;
}

#endif

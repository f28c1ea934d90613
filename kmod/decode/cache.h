/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What the decoder remembers of the code: blocks, and runs through them.
 *
 *   | struct ptb_cache | run table | block table | runs ->    free    <- blocks |
 *
 * Both are named by their offset from the start; 0 is none.  Nothing is freed
 * singly.  When the two ends meet, all the runs go, and perhaps the blocks.
 */
#ifndef PTB_DECODE_CACHE_H
#define PTB_DECODE_CACHE_H

#include "insn.h"

/* Chosen addresses can fill one bucket.  Past this many entries a search gives up. */
#define PTB_MAX_CHAIN 8

/* Straight code, up to and with an instruction that matters to the trace. */
struct ptb_block {
	u64 ip;
	u32 context;
	u32 chain;   /* next in the bucket */
	u32 next[2]; /* the blocks after falling through, and at the target, once known */
	s32 displacement;
	u16 last; /* offset of the last instruction; the whole size if that is PTB_INSN_OTHER */
	u8 last_size : 4;
	u8 mode : 4;
	u8 class;
};

/*
 * A run's key says what the trace holds next: up to six TNT bits below a stop
 * bit, placed as in a short TNT packet, and what follows those.
 */
#define PTB_KEY_TIP BIT(0) /* the next packet is a TIP */
#define PTB_KEY_NO_BITS BIT(1)
#define PTB_KEY_MORE BIT(8) /* more bits of a long TNT come first */
#define PTB_KEY_BITS 6
#define PTB_NR_KEYS BIT(9)

/* @tnt is at most PTB_KEY_BITS bits below a stop bit. */
static __always_inline unsigned int ptb_key_from_tnt(unsigned int tnt)
{
	return tnt << 1;
}

static __always_inline unsigned int ptb_key_to_tnt(unsigned int key)
{
	return (u8)key >> 1;
}

#define PTB_RUN_MAX_RECORDS 14
#define PTB_RUN_MAX_PUSHES 4
#define PTB_RUN_MAX_BLOCKS 24

/* What stands at the end of a run. */
enum ptb_run_exit {
	PTB_EXIT_NONE,	 /* it stops after the branch that uses the key's last bit */
	PTB_EXIT_SHORT,	 /* it stops after some bit, and leaves others or the TIP */
	PTB_EXIT_RETURN, /* a compressed return from a call before the run */
	PTB_EXIT_TIP,	 /* a branch that takes the TIP */
};

/*
 * All that follows from a place and a key, worked out once.
 *
 * A place has the form of a branch record: the last target, and how far the code
 * has run straight since.  So the records of a run need no adjusting, and a
 * branch's target becomes both a record and a place with next to no arithmetic.
 */
struct ptb_run {
	u64 place;
	u64 space;	 /* as in struct ptb_cache */
	u64 end;	 /* a place; with the kind of the branch there, if the run has an exit */
	u32 chain;	 /* next in the slot */
	u8 records_size; /* in bytes */
	s8 stack_change; /* in bytes: calls that it does not return from, or one TIP's return */
	u8 exit;	 /* enum ptb_run_exit */
	u8 rest;	 /* the bits that it leaves, as a key */
	u64 words[];	 /* the records, then the return addresses */
};

/*
 * A run is filed under ptb_run_home() + key, so the key need not be compared.
 * The slot says how to go on, so that the next lookup does not wait for the run
 * to arrive from memory.
 */
struct ptb_run_slot {
	u32 run;
	u32 next; /* the home of the run's end; or, if it has an exit, ptb_next_exit() */
};

#define PTB_MAX_TABLE_BITS 20
#define PTB_EXIT_SHIFT 24

static __always_inline u32 ptb_next_exit(enum ptb_run_exit exit, u8 rest)
{
	return exit << PTB_EXIT_SHIFT | rest;
}

/* Whether the run has @exit or a later one of the enum.  This needs no shift. */
static __always_inline bool ptb_next_reaches(u32 next, enum ptb_run_exit exit)
{
	return next >= ptb_next_exit(exit, 0);
}

static __always_inline u8 ptb_next_rest(u32 next)
{
	return next;
}

/* No step of the decoder allocates more.  Reading a run may overshoot it by less. */
#define PTB_CACHE_STEP 4096

struct ptb_cache {
	/* Reads as a run that is in no space, so that an empty slot needs no test. */
	u64 no_run[sizeof(struct ptb_run) / sizeof(u64)];

	/* Whose code is being decoded. */
	u64 space; /* the next two as one odd number: a run's tag, and its hash multiplier */
	u32 context;
	u8 mode;

	u8 block_shift;
	size_t home_mask;
	u32 *block_table;
	/* Offsets. */
	u32 dirty_start; /* these parts of the tables have yet to be cleared */
	u32 dirty_end;
	u32 runs_start;
	u32 runs_end;
	u32 blocks_start;
	u32 blocks_end;

	struct ptb_run_slot run_table[];
};

void ptb_cache_init(struct ptb_cache *cache, size_t size);
void ptb_cache_flush(struct ptb_cache *cache);
size_t ptb_cache_clear_some(struct ptb_cache *cache);

#define PTB_GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

static inline void ptb_cache_select(struct ptb_cache *cache, u32 context, enum ptb_insn_mode mode)
{
	cache->context = context;
	cache->mode = mode;
	cache->space = ((u64)context << 3 | mode << 1 | 1) * PTB_GOLDEN_RATIO;
}

static inline bool ptb_cache_is_dirty(const struct ptb_cache *cache)
{
	return cache->dirty_start != cache->dirty_end;
}

static inline bool ptb_cache_is_full(const struct ptb_cache *cache)
{
	return cache->blocks_start - cache->runs_end < PTB_CACHE_STEP;
}

static inline size_t ptb_cache_used(const struct ptb_cache *cache)
{
	return cache->runs_end - cache->runs_start + cache->blocks_end - cache->blocks_start;
}

/* Blocks that are close in the code are close in the table, which saves cache misses. */
#define PTB_BLOCK_PAGE 1024

static __always_inline u32 ptb_block_home(const struct ptb_cache *cache, u64 ip)
{
	u32 page = (ip / PTB_BLOCK_PAGE ^ cache->space) * PTB_GOLDEN_RATIO >> cache->block_shift;

	return page ^ ip % PTB_BLOCK_PAGE / 8;
}

static __always_inline size_t ptb_run_home(const struct ptb_cache *cache, u64 place)
{
	return place * cache->space >> (64 - PTB_MAX_TABLE_BITS) & cache->home_mask;
}

static __always_inline void *ptb_cache_at(struct ptb_cache *cache, u32 offset)
{
	return (u8 *)cache + offset;
}

static inline u64 ptb_block_last(const struct ptb_block *block)
{
	return block->ip + block->last;
}

static inline u64 ptb_block_end(const struct ptb_block *block)
{
	return ptb_block_last(block) + block->last_size;
}

static inline u64 ptb_block_target(const struct ptb_block *block)
{
	struct ptb_insn insn = { .displacement = block->displacement, .size = block->last_size };

	return ptb_insn_target(&insn, ptb_block_last(block), block->mode);
}

/* No branch, or INTO, whose trap shows as an interrupt. */
static inline bool ptb_block_falls_through(const struct ptb_block *block)
{
	return block->class < PTB_INSN_JCC || block->class == PTB_INSN_INTO;
}

/* A call to the next instruction only fetches its address, and the CPU does not stack it. */
static inline bool ptb_block_pushes(const struct ptb_block *block)
{
	return (block->class == PTB_INSN_CALL && block->displacement) ||
	       block->class == PTB_INSN_CALL_INDIRECT;
}

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What the decoder remembers of the code: blocks, and runs through them.
 *
 *   | struct ptb_cache | runs ->  <- their words | blocks ->  <- links | slots | other tables |
 *
 * Nothing is freed singly.  When the runs meet their words, those and the slots are
 * emptied.  When the blocks run out of room, everything is.
 */
#ifndef PTB_DECODE_CACHE_H
#define PTB_DECODE_CACHE_H

#include <linux/ptrace_branches.h>

#include "insn.h"

/* Chosen addresses can fill one bucket.  Past this many entries a search gives up. */
#define PTB_MAX_CHAIN 8

/*
 * Straight code, up to and with an instruction that matters to the trace.  A block
 * exists as soon as something leads to it, but its code is read only once the trace
 * proves that it ran.  Blocks have numbers, and 0 is none.
 */
struct ptb_block {
	u64 ip;
	u32 context;
	u32 chain;   /* next in the bucket */
	u32 next[2]; /* the blocks after the last instruction, and at its target, once known */
	s32 displacement;
	u16 last; /* offset of the last instruction; the whole size if that is PTB_INSN_OTHER */
	u8 last_size : 4;
	u8 mode : 4;
	u8 class;
};

#define PTB_BLOCK_UNREAD PTB_INSN_NEED_MORE /* as a class */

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

/* What stands at the end of a run. */
enum ptb_run_exit {
	PTB_EXIT_NONE,	 /* it stops after the branch that uses the key's last bit */
	PTB_EXIT_SHORT,	 /* it stops after some bit, and leaves others or the TIP */
	PTB_EXIT_RETURN, /* a compressed return from a call before the run */
	PTB_EXIT_TIP,	 /* a branch that takes the TIP */
	PTB_EXIT_VARIANT,
};

/*
 * All that follows from a place and a key, worked out once.  Its records are a path
 * of the stream, and its index is that path's number.
 *
 * A place has the form of a branch record: the last target, and how far the code
 * has run straight since.  So the records of a run need no adjusting, and a
 * branch's target becomes both a record and a place with next to no arithmetic.
 *
 * A return or a TIP at its end may lead anywhere.  The run has the first target that
 * it met.  For each other there is a variant, which is only a path: see variant.c.
 */
struct ptb_cached_run {
	u64 place;
	u64 end;   /* a place; or, for a return or a TIP, its last record */
	u32 space; /* as in struct ptb_cache */
	s32 push;  /* the first return address, less the place's target */
	u32 words; /* offset of struct ptb_run_words */
	u8 nr_records;
	s8 stack_change; /* in bytes: calls that it does not return from, or one TIP's return */
	u8 exit : 7;	 /* enum ptb_run_exit */
	u8 is_last : 1;	 /* in its slot, which saves reading its words to find that out */
	u8 rest;	 /* the bits that it leaves, as a key */
};

/* What a stream of paths does without, kept apart so that more runs fit the CPU's caches. */
struct ptb_run_words {
	u32 chain;     /* next in the slot */
	u64 records[]; /* and then the other return addresses */
};

/*
 * A run is filed under ptb_run_home() + key, so the key need not be compared.
 * The slot says how to go on, so that the next lookup does not wait for the run
 * to arrive from memory.
 */
struct ptb_run_slot {
	u32 run;  /* its number, placed as in a step */
	u32 next; /* the home of the run's end; or, if it has an exit, ptb_next_exit() */
};

#define PTB_STEP_SHIFT 4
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

/* What was made from the code in one page, or in all the pages that share this entry. */
struct ptb_page {
	u32 tag;   /* 0 if there is no page, PTB_PAGES_MIXED if there are several */
	u32 links; /* offset of the first */
};

struct ptb_link {
	u32 object; /* offset of a block or a run */
	u32 next;
};

#define PTB_CODE_PAGE 4096
#define PTB_PAGES_MIXED 1

/* No step of the decoder takes more from either part.  Reading a run may overshoot by less. */
#define PTB_CACHE_STEP 4096

struct ptb_cache {
	/* Whose code is being decoded. */
	u64 multiplier; /* odd, and the space's own: it makes the hash of a place */
	u32 space;	/* the next two as one number that is not 0 */
	u32 context;
	u8 mode;

	u8 block_shift;
	u32 page_mask;
	size_t home_mask;
	struct ptb_run_slot *slots;
	struct ptb_block *blocks;
	u32 *block_table;
	struct ptb_page *pages;

	u32 nr_runs;
	u32 max_runs;
	u32 nr_blocks;
	u32 generation; /* of the runs' numbers */
	/* Most code never changes, so pages have links only once some has. */
	bool keeps_links;
	bool outdated; /* code has changed that has no links: everything must go */

	/* Offsets. */
	u32 words_start;
	u32 words_end;
	u32 links_start;
	u32 tables_end;
	u32 dirty_start; /* this part of the tables has yet to be cleared */
	u32 dirty_end;

	/* Run 0 is in no space and has no records, so that an empty slot needs no test. */
	struct ptb_cached_run runs[] __attribute__((__aligned__(64)));
};

void ptb_cache_init(struct ptb_cache *cache, size_t size, size_t max_runs);
void *ptb_cache_lend(struct ptb_cache *cache, size_t size);
void ptb_cache_flush(struct ptb_cache *cache);
size_t ptb_cache_clear_some(struct ptb_cache *cache);
void ptb_cache_note_block(struct ptb_cache *cache, const struct ptb_block *block,
			  const void *object, u64 *noted);
void ptb_cache_forget(struct ptb_cache *cache, u32 context, u64 start, u64 end);

#define PTB_GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

static inline void ptb_cache_select(struct ptb_cache *cache, u32 context, enum ptb_insn_mode mode)
{
	cache->context = context;
	cache->mode = mode;
	cache->space = context << 2 | (mode + 1);
	cache->multiplier = (2ULL * cache->space + 1) * PTB_GOLDEN_RATIO;
}

static __always_inline void *ptb_cache_at(const struct ptb_cache *cache, size_t offset)
{
	return (u8 *)cache + offset;
}

static inline u32 ptb_cache_offset(const struct ptb_cache *cache, const void *pointer)
{
	return (const u8 *)pointer - (const u8 *)cache;
}

static inline u32 ptb_cache_block_room(const struct ptb_cache *cache)
{
	return cache->links_start - ptb_cache_offset(cache, cache->blocks + cache->nr_blocks);
}

/* Runs also run out of numbers, which counts as having no room. */
static inline u32 ptb_cache_run_room(const struct ptb_cache *cache)
{
	return ptb_at_most(cache->words_start -
				   ptb_cache_offset(cache, cache->runs + cache->nr_runs),
			   (cache->max_runs - cache->nr_runs) * sizeof(struct ptb_cached_run));
}

static inline bool ptb_cache_is_dirty(const struct ptb_cache *cache)
{
	return cache->dirty_start != cache->dirty_end;
}

static inline bool ptb_cache_needs_flush(const struct ptb_cache *cache)
{
	return ptb_cache_block_room(cache) < PTB_CACHE_STEP ||
	       ptb_cache_run_room(cache) < 2 * PTB_CACHE_STEP || cache->outdated;
}

static inline size_t ptb_cache_used(const struct ptb_cache *cache)
{
	return ptb_cache_offset(cache, cache->slots) - cache->words_start -
	       ptb_cache_block_room(cache) + cache->nr_runs * sizeof(struct ptb_cached_run);
}

/* Blocks that are close in the code are close in the table, which saves cache misses. */
#define PTB_BLOCK_PAGE 1024

static __always_inline u32 *ptb_block_bucket(const struct ptb_cache *cache, u64 ip)
{
	u32 page =
		(ip / PTB_BLOCK_PAGE ^ cache->multiplier) * PTB_GOLDEN_RATIO >> cache->block_shift;

	return &cache->block_table[page ^ ip % PTB_BLOCK_PAGE / 8];
}

static __always_inline size_t ptb_run_home(const struct ptb_cache *cache, u64 place)
{
	return place * cache->multiplier >> (64 - PTB_MAX_TABLE_BITS) & cache->home_mask;
}

/* @number is placed as in a step. */
static __always_inline struct ptb_cached_run *ptb_run_at(const struct ptb_cache *cache,
							 size_t number)
{
	return (void *)cache->runs + number * (sizeof(struct ptb_cached_run) >> PTB_STEP_SHIFT);
}

static __always_inline struct ptb_run_words *ptb_run_words(const struct ptb_cache *cache,
							   const struct ptb_cached_run *run)
{
	return ptb_cache_at(cache, run->words);
}

/* The position before the run's first record, as it stands in a record. */
static inline u64 ptb_run_start(const struct ptb_cached_run *run)
{
	return (run->exit == PTB_EXIT_VARIANT ? run->end : run->place) & ~(u64)U16_MAX;
}

/* Gives the next run its @words, and returns its number, placed as in a step. */
static inline u32 ptb_cache_add_run_at(struct ptb_cache *cache, const void *words)
{
	struct ptb_cached_run *run = &cache->runs[cache->nr_runs];

	run->words = ptb_cache_offset(cache, words);
	__builtin_prefetch(run + 8, 1);
	return cache->nr_runs++ << PTB_STEP_SHIFT;
}

/* The same, with room for @count words. */
static inline u32 ptb_cache_add_run(struct ptb_cache *cache, size_t count)
{
	cache->words_start -= sizeof(struct ptb_run_words) + count * sizeof(u64);
	__builtin_prefetch(ptb_cache_at(cache, cache->words_start - 256), 1);
	return ptb_cache_add_run_at(cache, ptb_cache_at(cache, cache->words_start));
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

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Making the records that the UAPI header describes. */
#ifndef PTB_DECODE_RECORD_H
#define PTB_DECODE_RECORD_H

#include <linux/ptrace_branches.h>

#include "base.h"

#define PTB_MAX_LENGTH 0xfff
#define PTB_LENGTH_SHIFT 4
#define PTB_VALUE_SHIFT 16

/* Whether a target or a value can do without PTB_EVENT_HIGH. */
static inline bool ptb_record_fits(u64 value)
{
	return (u64)sign_extend64(value, 47) == value;
}

static inline u64 ptb_branch_record(enum ptb_kind kind, unsigned int length, u64 target)
{
	return target << PTB_VALUE_SHIFT | length << PTB_LENGTH_SHIFT | kind;
}

static inline u64 ptb_event_record(enum ptb_event type, unsigned int detail, u64 value)
{
	return value << PTB_VALUE_SHIFT | detail << 10 | type << 4 | PTB_EVENT;
}

/* What goes before the PTB_END that takes the place of a branch's @record. */
static inline u64 ptb_cause_record(u64 record)
{
	return ptb_event_record(PTB_EVENT_CAUSE, PTB_RECORD_KIND(record), 0);
}

/* Whether a step is one word, and not the first half of a record. */
static inline bool ptb_is_short_step(u32 step)
{
	return PTB_RECORD_KIND(step) == PTB_STEP_PATH || PTB_RECORD_KIND(step) == PTB_STEP_PAD;
}

/* Where the steps end and the stamps begin. */
static inline const u32 *ptb_steps_end(const struct ptb_path_chunk *chunk)
{
	return (const void *)chunk + chunk->frame.size - chunk->nr_stamps * sizeof(u64);
}

/* These write one record or two, and return where the next goes.  Among steps, it is unaligned. */
static __always_inline u64 *ptb_put_record(u64 *out, u64 record, u64 value)
{
	if (unlikely(!ptb_record_fits(value)))
		ptb_store64(out++, ptb_event_record(PTB_EVENT_HIGH, 0, value >> 48));
	ptb_store64(out++, record);
	return out;
}

static __always_inline u64 *ptb_put_branch(u64 *out, enum ptb_kind kind, unsigned int length,
					   u64 target)
{
	return ptb_put_record(out, ptb_branch_record(kind, length, target), target);
}

static __always_inline u64 *ptb_put_event(u64 *out, enum ptb_event type, unsigned int detail,
					  u64 value)
{
	return ptb_put_record(out, ptb_event_record(type, detail, value), value);
}

#define PTB_COPY_BATCH 8

/* How many words ptb_copy_words() may read and write. */
static inline long ptb_copy_room(unsigned int count)
{
	return count + PTB_COPY_BATCH;
}

/*
 * Copies whole batches, since a loop over the true number would often be
 * mispredicted.  Returns the end of the @count words; what follows means nothing.
 */
static __always_inline u64 *ptb_copy_words(u64 *to, const u64 *from, size_t count)
{
	size_t done = 0;

	do {
		__builtin_memcpy(to + done, from + done, PTB_COPY_BATCH * sizeof(u64));
		done += PTB_COPY_BATCH;
	} while (unlikely(done < count));
	return to + count;
}

#endif

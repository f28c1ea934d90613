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

/* These write one record or two, and return where the next goes. */
static __always_inline u64 *ptb_put_record(u64 *out, u64 record, u64 value)
{
	if (unlikely(!ptb_record_fits(value)))
		*out++ = ptb_event_record(PTB_EVENT_HIGH, 0, value >> 48);
	*out++ = record;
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

#endif

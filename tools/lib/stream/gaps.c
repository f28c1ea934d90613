// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Gaps: the one way to count them, and their causes in words. */
#include <ptb/chunk.h>

#include "decode/record.h"
#include "steps.h"

/* Records are first tested so many at a time, by their low halves, which suits vectors. */
#define BATCH 32

static bool batch_may_have_gap(const u64 *records)
{
	u32 found = 0;

	for (size_t i = 0; i < BATCH; i++)
		found |= ptb_is_gap((u32)records[i]);
	return found;
}

size_t ptb_chunk_count_gaps(const struct ptb_chunk *chunk)
{
	size_t count = ptb_chunk_records(chunk), gaps = 0, i = 0;

	if (count == chunk->branches)
		return 0;
	while (count - i >= BATCH && !batch_may_have_gap(chunk->records + i))
		i += BATCH;
	for (; i < count; i++) {
		u64 record = chunk->records[i];

		if (unlikely(ptb_is_gap(record)))
			gaps += ptb_entry_counts_as_gap(&(struct ptb_entry){
				.kind = PTB_EVENT,
				.event = PTB_RECORD_TYPE(record),
				.detail = PTB_RECORD_DETAIL(record),
			});
	}
	return gaps;
}

const char *ptb_gap_name(const struct ptb_entry *gap)
{
	if (gap->event == PTB_EVENT_OVERFLOW)
		return "overflow";
	return gap->event == PTB_EVENT_ERROR ? "error" : "lost";
}

const char *ptb_gap_reason(const struct ptb_entry *gap)
{
	static const char *const faults[] = {
		[PTB_FAULT_NO_CODE] = "the code could not be read",
		[PTB_FAULT_BAD_PACKET] = "a packet is unknown, cut short or out of place",
		[PTB_FAULT_BAD_INSN] = "the code is not a valid instruction",
		[PTB_FAULT_MISMATCH] = "the packets do not fit the code",
		[PTB_FAULT_ENDLESS] = "the code loops without end",
		[PTB_FAULT_CHANGING] = "the code was being changed",
	};
	static const char *const losses[] = {
		[PTB_LOSS_BUFFER] = "the packet buffer was full",
		[PTB_LOSS_QUEUE] = "too many context switches awaited decoding",
		[PTB_LOSS_MEMORY] = "there was no memory to follow a new thread",
		[PTB_LOSS_HARDWARE] = "the CPU reported an error, or stopped unasked",
		[PTB_LOSS_SUSPEND] = "the machine was suspending or resuming",
		[PTB_LOSS_OVERWRITTEN] = "it was older than the flight recorder keeps",
		[PTB_LOSS_TRIGGER] = "a stop range was reached before its snapshot",
		[PTB_LOSS_GUEST] = "a virtual machine ran",
		[PTB_LOSS_SYNC] = "packets came before the first PSB",
		[PTB_LOSS_PATHS] = "the paths that the branches refer to were not received",
		[PTB_LOSS_TAKEN] = "another capture traced the thread",
		[PTB_LOSS_FORBIDDEN] = "the thread gained privilege, or this user may not trace it",
		[PTB_LOSS_STOPPED] = "another program stopped the capture",
		[PTB_LOSS_DROPPED] = "what followed the call was not kept",
	};

	if (gap->event == PTB_EVENT_OVERFLOW)
		return "the CPU dropped packets";
	if (gap->event == PTB_EVENT_ERROR && gap->detail < ARRAY_SIZE(faults))
		return faults[gap->detail];
	if (gap->event == PTB_EVENT_LOST && gap->detail < ARRAY_SIZE(losses))
		return losses[gap->detail];
	return "for a reason that this version does not know";
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Keeping only some kinds of branch.  It is a pass of its own so that it costs others nothing. */
#include "state.h"

#define ALWAYS_KEPT (BIT(PTB_BEGIN) | BIT(PTB_END))

/* A record and its prefixes. */
struct item {
	u64 record;
	u64 value;
	u64 at;
	u64 cause;
	bool has_at;
};

static const u64 *read_item(struct item *item, const u64 *in)
{
	*item = (struct item){};
	for (;;) {
		item->record = *in++;
		item->value = PTB_RECORD_VALUE(item->record);
		if (PTB_RECORD_KIND(item->record) != PTB_EVENT)
			return in;

		if (PTB_RECORD_TYPE(item->record) == PTB_EVENT_HIGH) {
			item->record = *in++;
			item->value = item->value << 48 | item->record >> PTB_VALUE_SHIFT;
			if (PTB_RECORD_KIND(item->record) != PTB_EVENT)
				return in;
		}
		if (PTB_RECORD_TYPE(item->record) == PTB_EVENT_AT) {
			item->at = item->value;
			item->has_at = true;
		} else if (PTB_RECORD_TYPE(item->record) == PTB_EVENT_CAUSE) {
			item->cause = item->record;
		} else {
			return in;
		}
	}
}

static u64 *show_time(struct ptb_flow *flow, u64 *out)
{
	struct ptb_sieve *sieve = &flow->sieve;

	if (sieve->time_out >= sieve->time_in)
		return out;
	sieve->time_out = sieve->time_in;
	return ptb_put_event(out, PTB_EVENT_TIME, 0, sieve->time_in - flow->io.chunk_time);
}

static u64 *sieve_branch(struct ptb_flow *flow, u64 *out, const struct item *item)
{
	struct ptb_sieve *sieve = &flow->sieve;
	enum ptb_kind kind = PTB_RECORD_KIND(item->record);
	u64 start = sieve->position_in;
	u64 from = start + PTB_RECORD_LENGTH(item->record);

	sieve->position_in = item->value;
	if (!(BIT(kind) & (flow->config.kinds | ALWAYS_KEPT))) {
		flow->stats.branches--;
		return out;
	}

	out = show_time(flow, out);
	if (kind == PTB_BEGIN) {
		sieve->position_out = from;
	} else if (!sieve->placed || from - sieve->position_out > PTB_MAX_LENGTH) {
		out = ptb_put_event(out, PTB_EVENT_SKIP, 0, start);
		sieve->position_out = start;
	}
	if (item->cause)
		*out++ = item->cause;
	out = ptb_put_branch(out, kind, from - sieve->position_out, item->value);
	sieve->position_out = item->value;
	sieve->placed = true;
	return out;
}

static u64 *sieve_event(struct ptb_flow *flow, u64 *out, const struct item *item)
{
	enum ptb_event type = PTB_RECORD_TYPE(item->record);
	struct ptb_sieve *sieve = &flow->sieve;

	if (type == PTB_EVENT_TIME) {
		sieve->time_in = flow->io.chunk_time + item->value;
		return out;
	}
	if (type == PTB_EVENT_RUN || type == PTB_EVENT_SKIP) {
		sieve->position_in = item->value;
		return out;
	}
	if (type == PTB_EVENT_OVERFLOW || type == PTB_EVENT_ERROR) {
		sieve->position_out = 0;
		sieve->placed = false;
	}

	out = show_time(flow, out);
	if (item->has_at)
		out = ptb_put_event(out, PTB_EVENT_AT, 0, item->at);
	return ptb_put_record(out, item->record, item->value);
}

/*
 * Copies the wanted records down to @out, and returns their end.  A SKIP or a
 * TIME stands for at least as many records that were left out, if only in an
 * earlier call; so @out never gains more than PTB_SIEVE_LEAD on @in.
 */
u64 *ptb_sieve_records(struct ptb_flow *flow, u64 *out, const u64 *in, const u64 *end)
{
	struct item item;

	if (flow->sieve.time_out < flow->io.chunk_time)
		flow->sieve.time_out = flow->io.chunk_time;
	flow->io.budget -= (end - in) * 2 * PTB_COST_RECORD;

	while (in < end) {
		in = read_item(&item, in);
		if (PTB_RECORD_KIND(item.record) == PTB_EVENT)
			out = sieve_event(flow, out, &item);
		else
			out = sieve_branch(flow, out, &item);
	}
	return out;
}

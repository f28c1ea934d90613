// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Working out what a window stands for, from the blocks. */
#include "cursor.h"
#include "draft.h"

/* No true space and no variant has this one. */
#define WINDOW_SPACE 4

static_assert(PTB_WINDOW_MAX_RECORDS + PTB_MTC_RECORDS <= PTB_STRIDE_RECORDS,
	      "a stride could not count them");

/* Returns the stance's number, or 0 if there is no room for it. */
u16 ptb_stance_find(struct ptb_scouts *scouts, struct ptb_stance stance)
{
	u64 rest = (u64)stance.zone << 16 | stance.caller;
	u32 hash = (stance.place * PTB_GOLDEN_RATIO + rest) * PTB_GOLDEN_RATIO >> 32;

	for (int i = 0; i < 2 * PTB_MAX_CHAIN; i++) {
		u16 *entry = &scouts->stance_table[(hash + i) & (2 * scouts->max_stances - 1)];
		const struct ptb_stance *other = &scouts->stances[*entry];

		if (!*entry && scouts->nr_stances < scouts->max_stances) {
			*entry = scouts->nr_stances++;
			scouts->stances[*entry] = stance;
			return *entry;
		}
		if (!*entry || (other->place == stance.place && other->zone == stance.zone &&
				other->caller == stance.caller && other->depth == stance.depth))
			return *entry;
	}
	return 0;
}

/* Returns the stack that has @address on top of @stack, or 0. */
u16 ptb_stance_push(struct ptb_scouts *scouts, u16 stack, u64 address)
{
	u16 depth = stack ? scouts->stances[stack].depth + 1 : U16_MAX;

	if (depth > PTB_RETURN_DEPTH || !ptb_record_fits(address))
		return 0;
	return ptb_stance_find(scouts,
			       (struct ptb_stance){ address << PTB_VALUE_SHIFT, 0, stack, depth });
}

/* A window as far as it has been worked out. */
struct sketch {
	struct ptb_draft draft;
	const u8 *in;
	u64 last_ip; /* as it stands in a record */
	u16 stack;   /* below the draft's pushes */
	u8 flags;
};

/* Takes the branch that the draft has stopped at.  False if the window cannot have it. */
static __always_inline bool take_branch(struct ptb_flow *flow, struct sketch *sketch,
					enum ptb_draft_end end)
{
	const struct ptb_stance *top = &flow->scouts.stances[sketch->stack];
	struct ptb_draft *draft = &sketch->draft;
	u64 target = end == PTB_DRAFT_AT_TIP ? sketch->last_ip : top->place;

	if (end == PTB_DRAFT_AT_TIP ? draft->bits != PTB_DRAFT_NO_BITS : !top->depth)
		return false;
	if (draft->block->class == PTB_INSN_RET) {
		if (draft->pushes != draft->first_push)
			draft->pushes--;
		else if (top->depth)
			sketch->stack = top->caller;
		else
			sketch->flags |= PTB_STRIDE_ODD;
	}
	*draft->records++ = ptb_draft_exit(draft) | target;
	draft->block = ptb_draft_block(flow, PTB_RECORD_VALUE(target));
	draft->length = 0;
	return true;
}

static bool has_tip(const u8 *in, const u8 *end)
{
	return in < end && is_tip(*in) && ptb_ipc_size(*in >> PTB_OP_IPC_SHIFT) < end - in;
}

/* Takes a TNT, a TIP or both. */
static __always_inline bool add_packets(struct ptb_flow *flow, struct sketch *sketch, const u8 *end)
{
	struct cursor cursor = { .in = sketch->in, .last_ip = sketch->last_ip };
	struct ptb_draft *draft = &sketch->draft;
	enum ptb_draft_end stop;
	bool tip;

	draft->bits = ptb_op_is_short_tnt(*cursor.in) ?
			      ptb_draft_bits(ptb_key_to_tnt(*cursor.in++)) :
			      PTB_DRAFT_NO_BITS;
	tip = has_tip(cursor.in, end);
	if (tip ? !read_address(&cursor) : draft->bits == PTB_DRAFT_NO_BITS)
		return false;
	sketch->in = cursor.in;
	sketch->last_ip = cursor.last_ip;
	do {
		if (flow->io.budget <= 0 || ptb_cache_block_room(&flow->cache) < PTB_CACHE_STEP)
			return false;
		stop = ptb_draft_follow(flow, draft, tip ? PTB_DRAFT_TIP : PTB_DRAFT_BITS);
		if (stop == PTB_DRAFT_FAILED ||
		    (stop != PTB_DRAFT_DONE && !take_branch(flow, sketch, stop)) ||
		    draft->records - flow->draft_records > PTB_WINDOW_MAX_RECORDS)
			return false;
	} while (tip ? stop != PTB_DRAFT_AT_TIP : draft->bits != PTB_DRAFT_NO_BITS);
	return true;
}

/* Stores the draft's @count records as a run that is only a path, like a variant. */
static u32 add_path(struct ptb_flow *flow, u64 start, unsigned int count)
{
	struct ptb_scouts *scouts = &flow->scouts;
	struct ptb_cache *cache = &flow->cache;
	struct ptb_cached_run *run = &cache->runs[cache->nr_runs];
	u32 number;

	/* There the records last only until they are told, and the chain overlaps those before. */
	if (scouts->nr_untold + ptb_copy_room(count) < scouts->max_untold) {
		number = ptb_cache_add_run_at(cache, scouts->untold + scouts->nr_untold);
		ptb_copy_words(ptb_run_words(cache, run)->records, flow->draft_records, count);
		scouts->nr_untold += count;
	} else {
		number = ptb_cache_add_run(cache, count);
		memcpy(ptb_run_words(cache, run)->records, flow->draft_records,
		       count * sizeof(u64));
	}
	*run = (struct ptb_cached_run){
		.end = start,
		.space = WINDOW_SPACE,
		.words = run->words,
		.nr_records = count,
		.exit = PTB_EXIT_VARIANT,
	};
	return number;
}

/* About half of the windows have the path of another.  To count, it pays to look for that. */
static u32 find_path(struct ptb_flow *flow, u64 start, unsigned int count)
{
	const u64 *records = flow->draft_records;
	struct ptb_cache *cache = &flow->cache;
	const struct ptb_cached_run *old;
	struct ptb_run_slot *slot;
	u64 hash = start;
	u32 number;

	if (!flow->config.counts)
		return add_path(flow, start, count);
	for (unsigned int i = 0; i < count; i++)
		hash = (hash << 7 | hash >> 57) + records[i];
	slot = &cache->slots[ptb_run_home(cache, hash)];
	old = ptb_run_find(flow, slot, hash, WINDOW_SPACE);
	if (old && old->end == start && old->nr_records == count &&
	    !memcmp(ptb_run_words(cache, old)->records, records, count * sizeof(*records)))
		return slot->run;

	number = add_path(flow, start, count);
	ptb_run_at(cache, number)->place = hash;
	ptb_run_file(cache, slot, number);
	return number;
}

/* Returns NULL if it has taken all that is whole before @end; else the packet that failed. */
static __always_inline const u8 *add_window(struct ptb_flow *flow, struct sketch *sketch,
					    const u8 *end)
{
	while (sketch->in < end && !sketch->flags) {
		const u8 *packet = sketch->in;

		if (*packet == PTB_OP_PAD) {
			sketch->in++;
		} else if (*packet == PTB_OP_MTC) {
			sketch->in += PTB_MTC_SIZE;
			sketch->flags = PTB_STRIDE_MTC;
		} else if (!add_packets(flow, sketch, end)) {
			return sketch->in == packet ? NULL : packet;
		}
	}
	return NULL;
}

/*
 * Takes as many whole packets of the @size bytes at @in as it can.  An MTC's payload is no
 * part of a window, and may lie beyond them.  The stride's size is 0 if it can take none.
 */
union ptb_stride ptb_window_learn(struct ptb_flow *flow, u16 number, const u8 *in, size_t size)
{
	struct ptb_scouts *scouts = &flow->scouts;
	const struct ptb_stance *stance = &scouts->stances[number];
	union ptb_stride stride = {};
	const u8 *end = in + size;
	struct sketch sketch;
	struct ptb_draft *draft = &sketch.draft;
	unsigned int count;

	if (ptb_cache_needs_flush(&flow->cache))
		return stride;
	do {
		sketch.draft = ptb_draft_begin(flow, stance->place);
		sketch.in = in;
		sketch.last_ip = (u64)stance->zone << 32;
		sketch.stack = stance->caller;
		sketch.flags = 0;
		end = add_window(flow, &sketch, end);
	} while (end);

	for (const u64 *push = draft->first_push; push != draft->pushes; push++)
		sketch.stack = ptb_stance_push(scouts, sketch.stack, *push);
	stride.stance = ptb_stance_at(scouts, ptb_draft_place(draft), sketch.last_ip, sketch.stack);
	if (!stride.stance)
		return stride;
	count = draft->records - flow->draft_records;
	stride.size = sketch.in - in;
	stride.count = (count + (sketch.flags == PTB_STRIDE_MTC) * PTB_MTC_RECORDS) | sketch.flags;
	if (count) {
		stride.count |= PTB_STRIDE_PATH;
		stride.step = find_path(flow, stance->place & ~(u64)U16_MAX, count) | PTB_STEP_PATH;
	}
	return stride;
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The scouts' march through a batch of input, a window at a time and in turns. */
#include "cursor.h"

#define WINDOW_SIZE 8
#define CACHE_LINE 64
/* Bounds one guess.  A long stay in the kernel leaves many MTCs. */
#define MAX_GUESS_SIZE 4096

#define EACH_BYTE(value) (0x0101010101010101ULL * (value))

/*
 * A window ends with the first byte that may be an MTC, so that the payload is in no key.
 * In a key that byte is 0 and all after it are ones, so no key is 0, as in an empty table.
 */
static __always_inline u64 key_at(const u8 *in)
{
	u64 bytes = ptb_load64(in) ^ EACH_BYTE(PTB_OP_MTC);
	u64 zeros = (bytes - EACH_BYTE(1)) & ~bytes & EACH_BYTE(0x80);

	return bytes | (zeros ^ -zeros);
}

/* The table of windows, in a form that stays in registers. */
struct table {
	struct ptb_window *windows;
	size_t mask;
	unsigned int shift;
};

static __always_inline struct table table_of(const struct ptb_scouts *scouts)
{
	return (struct table){ scouts->windows, scouts->window_mask, scouts->hash_shift };
}

/* After @stride.  Its stance is in its top bits, and the next few are 0: those pick the way. */
static __always_inline struct ptb_window *home_of(struct table table, u64 key,
						  union ptb_stride stride)
{
	u64 hash = key * PTB_GOLDEN_RATIO ^ stride.word;

	return (void *)table.windows + (hash >> table.shift & table.mask);
}

/* Moves on by @size bytes, and fetches the next window while the other scouts have their turns. */
static __always_inline void advance(struct table table, struct ptb_scout *scout,
				    union ptb_stride stride, size_t size)
{
	const u8 *in = scout->in + size;
	u64 key = key_at(in);
	struct ptb_window *window = home_of(table, key, stride);

	__builtin_prefetch(window);
	scout->in = in;
	scout->key = key;
	scout->window = window;
}

static void take_stride(struct ptb_scouts *scouts, struct ptb_scout *scout, union ptb_stride stride,
			size_t size)
{
	scout->trail++->word = stride.word;
	advance(table_of(scouts), scout, stride, size);
}

/* The decoder's state as a scout guesses it. */
struct guess {
	u64 place;
	u64 last_ip;
	u16 stack;
	bool is_on;
	bool in_psb;
};

/* Tracing ends at @target, or at the first branch that needs a packet.  Notes the calls before. */
static void guess_calls(struct ptb_flow *flow, struct guess *guess, u64 target)
{
	u64 ip = PTB_RECORD_VALUE(guess->place) + PTB_RECORD_LENGTH(guess->place);

	for (int i = 0; guess->is_on && i < PTB_DRAFT_MAX_BLOCKS; i++) {
		const struct ptb_block *block =
			ptb_cache_needs_flush(&flow->cache) ? NULL : ptb_block_get(flow, ip);

		if (!block || (target >= ip && target <= ptb_block_last(block)))
			break;
		if (ptb_block_falls_through(block))
			ip = ptb_block_end(block);
		else if (block->class == PTB_INSN_JMP || block->class == PTB_INSN_CALL)
			ip = ptb_block_target(block);
		else
			break;
		if (ptb_block_pushes(block))
			guess->stack =
				ptb_stance_push(&flow->scouts, guess->stack, ptb_block_end(block));
	}
	guess->is_on = false;
}

static void guess_packet(struct ptb_flow *flow, struct guess *guess, const struct ptb_pkt *pkt)
{
	if (pkt->type == PTB_PKT_PSB) {
		/* The CPU compresses no return whose call came before this. */
		struct ptb_stance empty = { .place = flow->cache.space };

		*guess = (struct guess){ .stack = ptb_stance_find(&flow->scouts, empty),
					 .in_psb = true };
	} else if (pkt->type == PTB_PKT_PSBEND) {
		guess->in_psb = false;
	} else if (pkt->type == PTB_PKT_FUP || pkt->type == PTB_PKT_TIP ||
		   pkt->type == PTB_PKT_TIP_PGD || pkt->type == PTB_PKT_TIP_PGE) {
		guess->last_ip = ptb_ip_expand(guess->last_ip, pkt->sub, pkt->value);
		guess_calls(flow, guess, pkt->type == PTB_PKT_FUP ? guess->last_ip : 0);
		guess->place = guess->last_ip << PTB_VALUE_SHIFT;
		guess->is_on =
			pkt->type == PTB_PKT_FUP ? guess->in_psb : pkt->type != PTB_PKT_TIP_PGD;
	}
}

/* Passes the packets up to the next that a window can have.  Returns how many bytes, or 0. */
static size_t guess_onward(struct ptb_flow *flow, const struct ptb_scout *scout,
			   struct guess *guess)
{
	const u8 *in = scout->in, *end = in + ptb_at_most(scout->end - in, MAX_GUESS_SIZE);
	struct ptb_pkt_parser parser = {};
	struct ptb_pkt pkt;
	int size;

	for (; in < end; in += size) {
		if (*in == PTB_OP_MTC || *in == PTB_OP_PAD) {
			size = *in ? PTB_MTC_SIZE : ptb_count_pads(in);
			flow->io.budget--;
			continue;
		}
		size = ptb_pkt_parse(&pkt, in, end, &parser);
		if (size <= 0 || pkt.type == PTB_PKT_TNT ||
		    (guess->is_on && pkt.type == PTB_PKT_TIP))
			return size > 0 && guess->is_on && !guess->in_psb ? in - scout->in : 0;
		guess_packet(flow, guess, &pkt);
		flow->io.budget -= PTB_COST_STEP;
	}
	return 0;
}

/* @number is the scout's stance, or 0 at the PSB that it starts from. */
static bool take_guess(struct ptb_flow *flow, struct ptb_scout *scout, u16 number)
{
	struct ptb_scouts *scouts = &flow->scouts;
	const struct ptb_stance *stance = &scouts->stances[number];
	struct guess guess = { stance->place, sign_extend64((u64)stance->zone << 16, 47),
			       stance->caller, number, false };
	union ptb_stride stride = { .count = PTB_STRIDE_ODD };

	scouts->credit -= PTB_COST_GUESS;
	stride.step = guess_onward(flow, scout, &guess);
	stride.stance =
		ptb_stance_at(scouts, guess.place, guess.last_ip << PTB_VALUE_SHIFT, guess.stack);
	if (!stride.step || !stride.stance)
		return false;
	take_stride(scouts, scout, stride, stride.step);
	return true;
}

/* Returns how many bytes the window at @in has, and may give it another *@key. */
static size_t measure_window(const u8 *in, u64 *key)
{
	size_t size = 0, tip_size = is_tip(*in) ? ptb_ipc_size(*in >> PTB_OP_IPC_SHIFT) : 0;

	while (size < WINDOW_SIZE && in[size++] != PTB_OP_MTC)
		continue;
	/* An address that has such a byte gets a key of its own: one whose last byte is 0. */
	if (size <= tip_size && tip_size < WINDOW_SIZE - 1) {
		size = 1 + tip_size;
		*key = (ptb_load64(in) ^ EACH_BYTE(PTB_OP_MTC)) & (BIT_ULL(8 * size) - 1);
	}
	return size;
}

/* The entry of @home's bucket that has @key; else a free one; else one that is not @home. */
static struct ptb_window *search_bucket(struct ptb_scouts *scouts, struct ptb_window *home, u64 key)
{
	struct ptb_window *victim = NULL;
	size_t index = home - scouts->windows;

	for (size_t way = 0; way < scouts->nr_ways; way++) {
		struct ptb_window *window = &scouts->windows[index ^ way];

		if (window->key == key)
			return window;
		if (!victim && !window->key)
			victim = window;
	}
	return victim ?:
			&scouts->windows[index ^ (1 + scouts->nr_evicted++ % (scouts->nr_ways - 1))];
}

/* The window that is found or made takes its home, where the next lookup finds it. */
static bool take_window(struct ptb_flow *flow, struct ptb_scout *scout, u16 stance)
{
	struct ptb_scouts *scouts = &flow->scouts;
	struct ptb_window *home, *entry, found = { .key = scout->key };
	size_t size = measure_window(scout->in, &found.key);

	home = home_of(table_of(scouts), found.key, scout->trail[-1]);
	entry = search_bucket(scouts, home, found.key);
	if (entry->key == found.key) {
		found = *entry;
	} else {
		found.stride = ptb_window_learn(flow, stance, scout->in, size);
		scouts->credit -= PTB_COST_LEARNING;
		flow->io.budget -= PTB_COST_LEARNING;
		/* Without budget no block is read, so that is no reason to give up. */
		if (!found.stride.size)
			return flow->io.budget <= 0;
	}
	*entry = *home;
	*home = found;
	take_stride(scouts, scout, found.stride, found.stride.size);
	return true;
}

/* Returns false if the scout can go no further. */
static bool move_slowly(struct ptb_flow *flow, struct ptb_scout *scout)
{
	u16 stance = scout->trail[-1].stance;
	u8 op = *scout->in;

	/* Once the budget is spent it stands still, for the rest of the round. */
	if (flow->io.budget <= 0)
		return true;
	flow->io.budget -= PTB_COST_LOOKUP;
	if (scout->in >= scout->end || flow->scouts.credit <= 0)
		return false;
	if (stance &&
	    (ptb_op_is_short_tnt(op) || is_tip(op) || op == PTB_OP_MTC || op == PTB_OP_PAD))
		return take_window(flow, scout, stance);
	return take_guess(flow, scout, stance);
}

/* Ends the scout's trail.  The last scout takes its place. */
static void call_home(struct ptb_scouts *scouts, struct ptb_scout *scout)
{
	struct ptb_trail *trail = &scouts->trails[scout->number];

	*scout->trail = (union ptb_stride){ .count = PTB_STRIDE_ODD };
	trail->end = scout->trail;
	scouts->credit -= (trail->end - trail->next) * PTB_COST_STRIDE;
	*scout = scouts->out[--scouts->nr_out];
}

/* Returns the scout whose turn is next. */
static noinline struct ptb_scout *take_slow_turn(struct ptb_flow *flow, struct ptb_scout *scout,
						 size_t turn)
{
	scout->trail += turn;
	if (!move_slowly(flow, scout)) {
		call_home(&flow->scouts, scout);
		return scout;
	}
	scout->trail -= turn + 1;
	return scout + 1;
}

/* Much of the time is spent here. */
static noinline void march_round(struct ptb_flow *flow)
{
	struct ptb_scouts *scouts = &flow->scouts;
	struct ptb_scout *scout, *end = scouts->out + scouts->nr_out;
	struct table table = table_of(scouts);

	for (size_t turn = 0; turn < PTB_ROUND; turn++) {
		for (scout = scouts->out; scout != end;) {
			const struct ptb_window *window = scout->window;

			if (likely(window->key == scout->key)) {
				union ptb_stride stride = { .word = window->stride.word };
				size_t size = window->stride.size;

				scout->trail[turn].word = stride.word;
				advance(table, scout++, stride, size);
			} else {
				scout = take_slow_turn(flow, scout, turn);
				end = scouts->out + scouts->nr_out;
			}
		}
	}
}

static void end_round(struct ptb_scouts *scouts, struct ptb_scout *scout)
{
	scout->trail += PTB_ROUND;
	/* As much as a round takes of the trace. */
	for (size_t ahead = IN_AHEAD / 2; ahead < IN_AHEAD; ahead += CACHE_LINE)
		__builtin_prefetch(scout->in + ahead);
	if (scout->in >= scout->end || scout->trail >= scout->trail_end)
		call_home(scouts, scout);
}

/* Goes on until all scouts are back, or the budget is spent. */
void ptb_scouts_march(struct ptb_flow *flow)
{
	struct ptb_scouts *scouts = &flow->scouts;

	do {
		march_round(flow);
		flow->io.budget -= scouts->nr_out * PTB_ROUND * PTB_COST_STRIDE;
		for (unsigned int i = scouts->nr_out; i--;)
			end_round(scouts, &scouts->out[i]);
	} while (scouts->nr_out && flow->io.budget > 0);
}

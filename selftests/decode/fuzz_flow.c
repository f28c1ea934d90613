// SPDX-License-Identifier: GPL-2.0
/*
 * Any trace with any code.  The records must be the same from the fast path, on
 * the whole input and in either form, as from the slow path, on a few bytes at a time.
 * The counts must be those of the slow path's records.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "decode/scout.h"
#include "drive.h"
#include "encode.h"

#define MAX_ITEMS 3000

struct choices {
	u16 errata;
	u16 kinds;
	u8 code_size;
	u8 cut;
	u8 budget;
	u8 flags;
};

/* The code repeats every 256 bytes, so that most targets have some.  Every 8 KiB has a hole. */
static enum ptb_code_answer read_code(void *owner, u64 address, struct ptb_code *code)
{
	if (address % 0x2000 >= 0x1e00)
		return PTB_CODE_MISSING;
	*code = (struct ptb_code){ (const u8 *)owner + (u8)address, 256 - (u8)address };
	return PTB_CODE_FOUND;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct manner whole = { .memory = PTB_FLOW_MIN_MEMORY, .max_items = MAX_ITEMS }, pieces;
	struct trace trace = {};
	struct choices choices;
	struct subject subject;
	struct items a, b;
	size_t code_size;
	u8 code[256];

	if (size <= sizeof(choices))
		return 0;
	memcpy(&choices, data, sizeof(choices));
	data += sizeof(choices);
	size -= sizeof(choices);

	code_size = MIN(choices.code_size + 1U, size);
	for (size_t i = 0; i < sizeof(code); i++)
		code[i] = data[i % code_size];
	put_packets(&trace, choices.flags & 1 ? "psb" : "start; pge 1000");
	for (size_t i = code_size; i < size; i++)
		put_bytes(&trace, data[i], 1);
	/* The fast path and the scouts keep clear of the input's end. */
	for (int i = 0; i < PTB_SCOUT_MARGIN / 4 && choices.flags & 2; i++)
		put_bytes(&trace, 0, 8);

	subject = (struct subject){
		.trace = trace.bytes,
		.trace_size = trace.size,
		.config = { .read_code = read_code,
			    .owner = code,
			    .errata = choices.errata,
			    .kinds = choices.flags & 4 ? choices.kinds : 0,
			    .timing.nom_freq = 30,
			    .timing.mtc_freq = choices.flags >> 6,
			    .timing.cpuid_15_ebx = 176,
			    .timing.cpuid_15_eax = 2 },
		.segment = { .clock = { .mult = 3, .shift = 1, .latest = U64_MAX },
			     .nr_filters = !!(choices.flags & 8),
			     .filters = { { 0x1000, 0x107f } } },
	};
	subject.segment.clock.base_time = choices.budget & 2 ? BIT_ULL(50) : 0;
	whole.budget = 100000;
	pieces = whole;
	pieces.cut = 1 + choices.cut % SLOW_CUT;
	pieces.budget = 1 + choices.budget * 16;
	pieces.room = PTB_FLOW_MIN_ROOM;
	pieces.later = choices.flags & 16;
	whole.paths = choices.flags & 32;
	whole.scouts = true;
	whole.forgets = choices.cut & 0x80;
	whole.room = choices.cut & 0x40 ? PTB_FLOW_MIN_ROOM : 0;

	a = drive(&subject, &whole);
	b = drive(&subject, &pieces);
	if (!items_agree(&a, &b) ||
	    (a.complete && b.complete && a.stats.branches != b.stats.branches))
		abort();
	if (b.complete && !subject.config.kinds &&
	    !counts_agree(&subject, choices.budget & 1 ? pieces : whole, &b))
		abort();
	free(a.list);
	free(b.list);
	free(trace.bytes);
	return 0;
}

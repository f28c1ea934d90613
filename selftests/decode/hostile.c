// SPDX-License-Identifier: GPL-2.0
/*
 * Code made to keep the decoder busy.  However much work there is in all, one
 * run does no more than its budget allows.  Work is counted here, not timed.
 */
#include <kselftest_harness.h>

#include "drive.h"
#include "encode.h"

#define BASE 0x400000
#define CODE_SIZE (2 << 20)
#define BUDGET 20000
/* One step may look at a few dozen blocks of the largest size. */
#define MAX_OVERRUN 60000
#define TIMEOUT 600

FIXTURE(hostile)
{
	u8 *code;
	struct trace trace;
	struct ptb_flow_clock clock;
	size_t memory;
	struct items items;
};

FIXTURE_SETUP(hostile)
{
	self->code = malloc(CODE_SIZE);
	ASSERT_NE(NULL, self->code);
	memset(self->code, 0x90, CODE_SIZE);
	put_packets(&self->trace, "start; pge 400000");
}

FIXTURE_TEARDOWN(hostile)
{
	free(self->code);
	free(self->trace.bytes);
	free(self->items.list);
}

static void decode(struct __test_metadata *_metadata, FIXTURE_DATA(hostile) * self)
{
	struct manner manner = { .budget = BUDGET,
				 .room = 1 << 15,
				 .memory = self->memory ?: PTB_FLOW_MIN_MEMORY };
	struct subject subject = { .code = self->code, .code_size = CODE_SIZE, .base = BASE };
	struct items counted;

	for (int i = 0; i < 32; i++)
		put_packets(&self->trace, "pad");
	subject.config.timing = (struct ptb_time_params){ .cpuid_15_eax = 1, .cpuid_15_ebx = 1 };
	subject.segment.clock = self->clock;
	subject.trace = self->trace.bytes;
	subject.trace_size = self->trace.size;

	for (int paths = 0; paths < 2; paths++) {
		free(self->items.list);
		manner.paths = paths;
		manner.scouts = paths;
		self->items = drive(&subject, &manner);

		EXPECT_LE(self->items.overrun, MAX_OVERRUN);
		EXPECT_LE(self->items.most_records, BUDGET / 2);
		EXPECT_LE(self->items.most_reads, BUDGET / 50);
	}

	manner.counts = true;
	counted = drive(&subject, &manner);
	EXPECT_LE(counted.overrun, MAX_OVERRUN);
	EXPECT_EQ(self->items.stats.branches, counted.stats.branches);
	free(counted.counts);
}

static void expect_endless(struct __test_metadata *_metadata, const struct items *items,
			   size_t loop_size)
{
	const struct item *last = &items->list[items->count - 1];

	EXPECT_EQ(PTB_EVENT_ERROR, last->event);
	EXPECT_EQ(PTB_FAULT_ENDLESS, last->detail);
	EXPECT_LE(items->stats.branches, 3 * loop_size + 1);
}

TEST_F(hostile, jump_to_itself)
{
	put_code(self->code, BASE, "400000 jmp 400000");
	put_packets(&self->trace, "tnt T");
	decode(_metadata, self);
	expect_endless(_metadata, &self->items, 1);
}

TEST_F(hostile, endless_recursion)
{
	put_code(self->code, BASE, "400000 call 400100; 400100 call 400000");
	put_packets(&self->trace, "tip 400000");
	decode(_metadata, self);
	expect_endless(_metadata, &self->items, 2);
}

TEST_F_TIMEOUT(hostile, ring_of_jumps_larger_than_the_cache, TIMEOUT)
{
	const size_t count = 100000;

	for (size_t i = 0; i < count; i++)
		put_insn(self->code + 8 * i, BASE + 8 * i, "jmp", BASE + 8 * ((i + 1) % count));
	put_packets(&self->trace, "tnt T");
	decode(_metadata, self);
	expect_endless(_metadata, &self->items, count);
}

TEST_F_TIMEOUT(hostile, long_chain_of_jumps_for_each_bit, TIMEOUT)
{
	const size_t count = 20000;

	for (size_t i = 0; i < count; i++)
		put_insn(self->code + 8 * i, BASE + 8 * i, "jmp", BASE + 8 * (i + 1));
	put_insn(self->code + 8 * count, BASE + 8 * count, "jcc", BASE);
	put_packets(&self->trace, "tnt TTTTTT");
	decode(_metadata, self);
	EXPECT_EQ(1 + 6 * (count + 1), self->items.stats.branches);
	EXPECT_EQ(0, self->items.stats.errors);
}

TEST_F_TIMEOUT(hostile, megabyte_without_a_branch, TIMEOUT)
{
	put_code(self->code, BASE, "500000 jcc 400000");
	put_packets(&self->trace, "tnt TTT");
	decode(_metadata, self);
	EXPECT_EQ(4, self->items.stats.branches);
	EXPECT_EQ(0x500000, self->items.list[self->items.count - 1].from);
	/* No run has read more than a small part of it. */
	EXPECT_GE(self->items.nr_runs, (1 << 20) / MAX_OVERRUN);
}

TEST_F_TIMEOUT(hostile, recursion_far_deeper_than_the_return_stack, TIMEOUT)
{
	put_code(self->code, BASE, "400000 jcc 40000b; 400006 call 400000; 40000b ret");
	for (int i = 0; i < 20000; i++)
		put_packets(&self->trace, "tnt NNNNNN");
	/* The way out, and the 64 returns that the CPU can compress. */
	for (int i = 0; i < 13; i++)
		put_packets(&self->trace, "tnt TTTTT");
	decode(_metadata, self);
	EXPECT_EQ(1 + 120000 + 1 + 64, self->items.stats.branches);
	EXPECT_EQ(0, self->items.stats.errors);
}

TEST_F_TIMEOUT(hostile, every_branch_to_new_code, TIMEOUT)
{
	const size_t count = CODE_SIZE / 16;

	for (size_t i = 0; i < count; i++) {
		put_insn(self->code + 16 * i + 14, 0, "jmp*", 0);
		put_ip(&self->trace, PTB_OP_TIP, BASE + 16 * (i * 7919 % count) + i % 14);
	}
	decode(_metadata, self);
	EXPECT_EQ(1 + count, self->items.stats.branches);
	EXPECT_GT(self->items.stats.cache_flushes, 10);
}

TEST_F_TIMEOUT(hostile, scouts_that_must_guess_after_every_branch, TIMEOUT)
{
	const size_t count = 2000, span = 4000;
	u64 ip = BASE;

	for (size_t i = 0; i < count; i++) {
		u64 next = BASE + i * 7919 % (CODE_SIZE / span - 1) * span + i % 500;

		if (i % 250 == 0) {
			put_packets(&self->trace, "psb");
			put_ip(&self->trace, PTB_OP_FUP, ip);
			put_packets(&self->trace, "psbend");
		}
		/* An interrupt at the end of code that is new each time, and a TNT to halt at. */
		put_ip(&self->trace, PTB_OP_FUP, ip + span - 600);
		put_ip(&self->trace, PTB_OP_TIP, BASE + CODE_SIZE - 16);
		put_packets(&self->trace, "tnt N");
		put_ip(&self->trace, PTB_OP_TIP, next);
		ip = next;
	}
	put_code(self->code, BASE, "5ffff0 jcc 400000; 5ffff6 jmp*");
	decode(_metadata, self);
	EXPECT_EQ(1 + 2 * count, self->items.stats.branches);
	EXPECT_EQ(0, self->items.stats.errors);
}

/* Each time takes two records, and so more room than the branches do. */
TEST_F_TIMEOUT(hostile, a_time_beyond_48_bits_before_every_branch, TIMEOUT)
{
	const size_t count = 30000;

	for (size_t i = 0; i < count; i++) {
		if (i % 1024 == 0) {
			put_packets(&self->trace, "psb");
			put_bytes(&self->trace, (i + 1) << 8 | PTB_OP_TSC, 8);
			put_packets(&self->trace, "tma 0; fup 400000; psbend");
		}
		put_bytes(&self->trace, (i + 1) << 8 | PTB_OP_MTC, PTB_MTC_SIZE);
		put_packets(&self->trace, "tnt T");
	}
	put_code(self->code, BASE, "400000 jcc 400000");
	self->memory = 16 << 20; /* for long trails */
	self->clock =
		(struct ptb_flow_clock){ .mult = 1, .base_time = BIT_ULL(50), .latest = U64_MAX };
	decode(_metadata, self);
	EXPECT_EQ(1 + count, self->items.stats.branches);
	EXPECT_EQ(0, self->items.stats.errors);
}

TEST_F_TIMEOUT(hostile, megabytes_of_padding_and_of_rubbish, TIMEOUT)
{
	for (int i = 0; i < 1 << 18; i++)
		put_bytes(&self->trace, 0, 8);
	put_packets(&self->trace, "byte 5");
	for (int i = 0; i < 1 << 18; i++)
		put_bytes(&self->trace, PTB_PSB_WORD, 7);
	decode(_metadata, self);
	EXPECT_GE(self->items.nr_runs, self->trace.size / (BUDGET + MAX_OVERRUN));
	EXPECT_EQ(1, self->items.stats.errors);
}

TEST_HARNESS_MAIN

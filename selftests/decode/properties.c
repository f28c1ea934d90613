// SPDX-License-Identifier: GPL-2.0
/* What must hold for any program, any path through it, and any way of running the decoder. */
#include <kselftest_harness.h>

#include "decode/errata.h"
#include "program.h"

#define TIMEOUT 600

/* Only a fixture's tests can have a time limit of their own. */
FIXTURE(any){};
FIXTURE_SETUP(any)
{
}
FIXTURE_TEARDOWN(any)
{
}

static const struct manner at_ease;
static const struct manner in_paths = { .paths = true };
static const struct manner slowly = { .cut = SLOW_CUT };

static struct manner random_manner(void)
{
	return (struct manner){
		.cut = random() % 2 ? 1 + random() % 40 : random() % 3000,
		.budget = random() % 2 ? 1 + random() % 300 : random() % 20000,
		.room = PTB_FLOW_MIN_ROOM + random() % 200,
		.memory = PTB_FLOW_MIN_MEMORY + random() % 3 * 4096,
		.page = random() % 2 ? 4096 : 1 + random() % 32,
		.later = random() % 2,
		.paths = random() % 2,
		.forgets = random() % 2,
		.scouts = random() % 2,
	};
}

static void keep_kinds(struct items *items, u32 kinds)
{
	size_t kept = 0;

	for (size_t i = 0; i < items->count; i++)
		if (kinds & BIT(items->list[i].kind))
			items->list[kept++] = items->list[i];
	items->count = kept;
}

static bool takes_path(const struct program *program, const struct manner *manner)
{
	struct items items = drive(&program->subject, manner);
	bool same;

	keep_kinds(&items, BIT(PTB_EVENT) - 1);
	same = items_agree(&program->path, &items) && !items.stats.errors;
	free(items.list);
	return same;
}

static bool manner_does_not_matter(const struct subject *subject, const struct manner *manner)
{
	const struct manner *const others[] = { &at_ease, &in_paths, manner };
	struct items slow = drive(subject, &slowly);
	bool same = true;

	for (size_t i = 0; i < ARRAY_SIZE(others) && same; i++) {
		struct items items = drive(subject, others[i]);

		same = items_agree(&slow, &items) && slow.stats.branches == items.stats.branches &&
		       slow.stats.errors == items.stats.errors;
		free(items.list);
	}
	if (same && !subject->config.kinds)
		same = counts_agree(subject, at_ease, &slow) &&
		       counts_agree(subject, *manner, &slow);
	free(slow.list);
	return same;
}

TEST_F_TIMEOUT(any, decodes_the_path_that_was_taken, TIMEOUT)
{
	for (unsigned int seed = 1; seed <= 150; seed++) {
		struct program program = program_run(seed, 4 + seed * seed % 500, 10000);

		ASSERT_TRUE(takes_path(&program, &at_ease))
		TH_LOG("seed %u", seed);
		program_free(&program);
	}
}

TEST_F_TIMEOUT(any, records_are_those_of_the_slow_path_in_any_manner, TIMEOUT)
{
	for (unsigned int seed = 1; seed <= 100; seed++) {
		struct program program = program_run(seed, 4 + seed * seed % 500, 5000);
		struct manner manner = random_manner();

		ASSERT_TRUE(manner_does_not_matter(&program.subject, &manner))
		TH_LOG("seed %u", seed);
		program_free(&program);
	}
}

TEST_F_TIMEOUT(any, so_they_are_when_trace_and_code_are_damaged, TIMEOUT)
{
	for (unsigned int seed = 1; seed <= 150; seed++) {
		struct program program = program_run(seed, 200, 5000);
		struct subject *subject = &program.subject;
		struct manner manner = random_manner();

		for (int i = 0; i < 6; i++) {
			((u8 *)subject->trace)[random() % subject->trace_size] = random();
			((u8 *)subject->code)[random() % subject->code_size] = random();
		}
		subject->config.errata = random() & ~PTB_ERRATUM_BDM64;
		ASSERT_TRUE(manner_does_not_matter(subject, &manner))
		TH_LOG("seed %u", seed);
		program_free(&program);
	}
}

TEST_F_TIMEOUT(any, the_manners_under_test_do_take_paths_and_do_not, TIMEOUT)
{
	struct program program = program_run(1, 100, 20000);
	struct manner slow_paths = { .cut = SLOW_CUT, .paths = true };
	struct items fast = drive(&program.subject, &in_paths);
	struct items slow = drive(&program.subject, &slow_paths);

	EXPECT_GT(fast.nr_path_steps, fast.stats.branches / 16);
	EXPECT_EQ(0, slow.nr_path_steps);
	free(fast.list);
	free(slow.list);
	program_free(&program);
}

/* Small programs, whose windows come again.  Every third is damaged. */
TEST_F_TIMEOUT(any, scouts_change_nothing_but_the_number_of_steps, TIMEOUT)
{
	unsigned int followed = 0;

	for (unsigned int seed = PLAIN_SEEDS - 6; seed < PLAIN_SEEDS + 24; seed++) {
		struct program program = program_run(seed, 4 + seed * seed % 23, 15000);
		struct subject *subject = &program.subject;
		struct manner manner = random_manner();
		struct items with, without;

		for (int i = 0; i < 10 && seed % 3 == 0; i++)
			((u8 *)subject->trace)[random() % subject->trace_size] = random();
		manner.cut = seed % 4 ? 0 : 6000;
		manner.memory = seed % 7 ? 0 : manner.memory;
		manner.paths = true;
		manner.forgets = false;
		manner.scouts = true;
		ASSERT_TRUE(manner_does_not_matter(subject, &manner))
		TH_LOG("seed %u", seed);

		with = drive(subject, &(struct manner){ .paths = true, .scouts = true });
		without = drive(subject, &in_paths);
		ASSERT_TRUE(items_agree(&with, &without));
		followed += with.nr_path_steps != without.nr_path_steps;
		free(with.list);
		free(without.list);
		program_free(&program);
	}
	EXPECT_GT(followed, 15);
}

/* Clocks that often stand still, that leap beyond 48 bits, that stop, and whose period is not whole. */
TEST_F_TIMEOUT(any, scouts_keep_any_time, TIMEOUT)
{
	static const struct ptb_flow_clock clocks[] = {
		{ .mult = 1, .shift = 8, .latest = U64_MAX },
		{ .mult = U32_MAX, .base_time = BIT_ULL(50), .latest = U64_MAX },
		{ .mult = 1, .earliest = 0x12000, .latest = 0x18000 },
		{ .mult = 3, .base_tsc = 0x14000, .latest = U64_MAX },
	};

	for (unsigned int seed = PLAIN_SEEDS; seed < PLAIN_SEEDS + 48; seed++) {
		struct program program = program_run(seed, 4 + seed % 9, 8000);
		struct subject *subject = &program.subject;
		struct manner manner = { .paths = true, .scouts = true };
		struct items slow, fast;

		subject->segment.clock = clocks[seed % ARRAY_SIZE(clocks)];
		subject->config.timing.cpuid_15_eax = 1 + seed % 3;
		manner.room = seed % 3 ? PTB_FLOW_MIN_ROOM + seed % 48 * 40 : 0;
		slow = drive(subject, &slowly);
		fast = drive(subject, &manner);
		ASSERT_TRUE(items_agree(&slow, &fast)) TH_LOG("seed %u", seed);
		free(slow.list);
		free(fast.list);
		program_free(&program);
	}
}

TEST_F_TIMEOUT(any, counts_do_not_grow_with_the_trace, TIMEOUT)
{
	struct program program = program_run(1, 20, 200000);
	struct items items = drive(&program.subject, &(struct manner){ .counts = true });
	u64 most = 0;

	for (size_t i = 0; i < items.nr_counts; i++)
		most = items.counts[i].count > most ? items.counts[i].count : most;
	EXPECT_GT(most, 100);
	EXPECT_LT(items.nr_counts, items.stats.branches / 4);
	free(items.counts);
	program_free(&program);
}

TEST_F_TIMEOUT(any, full_cache_stays_right, TIMEOUT)
{
	for (unsigned int seed = 1; seed <= 6; seed++) {
		struct manner small = { .memory = PTB_FLOW_MIN_MEMORY,
					.budget = 5000,
					.paths = seed % 2 };
		struct program program = program_run(seed, 30000, 100000);
		struct items items = drive(&program.subject, &small);

		EXPECT_GT(items.stats.cache_flushes, 2);
		EXPECT_TRUE(takes_path(&program, &small));
		EXPECT_TRUE(counts_agree(&program.subject, small, &items));
		free(items.list);
		program_free(&program);
	}
}

TEST_F_TIMEOUT(any, any_part_of_a_trace_gives_a_part_of_the_path, TIMEOUT)
{
	struct manner small = { .memory = PTB_FLOW_MIN_MEMORY };

	for (unsigned int seed = 1; seed <= 10; seed++) {
		struct program program = program_run(seed, 40, 150);

		while (program.subject.trace_size--) {
			struct items items = drive(&program.subject, &small);

			keep_kinds(&items, BIT(PTB_EVENT) - 1);
			items.complete = false;
			ASSERT_TRUE(items_agree(&program.path, &items));
			ASSERT_EQ(0, items.stats.errors);
			free(items.list);
		}
		program_free(&program);
	}
}

TEST_F_TIMEOUT(any, keeps_just_the_kinds_asked_for, TIMEOUT)
{
	for (unsigned int seed = 1; seed <= 60; seed++) {
		struct program program = program_run(seed, 300, 5000);
		struct manner manner = random_manner();
		u32 kinds = 1 + random() % (BIT(PTB_BEGIN) - 1);

		program.subject.config.kinds = kinds;
		keep_kinds(&program.path, kinds | BIT(PTB_BEGIN) | BIT(PTB_END));
		ASSERT_TRUE(takes_path(&program, &manner))
		TH_LOG("seed %u", seed);
		ASSERT_TRUE(manner_does_not_matter(&program.subject, &manner));
		program_free(&program);
	}
}

TEST_HARNESS_MAIN

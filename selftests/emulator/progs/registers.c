// SPDX-License-Identifier: GPL-2.0
/* The SDM's rules for the RTIT MSRs and for ToPA tables. */
#include "bare.h"

TEST_F(pt, reserved_values_fault)
{
	EXPECT_FALSE(writes(CTL, 1 << 6)); /* FabricEn */
	EXPECT_FALSE(writes(CTL, 1 << 18));
	EXPECT_FALSE(writes(CTL, 1 << 14));  /* an MTC frequency that CPUID does not list */
	EXPECT_FALSE(writes(CTL, 15 << 19)); /* likewise a cycle threshold */
	EXPECT_FALSE(writes(CTL, 6 << 24));  /* and a PSB frequency */
	EXPECT_FALSE(writes(CTL, 3ULL << 32));
	EXPECT_FALSE(writes(CTL, 1ULL << 40)); /* a third range */
	EXPECT_FALSE(writes(STATUS, 1 << 3));
	EXPECT_FALSE(writes(BASE, 0x1040));
	EXPECT_FALSE(writes(BASE, 1ULL << 52));
	EXPECT_FALSE(writes(CR3_MATCH, 1));
	EXPECT_FALSE(writes(ADDR0_A, 1ULL << 47));
	EXPECT_FALSE(writes(ADDR2_A, 0));
	EXPECT_EQ(~0ULL, value_of(ADDR2_A));
	EXPECT_EQ(0, value_of(CTL));
	EXPECT_EQ(0x7f, value_of(MASK));
}

TEST_F(pt, changes_while_tracing_fault)
{
	ASSERT_TRUE(writes(CTL, TRACING));
	EXPECT_FALSE(writes(CTL, TRACING | OS));
	EXPECT_FALSE(writes(BASE, physical(self->table)));
	EXPECT_FALSE(writes(MASK, 0));
	EXPECT_FALSE(writes(STATUS, 0));
	EXPECT_FALSE(writes(CR3_MATCH, 0));
	EXPECT_FALSE(writes(ADDR0_A, 0));
	EXPECT_TRUE(writes(CTL, TRACING));
	EXPECT_TRUE(writes(CTL, OS));
}

TEST_F(pt, bad_tables_are_errors)
{
	uint64_t good = self->table[0];
	const uint64_t bad[] = { good | 2, good | 1ULL << 52, good | PAGE | SIZE_8K,
				 physical(self->table) | END };

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		self->table[0] = bad[i];
		EXPECT_TRUE(writes(STATUS, 0) && writes(MASK, 0));
		EXPECT_EQ(ERROR, trace(TRACING, 1));
	}
	self->table[0] = good;
	self->table[1] = physical(self->table) | END | STOP;
	EXPECT_TRUE(writes(STATUS, 0) && writes(MASK, 0));
	EXPECT_EQ(ERROR, trace(TRACING, PAGE));
}

TEST_F(pt, stop_leaves_an_offset_that_is_an_error)
{
	EXPECT_EQ(STOPPED, trace(TRACING, 2 * PAGE));
	EXPECT_EQ((uint64_t)PAGE << 32 | 1 << 7 | 0x7f, value_of(MASK));
	EXPECT_TRUE(writes(STATUS, 0));
	EXPECT_EQ(ERROR, trace(TRACING, 1));
}

TEST_F(pt, end_wraps_around)
{
	self->table[1] &= ~STOP;
	EXPECT_EQ(0, trace(TRACING, 10 * PAGE));
	EXPECT_GT(2, (uint32_t)value_of(MASK) >> 7);
}

TEST_F(pt, single_range_must_be_aligned)
{
	EXPECT_TRUE(writes(BASE, physical(self->regions[0])) && writes(MASK, PAGE - 1));
	EXPECT_EQ(0, trace(TRACING & ~TOPA, 2 * PAGE));
	EXPECT_NE(NULL, memmem(self->regions[0], PAGE, PSB, 16));
	EXPECT_TRUE(writes(BASE, physical(self->regions[0]) + 128));
	EXPECT_EQ(ERROR, trace(TRACING & ~TOPA, 1));
}

TEST_F(pt, zero_byte_count_forces_a_psb)
{
	char *next;

	trace(TRACING, 1);
	EXPECT_EQ(0, memcmp(self->regions[0], PSB, 16));
	next = self->regions[0] + (value_of(MASK) >> 32);
	trace(TRACING, 1);
	EXPECT_NE(0, memcmp(next, PSB, 16));
	next = self->regions[0] + (value_of(MASK) >> 32);
	EXPECT_TRUE(writes(STATUS, 0));
	trace(TRACING, 1);
	EXPECT_EQ(0, memcmp(next, PSB, 16));
}

TEST_F(pt, one_byte_stop_range)
{
	uint32_t ip = (uintptr_t)landmark;
	char *end;

	EXPECT_TRUE(writes(ADDR0_A, (uintptr_t)landmark) && writes(ADDR0_B, (uintptr_t)landmark));
	EXPECT_EQ(STOPPED, trace(TRACING | ADDR0_STOPS, 1));
	end = self->regions[0] + (value_of(MASK) >> 32);
	EXPECT_EQ(0, memcmp(end - 2, "\x02\x83", 2));
	/* Before it, a TIP.PGD with at least the address's low bytes. */
	EXPECT_NE(NULL, memmem(end - 8, 6, &ip, 2));
}

static void set_online(const char *state)
{
	int fd = open("/sys/devices/system/cpu/cpu1/online", O_WRONLY);

	if (write(fd, state, 1) != 1)
		abort();
	close(fd);
}

TEST_F(pt, hotplug_resets_the_registers)
{
	EXPECT_TRUE(writes(ADDR0_A, PAGE));
	set_online("0");
	set_online("1");
	EXPECT_EQ(0, value_of(BASE));
	EXPECT_EQ(0, value_of(ADDR0_A));
}

TEST_HARNESS_MAIN

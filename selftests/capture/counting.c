// SPDX-License-Identifier: GPL-2.0
/* PTB_COUNT, the cache that a process leaves to the next, and PTB_IOC_SYNC. */
#include <ptb/counts.h>

#include "lib/test.h"

#define CHILDREN 30
#define SCRATCH 0x30000000UL

/* What has been read of a capture: counts or branches, whichever it gives. */
struct tally {
	struct ptb_reader *reader;
	uint64_t address; /* of the loops that are looked for */
	uint64_t calls[LOOP_NOISY + 1];
	uint64_t turns[LOOP_NOISY + 1];
	uint64_t gaps;
	uint64_t streamed; /* branches that came in chunks */
	uint64_t nr_counts;
};

static void add(struct tally *tally, struct ptb_entry entry, uint64_t count)
{
	tally->gaps += ptb_entry_is_gap(&entry) ? count : 0;
	for (int shape = 0; shape <= LOOP_NOISY; shape++) {
		struct loop loop =
			tally->address ? loop_at(tally->address, shape) : loop_builtin(shape);

		if (entry.kind == PTB_CALL && entry.to == loop_leaf(loop))
			tally->calls[shape] += count;
		if (entry.kind == PTB_JCC && entry.from == loop.address + 7 + shape)
			tally->turns[shape] += count;
	}
}

static void add_frame(struct tally *tally, const struct ptb_frame *frame)
{
	const struct ptb_counts *counts = (const void *)frame;
	struct ptb_chunk_cursor cursor;
	struct ptb_entry entry;

	for (size_t i = 0; frame->type == PTB_FRAME_COUNTS && i < ptb_counts_size(counts); i++) {
		add(tally, ptb_count_entry(counts, &counts->counts[i]), counts->counts[i].count);
		tally->nr_counts++;
	}
	if (frame->type != PTB_FRAME_CHUNK)
		return;
	tally->streamed += ((const struct ptb_chunk *)frame)->branches;
	ptb_chunk_begin(&cursor, (const void *)frame, &entry);
	while (ptb_chunk_next(&cursor, &entry))
		add(tally, entry, 1);
}

static struct tally start(struct run *run, uint32_t flags)
{
	struct tally tally = {};

	run->config.flags |= flags;
	run_start(run);
	tally.reader = ptb_reader_open_fd(run->device, NULL);
	must(tally.reader);
	return tally;
}

/* To the end; or with a timeout of 0, as far as there is no wait. */
static void take_frames(struct tally *tally, int timeout_ms)
{
	const struct ptb_frame *frame;
	int ret;

	ptb_reader_set_timeout(tally->reader, timeout_ms);
	while ((ret = ptb_reader_next_frame(tally->reader, &frame, NULL)) > 0)
		add_frame(tally, frame);
	must(!ret || ret == -EAGAIN);
}

static void spin_long(void)
{
	spin(LOOP_NOISY, 1000000);
}

TEST(counts_are_exact_and_no_stream)
{
	struct run *run = run_new(spin_long);
	struct tally tally = start(run, PTB_COUNT);

	take_frames(&tally, -1);
	EXPECT_EQ(1000000, tally.calls[LOOP_NOISY]);
	EXPECT_EQ(999999, tally.turns[LOOP_NOISY]);
	EXPECT_EQ(0, tally.gaps);
	EXPECT_EQ(0, tally.streamed);
	/* A round has three branches.  Edges at rare packets still come one by one. */
	EXPECT_LT(tally.nr_counts, tally.calls[LOOP_NOISY] / 4);
}

TEST(kernel_code_is_counted_too)
{
	struct run *run = run_new(spin_1000);
	struct tally tally;

	run_trace_kernel(run);
	tally = start(run, PTB_COUNT);
	take_frames(&tally, -1);
	EXPECT_EQ(1000, tally.calls[0]);
	EXPECT_EQ(0, tally.gaps);
}

static int child_number;

/* Every fourth leaves the page alone, so that the next finds it cached from one before. */
static void run_own_shape(void)
{
	int shape = child_number % 3;
	void *page;

	if (child_number % 4 == 3)
		return;
	page = mmap((void *)SCRATCH, PAGE, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	memcpy(page, loop_shapes[shape], LOOP_SIZE);
	must(!mprotect(page, PAGE, PROT_READ | PROT_EXEC));
	loop_run(loop_at(SCRATCH, shape), 100 + child_number);
}

static void fork_shapes(void)
{
	pin(0);
	for (child_number = 0; child_number < CHILDREN; child_number++)
		must(!reap(fork_to(run_own_shape)));
}

/* The shapes give the same packets, so a child that had another's code would add to its shape. */
TEST(children_with_other_code_at_one_address)
{
	struct run *run = run_new(fork_shapes);
	struct tally tally = start(run, PTB_COUNT);
	uint64_t expected[3] = {};

	tally.address = SCRATCH;
	take_frames(&tally, -1);
	for (int child = 0; child < CHILDREN; child++)
		expected[child % 3] += child % 4 == 3 ? 0 : 100 + child;
	for (int shape = 0; shape < 3; shape++)
		EXPECT_EQ(expected[shape], tally.calls[shape]);
	EXPECT_EQ(0, tally.gaps);
}

static void format_numbers(void)
{
	text("%d %x %f %g %s", 1, 2, 3.5, 4e-9, "five");
}

static void fork_in_two_batches(void)
{
	pin(0);
	for (int child = 0; child < CHILDREN; child++) {
		must(!reap(fork_to(format_numbers)));
		if (child == 2) {
			set_step(2);
			await_step(3);
		}
	}
	set_step(4);
	await_step(5);
}

/* Returns how often the rings were full. */
static int catch_up(struct tally *tally)
{
	for (int refusals = 0;; refusals++) {
		int ret = ptb_reader_sync(tally->reader, NULL);

		must(!ret || ret == -ENOBUFS);
		take_frames(tally, 0);
		if (!ret)
			return refusals;
	}
}

TEST(children_find_the_cache_warm)
{
	struct run *run = run_new(fork_in_two_batches);
	struct tally tally;
	uint64_t early;

	/* One lane, so one cache. */
	run->config.cpus = one_cpu(&run->config, 0);
	run->config.decode_cpus = run->config.cpus;
	run->config.cache_size = 8 * MIB;
	run->config.ring_size = 8 * MIB;
	tally = start(run, PTB_COUNT);
	await_step(2);
	catch_up(&tally);
	early = total_status(run->device).cache_bytes;
	set_step(3);
	await_step(4);
	catch_up(&tally);
	/* Ten times as many children, each from cold, would take over five times as much. */
	EXPECT_LT(total_status(run->device).cache_bytes, 3 * early);
	EXPECT_EQ(0, total_status(run->device).cache_flushes);
	set_step(5);
}

/* It never leaves its CPU, so only the ioctl's own cut or a tick can end its segment. */
static void spin_on_request(void)
{
	pin(1);
	for (uint64_t done = 0; !board->quit;) {
		if (__atomic_load_n(&board->values[0], __ATOMIC_ACQUIRE) == done) {
			sched_yield();
			continue;
		}
		spin(0, 10);
		__atomic_store_n(&board->values[1], ++done, __ATOMIC_RELEASE);
	}
}

TEST(sync_gives_all_that_has_run)
{
	pin(0);
	for (uint32_t flags = 0; flags <= PTB_COUNT; flags += PTB_COUNT) {
		struct run *run = run_new(spin_on_request);
		struct tally tally = start(run, flags);

		for (uint64_t request = 1; request <= 50; request++) {
			__atomic_store_n(&board->values[0], request, __ATOMIC_RELEASE);
			while (__atomic_load_n(&board->values[1], __ATOMIC_ACQUIRE) != request)
				take_frames(&tally, 0);
			catch_up(&tally);
			ASSERT_EQ(10 * request, tally.calls[0]);
		}
		board->quit = true;
		take_frames(&tally, -1);
		EXPECT_EQ(0, device_call(run->device, PTB_IOC_SYNC, 0));
		ptb_reader_close(tally.reader);
		run_reap(run);
		run_free(run);
	}
}

static void spin_and_wait(void)
{
	spin(0, 300000);
	set_step(2);
	await_step(3);
}

TEST(sync_does_not_wait_for_its_own_caller)
{
	struct run *run = run_new(spin_and_wait);
	struct tally tally;

	run->config.ring_size = SMALLEST;
	run->config.kinds = KIND(CALL);
	tally = start(run, 0);
	await_step(2);
	EXPECT_GT(catch_up(&tally), 0);
	EXPECT_EQ(300000, tally.calls[0]);
	set_step(3);
}

TEST(refusals)
{
	static const uint32_t rivals[] = { PTB_FLIGHT, PTB_PTWRITE, PTB_POWER, PTB_PACKETS };
	struct run *run = run_new(spin_until_quit);
	struct ptb_config config = run->config;

	for (size_t i = 0; i < ARRAY_SIZE(rivals); i++) {
		config.flags = PTB_USER | PTB_COUNT | rivals[i];
		EXPECT_EQ(-EINVAL, device_call(run->device, PTB_IOC_START, &config));
	}
	config.flags = PTB_USER | PTB_COUNT;
	config.kinds = KIND(CALL);
	EXPECT_EQ(-EINVAL, device_call(run->device, PTB_IOC_START, &config));
	config.kinds = 0;
	config.time_resolution = 1000;
	EXPECT_EQ(-EINVAL, device_call(run->device, PTB_IOC_START, &config));

	run->config.flags = PTB_USER | PTB_FLIGHT | PTB_STOP_ON_CLOSE;
	run_start(run);
	EXPECT_EQ(-EINVAL, device_call(run->device, PTB_IOC_SYNC, (void *)1));
	EXPECT_EQ(-EINVAL, device_call(run->device, PTB_IOC_SYNC, 0));
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0
/* The flight recorder and its triggers. */
#include <sys/resource.h>

#include "lib/test.h"

#define TRIGGER(name) (1U << PTB_TRIGGER_##name)

static struct run *flight_run(void (*body)(void), unsigned int triggers)
{
	struct run *run;

	setrlimit(RLIMIT_CORE, &(struct rlimit){});
	run = run_new(body);
	run->config.flags = PTB_USER | PTB_FLIGHT | PTB_STOP_ON_CLOSE;
	run->config.triggers = triggers;
	run->config.stall_timeout_ms = 0;
	return run;
}

static bool has_one_snapshot(const struct trace *trace, unsigned int trigger, pid_t tid)
{
	const struct ptb_snapshot *snapshot = find_snapshot(trace, 1);

	return trace->snapshots == 1 && snapshot && snapshot->trigger == trigger &&
	       snapshot->tid == tid;
}

static void three_phases(void)
{
	for (int phase = 0; phase < 3; phase++) {
		pin(phase % 2);
		spin(0, 100 << phase);
		set_step(2 + 2 * phase);
		await_step(3 + 2 * phase);
	}
}

TEST(nothing_is_decoded_without_a_trigger)
{
	struct run *run = flight_run(spin_1000, TRIGGER(SIGNAL));
	struct trace *trace = run_through(run);

	EXPECT_EQ(0, trace->branches);
	EXPECT_EQ(0, trace->snapshots);
	EXPECT_EQ(0, run->status.branches);
	EXPECT_GT(run->status.packet_bytes, 0);
}

static long calls_in_snapshot[3];

static void count_by_snapshot(const struct trace *trace, const struct ptb_entry *entry)
{
	if (entry->kind == PTB_CALL && entry->from == loop_builtin(0).address)
		calls_in_snapshot[trace->snapshots % 3]++;
}

TEST(requests_repeat_without_overlap)
{
	struct run *run = flight_run(three_phases, 0);

	run->trace.on_entry = count_by_snapshot;
	run_start(run);
	await_step(2);
	EXPECT_EQ(1, device_call(run->device, PTB_IOC_SNAPSHOT, 0));
	set_step(3);
	await_step(4);
	EXPECT_EQ(2, device_call(run->device, PTB_IOC_SNAPSHOT, 0));
	set_step(5);
	await_step(6);
	set_step(7);
	run_finish(run);

	EXPECT_EQ(100, calls_in_snapshot[0]);
	EXPECT_EQ(200, calls_in_snapshot[1]);
	EXPECT_EQ(0, calls_in_snapshot[2]);
	EXPECT_EQ(2, run->status.snapshots);
	ASSERT_NE(NULL, find_snapshot(&run->trace, 2));
	EXPECT_EQ(PTB_TRIGGER_REQUEST, find_snapshot(&run->trace, 2)->trigger);
	EXPECT_EQ(0, run->trace.gaps);
	EXPECT_EQ(-ESHUTDOWN, device_call(device_open(0), PTB_IOC_SNAPSHOT, 0));
}

static void spin_without_rest(void)
{
	while (!__atomic_load_n(&board->quit, __ATOMIC_RELAXED) && board->values[0] < 500000) {
		spin(0, 100);
		board->values[0] += 100;
	}
}

TEST(snapshots_of_a_running_program_add_up)
{
	struct run *run = flight_run(spin_without_rest, TRIGGER(EXIT));

	run_start(run);
	for (int i = 0; i < 8; i++) {
		usleep(5000);
		device_call(run->device, PTB_IOC_SNAPSHOT, 0);
	}
	board->quit = true;
	run_finish(run);
	EXPECT_EQ(board->values[0], rounds(&run->trace, 0, loop_builtin(0)));
	EXPECT_EQ(0, run->trace.gaps);
}

TEST(program_exits)
{
	struct run *run = flight_run(spin_1000, TRIGGER(EXIT));
	struct trace *trace = run_through(run);

	EXPECT_TRUE(has_one_snapshot(trace, PTB_TRIGGER_EXIT, run->pid));
	EXPECT_EQ(1000, rounds(trace, 0, loop_builtin(0)));
	EXPECT_NE(NULL, find_map(trace, run->pid, loop_builtin(0).address));
	EXPECT_EQ(0, trace->gaps);
}

#define NOWHERE 0x4141414141

static void smash_the_stack(void)
{
	board->ids[0] = gettid();
	spin(1, 200);
	asm volatile("push %0; ret" : : "r"(NOWHERE));
}

static void crash_in_a_thread(void)
{
	join(start_thread(smash_the_stack));
}

TEST(crash_with_a_smashed_stack)
{
	struct run *run = flight_run(crash_in_a_thread, TRIGGER(SIGNAL));
	struct trace *trace;

	run->expected_exit = 128 + SIGSEGV;
	trace = run_through(run);
	ASSERT_TRUE(has_one_snapshot(trace, PTB_TRIGGER_SIGNAL, board->ids[0]));
	EXPECT_EQ(SIGSEGV, find_snapshot(trace, 1)->value);
	EXPECT_EQ(200, rounds(trace, board->ids[0], loop_builtin(1)));
	EXPECT_EQ(1, count(trace, .kinds = KIND(RET), .to = NOWHERE));
}

static void spin_and_wait(void)
{
	spin_1000();
	set_step(2);
	pause();
}

TEST(killed_from_outside)
{
	struct run *run = flight_run(spin_and_wait, TRIGGER(SIGNAL));

	run->expected_exit = 128 + SIGTERM;
	run_start(run);
	await_step(2);
	kill(run->pid, SIGTERM);
	run_finish(run);
	ASSERT_TRUE(has_one_snapshot(&run->trace, PTB_TRIGGER_SIGNAL, run->pid));
	EXPECT_EQ(SIGTERM, find_snapshot(&run->trace, 1)->value);
	EXPECT_EQ(1000, rounds(&run->trace, 0, loop_builtin(0)));
}

static void ignore(int number)
{
}

/* The kernel ends the other threads of an exiting process with what looks like SIGKILL. */
static void survive_signals(void)
{
	signal(SIGSEGV, ignore);
	raise(SIGSEGV);
	raise(SIGCHLD);
	start_thread(spin_and_wait);
	await_step(2);
}

TEST(harmless_signals_trigger_nothing)
{
	EXPECT_EQ(0, run_through(flight_run(survive_signals, TRIGGER(SIGNAL)))->snapshots);
}

static void reach_function(void)
{
	board->ids[0] = gettid();
	spin(0, 100);
	spin(1, 1);
	usleep(100000);
	spin(2, 100);
}

static void reach_in_a_thread(void)
{
	join(start_thread(reach_function));
}

TEST(thread_reaches_a_function)
{
	struct run *run = flight_run(reach_in_a_thread, TRIGGER(RANGE));
	struct trace *trace;

	if (!device_info().nr_ranges)
		SKIP(return, "this CPU has no address ranges");
	run->config.ranges[0] =
		(struct ptb_range){ PTB_RANGE_STOP, -1, loop_builtin(1).address, LOOP_SIZE };
	trace = run_through(run);
	EXPECT_TRUE(has_one_snapshot(trace, PTB_TRIGGER_RANGE, board->ids[0]));
	EXPECT_EQ(100, rounds(trace, board->ids[0], loop_builtin(0)));
	EXPECT_EQ(0, rounds(trace, 0, loop_builtin(2)));
}

/*
 * The smallest buffer has room for four PMIs between two cuts.  If all are lost, tracing stops
 * until the next tick, and the program may be over by then.  Sleeping cuts the trace at once.
 */
static void make_noise_and_go_on(long noisy_rounds)
{
	spin(LOOP_NOISY, noisy_rounds);
	usleep(1000);
	spin(1, 200);
}

static void outlast_the_buffer(void)
{
	pin(1);
	spin(0, 100);
	make_noise_and_go_on(400000);
}

TEST(only_the_latest_is_kept)
{
	struct run *run = flight_run(outlast_the_buffer, TRIGGER(EXIT));
	struct trace *trace;
	uint64_t kept;

	run->config.buffer_size = SMALLEST;
	trace = run_through(run);
	kept = count(trace, .cpus = 1 << 1, .kinds = KIND(CALL),
		     .from = loop_builtin(LOOP_NOISY).address);

	EXPECT_EQ(0, rounds(trace, 0, loop_builtin(0)));
	EXPECT_EQ(200, rounds(trace, 0, loop_builtin(1)));
	/* A round takes three to five bytes, and most of the buffer should be put to use. */
	EXPECT_LT(kept, SMALLEST / 3);
	EXPECT_GT(kept, SMALLEST / 2 / 5);
	EXPECT_GT(trace->losses[PTB_LOSS_OVERWRITTEN], 0);
	/* So small a buffer fills up if its PMI is lost and the next tick is late. */
	EXPECT_EQ(trace->losses[PTB_LOSS_OVERWRITTEN] + trace->losses[PTB_LOSS_BUFFER],
		  trace->gaps);
}

static void fill_ring_and_wait(void)
{
	fill_ring();
	spin_and_wait();
}

TEST(unread_snapshots_have_a_limit)
{
	struct run *run = flight_run(fill_ring_and_wait, 0);

	run->config.ring_size = SMALLEST;
	run_start(run);
	await_step(2);
	for (int i = 1; i <= 16; i++)
		ASSERT_EQ(i, device_call(run->device, PTB_IOC_SNAPSHOT, 0));
	EXPECT_EQ(-ENOBUFS, device_call(run->device, PTB_IOC_SNAPSHOT, 0));

	kill(run->pid, SIGKILL);
	run->expected_exit = 128 + SIGKILL;
	run_finish(run);
	EXPECT_EQ(16, run->trace.snapshots);
	EXPECT_EQ(1000, rounds(&run->trace, 0, loop_builtin(0)));
}

static void go_on_after_a_snapshot(void)
{
	fill_ring();
	set_step(2);
	await_step(3);
	make_noise_and_go_on(SMALLEST);
}

TEST(an_unread_snapshot_stops_nothing)
{
	struct run *run = flight_run(go_on_after_a_snapshot, TRIGGER(EXIT));

	run->config.buffer_size = SMALLEST;
	run->config.ring_size = SMALLEST;
	run_start(run);
	await_step(2);
	ASSERT_EQ(1, device_call(run->device, PTB_IOC_SNAPSHOT, 0));
	set_step(3);
	run_reap(run);
	run_finish(run);
	EXPECT_EQ(2, run->trace.snapshots);
	EXPECT_EQ(SMALLEST / sizeof(uint64_t), rounds(&run->trace, 0, loop_builtin(2)));
	EXPECT_EQ(200, rounds(&run->trace, 0, loop_builtin(1)));
	/* The small lane that the snapshot holds may fill up before the thread has another. */
	EXPECT_EQ(run->trace.losses[PTB_LOSS_OVERWRITTEN] + run->trace.losses[PTB_LOSS_BUFFER],
		  run->trace.gaps);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0
/* Tracing the kernel's code. */
#include "lib/test.h"

#define CALLS 70

static struct run *kernel_run(void (*body)(void))
{
	struct run *run = run_new(body);

	run_trace_kernel(run);
	return run;
}

static void getppid_and_spin(void)
{
	for (int i = 0; i < CALLS; i++) {
		syscall(SYS_getppid);
		spin(0, 10);
	}
}

TEST(kernel_code_alone)
{
	struct run *run = kernel_run(getppid_and_spin);
	struct trace *trace;

	run->config.flags &= ~PTB_USER;
	trace = run_through(run);
	EXPECT_EQ(CALLS, entries(trace, "__x64_sys_getppid"));
	EXPECT_EQ(0, count(trace, .kinds = NEAR_KINDS, .from = 1, .from_size = INT64_MAX));
	EXPECT_EQ(kernel_symbol("schedule"), trace->header.kernel_anchor);
	EXPECT_EQ(0, trace->gaps);
}

TEST(kernel_and_user_code)
{
	struct trace *trace = run_through(kernel_run(getppid_and_spin));

	EXPECT_EQ(CALLS, entries(trace, "__x64_sys_getppid"));
	EXPECT_EQ(10 * CALLS, rounds(trace, 0, loop_builtin(0)));
	EXPECT_GE(trace->kinds[PTB_SYSCALL], CALLS);
	EXPECT_GE(trace->kinds[PTB_SYSRET] + trace->kinds[PTB_IRET], CALLS);
	EXPECT_EQ(0, trace->gaps);
}

static void getppid_and_rest(void)
{
	usleep(200000);
	getppid_and_spin();
	usleep(200000);
}

TEST(whole_machine_does_not_feed_on_itself)
{
	struct run *run = kernel_run(getppid_and_rest);
	struct trace *trace;

	run->config.scope = PTB_SCOPE_ALL;
	run->config.target = 0;
	trace = run_through(run);
	EXPECT_EQ(CALLS, count(trace, .tid = run->pid, .kinds = NEAR_KINDS,
			       .to = kernel_symbol("__x64_sys_getppid")));
	EXPECT_EQ(0, entries(trace, "ptb_flow_run"));
	EXPECT_EQ(0, count(trace, .kinds = NEAR_KINDS, .to = (uintptr_t)trace_add_frame));
	EXPECT_EQ(0, trace->events[PTB_EVENT_ERROR]);
}

TEST_HARNESS_MAIN

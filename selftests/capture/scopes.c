// SPDX-License-Identifier: GPL-2.0
/* Who is traced, from when to when, and what the stream says of them. */
#include <sys/prctl.h>

#include "lib/test.h"

static void helper_thread(void)
{
	board->ids[0] = gettid();
	spin(1, 200);
}

static void grandchild(void)
{
	spin(2, 300);
}

static void family(void)
{
	spin(0, 100);
	join(start_thread(helper_thread));
	board->ids[1] = fork_to(grandchild);
	must(!reap(board->ids[1]));
	prctl(PR_SET_NAME, "renamed");
	pin(0);
	pin(1);
	spin(0, 100);
}

static void bystander(void)
{
	await_step(1);
	spin(1, 5000);
	set_step(2);
}

static void spin_beside_bystander(void)
{
	spin(0, 1000);
	await_step(2);
}

TEST(thread_leaves_out_its_family)
{
	struct run *run = run_new(family);
	struct trace *trace;

	run->config.scope = PTB_SCOPE_THREAD;
	trace = run_through(run);
	EXPECT_EQ(200, rounds(trace, run->pid, loop_builtin(0)));
	EXPECT_EQ(trace->branches, count(trace, .tid = run->pid));
	EXPECT_EQ(0, trace->gaps);
}

TEST(process_has_its_threads_and_children)
{
	struct run *run = run_new(family);
	struct trace *trace = run_through(run);

	EXPECT_EQ(200, rounds(trace, run->pid, loop_builtin(0)));
	EXPECT_EQ(200, rounds(trace, board->ids[0], loop_builtin(1)));
	EXPECT_EQ(300, rounds(trace, board->ids[1], loop_builtin(2)));
	EXPECT_EQ(0, trace->gaps);
}

TEST(stream_tells_the_life_of_threads)
{
	struct run *run = run_new(family);
	struct trace *trace = run_through(run);
	const struct ptb_thread *thread;

	thread = find_thread(trace, board->ids[0], PTB_THREAD_FORK);
	ASSERT_NE(NULL, thread);
	EXPECT_EQ(run->pid, thread->pid);
	EXPECT_EQ(run->pid, thread->other_tid);

	thread = find_thread(trace, board->ids[1], PTB_THREAD_FORK);
	ASSERT_NE(NULL, thread);
	EXPECT_EQ(board->ids[1], thread->pid);
	EXPECT_NE(NULL, find_map(trace, board->ids[1], loop_builtin(2).address));

	thread = find_thread(trace, board->ids[0], PTB_THREAD_EXIT);
	ASSERT_NE(NULL, thread);
	EXPECT_EQ(0, thread->flags & PTB_THREAD_LAST);

	thread = find_thread(trace, run->pid, PTB_THREAD_EXIT);
	ASSERT_NE(NULL, thread);
	EXPECT_EQ(PTB_THREAD_LAST, thread->flags & PTB_THREAD_LAST);

	thread = find_thread(trace, run->pid, PTB_THREAD_IN);
	ASSERT_NE(NULL, thread);
	EXPECT_STREQ("renamed", thread->name);
	EXPECT_NE(NULL, find_thread(trace, run->pid, PTB_THREAD_OUT));
}

static void rename_between_loops(void)
{
	spin(0, 10);
	must(!prctl(PR_SET_NAME, "second"));
	/* A name is noticed at a cut, and new code brings one about. */
	must(mmap(NULL, PAGE, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
	spin(1, 10);
}

TEST(thread_that_renames_itself)
{
	struct run *run = run_new(rename_between_loops);
	const struct ptb_thread *thread = find_thread(run_through(run), run->pid, PTB_THREAD_NAME);

	ASSERT_NE(NULL, thread);
	EXPECT_STREQ("second", thread->name);
}

TEST(process_leaves_out_others)
{
	struct run *run = run_new(spin_beside_bystander);
	pid_t other = fork_to(bystander);
	struct trace *trace = run_through(run);

	EXPECT_EQ(0, reap(other));
	EXPECT_EQ(1000, rounds(trace, run->pid, loop_builtin(0)));
	EXPECT_EQ(trace->branches, count(trace, .tid = run->pid));
}

static void waiting_member(void)
{
	await_step(3);
	spin(1, 200);
}

static void family_that_waits(void)
{
	pid_t child = fork_to(waiting_member);
	pthread_t thread = start_thread(waiting_member);

	set_step(2);
	join(thread);
	must(!reap(child));
}

TEST(process_has_members_from_before_the_start)
{
	struct run *run = run_new(family_that_waits);

	set_step(1);
	await_step(2);
	ASSERT_EQ(0, device_call(run->device, PTB_IOC_START, &run->config));
	set_step(3);
	run_finish(run);
	EXPECT_EQ(400, rounds(&run->trace, 0, loop_builtin(1)));
	EXPECT_EQ(0, run->trace.gaps);
}

static void leave_an_orphan(void)
{
	pid_t parent = getpid();

	if (fork())
		return;
	while (getppid() == parent)
		usleep(10000);
	usleep(100000);
	spin(1, 200);
}

TEST(process_lasts_until_its_last_descendant)
{
	struct trace *trace = run_through(run_new(leave_an_orphan));

	EXPECT_EQ(200, rounds(trace, 0, loop_builtin(1)));
}

static void spin_then_exec(void)
{
	spin(0, 100);
	execl(prog_path("loop-1"), "loop", NULL);
}

TEST(on_exec_starts_with_the_new_program)
{
	struct run *run = run_new(spin_then_exec);
	struct trace *trace;

	run->config.flags |= PTB_ON_EXEC;
	trace = run_through(run);
	EXPECT_EQ(PROG_ROUNDS, rounds(trace, run->pid, loop_at(PROG_ADDRESS, 1)));
	/* The loop, the call of it, and the system call that ends the program. */
	EXPECT_EQ(3 * PROG_ROUNDS + 2, count(trace, .kinds = NEAR_KINDS | KIND(SYSCALL)));
	EXPECT_EQ(0, trace->gaps);
}

TEST(cgroup_has_those_below_it)
{
	char *outer = cgroup_create("ptb-scope"), *inner = cgroup_create("ptb-scope/inner");
	struct run *run = run_new(spin_beside_bystander);
	pid_t other = fork_to(bystander);
	struct trace *trace;

	cgroup_enter(inner, run->pid);
	run->config.scope = PTB_SCOPE_CGROUP;
	run->config.target = open(outer, O_RDONLY | O_DIRECTORY);
	trace = run_through(run);

	EXPECT_EQ(0, reap(other));
	EXPECT_EQ(1000, rounds(trace, run->pid, loop_builtin(0)));
	EXPECT_EQ(trace->branches, count(trace, .tid = run->pid));
	EXPECT_EQ(0, trace->gaps);
	EXPECT_EQ(0, rmdir(inner));
	EXPECT_EQ(0, rmdir(outer));
}

static void spin_on_each_cpu(void)
{
	pin(0);
	spin(0, 100);
	pin(1);
	spin(1, 200);
}

TEST(chosen_cpus)
{
	struct run *run = run_new(spin_on_each_cpu);
	struct trace *trace;

	run->config.scope = PTB_SCOPE_ALL;
	run->config.target = 0;
	run->config.cpus = one_cpu(&run->config, 1);
	trace = run_through(run);

	EXPECT_EQ(0, rounds(trace, run->pid, loop_builtin(0)));
	EXPECT_EQ(200, rounds(trace, run->pid, loop_builtin(1)));
	EXPECT_EQ(trace->branches, count(trace, .cpus = 1 << 1));
	EXPECT_EQ(0, cpu_status(device_open(0), 0).traced);
	EXPECT_EQ(1, cpu_status(device_open(0), 1).traced);
}

TEST(whole_machine_but_for_the_reader)
{
	struct run *run = run_new(spin_beside_bystander);
	pid_t other = fork_to(bystander);
	struct trace *trace;

	run->config.scope = PTB_SCOPE_ALL;
	run->config.target = 0;
	trace = run_through(run);

	EXPECT_EQ(0, reap(other));
	EXPECT_EQ(1000, rounds(trace, run->pid, loop_builtin(0)));
	EXPECT_EQ(5000, rounds(trace, other, loop_builtin(1)));
	/* Until it attaches, the test is a process like any other; it adds up only afterwards. */
	EXPECT_EQ(0, count(trace, .to = (uintptr_t)trace_add_frame));
}

static void await_rounds(uint64_t more)
{
	uint64_t goal = __atomic_load_n(&board->values[0], __ATOMIC_RELAXED) + more;

	while (__atomic_load_n(&board->values[0], __ATOMIC_RELAXED) < goal)
		usleep(1000);
}

TEST(attach_to_and_detach_from_a_running_program)
{
	struct run *run = run_new(spin_until_quit);
	struct loop loop = loop_builtin(0);

	set_step(1);
	for (int i = 0; i < 3; i++) {
		uint64_t before = board->values[0], started, stopping, after, calls;

		ASSERT_EQ(0, device_call(run->device, PTB_IOC_START, &run->config));
		started = board->values[0];
		await_rounds(10000);
		stopping = board->values[0];
		ASSERT_EQ(0, device_call(run->device, PTB_IOC_STOP, 0));
		after = board->values[0];
		await_rounds(10000);

		trace_read(&run->trace, NULL);
		calls = count(&run->trace, .kinds = KIND(CALL), .from = loop.address);
		/* The program counts in thousands. */
		EXPECT_GE(calls, stopping - started - 1000);
		EXPECT_LE(calls, after - before + 1000);
		EXPECT_EQ(0, run->trace.gaps);
		trace_free(&run->trace);
	}
	board->quit = true;
	run_reap(run);
}

static void spin_as_init(void)
{
	must(getpid() == 1);
	spin(1, 200);
}

static void enter_pid_namespace(void)
{
	must(!unshare(CLONE_NEWPID));
	board->ids[0] = fork_to(spin_as_init);
	must(!reap(board->ids[0]));
}

TEST(ids_of_another_pid_namespace_are_the_starters)
{
	struct trace *trace = run_through(run_new(enter_pid_namespace));

	EXPECT_EQ(200, rounds(trace, board->ids[0], loop_builtin(1)));
	EXPECT_EQ(0, trace->gaps);
}

static void capture_as_init(void)
{
	_exit(!capture_works());
}

TEST(capture_from_inside_a_pid_namespace)
{
	ASSERT_EQ(0, unshare(CLONE_NEWPID));
	EXPECT_EQ(0, reap(fork_to(capture_as_init)));
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0
/* Kernel code, including code that is patched, loaded and freed while it is traced. */
#include <linux/bpf.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "lib/test.h"

#define INSTANCE TRACEFS "instances/ptb_test/"

/* The child makes this many calls before the kernel is changed, meanwhile, and afterwards. */
enum {
	BEFORE = 10,
	MEANWHILE = 20,
	AFTER = 40,
	CALLS = BEFORE + MEANWHILE + AFTER
};

static struct {
	void (*call)(void);
	void (*change)(bool on);
	bool lag;
	int device;
} plan;

FIXTURE(kernel)
{
	struct run *run;
};

FIXTURE_VARIANT(kernel)
{
	bool lag;
};

FIXTURE_VARIANT_ADD(kernel, prompt){ .lag = false };
FIXTURE_VARIANT_ADD(kernel, lagging){ .lag = true };

static void calls(int number)
{
	while (number--)
		plan.call();
}

static void call_in_phases(void)
{
	if (plan.lag)
		fill_ring();
	calls(BEFORE);
	set_step(2);
	await_step(3);
	calls(MEANWHILE);
	set_step(4);
	await_step(5);
	calls(AFTER);
}

/*
 * The kernel tells of a patch only after it has begun it, so decoding that very code
 * in between gives a gap.  A lagging decoder is stalled; a prompt one has to finish.
 */
static void await_decoder(void)
{
	for (int idle = 0; !plan.lag && idle < 3; usleep(5000))
		idle = total_status(plan.device).lag_bytes ? 0 : idle + 1;
}

/* In a thread of the test, which is not traced. */
static void change_between_phases(void)
{
	await_step(2);
	await_decoder();
	plan.change(true);
	set_step(3);
	await_step(4);
	await_decoder();
	plan.change(false);
	set_step(5);
}

static struct run *kernel_run(void (*body)(void))
{
	struct run *run = run_new(body);

	run->config.flags |= PTB_KERNEL;
	run->config.buffer_size = 8 * MIB;
	run->config.cache_size = 8 * MIB;
	return run;
}

static struct trace *trace_change(FIXTURE_DATA(kernel) * self, void (*call)(void),
				  void (*change)(bool on))
{
	pthread_t changer;

	plan.call = call;
	plan.change = change;
	self->run = kernel_run(call_in_phases);
	plan.device = self->run->device;
	if (plan.lag)
		self->run->config.ring_size = SMALLEST;
	changer = start_thread(change_between_phases);
	run_start(self->run);
	if (plan.lag)
		run_lag(self->run);
	run_finish(self->run);
	join(changer);
	return &self->run->trace;
}

FIXTURE_SETUP(kernel)
{
	plan.lag = variant->lag;
	must(!mkdir(INSTANCE, 0755) || errno == EEXIST);
}

FIXTURE_TEARDOWN(kernel)
{
	rmdir(INSTANCE);
	try_write(TRACEFS "kprobe_events", "-:ptb_test");
}

static uint64_t entries_to(const struct trace *trace, uint64_t function)
{
	must(function);
	return count(trace, .kinds = NEAR_KINDS, .to = function);
}

static uint64_t entries(const struct trace *trace, const char *function)
{
	return entries_to(trace, kernel_symbol(function));
}

static void call_getppid(void)
{
	syscall(SYS_getppid);
}

static void getppid_and_spin(void)
{
	for (int i = 0; i < CALLS; i++) {
		call_getppid();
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

static void call_setitimer(void)
{
	struct itimerval off = {};

	must(!setitimer(ITIMER_REAL, &off, NULL));
}

static void switch_tracepoint(bool on)
{
	must(try_write(INSTANCE "events/timer/itimer_state/enable", on ? "1" : "0"));
}

/* A tracepoint is a jump label in front of a static call. */
TEST_F(kernel, jump_label_and_static_call)
{
	struct trace *trace = trace_change(self, call_setitimer, switch_tracepoint);

	EXPECT_EQ(CALLS, entries(trace, "__x64_sys_setitimer"));
	EXPECT_EQ(MEANWHILE, entries(trace, "trace_event_raw_event_itimer_state"));
	EXPECT_EQ(0, trace->gaps);
}

static void switch_ftrace(bool on)
{
	must(try_write(INSTANCE "current_tracer", on ? "function" : "nop"));
}

/* The call goes through a trampoline that is made for it, and freed afterwards. */
TEST_F(kernel, ftrace)
{
	struct trace *trace;

	if (!try_write(INSTANCE "set_ftrace_filter", "__x64_sys_setitimer"))
		SKIP(return, "this kernel has no function tracer");
	trace = trace_change(self, call_setitimer, switch_ftrace);
	EXPECT_EQ(CALLS, entries(trace, "__x64_sys_setitimer"));
	EXPECT_EQ(MEANWHILE, entries(trace, "function_trace_call"));
	EXPECT_EQ(0, trace->gaps);
}

static void switch_kprobe(bool on)
{
	must(try_write(INSTANCE "events/kprobes/ptb_test/enable", on ? "1" : "0"));
}

TEST_F(kernel, kprobe)
{
	struct trace *trace;

	/* Just past the hook for ftrace, which may or may not have an ENDBR before it. */
	if (!try_write(TRACEFS "kprobe_events", "p:ptb_test __x64_sys_setitimer+9") &&
	    !try_write(TRACEFS "kprobe_events", "p:ptb_test __x64_sys_setitimer+5"))
		SKIP(return, "this kernel has no kprobe events");
	trace = trace_change(self, call_setitimer, switch_kprobe);
	EXPECT_EQ(CALLS, entries(trace, "__x64_sys_setitimer"));
	EXPECT_EQ(MEANWHILE, entries(trace, "kprobe_dispatcher"));
	EXPECT_EQ(0, trace->gaps);
}

static void call_cpuid_driver(void)
{
	int fd = open("/dev/cpu/0/cpuid", O_RDONLY);
	uint32_t registers[4];

	if (fd < 0)
		return;
	must(read(fd, registers, sizeof(registers)) == sizeof(registers));
	close(fd);
}

static void switch_module(bool on)
{
	must(!shell(on ? "modprobe cpuid" : "rmmod cpuid"));
	if (on)
		board->values[0] = kernel_symbol("cpuid_open");
}

TEST_F(kernel, module_that_comes_and_goes)
{
	struct trace *trace;

	if (shell("modprobe -q cpuid && rmmod cpuid"))
		SKIP(return, "this kernel has no cpuid module");
	trace = trace_change(self, call_cpuid_driver, switch_module);
	EXPECT_EQ(0, shell("modprobe cpuid"));
	EXPECT_EQ(MEANWHILE, entries_to(trace, board->values[0]));
	EXPECT_EQ(0, trace->gaps);
}

static int bpf(enum bpf_cmd command, union bpf_attr attr)
{
	int result = syscall(SYS_bpf, command, &attr, sizeof(attr));

	must(result >= 0);
	return result;
}

/* Calls a helper for each getppid().  Leaves its address and size on the board. */
static int load_bpf_program(void)
{
	static const struct bpf_insn code[] = {
		{ .code = BPF_LDX | BPF_MEM | BPF_DW, .dst_reg = 2, .src_reg = 1, .off = 8 },
		{ .code = BPF_JMP | BPF_JNE | BPF_K, .dst_reg = 2, .off = 1, .imm = SYS_getppid },
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_numa_node_id },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	struct bpf_prog_info info = {
		.nr_jited_ksyms = 1,
		.jited_ksyms = (uintptr_t)&board->values[0],
		.nr_jited_func_lens = 1,
		.jited_func_lens = (uintptr_t)&board->values[1],
	};
	union bpf_attr load, query;

	memset(&load, 0, sizeof(load));
	load.prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
	load.insn_cnt = ARRAY_SIZE(code);
	load.insns = (uintptr_t)code;
	load.license = (uintptr_t) & "GPL";

	memset(&query, 0, sizeof(query));
	query.info.bpf_fd = bpf(BPF_PROG_LOAD, load);
	query.info.info_len = sizeof(info);
	query.info.info = (uintptr_t)&info;
	bpf(BPF_OBJ_GET_INFO_BY_FD, query);
	return query.info.bpf_fd;
}

static void switch_bpf(bool on)
{
	static int program, link;
	union bpf_attr attach;

	if (!on) {
		close(link);
		close(program);
		return;
	}
	program = load_bpf_program();
	memset(&attach, 0, sizeof(attach));
	attach.raw_tracepoint.name = (uintptr_t) & "sys_enter";
	attach.raw_tracepoint.prog_fd = program;
	link = bpf(BPF_RAW_TRACEPOINT_OPEN, attach);
}

TEST_F(kernel, system_call_with_a_bpf_program)
{
	struct trace *trace = trace_change(self, call_getppid, switch_bpf);

	ASSERT_NE(0, board->values[0]);
	EXPECT_EQ(CALLS, entries(trace, "__x64_sys_getppid"));
	EXPECT_EQ(MEANWHILE, count(trace, .kinds = KIND(CALL), .from = board->values[0],
				   .from_size = board->values[1],
				   .to = kernel_symbol("bpf_get_numa_node_id")));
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
	EXPECT_EQ(0, entries_to(trace, (uintptr_t)trace_add_frame));
	EXPECT_EQ(0, trace->events[PTB_EVENT_ERROR]);
}

TEST_HARNESS_MAIN

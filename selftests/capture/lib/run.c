// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>

#include "run.h"

int device_open(int flags)
{
	int device = open(PTB_DEVICE, O_RDWR | O_CLOEXEC | flags);

	if (device < 0)
		err(1, PTB_DEVICE);
	return device;
}

int device_call(int device, unsigned long command, void *argument)
{
	int result = ioctl(device, command, argument);

	return result < 0 ? -errno : result;
}

struct ptb_info device_info(void)
{
	struct ptb_info info = { .size = sizeof(info) };
	int device = device_open(0);

	must(!ioctl(device, PTB_IOC_INFO, &info));
	close(device);
	return info;
}

struct ptb_status cpu_status(int device, unsigned int cpu)
{
	struct ptb_status status = { .size = sizeof(status), .cpu = cpu };

	must(!ioctl(device, PTB_IOC_STATUS, &status));
	return status;
}

struct ptb_status total_status(int device)
{
	struct ptb_status total = cpu_status(device, 0);
	unsigned int nr_cpus = device_info().nr_cpus;

	for (unsigned int cpu = 1; cpu < nr_cpus; cpu++) {
		struct ptb_status status = cpu_status(device, cpu);

		/* From there on, all fields are counts of one type. */
		for (size_t at = offsetof(struct ptb_status, packet_bytes); at < sizeof(total);
		     at += 8)
			*(__u64 *)((char *)&total + at) += *(__u64 *)((char *)&status + at);
	}
	return total;
}

bool unload_module(unsigned int seconds)
{
	uint64_t deadline = now() + seconds * 1000 * MS;

	while (syscall(SYS_delete_module, "ptrace_branches", O_NONBLOCK)) {
		if (now() >= deadline)
			return false;
		usleep(10000);
	}
	return true;
}

uint64_t one_cpu(struct ptb_config *config, int cpu)
{
	cpu_set_t *set = calloc(1, sizeof(*set));

	must(set);
	CPU_SET(cpu, set);
	config->cpu_set_size = sizeof(*set);
	return (uintptr_t)set;
}

struct run *run_new(void (*body)(void))
{
	struct run *run = calloc(1, sizeof(*run));

	must(run);
	/* Before the open: the child's copy of the file would keep the capture going. */
	run->pid = spawn(body);
	run->device = device_open(0);
	run->config = (struct ptb_config){
		.size = sizeof(run->config),
		.flags = PTB_USER | PTB_LOSSLESS | PTB_STOP_ON_CLOSE,
		.scope = PTB_SCOPE_PROCESS,
		.target = run->pid,
		.stall_timeout_ms = PTB_NEVER,
		/* Clearing the default sizes would take the emulator longer than most tests. */
		.buffer_size = MIB,
		.ring_size = MIB,
		.cache_size = 2 * MIB,
	};
	return run;
}

void run_trace_kernel(struct run *run)
{
	run->config.flags |= PTB_KERNEL;
	run->config.buffer_size = 8 * MIB;
	run->config.cache_size = 8 * MIB;
}

void run_start(struct run *run)
{
	if (ioctl(run->device, PTB_IOC_START, &run->config))
		err(1, "PTB_IOC_START");
	set_step(1);
}

void run_reap(struct run *run)
{
	int status;

	if (run->reaped)
		return;
	run->reaped = true;
	status = reap(run->pid);
	if (status != run->expected_exit)
		errx(1, "the traced child ended with %d, not %d", status, run->expected_exit);
}

void run_lag(struct run *run)
{
	if (ends_within(run->pid, 10000))
		run_reap(run);
	else
		fprintf(stderr, "# the child has not ended, so reading starts now\n");
}

static void *stop_after_child(void *argument)
{
	struct run *run = argument;

	run_reap(run);
	must(!ioctl(run->device, PTB_IOC_STOP, 0));
	return NULL;
}

void run_finish(struct run *run)
{
	pthread_t stopper;

	if (run->config.scope == PTB_SCOPE_PROCESS || run->config.scope == PTB_SCOPE_THREAD) {
		trace_read(&run->trace, NULL);
		run_reap(run);
	} else {
		must(!pthread_create(&stopper, NULL, stop_after_child, run));
		trace_read(&run->trace, NULL);
		join(stopper);
	}
	run->status = total_status(run->device);
	close(run->device);
}

void run_free(struct run *run)
{
	trace_free(&run->trace);
	free(run);
}

struct trace *run_through(struct run *run)
{
	run_start(run);
	run_finish(run);
	return &run->trace;
}

bool capture_works(void)
{
	struct run *run = run_new(spin_1000);
	struct trace *trace = run_through(run);
	bool exact = !trace->gaps && rounds(trace, run->pid, loop_builtin(0)) == 1000;

	run_free(run);
	return exact;
}

void fill_ring(void)
{
	pin(sched_getcpu());
	spin(2, SMALLEST / sizeof(uint64_t));
}

void spin_1000(void)
{
	spin(0, 1000);
}

/* Counts its rounds in values[0]. */
void spin_until_quit(void)
{
	while (!__atomic_load_n(&board->quit, __ATOMIC_RELAXED)) {
		spin(0, 1000);
		__atomic_fetch_add(&board->values[0], 1000, __ATOMIC_RELAXED);
		usleep(500);
	}
}

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Tracing a child of the test:
 *
 *	struct run *run = run_new(body);
 *
 *	run->config.flags |= ...;
 *	run_start(run);
 *	run_finish(run);
 *
 * The child is a fork, so the test knows the addresses of its functions.
 */
#ifndef SELFTESTS_RUN_H
#define SELFTESTS_RUN_H

#include <sched.h>
#include <sys/ioctl.h>

#include "system.h"
#include "trace.h"

#define SMALLEST (256 * KIB)

struct run {
	pid_t pid;
	int device;
	struct ptb_config config;
	int expected_exit; /* as from reap() */
	bool reaped;
	struct ptb_status status; /* at the end, for all CPUs */
	struct trace trace;
};

/* The configuration starts as a lossless capture of the child's user code. */
struct run *run_new(void (*body)(void));
/* Adds kernel code, and the room that it needs. */
void run_trace_kernel(struct run *run);
/* Starts the capture and lets the child go. */
void run_start(struct run *run);
/* Reads nothing until the child has gone, unless the module holds it. */
void run_lag(struct run *run);
void run_reap(struct run *run);
/* Reads to the end, which the child's end brings about.  Its wrong status ends the test. */
void run_finish(struct run *run);
void run_free(struct run *run);

/* Start and finish in one. */
struct trace *run_through(struct run *run);
/* Whether a plain capture gives the right answer now. */
bool capture_works(void);

/* Gives more records than the smallest ring holds, so that what follows awaits decoding. */
void fill_ring(void);
/* Bodies that many tests use. */
void spin_1000(void);
void spin_until_quit(void);

int device_open(int flags);
/* Returns the ioctl's result, or a negative errno. */
int device_call(int device, unsigned long command, void *argument);
struct ptb_info device_info(void);
struct ptb_status cpu_status(int device, unsigned int cpu);
struct ptb_status total_status(int device);
/* Tries for so long, since the module is in use until it has tidied up after a capture. */
bool unload_module(unsigned int seconds);
/* For ptb_config.cpus and decode_cpus; also sets cpu_set_size. */
uint64_t one_cpu(struct ptb_config *config, int cpu);

#endif

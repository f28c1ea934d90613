// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: threads ROUNDS [alone|twice|signal|spawn]
 *
 * Three workers move between CPUs, sleep, and use the C library.
 * Worker N calls stepN() N * STEPS times a round.  With "alone", the main thread
 * does their work.  With "twice", it does so, and then so does a child.  With
 * "signal", it does so and asks perf for snapshots.  With "spawn", the workers
 * also use the vDSO, and a child runs this program again, alone.
 */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define WORKERS 3
#define STEPS 100
#define SORTED 64

static int rounds, spawn;
static __thread unsigned int state = 1;

#define STEP(number)                                           \
	__attribute__((__noipa__)) void step##number(void)     \
	{                                                      \
		for (unsigned int i = 0; i < (state & 3); i++) \
			asm volatile("" : : : "memory");       \
		state = state * 69069 % 65521 + (number);      \
	}
STEP(1)
STEP(2)
STEP(3)

static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static void do_round(long worker)
{
	static void (*const steps[WORKERS])(void) = { step1, step2, step3 };
	struct timespec now;
	int numbers[SORTED];

	for (int i = 0; i < (worker + 1) * STEPS; i++) {
		steps[worker]();
		numbers[i % SORTED] = state;
	}
	qsort(numbers, SORTED, sizeof(*numbers), compare);
	if (spawn)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

static void *work(void *worker)
{
	for (int round = 0; round < rounds; round++) {
		cpu_set_t cpus;

		do_round((long)worker);
		CPU_ZERO(&cpus);
		CPU_SET((round + (long)worker) / 2 % 2, &cpus);
		sched_setaffinity(0, sizeof(cpus), &cpus);
		if (round % 4 == 3)
			usleep(100);
	}
	return NULL;
}

static void work_alone(int signals)
{
	for (int round = 0; round < rounds; round++) {
		for (long worker = 0; worker < WORKERS; worker++)
			do_round(worker);
		/* Close together at first, so that they overlap, and then far apart. */
		if (signals && (round < 3 || round == rounds - 1)) {
			kill(getppid(), SIGUSR2);
			usleep(200000);
		}
	}
}

int main(int argc, char **argv)
{
	const char *mode = argc > 2 ? argv[2] : "";
	pthread_t workers[WORKERS];

	if (argc < 2)
		return EXIT_FAILURE;
	rounds = atoi(argv[1]);
	if (!strcmp(mode, "alone") || !strcmp(mode, "signal")) {
		work_alone(!strcmp(mode, "signal"));
		return EXIT_SUCCESS;
	}
	if (!strcmp(mode, "twice")) {
		work_alone(0);
		/* The sleeps keep each one's work apart from a switch straight to the other. */
		usleep(10000);
		if (!fork()) {
			usleep(200000);
			work_alone(0);
		}
		wait(NULL);
		return EXIT_SUCCESS;
	}
	spawn = !strcmp(mode, "spawn");
	if (spawn && !fork())
		return execl(argv[0], argv[0], argv[1], "alone", NULL);
	for (long i = 0; i < WORKERS; i++)
		if (pthread_create(&workers[i], NULL, work, (void *)i))
			return EXIT_FAILURE;
	for (int i = 0; i < WORKERS; i++)
		pthread_join(workers[i], NULL);
	wait(NULL);
	return EXIT_SUCCESS;
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Edge coverage for a fuzzer, live, of a program that was not instrumented.
 *
 *	cc edges.c -o edges $(pkg-config --cflags --libs libptb)
 *	./edges ./target input
 *
 * Prints "FROM TO COUNT" for each edge that was taken.
 */
#include <inttypes.h>
#include <ptb/capture.h>
#include <ptb/reader.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAP_BITS 18
#define MAP_SIZE (1 << MAP_BITS)

static struct edge {
	uint64_t from, to, count;
} map[MAP_SIZE];

static pid_t target;

static void fail(const char *why)
{
	fprintf(stderr, "edges: %s\n", why);
	if (target > 0)
		kill(target, SIGKILL);
	exit(1);
}

static void count_edge(uint64_t from, uint64_t to)
{
	static size_t used;
	size_t slot = (from * 31 + to) * 0x9e3779b97f4a7c15 >> (64 - MAP_BITS);

	while (map[slot].count && (map[slot].from != from || map[slot].to != to))
		slot = (slot + 1) % MAP_SIZE;
	if (!map[slot].count++ && ++used == MAP_SIZE)
		fail("too many edges");
	map[slot].from = from;
	map[slot].to = to;
}

int main(int argc, char **argv)
{
	struct ptb_config config = {
		.size = sizeof(config),
		.flags = PTB_USER | PTB_LOSSLESS | PTB_ON_EXEC | PTB_STOP_ON_CLOSE,
		.scope = PTB_SCOPE_PROCESS,
		.time_resolution = PTB_NEVER,
	};
	struct ptb_device *device;
	struct ptb_reader *reader;
	struct ptb_entry entry;
	struct ptb_error error;
	int ret, gaps = 0;

	if (argc < 2)
		fail("usage: edges COMMAND...");

	/* The target stops itself, so that the capture is there before its exec. */
	target = fork();
	if (!target) {
		raise(SIGSTOP);
		execvp(argv[1], argv + 1);
		perror(argv[1]);
		_exit(127);
	}
	if (target < 0 || waitpid(target, NULL, WUNTRACED) < 0)
		fail("cannot start the target");

	config.target = target;
	device = ptb_device_open(&error);
	if (!device || ptb_capture_start(device, &config, &error))
		fail(error.text);
	reader = ptb_reader_open(NULL, &error);
	if (!reader)
		fail(error.text);
	kill(target, SIGCONT);

	while ((ret = ptb_reader_next(reader, &entry, &error)) > 0) {
		if (entry.kind < PTB_ASYNC)
			count_edge(entry.from, entry.to);
		else if (entry.kind == PTB_EVENT)
			gaps += PTB_EVENT_IS_GAP(entry.event);
	}
	if (ret)
		fail(error.text);
	ptb_reader_close(reader);
	ptb_device_close(device);
	waitpid(target, NULL, 0);

	for (struct edge *edge = map; edge < map + MAP_SIZE; edge++) {
		if (edge->count)
			printf("%" PRIx64 " %" PRIx64 " %" PRIu64 "\n", edge->from, edge->to,
			       edge->count);
	}
	if (gaps)
		fprintf(stderr, "edges: %d gaps\n", gaps);
	return 0;
}

// SPDX-License-Identifier: GPL-2.0
/*
 * decoder [-n ROUNDS] [-q] CASE...: our decoder beside libipt's block decoder.
 *
 * Ours runs as in the module: the same code generation, budget and ring.
 * Each round times one pass of each from empty caches, one of our first release,
 * and the traced program on its own.
 * -q leaves libipt out.
 */
#include <err.h>
#include <fcntl.h>
#include <intel-pt.h>
#include <libgen.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "baseline.h"
#include "decode/case.h"
#include "decode/errata.h"
#include "median.h"

#define CACHE_SIZE (16 << 20)
#define HUGE_PAGE (2 << 20)
#define MAX_ROUNDS 99
#define SCALE 10

/* What the kernel's return thunk comes to on a CPU that needs no mitigation. */
asm(".text\n.globl __x86_return_thunk\n.balign 16\n__x86_return_thunk: ret\nint3\n");

enum measure {
	COLD,
	WARM,
	SCALED,
	RECORDS,
	COUNTS_COLD,
	COUNTS_WARM,
	BASELINE,
	LIBIPT,
	NATIVE,
	NR_MEASURES
};

static void *cache, *ring;

static double cpu_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

/* All present.  The module has its cache in huge pages, and its rings in small ones. */
static void *allocate(size_t size, int advice)
{
	void *memory;

	if (posix_memalign(&memory, HUGE_PAGE, size))
		errx(1, "no memory");
	madvise(memory, size, advice);
	return memset(memory, 0, size);
}

/* Returns the size of the frames. */
static u64 decode(struct ptb_flow *flow, const struct trace_case *c, bool paths)
{
	struct ptb_flow_io io = {
		.in = c->trace,
		.in_end = c->trace + c->trace_size,
		.last = true,
		.paths = paths,
	};
	enum ptb_flow_stop stop;
	u64 head = 0;

	ptb_flow_begin(flow, &c->segment);
	do {
		struct ptb_frame *frame = ring + head % RING_SIZE;

		io.chunk_time = ptb_flow_time(flow);
		io.budget = BUDGET;
		stop = ptb_flow_fill(flow, &io, frame, PTB_MAX_FRAME);
		head += frame->size;
	} while (stop != PTB_FLOW_DONE);
	while (ptb_flow_has_counts(flow)) {
		struct ptb_frame *frame = ring + head % RING_SIZE;

		ptb_flow_tell_counts(flow, frame, PTB_MAX_FRAME);
		head += frame->size;
	}
	return head;
}

static double time_baseline(const struct trace_case *c, u64 branches)
{
	const struct ptb_time_params *timing = &c->config.timing;
	struct baseline_case same = {
		.trace = c->trace,
		.trace_size = c->trace_size,
		.read_code = c->config.read_code,
		.owner = c->config.owner,
		.errata = c->config.errata,
		.cpuid_15_eax = timing->cpuid_15_eax,
		.cpuid_15_ebx = timing->cpuid_15_ebx,
		.mtc_freq = timing->mtc_freq,
		.nom_freq = timing->nom_freq,
		.nr_filters = c->segment.nr_filters,
		.filters = c->segment.filters,
	};
	double start;

	memset(cache, 0, BASELINE_CACHE_SIZE);
	start = cpu_seconds();
	if (baseline_decode(&same, cache, ring) != branches)
		errx(1, "the first release finds another number of branches");
	return cpu_seconds() - start;
}

static u64 follow_blocks(struct pt_block_decoder *decoder, int status)
{
	struct pt_event event;
	struct pt_block block;
	u64 instructions = 0;

	while (status >= 0 && (status & (pts_eos | pts_event_pending)) != pts_eos) {
		if (status & pts_event_pending) {
			status = pt_blk_event(decoder, &event, sizeof(event));
		} else {
			status = pt_blk_next(decoder, &block, sizeof(block));
			instructions += status < 0 ? 0 : block.ninsn;
		}
	}
	return instructions;
}

/* libipt's fastest way.  It passes over direct jumps and calls, and writes nothing. */
static double time_libipt(const struct trace_case *c)
{
	struct pt_image_section_cache *sections = pt_iscache_alloc(NULL);
	struct pt_config config = {
		.size = sizeof(config),
		.begin = c->trace,
		.end = c->trace + c->trace_size,
		.cpu = { c->family ? pcv_intel : pcv_unknown, c->family, c->model, c->stepping },
		.cpuid_0x15_eax = c->config.timing.cpuid_15_eax,
		.cpuid_0x15_ebx = c->config.timing.cpuid_15_ebx,
		.mtc_freq = c->config.timing.mtc_freq,
		.nom_freq = c->config.timing.nom_freq,
	};
	uint64_t instructions = 0, offset = 0, previous = UINT64_MAX;
	struct pt_block_decoder *decoder;
	double seconds;

	pt_cpu_errata(&config.errata, &config.cpu);
	config.errata.bdm70 = !!(c->config.errata & PTB_ERRATUM_BDM70);
	decoder = pt_blk_alloc_decoder(&config);
	if (!sections || !decoder || pt_iscache_set_limit(sections, UINT64_MAX))
		errx(1, "libipt has no memory");
	for (size_t i = 0; i < c->code.nr_images; i++) {
		const struct ptb_decode_image *image = &c->images[i];
		int id = pt_iscache_add_file(sections, image->path, image->offset, image->size,
					     image->address);

		if (pt_image_add_cached(pt_blk_get_image(decoder), sections, id, NULL))
			errx(1, "libipt cannot load %s", image->path);
	}

	seconds = cpu_seconds();
	for (;; previous = offset) {
		int status = pt_blk_sync_forward(decoder);

		if (status == -pte_eos || pt_blk_get_sync_offset(decoder, &offset) ||
		    offset == previous)
			break;
		instructions += follow_blocks(decoder, status);
	}
	seconds = cpu_seconds() - seconds;

	if (!instructions)
		errx(1, "libipt found no instruction");
	pt_blk_free_decoder(decoder);
	pt_iscache_free(sections);
	return seconds;
}

/* The CPU time of the case's program when it is not traced; 0 if this machine does not have it. */
static double time_native(const struct trace_case *c, const char *folder)
{
	char *const argv[] = { "sh", "-c", c->command, NULL };
	posix_spawn_file_actions_t actions;
	struct rusage usage;
	int status = -1;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addchdir_np(&actions, folder);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	if (c->command && !posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ))
		wait4(pid, &status, 0, &usage);
	posix_spawn_file_actions_destroy(&actions);
	if (status)
		return 0;
	return usage.ru_utime.tv_sec + usage.ru_stime.tv_sec +
	       (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

struct outcome {
	struct ptb_flow_stats once;
	struct ptb_flow_stats scaled;
	u64 bytes;
	u64 count_bytes;
	double seconds[NR_MEASURES][MAX_ROUNDS];
};

static void time_ours(const struct trace_case *c, struct outcome *outcome, int round)
{
	struct ptb_flow *flow = ptb_flow_init(memset(cache, 0, CACHE_SIZE), CACHE_SIZE, &c->config);
	double start = cpu_seconds();

	outcome->bytes = decode(flow, c, true);
	outcome->seconds[COLD][round] = cpu_seconds() - start;
	outcome->once = *ptb_flow_stats(flow);

	decode(flow, c, true);
	outcome->seconds[WARM][round] = cpu_seconds() - start - outcome->seconds[COLD][round];
	if (round)
		return;

	for (int i = 2; i < SCALE; i++)
		decode(flow, c, true);
	outcome->seconds[SCALED][0] = cpu_seconds() - start;
	outcome->scaled = *ptb_flow_stats(flow);
}

static double time_records(const struct trace_case *c)
{
	struct ptb_flow *flow = ptb_flow_init(memset(cache, 0, CACHE_SIZE), CACHE_SIZE, &c->config);
	double start = cpu_seconds();

	decode(flow, c, false);
	return cpu_seconds() - start;
}

/* Each pass ends with all of its counts told, as a fuzzer needs them after each input. */
static void time_counts(const struct trace_case *c, struct outcome *outcome, int round)
{
	struct ptb_flow_config config = c->config;
	struct ptb_flow *flow;

	config.counts = true;
	flow = ptb_flow_init(memset(cache, 0, CACHE_SIZE), CACHE_SIZE, &config);
	for (enum measure pass = COUNTS_COLD; pass <= COUNTS_WARM; pass++) {
		double start = cpu_seconds();

		outcome->count_bytes = decode(flow, c, true);
		outcome->seconds[pass][round] = cpu_seconds() - start;
	}
	if (ptb_flow_stats(flow)->branches != 2 * outcome->once.branches)
		errx(1, "counting finds another number of branches");
}

static void print_ratio(double a, double b, int width, int decimals)
{
	if (a && b)
		printf(" %*.*f", width, decimals, a / b);
	else
		printf(" %*s", width, "-");
}

static void measure(char *folder, int rounds, bool with_libipt)
{
	struct trace_case *c = case_load(folder);
	struct outcome outcome = {};
	double cold, libipt, millions, first;

	for (int round = 0; round < rounds; round++) {
		/* The two that are compared both find the trace and the code as ours left them. */
		outcome.seconds[RECORDS][round] = time_records(c);
		time_ours(c, &outcome, round);
		if (baseline_decode)
			outcome.seconds[BASELINE][round] = time_baseline(c, outcome.once.branches);
		time_counts(c, &outcome, round);
		outcome.seconds[NATIVE][round] = time_native(c, folder);
		if (with_libipt)
			outcome.seconds[LIBIPT][round] = time_libipt(c);
	}
	if (!c->errors &&
	    (outcome.once.errors || (c->branches && c->branches != outcome.once.branches)))
		errx(1, "%s: %llu branches and %llu errors, but the case has %llu and none", folder,
		     outcome.once.branches, outcome.once.errors, c->branches);

	millions = outcome.once.branches / 1e6;
	first = outcome.seconds[COLD][0];
	cold = median(outcome.seconds[COLD], rounds);
	libipt = median(outcome.seconds[LIBIPT], rounds);
	printf("%-12s %8.1f", basename(folder), millions);
	print_ratio(millions, cold, 6, 0);
	print_ratio(millions, median(outcome.seconds[WARM], rounds), 6, 0);
	print_ratio(millions, median(outcome.seconds[RECORDS], rounds), 7, 0);
	print_ratio(median(outcome.seconds[BASELINE], rounds), cold, 7, 2);
	print_ratio(libipt, cold, 7, 1);
	print_ratio(cold, median(outcome.seconds[NATIVE], rounds), 7, 2);
	print_ratio(outcome.bytes, outcome.once.branches, 7, 2);
	print_ratio(outcome.once.cache_bytes, 1 << 20, 6, 1);
	print_ratio(outcome.seconds[SCALED][0], first, 6, 1);
	print_ratio(outcome.scaled.cache_bytes, 1 << 20, 6, 1);
	print_ratio(millions, median(outcome.seconds[COUNTS_COLD], rounds), 6, 0);
	print_ratio(millions, median(outcome.seconds[COUNTS_WARM], rounds), 6, 0);
	print_ratio(outcome.count_bytes, outcome.once.branches, 7, 2);
	putchar('\n');
	fflush(stdout);
	case_free(c);
}

int main(int argc, char **argv)
{
	bool with_libipt = true;
	int option, rounds = 5;

	while ((option = getopt(argc, argv, "n:q")) != -1 && option != '?') {
		if (option == 'n')
			rounds = atoi(optarg);
		else
			with_libipt = false;
	}
	if (option == '?' || optind == argc || rounds < 1 || rounds > MAX_ROUNDS)
		errx(2, "usage: decoder [-n ROUNDS] [-q] CASE...");

	cache = allocate(CACHE_SIZE, MADV_HUGEPAGE);
	ring = allocate(RING_SIZE + PTB_MAX_FRAME, MADV_NOHUGEPAGE);
	puts("              million   million branches/s     times   times   time/  bytes/  cache   at 10 times      counting  bytes/\n"
	     "trace        branches   cold   warm records   1.0.0  libipt  native  branch    MiB   time    MiB   cold   warm  branch");
	for (int i = optind; i < argc; i++)
		measure(argv[i], rounds, with_libipt);
	return 0;
}

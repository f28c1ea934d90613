// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Offline decoding.  Each thread takes the next piece of the trace with a ticket,
 * decodes it into a buffer of its own, and writes when its ticket's turn has come.
 */
#include <limits.h>
#include <ptb/counts.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/error.h"
#include "code.h"
#include "config.h"
#include "cutter.h"
#include "decode/record.h"
#include "stream/steps.h"
#include "stream/writer.h"

#define DEFAULT_CACHE (32 << 20)
#define MAX_CACHE (1 << 30)
/* Past this many, threads only wait for the one that writes. */
#define DEFAULT_MAX_THREADS 8
/* Enough for what a piece of ordinary code gives. */
#define BUFFER_SIZE (4 << 20)
/* As the base of a signed 56-bit difference, this leaves every TSC as it is. */
#define MIDDLE_TSC BIT_ULL(55)

struct first_error {
	bool found;
	enum ptb_fault fault;
	u64 address;
};

struct job {
	/* These do not change while threads run. */
	struct ptb_decode_config config;
	struct ptb_code_space code;
	struct ptb_flow_config decoder;
	struct ptb_flow_segment segment;
	u64 start_time;

	pthread_mutex_t input_lock; /* for the next two */
	struct ptb_cutter cutter;
	u64 next_ticket;

	pthread_mutex_t turn_lock; /* to change the next four; @failed may be read without */
	pthread_cond_t turn_changed;
	u64 turn;
	atomic_bool failed;
	struct ptb_error failure; /* the first */

	/* These belong to the thread whose turn it is. */
	struct ptb_writer *writer;
	struct first_error first_error;
	u64 seam_position;	   /* the reader's, after the last piece */
	u64 seam_ip;		   /* where the code had got to */
	struct ptb_count seam_run; /* the same two, when counting */
	u32 sequence;

	/* Summed up once the threads have ended. */
	u64 errors;
	u64 overflows;
	u64 guests;
};

struct worker {
	struct job *job;
	pthread_t thread;
	struct ptb_flow *flow;
	u64 ticket;
	bool seam_ahead; /* nothing of this piece has been written */
	size_t buffered; /* bytes of frames */
	struct ptb_slice slice;
	u64 buffer[BUFFER_SIZE / sizeof(u64)];
};

static void fail_job(struct job *job, const struct ptb_error *error)
{
	pthread_mutex_lock(&job->turn_lock);
	if (!job->failed)
		job->failure = *error;
	job->failed = true;
	pthread_cond_broadcast(&job->turn_changed);
	pthread_mutex_unlock(&job->turn_lock);
}

static bool await_turn(struct job *job, u64 ticket)
{
	pthread_mutex_lock(&job->turn_lock);
	while (job->turn != ticket && !job->failed)
		pthread_cond_wait(&job->turn_changed, &job->turn_lock);
	pthread_mutex_unlock(&job->turn_lock);
	return !job->failed;
}

static void end_turn(struct job *job)
{
	pthread_mutex_lock(&job->turn_lock);
	job->turn++;
	pthread_cond_broadcast(&job->turn_changed);
	pthread_mutex_unlock(&job->turn_lock);
}

/* A piece starts with a SKIP to where the last one ended.  But the way there is known. */
static void hide_seam(struct job *job, struct ptb_path_chunk *chunk)
{
	/* The slow path takes the PSB+, so up to there the steps are records. */
	u64 *record = (u64 *)chunk->steps, *end = (u64 *)ptb_steps_end(chunk);
	u64 skip[2];
	long size = ptb_put_event(skip, PTB_EVENT_SKIP, 0, job->seam_ip) - skip;

	while (record < end &&
	       (ptb_is_event(*record, PTB_EVENT_CBR) || ptb_is_event(*record, PTB_EVENT_MODE)))
		record++;
	if (job->seam_ip && end - record >= size && !memcmp(record, skip, size * sizeof(*skip))) {
		ptb_put_event(record, PTB_EVENT_RUN, 0, job->seam_ip);
		chunk->address = job->seam_position;
	}
}

static void find_first_error(struct first_error *first, const struct ptb_path_chunk *chunk)
{
	const u32 *step = chunk->steps, *end = ptb_steps_end(chunk);
	u64 previous = 0;

	for (; step < end && !first->found; step++) {
		u64 record, address;

		if (ptb_is_short_step(*step))
			continue;
		record = ptb_load64(step++);
		address = PTB_RECORD_VALUE(record);
		if (ptb_is_event(previous, PTB_EVENT_HIGH))
			address = PTB_RECORD_VALUE(previous) << 48 | record >> PTB_VALUE_SHIFT;
		if (ptb_is_event(record, PTB_EVENT_ERROR))
			*first = (struct first_error){ true, PTB_RECORD_DETAIL(record), address };
		previous = record;
	}
}

/* The first count of a piece is of the code after its PSB+, so it ends the run that was open. */
static void join_seam(const struct ptb_count *open, struct ptb_count *first)
{
	if (open->count && !ptb_count_is_gap(first) && first->from - first->length == open->from) {
		first->length += open->length;
		first->flags = open->flags;
	}
}

static void finish_counts(struct worker *worker, struct ptb_counts *counts)
{
	struct job *job = worker->job;

	if (worker->seam_ahead)
		join_seam(&job->seam_run, counts->counts);
	worker->seam_ahead = false;
	for (size_t i = 0; i < ptb_counts_size(counts) && !job->first_error.found; i++) {
		const struct ptb_count *count = &counts->counts[i];

		if (count->kind == PTB_EVENT && count->event == PTB_EVENT_ERROR)
			job->first_error = (struct first_error){ true, count->detail, count->to };
	}
	counts->frame.time = job->start_time;
	counts->pid = PTB_NO_ID;
	counts->tid = PTB_NO_ID;
}

/* In the worker's turn. */
static bool write_frame(struct worker *worker, struct ptb_frame *frame)
{
	struct ptb_path_chunk *chunk = (struct ptb_path_chunk *)frame;
	struct job *job = worker->job;
	struct ptb_error error;

	if (frame->type == PTB_FRAME_PATH_CHUNK) {
		if (worker->seam_ahead)
			hide_seam(job, chunk);
		worker->seam_ahead = false;
		if (ptb_flow_stats(worker->flow)->errors)
			find_first_error(&job->first_error, chunk);
		chunk->pid = PTB_NO_ID;
		chunk->tid = PTB_NO_ID;
		chunk->sequence = job->sequence++;
		chunk->flags = 0;
	} else if (frame->type == PTB_FRAME_COUNTS) {
		finish_counts(worker, (struct ptb_counts *)frame);
	}
	frame->cpu = PTB_NO_CPU;
	if (!ptb_writer_add(job->writer, frame, &error))
		return true;
	fail_job(job, &error);
	return false;
}

static bool write_buffer(struct worker *worker)
{
	if (!await_turn(worker->job, worker->ticket))
		return false;
	for (size_t at = 0; at < worker->buffered;) {
		struct ptb_frame *frame = (void *)worker->buffer + at;

		at += frame->size;
		if (!write_frame(worker, frame))
			return false;
	}
	worker->buffered = 0;
	return true;
}

static bool decode_bytes(struct worker *worker, const u8 *bytes, size_t size, bool last)
{
	struct ptb_flow_io io = {
		.in = bytes, .in_end = bytes + size, .last = last, .paths = true
	};
	enum ptb_flow_stop stop;

	do {
		struct ptb_frame *frame;

		/* Writing in between would drive the decoder's tables out of the CPU's cache. */
		if (worker->buffered > BUFFER_SIZE - PTB_MAX_FRAME && !write_buffer(worker))
			return false;
		frame = (void *)worker->buffer + worker->buffered;
		io.chunk_time = ptb_flow_time(worker->flow);
		io.budget = LONG_MAX;
		stop = ptb_flow_fill(worker->flow, &io, frame, PTB_MAX_FRAME);
		worker->buffered += frame->size;
	} while (stop == PTB_FLOW_FULL);
	return true;
}

/* Called with the input lock, which it gives up with the last slice of the piece. */
static bool decode_slices(struct worker *worker)
{
	struct job *job = worker->job;
	struct ptb_flow_segment segment = job->segment;
	struct ptb_slice *slice = &worker->slice;
	struct ptb_error error;

	for (bool first = true;; first = false) {
		if (ptb_cutter_next(&job->cutter, slice, &error))
			fail_job(job, &error);
		if (job->config.progress)
			job->config.progress(job->config.owner, job->cutter.raw.bytes.offset,
					     job->cutter.raw.origin.size);
		if (slice->ends_piece)
			pthread_mutex_unlock(&job->input_lock);

		segment.clock.earliest = slice->start_time;
		segment.clock.latest = slice->end_time;
		if (first)
			ptb_flow_begin(worker->flow, &segment);
		else
			ptb_flow_switch(worker->flow, &segment);

		if (slice->ends_piece)
			return decode_bytes(worker, slice->bytes, slice->size, slice->ends_trace);
		if (!decode_bytes(worker, slice->bytes, slice->size, false)) {
			pthread_mutex_unlock(&job->input_lock);
			return false;
		}
	}
}

static bool decode_piece(struct worker *worker)
{
	struct job *job = worker->job;

	pthread_mutex_lock(&job->input_lock);
	if (job->cutter.ended || job->failed) {
		pthread_mutex_unlock(&job->input_lock);
		return false;
	}
	worker->ticket = job->next_ticket++;
	worker->seam_ahead = true;
	if (!decode_slices(worker) || !write_buffer(worker))
		return false;

	job->seam_position = ptb_flow_position(worker->flow);
	job->seam_ip = ptb_flow_ip(worker->flow);
	job->seam_run = ptb_flow_open_run(worker->flow);
	end_turn(job);
	return true;
}

/* Once all threads have ended.  Until then each keeps its counts from one piece to the next. */
static void write_counts(struct worker *worker)
{
	struct ptb_frame *frame = (void *)worker->buffer;

	worker->seam_ahead = false;
	while (ptb_flow_has_counts(worker->flow) && !worker->job->failed) {
		ptb_flow_tell_counts(worker->flow, frame, PTB_MAX_FRAME);
		write_frame(worker, frame);
	}
}

static void *work(void *worker)
{
	while (decode_piece(worker))
		;
	return NULL;
}

static void *map_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

/* The kernel aligns a mapping whose size is a multiple of a huge page's. */
static size_t worker_size(const struct job *job)
{
	return roundup(roundup(sizeof(struct worker), 4096) + job->config.cache_size,
		       PTB_HUGE_PAGE);
}

static struct worker *new_worker(struct job *job, unsigned int number)
{
	struct worker *worker = map_memory(worker_size(job));
	struct ptb_flow_config config = job->decoder;

	if (!worker)
		return NULL;
	/* The cache is used all over at once, so page faults would cost more than decoding. */
	if (job->cutter.nr_kept == PTB_SLICE_SIZE)
		madvise(worker, worker_size(job), MADV_HUGEPAGE);
	worker->job = job;
	config.dictionary = number;
	worker->flow = ptb_flow_init((u8 *)worker + roundup(sizeof(*worker), 4096),
				     job->config.cache_size, &config);
	return worker;
}

static void free_worker(struct job *job, struct worker *worker)
{
	const struct ptb_flow_stats *stats = ptb_flow_stats(worker->flow);

	job->errors += stats->errors;
	job->overflows += stats->overflows;
	job->guests += stats->guests;
	munmap(worker, worker_size(job));
}

static unsigned int count_threads(const struct job *job)
{
	cpu_set_t cpus;

	if (job->cutter.nr_kept < PTB_SLICE_SIZE)
		return 1;
	if (job->config.nr_threads)
		return job->config.nr_threads;
	if (sched_getaffinity(0, sizeof(cpus), &cpus))
		return DEFAULT_MAX_THREADS;
	return MIN(CPU_COUNT(&cpus), DEFAULT_MAX_THREADS);
}

/* The caller's thread is the first worker.  Others help if they can be had. */
static int run_workers(struct job *job, struct ptb_error *error)
{
	struct worker *workers[PTB_DECODE_MAX_THREADS];
	unsigned int wanted = count_threads(job), made = 0, started = 1;

	while (made < wanted && (workers[made] = new_worker(job, made)))
		made++;
	if (!made)
		return ptb_fail_memory(error);
	while (started < made &&
	       !pthread_create(&workers[started]->thread, NULL, work, workers[started]))
		started++;

	work(workers[0]);
	for (unsigned int i = 1; i < started; i++)
		pthread_join(workers[i]->thread, NULL);
	for (unsigned int i = 0; i < made; i++) {
		write_counts(workers[i]);
		free_worker(job, workers[i]);
	}

	if (job->failed && error)
		*error = job->failure;
	return -job->failure.code;
}

static int check_config(const struct ptb_decode_config *config, struct ptb_error *error)
{
	if (config->flags &
	    ~(PTB_DECODE_COMPRESS | PTB_DECODE_HOST | PTB_DECODE_GUESTS | PTB_DECODE_COUNT))
		return ptb_fail(error, EINVAL, "unknown flags in %#x", config->flags);
	if (!config->source || !config->output)
		return ptb_fail(error, EINVAL, "decoding needs a source and an output");
	if (config->cache_size &&
	    (config->cache_size < PTB_FLOW_MIN_MEMORY || config->cache_size > MAX_CACHE))
		return ptb_fail(error, ERANGE, "the cache size must be from 256 KiB to 1 GiB");
	if (config->nr_threads > PTB_DECODE_MAX_THREADS)
		return ptb_fail(error, ERANGE, "at most %d threads can decode",
				PTB_DECODE_MAX_THREADS);
	if (config->nr_filters > PTB_MAX_RANGES)
		return ptb_fail(error, ERANGE, "a CPU has at most %d filters", PTB_MAX_RANGES);
	for (size_t i = 0; i < config->nr_filters; i++)
		if (config->filters[i].first > config->filters[i].last)
			return ptb_fail(error, EINVAL, "a filter ends before it starts");
	return ptb_check_processor(config->errata, config->mtc_freq, config->nom_freq, error);
}

static int take_config(struct job *job, const struct ptb_decode_config *given,
		       struct ptb_error *error)
{
	struct ptb_decode_config *config = &job->config;
	int ret = ptb_copy_config(config, sizeof(*config), given, error) ?:
			  check_config(config, error);

	if (ret)
		return ret;
	config->cache_size = config->cache_size ?: DEFAULT_CACHE;
	job->decoder = (struct ptb_flow_config){
		.read_code = ptb_code_space_read,
		.owner = &job->code,
		.errata = config->errata,
		.counts = config->flags & PTB_DECODE_COUNT,
		.timing.cpuid_15_eax = config->cpuid_15_eax,
		.timing.cpuid_15_ebx = config->cpuid_15_ebx,
		.timing.mtc_freq = config->mtc_freq,
		.timing.nom_freq = config->nom_freq,
	};
	job->segment = (struct ptb_flow_segment){
		.clock = { .base_tsc = MIDDLE_TSC, .base_time = MIDDLE_TSC, .mult = 1 },
		.nr_filters = config->nr_filters,
		.standalone = true,
	};
	for (size_t i = 0; i < config->nr_filters; i++) {
		job->segment.filters[i].first = config->filters[i].first;
		job->segment.filters[i].last = config->filters[i].last;
	}
	return 0;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static int protect_inputs(const struct job *job, const char *output, struct ptb_error *error)
{
	struct stat out, in;

	if (!strcmp(output, "-") || stat(output, &out) || !S_ISREG(out.st_mode))
		return 0;
	if (!fstat(job->cutter.raw.origin.fd, &in) && is_same_file(&in, &out))
		return ptb_fail(error, EINVAL, "%s is the trace, and cannot be the output too",
				output);
	for (size_t i = 0; i < job->config.nr_images; i++)
		if (!stat(job->config.images[i].path, &in) && is_same_file(&in, &out))
			return ptb_fail(error, EINVAL,
					"%s is an image, and cannot be the output too", output);
	return 0;
}

static int start_output(struct job *job, const char *output, struct ptb_error *error)
{
	struct ptb_header header = {
		.frame.time = job->cutter.time,
		.clock = job->cutter.time ? PTB_CLOCK_TSC : PTB_CLOCK_NONE,
		.flags = job->decoder.counts ? PTB_COUNT : 0,
	};
	struct ptb_error failure;
	int ret = protect_inputs(job, output, error);

	if (ret)
		return ret;
	job->start_time = header.frame.time;
	job->writer =
		ptb_writer_open(output, &header, job->config.flags & PTB_DECODE_COMPRESS, &failure);
	if (!job->writer)
		return ptb_fail(error, failure.code, "%s", failure.text);

	for (size_t i = 0; i < job->code.nr_images && !ret; i++) {
		job->code.images[i].map->frame.time = header.frame.time;
		ret = ptb_writer_add(job->writer, &job->code.images[i].map->frame, error);
	}
	return ret;
}

static const char *plural(u64 count)
{
	return count == 1 ? "" : "s";
}

static void report(const struct job *job)
{
	static const char *const causes[] = {
		[PTB_FAULT_NO_CODE] = "no image has the code",
		[PTB_FAULT_BAD_PACKET] = "a bad packet",
		[PTB_FAULT_BAD_INSN] = "an invalid instruction",
		[PTB_FAULT_MISMATCH] = "the trace does not fit the code",
		[PTB_FAULT_ENDLESS] = "an endless loop",
	};
	const struct first_error *first = &job->first_error;
	u64 skipped = job->cutter.skipped;
	char place[32] = "";

	if (skipped)
		ptb_warn(&job->config, "skipped %llu byte%s before the first PSB", skipped,
			 plural(skipped));
	if (ptb_raw_is_cut_short(&job->cutter.raw))
		ptb_warn(&job->config, "%s is cut short", job->cutter.raw.origin.name);
	if (job->overflows)
		ptb_warn(&job->config, "%llu overflow%s, where the CPU dropped packets",
			 job->overflows, plural(job->overflows));
	if (first->address)
		snprintf(place, sizeof(place), " at %#llx", first->address);
	if (job->guests)
		ptb_warn(&job->config, "%llu gap%s where a virtual machine ran", job->guests,
			 plural(job->guests));
	if (job->errors)
		ptb_warn(&job->config, "%llu error%s; the first: %s%s", job->errors,
			 plural(job->errors), causes[first->fault], place);
}

static int run_job(struct job *job, struct ptb_error *error)
{
	const struct ptb_decode_config *config = &job->config;
	int ret;

	ret = ptb_code_space_load(&job->code, config->images, config->nr_images, error);
	if (ret)
		return ret;
	ret = ptb_cutter_open(&job->cutter, config, error);
	if (ret)
		return ret;
	job->decoder.skip_guests = job->cutter.skip_guests;
	ret = start_output(job, config->output, error);
	if (ret)
		return ret;
	return run_workers(job, error) ?: ptb_writer_finish(job->writer, error);
}

int64_t ptb_decode(const struct ptb_decode_config *config, struct ptb_error *error)
{
	struct job *job = calloc(1, sizeof(*job));
	int64_t result;

	if (!job)
		return ptb_fail_memory(error);
	pthread_mutex_init(&job->input_lock, NULL);
	pthread_mutex_init(&job->turn_lock, NULL);
	pthread_cond_init(&job->turn_changed, NULL);

	result = take_config(job, config, error) ?: run_job(job, error);
	if (!result) {
		report(job);
		result = job->errors + job->overflows + job->guests;
	}

	ptb_writer_free(job->writer);
	ptb_cutter_exit(&job->cutter);
	ptb_code_space_exit(&job->code);
	free(job);
	return result;
}

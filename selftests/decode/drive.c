// SPDX-License-Identifier: GPL-2.0
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "decode/state.h"
#include "drive.h"

#define DEFAULT_MEMORY (16 << 20)
#define DEFAULT_ROOM 8000

struct driver {
	const struct subject *subject;
	const struct manner *manner;
	struct items items;
	u64 asked[1024]; /* for some addresses, the run in which they were first asked for */

	/* The reader. */
	u64 position;
	u64 time;
	u64 branches;
	u32 generation;
	size_t nr_paths;
	u64 **paths; /* each as in a frame */
};

void add_item(struct items *items, struct item item)
{
	if (items->count == items->room) {
		items->room = 2 * items->room + 64;
		items->list = reallocarray(items->list, items->room, sizeof(item));
		assert(items->list);
	}
	items->list[items->count++] = item;
}

/* Code that was asked for is there from the next run on. */
static bool is_ready(struct driver *driver, u64 address)
{
	u64 *asked = &driver->asked[address / 16 % ARRAY_SIZE(driver->asked)];

	if (!*asked)
		*asked = driver->items.nr_runs + 1;
	return *asked <= driver->items.nr_runs;
}

static enum ptb_code_answer read_code(void *owner, u64 address, struct ptb_code *code)
{
	struct driver *driver = owner;
	const struct subject *subject = driver->subject;
	size_t page = driver->manner->page;
	u64 offset = address - subject->base;

	driver->items.nr_reads++;
	if (driver->manner->later && !is_ready(driver, address))
		return PTB_CODE_LATER;

	if (subject->config.read_code) {
		if (subject->config.read_code(subject->config.owner, address, code))
			return PTB_CODE_MISSING;
	} else if (offset < subject->code_size) {
		*code = (struct ptb_code){ subject->code + offset, subject->code_size - offset };
	} else {
		return PTB_CODE_MISSING;
	}
	if (page)
		code->size = MIN(code->size, page - address % page);
	return PTB_CODE_FOUND;
}

static bool is_event(u64 record, enum ptb_event type)
{
	return PTB_RECORD_KIND(record) == PTB_EVENT && PTB_RECORD_TYPE(record) == type;
}

/* Follows the UAPI header's description, and shares no code with libptb's reader. */
static void read_records(struct driver *driver, const u64 *record, const u64 *end, u64 chunk_time)
{
	for (; record < end; record++) {
		struct item item = { .value = PTB_RECORD_VALUE(*record) };

		if (is_event(*record, PTB_EVENT_HIGH)) {
			assert(record + 1 < end);
			item.value = item.value << 48 | *++record >> 16;
		}
		item.kind = PTB_RECORD_KIND(*record);
		if (item.kind != PTB_EVENT) {
			if (item.kind != PTB_BEGIN)
				item.from = driver->position + PTB_RECORD_LENGTH(*record);
			driver->position = item.value;
			driver->branches++;
			add_item(&driver->items, item);
			continue;
		}

		item.event = PTB_RECORD_TYPE(*record);
		item.detail = PTB_RECORD_DETAIL(*record);
		if (item.event == PTB_EVENT_AT || item.event == PTB_EVENT_CAUSE)
			assert(record + 1 < end);
		if (item.event == PTB_EVENT_RUN || item.event == PTB_EVENT_SKIP)
			driver->position = item.value;
		if (item.event == PTB_EVENT_OVERFLOW || item.event == PTB_EVENT_ERROR)
			driver->position = 0;
		if (item.event == PTB_EVENT_TIME) {
			item.value += chunk_time;
			assert(item.value > driver->time);
			driver->time = item.value;
		}
		add_item(&driver->items, item);
	}
}

static void forget_paths(struct driver *driver)
{
	while (driver->nr_paths)
		free(driver->paths[--driver->nr_paths]);
}

static void read_paths(struct driver *driver, const struct ptb_paths *frame)
{
	const u64 *word = frame->words;

	if (!frame->first) {
		forget_paths(driver);
		driver->generation = frame->generation;
	}
	assert(frame->frame.type == PTB_FRAME_PATHS && frame->count);
	assert(frame->generation == driver->generation && frame->first == driver->nr_paths);
	driver->paths = reallocarray(driver->paths, frame->first + frame->count, sizeof(u64 *));
	assert(driver->paths);

	for (unsigned int i = 0; i < frame->count; i++) {
		size_t count = 1 + PTB_PATH_COUNT(*word);
		u64 *copy = calloc(count, sizeof(*word));

		assert(copy && count <= 1 + PTB_MAX_PATH_RECORDS);
		for (size_t n = 1; n < count; n++)
			assert(PTB_RECORD_KIND(word[n]) != PTB_EVENT ||
			       is_event(word[n], PTB_EVENT_CAUSE));
		driver->paths[driver->nr_paths++] = memcpy(copy, word, count * sizeof(*word));
		word += count;
	}
	assert((const void *)word == (const void *)frame + frame->frame.size);
}

/* Returns the end of the records that the chunk stands for. */
static u64 *expand(struct driver *driver, const struct ptb_path_chunk *chunk, u64 *out)
{
	const u64 *stamp = (const void *)chunk + chunk->frame.size;
	const u64 *stamps = stamp - chunk->nr_stamps;
	const u32 *step = chunk->steps, *end = (const u32 *)stamps;
	u64 position = chunk->address;

	assert(chunk->generation == driver->generation && !(chunk->frame.size % 8));
	for (const u64 *start = out; step < end;) {
		const u64 *first = out;

		if (stamp != stamps && PTB_STAMP_INDEX(stamp[-1]) == step - chunk->steps) {
			stamp--;
			*out++ = (*stamp & ~0xffffULL) | PTB_EVENT |
				 (*stamp & PTB_STAMP_HIGH ? PTB_EVENT_HIGH : PTB_EVENT_TIME) << 4;
		} else if (PTB_RECORD_KIND(*step) == PTB_STEP_PATH) {
			const u64 *path;

			assert(PTB_STEP_VALUE(*step) < driver->nr_paths);
			path = driver->paths[PTB_STEP_VALUE(*step++)];
			assert(PTB_PATH_COUNT(*path));
			assert(PTB_RECORD_VALUE(*path) ==
			       (PTB_RECORD_KIND(path[1]) == PTB_BEGIN ? 0 : position));
			out = mempcpy(out, path + 1, PTB_PATH_COUNT(*path) * sizeof(*path));
			driver->items.nr_path_steps++;
		} else if (PTB_RECORD_KIND(*step) != PTB_STEP_PAD) {
			assert(step + 1 < end);
			*out++ = step[0] | (u64)step[1] << 32;
			step += 2;
		} else {
			step++;
			assert(step == end);
		}
		assert(out - start <= chunk->nr_records);

		if (out != first &&
		    (PTB_RECORD_KIND(out[-1]) != PTB_EVENT || is_event(out[-1], PTB_EVENT_RUN) ||
		     is_event(out[-1], PTB_EVENT_SKIP)))
			position = PTB_RECORD_VALUE(out[-1]);
	}
	/* A time is given only for a branch that follows. */
	assert(stamp == stamps);
	return out;
}

/* Runs the decoder for a path chunk, and leaves @io as if it had written the records. */
static enum ptb_flow_stop run_for_paths(struct driver *driver, struct ptb_flow *flow,
					struct ptb_flow_io *io)
{
	u64 *records = io->out, *records_end = io->out_end, branches = driver->branches;
	size_t room = MIN(sizeof(struct ptb_path_chunk) + (records_end - records) * sizeof(u64),
			  PTB_MAX_FRAME);
	struct ptb_path_chunk *chunk = malloc(room);
	enum ptb_flow_stop stop;

	assert(chunk);
	for (;;) {
		assert(ptb_flow_room_needed(flow) <= room);
		stop = ptb_flow_fill(flow, io, &chunk->frame, room);
		assert(chunk->frame.size <= room && chunk->frame.time == io->chunk_time);
		if (chunk->frame.type != PTB_FRAME_PATHS)
			break;
		assert(stop == PTB_FLOW_FULL);
		read_paths(driver, (struct ptb_paths *)chunk);
	}
	io->out = records;
	io->out_end = records_end;
	if (chunk->frame.size) {
		assert(sizeof(*chunk) + chunk->nr_records * sizeof(u64) <= room);
		io->out = expand(driver, chunk, records);
		assert(io->out - records == chunk->nr_records);
		assert(chunk->branches == ptb_flow_stats(flow)->branches - branches);
	}
	free(chunk);
	return stop;
}

static void read_counts(struct items *items, const struct ptb_counts *frame, size_t room)
{
	size_t size = frame->frame.size - sizeof(*frame), count = size / sizeof(frame->counts[0]);

	if (!frame->frame.size)
		return;
	assert(frame->frame.type == PTB_FRAME_COUNTS && frame->frame.size <= room);
	assert(count && !(size % sizeof(frame->counts[0])));
	items->counts =
		reallocarray(items->counts, items->nr_counts + count, sizeof(frame->counts[0]));
	assert(items->counts);
	memcpy(items->counts + items->nr_counts, frame->counts, size);
	items->nr_counts += count;
}

static enum ptb_flow_stop count_once(struct driver *driver, struct ptb_flow *flow,
				     struct ptb_flow_io *io)
{
	const struct manner *manner = driver->manner;
	size_t room = sizeof(struct ptb_path_chunk) + (manner->room ?: DEFAULT_ROOM) * sizeof(u64);
	struct ptb_counts *frame = malloc(room);
	struct items *items = &driver->items;
	enum ptb_flow_stop stop;
	bool asks;

	assert(frame && ptb_flow_room_needed(flow) <= room);
	io->budget = manner->budget ?: LONG_MAX;
	if (manner->forgets && items->nr_runs % 3 == 2)
		ptb_flow_forget(flow, driver->subject->segment.context, ptb_flow_position(flow),
				ptb_flow_position(flow) + 1 + items->nr_runs % 5000);
	stop = ptb_flow_fill(flow, io, &frame->frame, room);
	assert(stop != PTB_FLOW_FULL || frame->frame.size);
	assert(stop != PTB_FLOW_INPUT || (io->in == io->in_end && !io->last));
	assert(stop != PTB_FLOW_DONE || (io->in == io->in_end && io->last));
	assert(stop != PTB_FLOW_BUDGET || io->budget <= 0);
	read_counts(items, frame, room);
	items->overrun = MAX(items->overrun, -io->budget);

	asks = stop == PTB_FLOW_DONE || (manner->forgets && items->nr_runs % 7 == 6);
	while (asks && ptb_flow_has_counts(flow)) {
		ptb_flow_tell_counts(flow, &frame->frame, room);
		read_counts(items, frame, room);
	}
	items->nr_runs++;
	free(frame);
	return stop;
}

static enum ptb_flow_stop run_once(struct driver *driver, struct ptb_flow *flow,
				   struct ptb_flow_io *io, u64 *chunk)
{
	struct items *items = &driver->items;
	u64 reads = items->nr_reads;
	enum ptb_flow_stop stop;

	io->out = chunk;
	io->budget = driver->manner->budget ?: LONG_MAX;
	if (driver->manner->forgets && items->nr_runs % 3 == 2)
		ptb_flow_forget(flow, driver->subject->segment.context, driver->position,
				driver->position + 1 + items->nr_runs % 5000);
	stop = io->paths ? run_for_paths(driver, flow, io) : ptb_flow_run(flow, io);

	assert(io->out >= chunk && io->out <= io->out_end && io->in <= io->in_end);
	assert(stop != PTB_FLOW_FULL || io->out > chunk || driver->subject->config.kinds);
	assert(stop != PTB_FLOW_INPUT || (io->in == io->in_end && !io->last));
	assert(stop != PTB_FLOW_DONE || (io->in == io->in_end && io->last));
	assert(stop != PTB_FLOW_BUDGET || io->budget <= 0);
	assert(stop != PTB_FLOW_CODE || driver->manner->later);

	read_records(driver, chunk, io->out, io->chunk_time);
	assert(ptb_flow_position(flow) == driver->position);
	assert(ptb_flow_time(flow) >= driver->time);
	assert(ptb_flow_stats(flow)->branches == driver->branches);

	items->nr_runs++;
	items->overrun = MAX(items->overrun, -io->budget);
	items->most_records = MAX(items->most_records, (size_t)(io->out - chunk));
	items->most_reads = MAX(items->most_reads, items->nr_reads - reads);
	return stop;
}

static bool has_enough(const struct driver *driver)
{
	size_t limit = driver->manner->max_items;

	return limit && (driver->items.count > limit || driver->items.nr_runs > 16 * limit);
}

struct items drive(const struct subject *subject, const struct manner *manner)
{
	struct driver driver = { .subject = subject, .manner = manner };
	size_t size = manner->memory ?: DEFAULT_MEMORY, room = manner->room ?: DEFAULT_ROOM;
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ptb_flow_config config = subject->config;
	enum ptb_flow_stop stop = PTB_FLOW_INPUT;
	u64 *chunk = malloc(room * sizeof(*chunk));
	struct ptb_flow_io io = { .out_end = chunk + room };
	struct ptb_flow *flow;
	size_t given = 0;
	u8 *piece = NULL;

	assert(memory != MAP_FAILED && chunk);
	config.read_code = read_code;
	config.owner = &driver;
	config.counts = manner->counts;
	flow = ptb_flow_init(memory, size, &config);
	ptb_flow_begin(flow, &subject->segment);
	io.paths = manner->paths && !config.kinds;
	io.chunk_time = ptb_flow_time(flow);

	while (stop != PTB_FLOW_DONE && !has_enough(&driver)) {
		if (stop == PTB_FLOW_INPUT) {
			size_t count = MIN(manner->cut ?: U64_MAX, subject->trace_size - given);

			/* A copy, so that the sanitizer sees any read beyond it. */
			free(piece);
			piece = malloc(count);
			assert(piece);
			io.in = memcpy(piece, subject->trace + given, count);
			io.in_end = piece + count;
			given += count;
			io.last = given == subject->trace_size;
		}
		if (manner->scouts) {
			flow->scouts.wait = INT_MIN;
			flow->scouts.pause = INT_MAX;
		}
		stop = manner->counts ? count_once(&driver, flow, &io) :
					run_once(&driver, flow, &io, chunk);
	}

	driver.items.complete = stop == PTB_FLOW_DONE;
	driver.items.stats = *ptb_flow_stats(flow);
	assert(driver.items.stats.cache_bytes <= size);
	munmap(memory, size);
	forget_paths(&driver);
	free(driver.paths);
	free(piece);
	free(chunk);
	return driver.items;
}

static void print_item(FILE *out, const struct item *item)
{
	static const char *const kinds[] = { "jcc", "jmp",  "call", "ret",   "syscall", "sysret",
					     "int", "iret", "far",  "async", "begin",	"end" };
	static const char *const events[] = { "high", "at",	  "by",	   "run",  "skip",
					      "time", "overflow", "error", "lost", "mode",
					      "tsx",  "ptwrite",  "stop",  "cbr",  "mwait",
					      "pwre", "exstop",	  "pwrx" };
	static const char *const faults[] = { "no-code", "bad-packet", "bad-insn", "mismatch",
					      "endless" };
	static const char *const transactions[] = { "begin", "commit", "abort" };

	if (item->kind != PTB_EVENT) {
		fprintf(out, "%llx %llx %s", item->from, item->value, kinds[item->kind]);
		return;
	}
	fputs(events[item->event], out);
	if (item->event == PTB_EVENT_CAUSE)
		fprintf(out, " %s", kinds[item->detail]);
	else if (item->event == PTB_EVENT_ERROR)
		fprintf(out, " %s", faults[item->detail]);
	else if (item->event == PTB_EVENT_TSX)
		fprintf(out, " %s", transactions[item->detail]);
	else if (item->detail)
		fprintf(out, "%u", item->detail);
	if (item->value)
		fprintf(out, item->event == PTB_EVENT_MODE ? " %llu" : " %llx", item->value);
}

char *items_text(const struct item *list, size_t count)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	for (size_t i = 0; i < count; i++) {
		fputs(i ? "; " : "", out);
		print_item(out, &list[i]);
	}
	fclose(out);
	return text;
}

static void print_around(const struct items *items, size_t index)
{
	size_t first = index > 4 ? index - 4 : 0;
	char *text = items_text(items->list + first, MIN(items->count - first, 8));

	fprintf(stderr, "# from item %zu of %zu: %s\n", first, items->count, text);
	free(text);
}

static bool same_item(const struct item *a, const struct item *b)
{
	return a->from == b->from && a->value == b->value && a->kind == b->kind &&
	       a->event == b->event && a->detail == b->detail;
}

bool items_agree(const struct items *a, const struct items *b)
{
	size_t same = 0;

	while (same < MIN(a->count, b->count) && same_item(&a->list[same], &b->list[same]))
		same++;
	if ((same == a->count && (same == b->count || !a->complete)) ||
	    (same == b->count && !b->complete))
		return true;
	print_around(a, same);
	print_around(b, same);
	return false;
}

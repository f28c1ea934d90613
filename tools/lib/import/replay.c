// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Decoding the queues, merged with the events.  Each step takes whatever is
 * earliest: an event, or one chunk's worth of a queue.  So frames come out in
 * order of their start, and a queue is decoded with the maps of its own time.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "align.h"
#include "decode/record.h"
#include "images.h"
#include "queues.h"
#include "replay.h"
#include "stream/writer.h"

#define MIN_CACHE (1 << 20)
#define MAX_CACHE (32 << 20)
#define CACHE_PER_BYTE 16 /* of packets */
#define BUDGET (1L << 28)
/* Paths are faster to write than records, but the writer has to remember those of each lane. */
#define DICTIONARIES GENMASK_ULL(15, 0)

/* How many events ahead to look for one that ends a chunk, and for a map that is needed. */
#define DEADLINE_REACH 64
#define MAP_REACH 1024

struct replay {
	struct import *import;
	struct tasks tasks;
	struct lane *lanes;
	size_t nr_lanes;
	size_t next_event;
	u64 now;    /* of the last frame */
	u64 latest; /* that any lane has reached */
	u64 done;
	u64 total;
	size_t carried; /* bytes of blobs */
	u64 gaps;
	u64 late_switches;
	u32 dictionaries; /* that lanes have */
	u64 events[PTB_MAX_FRAME / sizeof(u64)];
};

static const struct ptb_mapping *find_map(struct lane *lane, u64 address)
{
	const struct ptb_mapping *map = ptb_mappings_find(&lane->space->maps, address);

	return map ?: ptb_mappings_find(&lane->replay->tasks.kernel.maps, address);
}

static u64 turn_end(const struct lane *lane)
{
	const struct queue *queue = lane->queue;

	return lane->turn + 1 < queue->turns.count ? queue->turns.at[lane->turn + 1].from : U64_MAX;
}

/* Code that runs before it is mapped shows that the trace's time is lagging. */
static bool wait_for_map(struct lane *lane, u64 address)
{
	const struct import *import = lane->import;
	size_t first = lane->replay->next_event;

	for (size_t i = first; i < MIN(import->events.count, first + MAP_REACH); i++) {
		const struct event *event = &import->events.at[i];

		if (event->time >= turn_end(lane))
			break;
		if (event->type == EVENT_MAP && event->pid == lane->space->pid &&
		    event->map->start <= address && address < event->map->end) {
			lane->reached = event->time;
			return true;
		}
	}
	return false;
}

static enum ptb_code_answer read_code(void *owner, u64 address, struct ptb_code *code)
{
	struct lane *lane = owner;
	const struct ptb_mapping *map = find_map(lane, address);
	struct image *image;
	u64 offset;

	if (!map)
		return wait_for_map(lane, address) ? PTB_CODE_LATER : PTB_CODE_MISSING;
	image = map->source;
	ptb_import_find_image(lane->import, image);
	offset = address - map->start + map->offset;
	if (offset >= image->file.size)
		return PTB_CODE_MISSING;
	/* The copy has to be written before the chunk. */
	if (image->carry) {
		lane->to_carry = image;
		return PTB_CODE_LATER;
	}
	code->bytes = image->file.data + offset;
	code->size = MIN(image->file.size - offset, map->end - address);
	return PTB_CODE_FOUND;
}

static int carry(struct replay *replay, struct image *image)
{
	struct import *import = replay->import;
	char id[PTB_BLOB_ID_SIZE];
	struct ptb_blob blob = { PTB_BLOB_IMAGE, id, image->file.data, image->file.size };

	image->carry = false;
	ptb_import_hex_id(&image->build_id, id);
	if (!*id)
		blob.name = image->path;
	if (blob.size > PTB_MAX_BLOB_BYTES - replay->carried) {
		ptb_warn(&import->config, "the recording has no room for a copy of %s",
			 image->path);
		return 0;
	}
	replay->carried += blob.size;
	return ptb_writer_add_blob(replay->tasks.writer, &blob, import->error);
}

static void add_range(struct ptb_flow_segment *segment, u64 first, u64 size)
{
	if (segment->nr_filters == PTB_MAX_RANGES)
		return;
	segment->filters[segment->nr_filters].first = first;
	segment->filters[segment->nr_filters++].last = first + size - 1;
}

static void place_filters(struct lane *lane)
{
	const struct import *import = lane->import;

	lane->segment.nr_filters = 0;
	for (unsigned int i = 0; i < import->nr_filters; i++) {
		const struct filter *filter = &import->filters[i];

		if (!filter->path) {
			add_range(&lane->segment, filter->start, filter->size);
			continue;
		}
		array_for_each(map, &lane->space->maps) {
			const struct image *image = map->source;
			u64 first = MAX(filter->start, map->offset);
			u64 end = MIN(filter->start + filter->size,
				      map->offset + (map->end - map->start));

			if (first < end && !strcmp(image->path, filter->path)) {
				add_range(&lane->segment, map->start + (first - map->offset),
					  end - first);
				break;
			}
		}
	}
}

static struct task *task_of_turn(struct lane *lane, size_t turn)
{
	const struct queue *queue = lane->queue;
	const struct piece *piece = &queue->pieces.at[lane->piece];

	if (piece->tid != PTB_NO_ID)
		return ptb_tasks_thread(&lane->replay->tasks, piece->pid, piece->tid);
	if (queue->turns.count)
		return ptb_tasks_thread(&lane->replay->tasks, queue->turns.at[turn].pid,
					queue->turns.at[turn].tid);
	return ptb_tasks_thread(&lane->replay->tasks, queue->pid, queue->tid);
}

/* Gives the decoder the code of the thread that is running, and the lane's time. */
static int prepare_decoder(struct lane *lane)
{
	struct task *task = task_of_turn(lane, MAX(lane->turn, lane->owner));
	struct ptb_flow_segment *segment = &lane->segment;
	struct import *import = lane->import;
	struct tasks *tasks = &lane->replay->tasks;
	bool changed;

	lane->space = task ? ptb_tasks_space(tasks, task->pid) : NULL;
	if (!lane->space)
		return ptb_fail_memory(import->error);
	if (!lane->space->context || lane->space->context < tasks->first_context)
		lane->space->context = ++tasks->contexts;

	changed = segment->context != lane->space->context;
	if (changed)
		place_filters(lane);
	segment->context = lane->space->context;
	segment->clock.earliest = lane->time;
	segment->clock.latest = import->timing == TIMING_PACKETS ? U64_MAX : lane->time;
	if (!lane->synchronised)
		ptb_flow_begin(lane->flow, segment);
	else if (changed || ptb_flow_time(lane->flow) < lane->time)
		ptb_flow_switch(lane->flow, segment);
	lane->synchronised = true;
	return 0;
}

/* A new name counts, since a chunk has the name that its thread had when it began. */
static bool changes_process(const struct event *event)
{
	return event->type == EVENT_MAP || event->type == EVENT_NAME || event->type == EVENT_EXEC;
}

/* The next time at which the lane's thread or its code may change. */
static u64 find_deadline(const struct lane *lane)
{
	const struct import *import = lane->import;
	size_t first = lane->replay->next_event;
	u64 deadline = turn_end(lane);

	for (size_t i = first; i < import->events.count; i++) {
		const struct event *event = &import->events.at[i];

		if (event->time >= deadline)
			break;
		if (i == first + DEADLINE_REACH || event->type == EVENT_POKE ||
		    (changes_process(event) && event->pid == lane->space->pid))
			return event->time;
	}
	return deadline;
}

/* A chunk with all the events of the lane's, and perhaps not its branches or times. */
static const struct ptb_chunk *events_of(struct lane *lane)
{
	const struct ptb_path_chunk *chunk = (const void *)lane->chunk;
	struct ptb_chunk *events = (void *)lane->replay->events;
	__u64 *out = events->records;

	if (chunk->frame.type == PTB_FRAME_CHUNK)
		return lane->chunk;
	for (const u32 *step = chunk->steps, *end = ptb_steps_end(chunk); step < end; step++) {
		if (!ptb_is_short_step(*step))
			*out++ = ptb_load64(step++);
	}
	*events = (struct ptb_chunk){ .frame = { (u8 *)out - (u8 *)events, PTB_FRAME_CHUNK } };
	return events;
}

static void count_missing(struct lane *lane)
{
	struct ptb_chunk_cursor cursor;
	struct ptb_entry entry;

	ptb_chunk_begin(&cursor, events_of(lane), &entry);
	while (ptb_chunk_next(&cursor, &entry)) {
		const struct ptb_mapping *map;
		struct image *image;

		if (entry.kind != PTB_EVENT || entry.event != PTB_EVENT_ERROR ||
		    entry.detail != PTB_FAULT_NO_CODE)
			continue;
		map = find_map(lane, entry.to);
		image = map ? map->source : NULL;
		if (image)
			image->gaps++;
		else
			lane->import->unmapped_gaps++;
	}
}

static bool is_empty(const struct ptb_chunk *chunk)
{
	for (size_t i = 0; i < ptb_chunk_records(chunk); i++)
		if (PTB_RECORD_KIND(chunk->records[i]) != PTB_EVENT ||
		    PTB_RECORD_TYPE(chunk->records[i]) != PTB_EVENT_TIME)
			return false;
	return true;
}

static int write_chunk(struct lane *lane, struct task *task)
{
	struct replay *replay = lane->replay;
	struct ptb_chunk *chunk = lane->chunk;

	if (!task)
		return ptb_fail_memory(replay->import->error);
	if (!chunk->branches && is_empty(events_of(lane)))
		return 0;
	chunk->pid = task->pid;
	chunk->tid = task->tid;
	/* Each CPU has an idle thread of its own, and they all have id 0. */
	chunk->sequence = task->tid > 0 ? task->sequence++ : 0;
	return ptb_writer_add(replay->tasks.writer, &chunk->frame, replay->import->error);
}

/* Writes the lane's chunk as far as it belongs to one thread.  The rest waits for its time. */
static int deliver(struct lane *lane)
{
	struct task *task = task_of_turn(lane, lane->owner);
	struct ptb_chunk *chunk = lane->chunk, whole = *chunk;
	struct ptb_chunk_cursor cut;
	int err;

	lane->holding = lane->aligned && ptb_import_cut_at_switch(lane, &cut);
	err = write_chunk(lane, task);
	if (lane->holding)
		ptb_import_keep_rest(chunk, &whole, &cut);
	lane->time = lane->holding ? chunk->frame.time : lane->reached;
	return err;
}

static void start_chunk(struct lane *lane, size_t records)
{
	*lane->chunk = (struct ptb_chunk){
		.frame = { sizeof(struct ptb_chunk) + records * sizeof(u64), PTB_FRAME_CHUNK,
			   lane->queue->cpu, lane->time },
	};
}

/* Makes the lane's chunk, having written the paths that it needs. */
static int fill_chunk(struct lane *lane, struct ptb_flow_io *io, enum ptb_flow_stop *stop)
{
	struct ptb_frame *frame = &lane->chunk->frame;
	size_t room = PTB_MAX_FRAME;
	int err;

	/* With coarse times, only the records tell of a switch: see it before user code follows. */
	if (lane->aligned && !lane->import->header.time_resolution)
		room = sizeof(*lane->chunk) + 2 * PTB_FLOW_MIN_ROOM * sizeof(u64);
	for (;;) {
		*stop = ptb_flow_fill(lane->flow, io, frame, room);
		frame->cpu = lane->queue->cpu;
		if (frame->type != PTB_FRAME_PATHS)
			break;
		err = ptb_writer_add(lane->replay->tasks.writer, frame, lane->import->error);
		if (err)
			return err;
	}
	lane->chunk->flags = 0;
	if (!frame->size)
		start_chunk(lane, 0);
	return 0;
}

static u64 count_gaps(const struct ptb_flow_stats *stats)
{
	return stats->errors + stats->overflows + stats->guests;
}

static int decode(struct lane *lane)
{
	const struct queue *queue = lane->queue;
	const struct piece *piece = &queue->pieces.at[lane->piece];
	const struct ptb_flow_stats *stats = ptb_flow_stats(lane->flow), before = *stats;
	struct import *import = lane->import;
	struct ptb_flow_io io = {
		.in = piece->packets.data + lane->taken,
		.in_end = piece->packets.data + piece->packets.size,
		.last = lane->piece + 1 == queue->pieces.count || piece[1].gap,
		.paths = lane->dictionary,
		.chunk_time = lane->time,
		.budget = BUDGET,
	};
	enum ptb_flow_stop stop;
	int err;

	err = prepare_decoder(lane);
	if (err)
		return err;
	/* A piece that is a thread's whole turn starts with the time, which its chunks need. */
	if (import->timing == TIMING_PACKETS)
		io.deadline =
			import->by_pieces && !lane->taken ? lane->time + 1 : find_deadline(lane);
	if (io.deadline == U64_MAX)
		io.deadline = 0;
	err = fill_chunk(lane, &io, &stop);
	if (err)
		return err;
	lane->replay->gaps += count_gaps(stats) - count_gaps(&before);
	if (stats->errors != before.errors)
		count_missing(lane);

	lane->replay->done += io.in - piece->packets.data - lane->taken;
	lane->taken = io.in - piece->packets.data;
	lane->piece_done = stop == PTB_FLOW_INPUT || stop == PTB_FLOW_DONE;
	lane->reached = MAX(MAX(lane->reached, lane->time), ptb_flow_time(lane->flow));
	if (lane->to_carry)
		err = carry(lane->replay, lane->to_carry);
	lane->to_carry = NULL;
	return err ?: deliver(lane);
}

static u64 time_of(const struct import *import, u64 tsc)
{
	return import->clock.mult ? ptb_perf_time_from_tsc(&import->clock, tsc) : tsc;
}

/* A loss on a CPU concerns every thread. */
static int write_loss(struct lane *lane, enum ptb_loss loss)
{
	const struct queue *queue = lane->queue;
	bool shared = queue->cpu != PTB_NO_CPU;

	start_chunk(lane, 1);
	lane->chunk->records[0] = ptb_event_record(PTB_EVENT_LOST, loss, 0);
	lane->replay->gaps += ptb_chunk_count_gaps(lane->chunk);
	return write_chunk(lane, ptb_tasks_thread(&lane->replay->tasks, queue->pid,
						  shared ? PTB_NO_ID : queue->tid));
}

static int enter_piece(struct lane *lane, size_t index)
{
	const struct piece *piece = &lane->queue->pieces.at[index];
	const struct import *import = lane->import;
	int err = piece->gap ? write_loss(lane, piece->loss) : 0;
	u64 tsc = piece->gap ? ptb_import_first_tsc(piece->packets, lane->queue->reference) : 0;

	lane->piece = index;
	lane->taken = 0;
	lane->piece_done = false;
	lane->synchronised &= !piece->gap;
	if (import->timing == TIMING_PIECES)
		lane->time = MAX(lane->time, piece->time);
	else if (tsc)
		lane->time = MAX(lane->time, time_of(import, tsc));
	return err;
}

static size_t queue_size(const struct queue *queue)
{
	size_t size = 0;

	array_for_each(piece, &queue->pieces)
		size += piece->packets.size;
	return size;
}

static int open_lane(struct lane *lane)
{
	struct import *import = lane->import;
	struct ptb_flow_config config = import->decoder;
	u64 tsc = lane->queue->first_tsc;
	size_t size = MIN_CACHE;
	void *memory;
	u32 unused;

	while (size < MAX_CACHE && size / CACHE_PER_BYTE < queue_size(lane->queue))
		size *= 2;
	memory = mmap(NULL, size + PTB_MAX_FRAME, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return ptb_fail_memory(import->error);
	lane->memory_size = size + PTB_MAX_FRAME;
	lane->chunk = memory;
	config.read_code = read_code;
	config.owner = lane;
	config.skip_guests = true;
	/* Only records can be cut at a switch. */
	unused = lane->aligned ? 0 : DICTIONARIES & ~lane->replay->dictionaries;
	config.dictionary = unused ? __fls(unused) : 0;
	lane->dictionary = unused & BIT(config.dictionary);
	lane->replay->dictionaries |= lane->dictionary;
	lane->flow = ptb_flow_init(memory + PTB_MAX_FRAME, size, &config);
	lane->segment.clock = (struct ptb_flow_clock){
		.base_tsc = tsc,
		.base_time = time_of(import, tsc),
		.mult = import->clock.mult ?: 1,
		.shift = import->clock.shift,
	};
	return enter_piece(lane, 0);
}

static void close_lane(struct lane *lane)
{
	if (lane->chunk)
		munmap(lane->chunk, lane->memory_size);
	lane->replay->dictionaries &= ~lane->dictionary;
	lane->dictionary = 0;
	lane->chunk = NULL;
	lane->finished = true;
}

static void follow_turns(struct lane *lane)
{
	size_t first = lane->turn;

	while (lane->turn + 1 < lane->queue->turns.count && turn_end(lane) <= lane->time)
		lane->turn++;
	/* Threads change in the kernel.  If user code is running, the time has come too late. */
	if (lane->turn != first && lane->synchronised && !lane->aligned &&
	    ptb_flow_ip(lane->flow) && ptb_flow_ip(lane->flow) < KERNEL_START)
		lane->replay->late_switches++;
}

static int step(struct lane *lane)
{
	const struct queue *queue = lane->queue;

	if (!lane->chunk)
		return open_lane(lane);
	if (lane->holding)
		return deliver(lane);
	if (lane->piece_done && lane->piece + 1 < queue->pieces.count)
		return enter_piece(lane, lane->piece + 1);
	if (lane->piece_done) {
		close_lane(lane);
		return 0;
	}

	follow_turns(lane);
	if (!lane->aligned || !lane->synchronised)
		lane->owner = lane->turn;
	/* The thread may still be running on another CPU, whose chunks have to come first. */
	if (!lane->aligned && queue->turns.count &&
	    lane->time < queue->turns.at[lane->turn].start) {
		lane->time = queue->turns.at[lane->turn].start;
		return 0;
	}
	return decode(lane);
}

static struct lane *earliest_lane(struct replay *replay)
{
	struct lane *earliest = NULL;

	for (struct lane *lane = replay->lanes; lane != replay->lanes + replay->nr_lanes; lane++)
		if (!lane->finished && (!earliest || lane->time < earliest->time))
			earliest = lane;
	return earliest;
}

static int apply_events(struct replay *replay, u64 until)
{
	struct import *import = replay->import;
	int err = 0;

	for (; !err && replay->next_event < import->events.count; replay->next_event++) {
		const struct event *event = &import->events.at[replay->next_event];

		if (event->time > until)
			break;
		replay->now =
			MAX(replay->now, event->time == U64_MAX ? replay->latest : event->time);
		err = ptb_tasks_apply(&replay->tasks, event, replay->now);
	}
	return err;
}

static int run(struct replay *replay)
{
	const struct ptb_import_config *config = &replay->import->config;

	for (struct lane *lane; (lane = earliest_lane(replay));) {
		int err = apply_events(replay, lane->time);

		replay->now = lane->time;
		err = err ?: step(lane);
		if (err)
			return err;
		replay->latest = MAX(replay->latest, lane->time);
		if (config->progress)
			config->progress(config->owner, replay->done, replay->total);
	}
	return apply_events(replay, U64_MAX);
}

static void add_lane(struct replay *replay, const struct queue *queue)
{
	struct lane *lane = &replay->lanes[replay->nr_lanes++];
	struct import *import = replay->import;

	lane->replay = replay;
	lane->import = import;
	lane->queue = queue;
	lane->aligned = import->switch_address && queue->turns.count;
	if (import->timing == TIMING_PIECES)
		lane->time = queue->pieces.at->time;
	else if (queue->first_tsc)
		lane->time = time_of(import, queue->first_tsc);
	replay->total += queue_size(queue);
}

/* What has no time of its own is put at the start of the rest. */
static void find_start(struct replay *replay)
{
	struct lane *end = replay->lanes + replay->nr_lanes;
	u64 start = U64_MAX;

	array_for_each(event, &replay->import->events)
		start = MIN(start, event->time ?: U64_MAX);
	for (struct lane *lane = replay->lanes; lane != end; lane++)
		start = MIN(start, lane->time ?: U64_MAX);
	replay->now = start == U64_MAX ? 0 : start;
	replay->import->header.frame.time = replay->now;
	for (struct lane *lane = replay->lanes; lane != end; lane++)
		lane->time = MAX(lane->time, replay->now);
}

static int open_output(struct replay *replay)
{
	struct import *import = replay->import;
	struct ptb_blob kallsyms = { PTB_BLOB_KALLSYMS, "", import->kallsyms.data,
				     import->kallsyms.size };

	replay->tasks.writer =
		ptb_writer_open(import->config.output, &import->header,
				import->config.flags & PTB_IMPORT_COMPRESS, import->error);
	if (!replay->tasks.writer)
		return -import->error->code;
	replay->carried = kallsyms.size;
	return kallsyms.size ? ptb_writer_add_blob(replay->tasks.writer, &kallsyms, import->error) :
			       0;
}

int64_t ptb_import_replay(struct import *import)
{
	struct replay *replay = ptb_arena_alloc(&import->arena, sizeof(*replay));
	struct lane *lanes = ptb_arena_alloc(&import->arena, import->queues.count * sizeof(*lanes));
	int err;

	if (!replay || !lanes)
		return ptb_fail_memory(import->error);
	replay->import = import;
	replay->lanes = lanes;
	array_for_each(queue, &import->queues)
		if (queue->pieces.count)
			add_lane(replay, queue);
	find_start(replay);

	err = ptb_tasks_init(&replay->tasks, import) ?: open_output(replay);
	err = err ?: run(replay);
	err = err ?: ptb_writer_finish(replay->tasks.writer, import->error);
	if (replay->late_switches)
		ptb_warn(
			&import->config,
			"the trace's time is too coarse for %llu of its context switches: some branches after those went to the thread before",
			replay->late_switches);
	for (size_t i = 0; i < replay->nr_lanes; i++)
		close_lane(&lanes[i]);
	ptb_writer_free(replay->tasks.writer);
	ptb_tasks_exit(&replay->tasks);
	return err ?: (int64_t)replay->gaps;
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Frames from the decoder: chunks in either form, and the paths that the compact one names. */
#include "state.h"

static_assert(PTB_RUN_MAX_RECORDS + 2 <= PTB_WINDOW_MAX_RECORDS, "no path is longer");
static_assert(PTB_WINDOW_MAX_RECORDS <= PTB_MAX_PATH_RECORDS, "readers would refuse a path");
static_assert(PTB_WINDOW_MAX_RECORDS + 2 * PTB_COPY_BATCH <= PTB_FLOW_MIN_ROOM,
	      "a path might not fit a frame");

/* Completes a path chunk whose stamps end at @end, and leaves @io->out after it. */
static void close_steps(const struct ptb_flow *flow, struct ptb_flow_io *io,
			struct ptb_path_chunk *chunk, const u64 *end)
{
	if ((io->steps - chunk->steps) % 2)
		*io->steps++ = PTB_STEP_PAD;
	chunk->dictionary = flow->config.dictionary;
	chunk->generation = flow->cache.generation;
	chunk->nr_stamps = end - io->stamps;
	chunk->reserved = 0;
	memmove(io->out, io->stamps, chunk->nr_stamps * sizeof(u64));
	io->out += chunk->nr_stamps;
}

static enum ptb_flow_stop fill_chunk(struct ptb_flow *flow, struct ptb_flow_io *io,
				     struct ptb_chunk *chunk, size_t room)
{
	struct ptb_path_chunk *compact = (struct ptb_path_chunk *)chunk;
	u64 branches = flow->stats.branches;
	enum ptb_flow_stop stop;
	long nr_records;

	io->paths &= !flow->config.kinds;
	io->out = io->paths ? (void *)compact->steps : chunk->records;
	io->out_end = (void *)chunk + room;
	io->first_step = compact->steps;
	io->stamps = io->out_end;
	nr_records = io->out_end - io->out;
	chunk->address = ptb_flow_position(flow);
	stop = ptb_flow_run(flow, io);
	nr_records -= io->out_end - io->out;

	chunk->branches = flow->stats.branches - branches;
	if (io->paths) {
		compact->nr_records = nr_records;
		close_steps(flow, io, compact, (void *)chunk + room);
	}
	chunk->frame = (struct ptb_frame){
		.size = nr_records ? (void *)io->out - (void *)chunk : 0,
		.type = io->paths ? PTB_FRAME_PATH_CHUNK : PTB_FRAME_CHUNK,
		.time = io->chunk_time,
	};
	return stop;
}

static u32 nr_told(const struct ptb_flow *flow)
{
	return flow->dictionary.generation == flow->cache.generation ? flow->dictionary.nr_told : 0;
}

/* Returns the frame's size. */
static size_t tell_paths(struct ptb_flow *flow, struct ptb_paths *frame, size_t room)
{
	const struct ptb_cache *cache = &flow->cache;
	u64 *out = frame->words, *end = (void *)frame + room;
	u32 first = nr_told(flow), number;

	for (number = first; number < cache->nr_runs; number++) {
		const struct ptb_cached_run *run = &cache->runs[number];

		if (end - out <= ptb_copy_room(run->nr_records))
			break;
		*out++ = ptb_run_start(run) | run->nr_records;
		out = ptb_copy_words(out, ptb_run_words(cache, run)->records, run->nr_records);
	}
	frame->frame = (struct ptb_frame){
		.size = (void *)out - (void *)frame,
		.type = PTB_FRAME_PATHS,
		.time = flow->dictionary.waiting.time,
	};
	frame->dictionary = flow->config.dictionary;
	frame->count = number - first;
	frame->generation = cache->generation;
	frame->first = first;
	frame->reserved = 0;
	if (number == cache->nr_runs)
		flow->scouts.nr_untold = 0;
	flow->dictionary.nr_told = number;
	flow->dictionary.generation = cache->generation;
	return frame->frame.size;
}

/* Only a run flushes the cache, so the paths of a chunk that waits stay as they are. */
enum ptb_flow_stop ptb_flow_fill(struct ptb_flow *flow, struct ptb_flow_io *io,
				 struct ptb_frame *frame, size_t room)
{
	struct ptb_dictionary_state *dictionary = &flow->dictionary;

	if (flow->config.counts)
		return ptb_counting_fill(flow, io, (struct ptb_counts *)frame, room);
	if (!dictionary->waiting.size) {
		enum ptb_flow_stop stop = fill_chunk(flow, io, (struct ptb_chunk *)frame, room);

		if (!io->paths || !frame->size || nr_told(flow) == flow->cache.nr_runs)
			return stop;
		memcpy(dictionary->bytes, frame, frame->size);
		/* Any other reason to stop comes up again with the next run. */
		dictionary->ends_segment = stop == PTB_FLOW_DONE;
	}

	if (nr_told(flow) < flow->cache.nr_runs) {
		io->budget -= tell_paths(flow, (struct ptb_paths *)frame, room) / sizeof(u64);
		return PTB_FLOW_FULL;
	}
	memcpy((void *)frame, dictionary->bytes, dictionary->waiting.size);
	dictionary->waiting.size = 0;
	return dictionary->ends_segment ? PTB_FLOW_DONE : PTB_FLOW_FULL;
}

size_t ptb_flow_room_needed(const struct ptb_flow *flow)
{
	size_t least = sizeof(struct ptb_path_chunk) + PTB_FLOW_MIN_ROOM * sizeof(u64);

	return flow->dictionary.waiting.size > least ? flow->dictionary.waiting.size : least;
}

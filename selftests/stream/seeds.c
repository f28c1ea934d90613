// SPDX-License-Identifier: GPL-2.0
/* seeds FOLDER: writes small recordings with every type of frame, for the fuzzer to start from. */
#include <fcntl.h>

#include "sample.h"
#include "stream/writer.h"

static int write_seed(const char *path, unsigned int flags)
{
	struct ptb_writer *writer = ptb_writer_open(path, &sample_header, flags, NULL);
	struct ptb_blob blob = { PTB_BLOB_IMAGE, "00", "data", 4 };
	struct ptb_thread thread = { .frame = { sizeof(thread), PTB_FRAME_THREAD, 0, 0 } };
	struct ptb_snapshot snapshot = { .frame = { sizeof(snapshot), PTB_FRAME_SNAPSHOT, 0, 9 } };
	struct ptb_map *map = calloc(1, sizeof(*map) + 8);
	int ret;

	if (!writer || !map)
		abort();
	*map = (struct ptb_map){ .frame = { sizeof(*map) + 8, PTB_FRAME_MAP, 0, 0 },
				 .build_id_size = 1 };
	ptb_writer_add_blob(writer, &blob, NULL);
	ptb_writer_add(writer, &thread.frame, NULL);
	ptb_writer_add(writer, &map->frame, NULL);
	for (int i = 0; i < 6; i++) {
		struct ptb_chunk *chunk = chunk_new(i % 3, i % 2, i, i);

		for (int turn = 0; turn < 3 * i; turn++)
			chunk_add_jump(chunk, 1 + turn % 2);
		chunk_add_jump(chunk, 1);
		chunk_add_time(chunk, i + 3);
		chunk_add(chunk, ptb_event_record(i, 0, 1));
		chunk_add(chunk, ptb_branch_record(2 * i, 1, 2));
		ptb_writer_add(writer, &chunk->frame, NULL);
	}
	ptb_writer_add(writer, &snapshot.frame, NULL);
	ptb_writer_begin_appendix(writer, NULL);
	ptb_writer_add_blob(writer, &blob, NULL);
	ret = ptb_writer_finish(writer, NULL);
	ptb_writer_free(writer);
	free(map);
	return ret;
}

/* As a reader of the device gets it after PTB_IOC_PATHS. */
static int write_paths_seed(const char *path)
{
	const u64 words[] = { 0x1000 << 16 | 2, ptb_branch_record(PTB_JCC, 1, 0x2000),
			      ptb_branch_record(PTB_RET, 2, 0x1000) };
	/* The last two words are a stamp. */
	const u32 steps[] = { PTB_STEP_PATH, PTB_EVENT, 0, PTB_STEP_PATH, 5 << 16 | 1, 0 };
	struct ptb_paths paths = { { sizeof(paths) + sizeof(words), PTB_FRAME_PATHS, 0, 0 },
				   .count = 1 };
	struct ptb_path_chunk chunk = { { sizeof(chunk) + sizeof(steps), PTB_FRAME_PATH_CHUNK, 0,
					  0 },
					.sequence = 1,
					.nr_records = 6,
					.nr_stamps = 1 };
	struct ptb_header header = sample_header;
	struct sample sample = { .fd = creat(path, 0600) };

	header.version = 2;
	sample_put(&sample, &header, sizeof(header));
	for (int i = 0; i < 2; i++) {
		sample_put(&sample, &paths, sizeof(paths));
		sample_put(&sample, words, sizeof(words));
		sample_put(&sample, &chunk, sizeof(chunk));
		sample_put(&sample, steps, sizeof(steps));
	}
	return close(sample.fd);
}

static int write_counts_seed(const char *path)
{
	const struct ptb_count list[] = {
		{ 0x1005, 0x1000, 7, .length = 5, .kind = PTB_JMP },
		{ .count = 1, .kind = PTB_EVENT, .event = PTB_EVENT_ERROR }
	};
	struct ptb_counts counts = { { sizeof(counts) + sizeof(list), PTB_FRAME_COUNTS, 0, 0 },
				     1,
				     1 };
	struct ptb_map map = { { sizeof(map) + 8, PTB_FRAME_MAP, 0, 0 },
			       .pid = 1,
			       .address = 0x1000,
			       .size = 0x1000 };
	struct ptb_header header = sample_header;
	struct sample sample = { .fd = creat(path, 0600) };

	header.flags = PTB_COUNT;
	sample_put(&sample, &header, sizeof(header));
	sample_put(&sample, &map, sizeof(map));
	sample_put(&sample, "/bin/sh", 8);
	sample_put(&sample, &counts, sizeof(counts));
	sample_put(&sample, list, sizeof(list));
	return close(sample.fd);
}

int main(int argc, char **argv)
{
	return argc != 2 || chdir(argv[1]) || write_paths_seed("paths") ||
	       write_counts_seed("counts") || write_seed("packed", 0) ||
	       write_seed("packed.zst", 0) || write_seed("simple", PTB_WRITE_SIMPLE) ||
	       write_seed("simple.zst", PTB_WRITE_SIMPLE);
}

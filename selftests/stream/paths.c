// SPDX-License-Identifier: GPL-2.0
/* The decoders' paths, as the UAPI header describes them: flushed, lost, joined late and malformed. */
#include <kselftest_harness.h>
#include <ptb/paths.h>

#include "sample.h"

#define PATH(number) ((number) << 4 | PTB_STEP_PATH)
#define STAMP(index, value) ((u64)(value) << 16 | (index))
#define TIME(value) ptb_event_record(PTB_EVENT_TIME, 0, value)
#define JUMP(target) ptb_branch_record(PTB_JMP, 2, target)
#define LOST ptb_event_record(PTB_EVENT_LOST, PTB_LOSS_PATHS, 0)

static struct sample new_stream(void)
{
	struct ptb_header header = sample_header;
	struct sample sample = sample_new();

	header.version = 2;
	sample_put(&sample, &header, sizeof(header));
	return sample;
}

/* @count paths of @length jumps each.  The targets count up from @target. */
static void put_paths(const struct sample *sample, u16 dictionary, u32 generation, u32 first,
		      u16 count, u16 length, u64 target)
{
	static u64 buffer[PTB_MAX_FRAME / sizeof(u64)];
	struct ptb_paths *paths = (void *)buffer;
	u64 *word = paths->words;

	for (int i = 0; i < count; i++) {
		*word++ = 0x1000 << 16 | length;
		for (int j = 0; j < length; j++)
			*word++ = JUMP(target++);
	}
	*paths = (struct ptb_paths){ { (void *)word - (void *)paths, PTB_FRAME_PATHS, 0, 0 },
				     dictionary,
				     count,
				     generation,
				     first,
				     0 };
	sample_put_frame(sample, &paths->frame);
}

static void put_steps(const struct sample *sample, u16 dictionary, u32 generation, u16 nr_records,
		      const u32 *steps, size_t size, const u64 *stamps, u32 nr_stamps)
{
	struct ptb_path_chunk chunk = {
		.frame = { sizeof(chunk) + size + size % 8 + nr_stamps * sizeof(u64),
			   PTB_FRAME_PATH_CHUNK, 0, 100 },
		.tid = 7,
		.address = 0x1000,
		.dictionary = dictionary,
		.nr_records = nr_records,
		.generation = generation,
		.nr_stamps = nr_stamps,
	};

	sample_put(sample, &chunk, sizeof(chunk));
	sample_put(sample, steps, size);
	sample_put(sample, &(u32){ PTB_STEP_PAD }, size % 8);
	while (nr_stamps--)
		sample_put(sample, stamps + nr_stamps, sizeof(u64));
}

#define PUT_CHUNK(sample, dictionary, generation, nr_records, ...)                    \
	put_steps(sample, dictionary, generation, nr_records, (u32[]){ __VA_ARGS__ }, \
		  sizeof((u32[]){ __VA_ARGS__ }), NULL, 0)

/* Whether the records of all chunks, one after the other, are those. */
static bool holds(const char *path, const u64 *records, size_t size)
{
	struct ptb_reader *reader = ptb_reader_open(path, NULL);
	bool same = ptb_reader_header(reader)->version == PTB_FORMAT_VERSION;
	const struct ptb_frame *frame;
	size_t done = 0;
	int ret = -1;

	while (same && (ret = ptb_reader_next_frame(reader, &frame, NULL)) > 0) {
		const struct ptb_chunk *chunk = (const struct ptb_chunk *)frame;
		size_t more = frame->size - sizeof(*chunk);

		same = frame->type == PTB_FRAME_CHUNK && chunk->tid == 7 && more <= size - done &&
		       !memcmp(chunk->records, (const void *)records + done, more);
		done += more;
	}
	ptb_reader_close(reader);
	return same && !ret && done == size;
}

/* The same goes for a recording that a writer makes of the stream's frames. */
static bool expands_to(const struct sample *sample, const u64 *records, size_t size)
{
	size_t end = sample_size(sample), at = sizeof(struct ptb_header);
	const void *stream = mmap(NULL, end, PROT_READ, MAP_SHARED, sample->fd, 0);
	struct sample packed = sample_new();
	struct ptb_writer *writer = ptb_writer_open(packed.path, &sample_header, 0, NULL);

	for (; at < end; at += ptb_load32(stream + at))
		ptb_writer_add(writer, stream + at, NULL);
	ptb_writer_finish(writer, NULL);
	ptb_writer_free(writer);
	return holds(sample->path, records, size) && holds(packed.path, records, size);
}

#define EXPANDS_TO(sample, ...) \
	expands_to(sample, (u64[]){ __VA_ARGS__ }, sizeof((u64[]){ __VA_ARGS__ }))

TEST(every_kind_of_step)
{
	const u64 literal = TIME(1ULL << 40), far = JUMP(1ULL << 30);
	const u32 steps[] = { PATH(1),	     PATH(0), PTB_STEP_PAD, literal,
			      literal >> 32, far,     far >> 32,    PATH(1) };
	const u64 stamps[] = { STAMP(0, 1), STAMP(1, 3), STAMP(3, 7),
			       STAMP(5, 8), STAMP(5, 9), STAMP(8, 20) };
	struct sample sample = new_stream();

	put_paths(&sample, 0, 5, 0, 2, 2, 10);
	put_steps(&sample, 0, 5, 14, steps, sizeof(steps), stamps, ARRAY_SIZE(stamps));
	EXPECT_TRUE(EXPANDS_TO(&sample, TIME(1), JUMP(12), JUMP(13), TIME(3), JUMP(10), JUMP(11),
			       TIME(7), literal, TIME(8), TIME(9), far, JUMP(12), JUMP(13),
			       TIME(20)));
}

TEST(a_stamp_beyond_48_bits)
{
	const u64 stamps[] = { STAMP(1 | PTB_STAMP_HIGH, 2), STAMP(1, 3) };
	struct sample sample = new_stream();

	put_paths(&sample, 0, 5, 0, 2, 1, 10);
	put_steps(&sample, 0, 5, 4, (u32[]){ PATH(0), PATH(1) }, 2 * sizeof(u32), stamps, 2);
	EXPECT_TRUE(EXPANDS_TO(&sample, JUMP(10), ptb_event_record(PTB_EVENT_HIGH, 0, 2), TIME(3),
			       JUMP(11)));
}

/* Each path returns to one place, so their ranks there have every size.  Then all come again. */
TEST(a_hundred_thousand_paths_from_one_position)
{
	enum {
		EACH = 2000,
		CHUNKS = 50
	};
	u64 *records = calloc(2 * CHUNKS * EACH, 2 * sizeof(u64)), *next = records;
	struct sample sample = new_stream();

	for (u64 round = 0; round < 2 * CHUNKS; round++) {
		const u64 *first = next;

		for (u64 i = 0; i < EACH; i++) {
			*next++ = JUMP(0x2000 + round % CHUNKS * EACH + i);
			*next++ = JUMP(0x1000);
		}
		put_steps(&sample, 0, 0, 2 * EACH, (const u32 *)first, 2 * EACH * sizeof(u64), NULL,
			  0);
	}
	EXPECT_TRUE(expands_to(&sample, records, (next - records) * sizeof(u64)));
	free(records);
}

TEST(each_decoder_has_its_own_numbers_until_its_own_flush)
{
	struct sample sample = new_stream();

	put_paths(&sample, 0, 1, 0, 1, 1, 10);
	put_paths(&sample, 300, 1, 0, 1, 1, 20);
	put_paths(&sample, 0, 1, 1, 1, 1, 11);
	PUT_CHUNK(&sample, 0, 1, 2, PATH(0), PATH(1));
	PUT_CHUNK(&sample, 300, 1, 1, PATH(0));
	put_paths(&sample, 0, 2, 0, 1, 1, 30);
	PUT_CHUNK(&sample, 0, 2, 1, PATH(0));
	PUT_CHUNK(&sample, 300, 1, 1, PATH(0));
	EXPECT_TRUE(EXPANDS_TO(&sample, JUMP(10), JUMP(11), JUMP(20), JUMP(30), JUMP(20)));
}

TEST(a_chunk_without_its_paths_is_a_gap)
{
	struct sample sample = new_stream();

	/* The reader has joined late. */
	put_paths(&sample, 0, 1, 9, 1, 1, 10);
	PUT_CHUNK(&sample, 0, 1, 1, PATH(0));
	/* Path 1 is lost, so what calls itself 2 is of no use. */
	put_paths(&sample, 0, 2, 0, 1, 1, 20);
	put_paths(&sample, 0, 2, 2, 1, 1, 22);
	PUT_CHUNK(&sample, 0, 2, 1, PATH(0));
	PUT_CHUNK(&sample, 0, 2, 2, PATH(0), PATH(1));
	/* The frame that tells of a flush is lost. */
	put_paths(&sample, 0, 3, 1, 1, 1, 31);
	PUT_CHUNK(&sample, 0, 3, 1, PATH(0));
	put_paths(&sample, 0, 4, 0, 1, 1, 40);
	PUT_CHUNK(&sample, 0, 4, 1, PATH(0));
	EXPECT_TRUE(EXPANDS_TO(&sample, LOST, JUMP(20), LOST, LOST, JUMP(40)));
}

/* Kept, the paths of these flushes would take 32 MiB. */
TEST(flushed_paths_are_freed_and_the_others_stay)
{
	struct sample sample = new_stream();
	const struct ptb_frame *frame;
	struct ptb_reader *reader;

	put_paths(&sample, 0, 0, 0, 1, 1, 9);
	put_paths(&sample, 1, 0, 0, 1, 1, 10);
	PUT_CHUNK(&sample, 1, 0, 1, PATH(0));
	for (u32 generation = 1; generation <= 512; generation++)
		put_paths(&sample, 0, generation, 0, 125, 64, 0);
	put_paths(&sample, 0, 512, 125, 1, 1, 20);
	PUT_CHUNK(&sample, 0, 512, 1, PATH(125));
	PUT_CHUNK(&sample, 1, 0, 1, PATH(0));
	EXPECT_TRUE(EXPANDS_TO(&sample, JUMP(10), JUMP(20), JUMP(10)));

	reader = ptb_reader_open(sample.path, NULL);
	while (ptb_reader_next_lazy(reader, &frame, NULL) > 0)
		EXPECT_GT(20 << 20, __sanitizer_get_current_allocated_bytes());
	ptb_reader_close(reader);
}

/*
 * The writer remembers what it made of a step.  Here steps come again from the same position
 * and from others, across the decoder's flushes, and with enough new ones to fill the file's paths.
 */
TEST(steps_that_come_again_are_written_as_they_were)
{
	u64 *records = calloc(150 * 8000, sizeof(u64)), *next = records, first_target = 0;
	struct sample sample = new_stream();
	static u32 steps[16000];

	srandom(1);
	for (u32 round = 0; round < 150; round++) {
		u64 *start = next;
		u32 *step = steps;

		if (round % 10 == 0) {
			first_target = 10 + round % 4;
			put_paths(&sample, 0, round / 10, 0, 4, 2, first_target);
		}
		while (next - start < 7998) {
			u32 number = random() % 4;

			if (random() % 4) {
				*next = JUMP(random() % 4 ? (u64)random() : number);
				step = mempcpy(step, next++, sizeof(u64));
			} else {
				*step++ = PATH(number);
				*next++ = JUMP(first_target + 2 * number);
				*next++ = JUMP(first_target + 2 * number + 1);
			}
		}
		put_steps(&sample, 0, round / 10, next - start, steps, (step - steps) * sizeof(u32),
			  NULL, 0);
	}
	EXPECT_TRUE(expands_to(&sample, records, (next - records) * sizeof(u64)));
	free(records);
}

static int first_result(const struct sample *sample)
{
	struct ptb_reader *reader = ptb_reader_open(sample->path, NULL);
	const struct ptb_frame *frame;
	int ret = ptb_reader_next_frame(reader, &frame, NULL);

	ptb_reader_close(reader);
	return ret;
}

TEST(malformed_paths_are_refused)
{
	const u16 claimed[] = { 3, 5, MAX_RECORDS + 1 };
	struct sample sample;

	for (size_t i = 0; i < ARRAY_SIZE(claimed); i++) {
		sample = new_stream();
		put_paths(&sample, 0, 0, 0, 1, 2, 10);
		PUT_CHUNK(&sample, 0, 0, claimed[i], PATH(0), PATH(0));
		EXPECT_EQ(-EBADMSG, first_result(&sample));
	}
	sample = new_stream();
	put_paths(&sample, 0, 0, 0, 1, PTB_MAX_PATH_RECORDS + 1, 10);
	EXPECT_EQ(-EBADMSG, first_result(&sample));

	sample = new_stream();
	PUT_CHUNK(&sample, 0, 0, 1, PTB_STEP_PAD, PTB_JMP);
	EXPECT_EQ(-EBADMSG, first_result(&sample));
}

/* Both ways that the frames can go. */
static bool is_refused(const struct sample *sample)
{
	size_t end = sample_size(sample), at = sizeof(struct ptb_header);
	const void *stream = mmap(NULL, end, PROT_READ, MAP_SHARED, sample->fd, 0);
	struct ptb_writer *writer = ptb_writer_open("/dev/null", &sample_header, 0, NULL);
	int ret = 0;

	for (; at < end && !ret; at += ptb_load32(stream + at))
		ret = ptb_writer_add(writer, stream + at, NULL);
	ptb_writer_free(writer);
	return ret == -EBADMSG && first_result(sample) == -EBADMSG;
}

TEST(malformed_stamps_are_refused)
{
	/* Out of order, within a record, and beyond the steps. */
	static const u64 wrong[][2] = { { STAMP(1, 1), STAMP(0, 2) },
					{ STAMP(0, 1), STAMP(2, 2) },
					{ STAMP(0, 1), STAMP(5, 2) } };
	const u32 steps[] = { PATH(0), JUMP(5), 0, PATH(0) };
	struct sample sample;

	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
		sample = new_stream();
		put_paths(&sample, 0, 0, 0, 1, 1, 10);
		put_steps(&sample, 0, 0, 5, steps, sizeof(steps), wrong[i], 2);
		EXPECT_TRUE(is_refused(&sample));
	}
	sample = new_stream();
	sample_put(&sample,
		   &(struct ptb_path_chunk){
			   { sizeof(struct ptb_path_chunk), PTB_FRAME_PATH_CHUNK, 0, 0 },
			   .nr_records = 1,
			   .nr_stamps = 1 },
		   sizeof(struct ptb_path_chunk));
	EXPECT_TRUE(is_refused(&sample));
}

TEST_HARNESS_MAIN

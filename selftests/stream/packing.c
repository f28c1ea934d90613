// SPDX-License-Identifier: GPL-2.0
/* Format 2: it keeps every bit, notices every flipped one, is small, and is read only in part. */
#include <fcntl.h>
#include <kselftest_harness.h>
#include <sys/param.h>

#include "sample.h"
#include "stream/packing.h"
#include "stream/writer.h"

/* A script makes the same frame for the same number, or NULL after the last. */

static u64 random64(void)
{
	return (u64)random() << 42 ^ (u64)random() << 21 ^ random();
}

/* A walk through 64 places with two ways out of each, which mostly takes the first. */
static const struct ptb_frame *walk(unsigned int number, unsigned int records)
{
	u64 time = 1000000ULL * number;
	struct ptb_chunk *chunk = chunk_new(number % 4, 1 + number / 8 % 3, number, time);
	unsigned int place = 0;

	srandom(number + 1);
	for (unsigned int i = 1; i <= records; i++) {
		if (i % 40) {
			place = (place * 5 + 1 + (random() % 8 ? 0 : 16)) % 64;
			chunk_add(chunk, ptb_branch_record(place % 4, place, 0x1000 + 64 * place));
		} else {
			chunk_add_time(chunk, time + 100 * i);
		}
	}
	return &chunk->frame;
}

static const struct ptb_frame *long_walk(unsigned int number)
{
	return number < 600 ? walk(number, 8000) : NULL;
}

static const struct ptb_frame *short_walk(unsigned int number)
{
	return number < 6 ? walk(number, 100) : NULL;
}

/* Any bits at all, in records and in headers. */
static const struct ptb_frame *noise(unsigned int number)
{
	static struct ptb_thread thread;
	struct ptb_chunk *chunk;
	size_t count;

	srandom(number + 1);
	if (number % 3 == 2) {
		thread = (struct ptb_thread){
			.frame = { sizeof(thread), PTB_FRAME_THREAD, random() % 8, random64() },
			.pid = random64(),
			.tid = random64(),
			.change = random(),
		};
		snprintf(thread.name, sizeof(thread.name), "%lx", random());
		return &thread.frame;
	}
	chunk = chunk_new(random() % 8, random64(), random64(), random64());
	chunk->address = random64() >> random() % 64;
	chunk->flags = random();
	for (count = number % 10 ? (size_t)random() % 50 : MAX_RECORDS; count; count--) {
		u64 record = random64() >> random() % 64;

		chunk_add(chunk,
			  random() % 2 ? record : ptb_event_record(random() % 12, 0, record));
	}
	return number < 100 ? &chunk->frame : NULL;
}

/* One place with so many ways out that their ranks take every size, each taken twice. */
static const struct ptb_frame *fan(unsigned int number)
{
	struct ptb_chunk *chunk = chunk_new(0, 1, number, number);

	for (u64 i = 0; i < 4000; i++) {
		chunk_add(chunk, ptb_branch_record(PTB_RET, 1, 0x2000 + number % 3 * 4000 + i));
		chunk_add(chunk, ptb_branch_record(PTB_RET, 1, 0x1000));
	}
	return number < 6 ? &chunk->frame : NULL;
}

/* No branch is taken twice, and there are more than the dictionary holds. */
static const struct ptb_frame *straight_on(unsigned int number)
{
	struct ptb_chunk *chunk = chunk_new(0, 1, number, number);
	u64 position = chunk->address = 0x400000 + (u64)number * MAX_RECORDS * 200;

	srandom(number + 1);
	for (size_t i = 0; i < MAX_RECORDS; i++) {
		unsigned int length = random() % 100;

		position += length + random() % 100;
		chunk_add(chunk, ptb_branch_record(random() % 3, length, position));
	}
	return number < PTB_MAX_FILE_RECORDS / MAX_RECORDS + 4 ? &chunk->frame : NULL;
}

static struct sample write_script(const struct ptb_frame *frames(unsigned int), unsigned int flags)
{
	struct sample sample = sample_new();
	struct ptb_writer *writer = ptb_writer_open(sample.path, &sample_header, flags, NULL);
	const struct ptb_frame *frame;

	for (unsigned int i = 0; (frame = frames(i)); i++)
		ptb_writer_add(writer, frame, NULL);
	if (ptb_writer_finish(writer, NULL))
		abort();
	ptb_writer_free(writer);
	return sample;
}

enum verdict {
	WHOLE,
	INCOMPLETE, /* and it says so */
	WRONG,
};

/* Compares what is left of @reader with the frames from @first on. */
static enum verdict compare(struct ptb_reader *reader, const struct ptb_frame *frames(unsigned int),
			    unsigned int first)
{
	const struct ptb_frame *frame;
	int ret;

	while ((ret = ptb_reader_next_frame(reader, &frame, NULL)) > 0) {
		const struct ptb_frame *expected = frames(first++);

		if (!expected || frame->size != expected->size ||
		    memcmp(frame, expected, frame->size))
			return WRONG;
	}
	if (ret || ptb_reader_warning(reader))
		return INCOMPLETE;
	return frames(first) ? WRONG : WHOLE;
}

static enum verdict check(const struct sample *sample, const struct ptb_frame *frames(unsigned int))
{
	struct ptb_reader *reader = ptb_reader_open(sample->path, NULL);
	enum verdict verdict = INCOMPLETE;

	if (reader)
		verdict = compare(reader, frames, 0);
	if (verdict == WHOLE &&
	    memcmp(ptb_reader_header(reader), &sample_header, sizeof(sample_header)))
		verdict = WRONG;
	ptb_reader_close(reader);
	return verdict;
}

static struct sample copy_by_steps(const struct sample *from, unsigned int flags)
{
	struct ptb_reader *reader = ptb_reader_open(from->path, NULL);
	struct sample copy = sample_new();
	struct ptb_writer *writer = ptb_writer_open(copy.path, &sample_header, flags, NULL);
	const struct ptb_frame *frame;

	while (ptb_reader_next_lazy(reader, &frame, NULL) > 0)
		ptb_writer_add_steps(writer, frame, ptb_reader_steps(reader), NULL);
	ptb_writer_finish(writer, NULL);
	ptb_writer_free(writer);
	ptb_reader_close(reader);
	return copy;
}

TEST(frames_come_back_as_they_were)
{
	const struct ptb_frame *(*const scripts[])(unsigned int) = { short_walk, noise, fan,
								     straight_on };

	for (size_t i = 0; i < ARRAY_SIZE(scripts); i++) {
		struct sample sample = write_script(scripts[i], 0);
		struct sample packed = copy_by_steps(&sample, PTB_WRITE_COMPRESS);
		struct sample simple = copy_by_steps(&sample, PTB_WRITE_SIMPLE);

		EXPECT_EQ(WHOLE, check(&sample, scripts[i]));
		EXPECT_EQ(WHOLE, check(&packed, scripts[i]));
		EXPECT_EQ(WHOLE, check(&simple, scripts[i]));
	}
}

TEST(code_that_never_repeats_takes_under_5_bytes_a_branch)
{
	struct sample sample = write_script(straight_on, 0);

	EXPECT_GT(5 * (off_t)PTB_MAX_FILE_RECORDS, sample_size(&sample));
}

/* A client keeps what it knows of a path for as long as the generation lasts. */
TEST(an_id_keeps_its_meaning_within_a_generation)
{
	struct sample sample = write_script(straight_on, 0);
	struct ptb_reader *reader = ptb_reader_open(sample.path, NULL);
	u64 generation = 0, first_record = 0;
	const struct ptb_frame *frame;
	int generations = 0;

	while (ptb_reader_next_lazy(reader, &frame, NULL) > 0) {
		const struct ptb_steps *steps = ptb_reader_steps(reader);
		u64 record = steps->records[steps->paths[0].first];

		ASSERT_EQ(generation == steps->generation, first_record == record);
		ASSERT_EQ(((const struct ptb_chunk *)frame)->address,
			  steps->paths[steps->steps[0]].start);
		generations += generation != steps->generation;
		generation = steps->generation;
		first_record = record;
	}
	EXPECT_EQ(2, generations);
	ptb_reader_close(reader);
}

FIXTURE(packed){};

FIXTURE_VARIANT(packed)
{
	unsigned int flags;
};

FIXTURE_VARIANT_ADD(packed, plain){ 0 };
FIXTURE_VARIANT_ADD(packed, zstd){ PTB_WRITE_COMPRESS };

FIXTURE_SETUP(packed)
{
}

FIXTURE_TEARDOWN(packed)
{
}

static void flip(const struct sample *sample, off_t bit)
{
	u8 byte;

	if (pread(sample->fd, &byte, 1, bit / 8) != 1)
		abort();
	byte ^= 1 << bit % 8;
	if (pwrite(sample->fd, &byte, 1, bit / 8) != 1)
		abort();
}

/* Some bits of a compressed file, such as those of its signposts, mean nothing to a whole pass. */
TEST_F(packed, no_flipped_bit_gives_a_wrong_branch)
{
	struct sample sample = write_script(short_walk, variant->flags);

	for (off_t bit = 0; bit < 8 * sample_size(&sample); bit += bit < 512 ? 1 : 13) {
		enum verdict verdict;

		flip(&sample, bit);
		verdict = check(&sample, short_walk);
		ASSERT_TRUE(verdict == INCOMPLETE || (variant->flags && verdict == WHOLE));
		flip(&sample, bit);
	}
}

static size_t block_size(const u8 *block)
{
	struct ptb_file_block head;

	memcpy(&head, block, sizeof(head));
	return sizeof(head) + head.index_size + head.paths_size + head.steps_size;
}

TEST(a_missing_block_is_noticed)
{
	struct sample sample = write_script(noise, 0), shorter = sample_new();
	size_t size = sample_size(&sample), second = sizeof(struct ptb_header), third;
	const u8 *file = mmap(NULL, size, PROT_READ, MAP_SHARED, sample.fd, 0);

	second += block_size(file + second);
	third = second + block_size(file + second);
	sample_put(&shorter, file, second);
	sample_put(&shorter, file + third, size - third);
	EXPECT_EQ(INCOMPLETE, check(&shorter, noise));
}

/* As the kernel counts them, for this process. */
static u64 bytes_read(void)
{
	FILE *file = fopen("/proc/self/io", "r");
	u64 count;

	if (!file || fscanf(file, "rchar: %llu", &count) != 1)
		abort();
	fclose(file);
	return count;
}

static bool reaches(void *time, const struct ptb_chunk *chunk, uint64_t until)
{
	return until >= *(u64 *)time;
}

TEST_F(packed, a_late_time_is_found_without_reading_the_rest)
{
	struct sample sample = write_script(long_walk, variant->flags);
	struct ptb_reader *reader = ptb_reader_open(sample.path, NULL);
	u64 before = bytes_read(), time = 594800000;
	char command[64];
	FILE *pipe;

	/* That is the last time in chunk 594. */
	ptb_reader_filter(reader, reaches, &time);
	EXPECT_EQ(WHOLE, compare(reader, long_walk, 594));
	EXPECT_GT((u64)sample_size(&sample) / 4, bytes_read() - before);
	EXPECT_GT(600 * 8000 * 3 / 2, sample_size(&sample));

	time++;
	ASSERT_EQ(0, ptb_reader_rewind(reader, NULL));
	EXPECT_EQ(WHOLE, compare(reader, long_walk, 595));
	ptb_reader_close(reader);

	snprintf(command, sizeof(command), "zstd -c %s - < %s", variant->flags ? "-d" : "",
		 sample.path);
	pipe = popen(command, "r");
	reader = ptb_reader_open_fd(fileno(pipe), NULL);
	ptb_reader_filter(reader, reaches, &time);
	EXPECT_EQ(WHOLE, compare(reader, long_walk, 595));
	EXPECT_EQ(-ESPIPE, ptb_reader_rewind(reader, NULL));
	ptb_reader_close(reader);
	pclose(pipe);
}

TEST(a_filter_passes_over_a_reset)
{
	struct sample sample = write_script(straight_on, 0);
	struct ptb_reader *reader = ptb_reader_open(sample.path, NULL);
	u64 time = PTB_MAX_FILE_RECORDS / MAX_RECORDS + 2;

	ptb_reader_filter(reader, reaches, &time);
	EXPECT_EQ(WHOLE, compare(reader, straight_on, time));
	ptb_reader_close(reader);
}

/* Chunks 1, 3 and 4 leave their thread in another state. */
static const struct ptb_frame *changes(unsigned int number)
{
	const u64 records[] = {
		ptb_event_record(PTB_EVENT_MODE, 0, 64),
		ptb_event_record(PTB_EVENT_TSX, PTB_TSX_BEGIN, 0),
		ptb_event_record(PTB_EVENT_CBR, 0, 20),
		ptb_event_record(PTB_EVENT_MODE, 0, 32),
		ptb_event_record(PTB_EVENT_MODE, 0, 64),
	};
	struct ptb_chunk *chunk = chunk_new(0, 1, number, number);

	if (number == ARRAY_SIZE(records))
		return NULL;
	chunk_add(chunk, records[number]);
	return &chunk->frame;
}

TEST(a_change_of_state_matters_to_all_later_times)
{
	struct sample sample = write_script(changes, 0);
	struct ptb_reader *reader = ptb_reader_open(sample.path, NULL);
	const struct ptb_frame *frame;
	u64 time = 100, seen = 0;

	ptb_reader_filter(reader, reaches, &time);
	while (ptb_reader_next_frame(reader, &frame, NULL) > 0)
		seen |= BIT(frame->time);
	EXPECT_EQ(BIT(1) | BIT(3) | BIT(4), seen);
	ptb_reader_close(reader);
}

TEST(a_pipe_may_pause_anywhere)
{
	struct sample sample = write_script(short_walk, 0);
	struct ptb_reader *reader = NULL;
	const struct ptb_frame *frame;
	int ends[2], number = 0;
	u8 byte;

	ASSERT_EQ(0, pipe(ends));
	for (off_t at = 0; pread(sample.fd, &byte, 1, at) == 1; at++) {
		int ret = -EAGAIN;

		ASSERT_EQ(1, write(ends[1], &byte, 1));
		if (at == 100) {
			reader = ptb_reader_open_fd(ends[0], NULL);
			ptb_reader_set_timeout(reader, 0);
		}
		while (reader && (ret = ptb_reader_next_frame(reader, &frame, NULL)) > 0)
			ASSERT_EQ(0, memcmp(frame, short_walk(number++), frame->size));
		ASSERT_EQ(-EAGAIN, ret);
	}
	close(ends[1]);
	EXPECT_EQ(WHOLE, compare(reader, short_walk, number));
	EXPECT_EQ(6, number);
	ptb_reader_close(reader);
}

TEST_HARNESS_MAIN

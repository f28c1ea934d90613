// SPDX-License-Identifier: GPL-2.0
/* Entries: what each record means, and their order across CPUs. */
#include <kselftest_harness.h>

#include "sample.h"

#define BRANCH ptb_branch_record
#define EVENT ptb_event_record

static struct ptb_reader *finish(struct sample *sample)
{
	struct ptb_reader *reader;

	sample_put_frame(sample, &sample_end);
	reader = ptb_reader_open(sample->path, NULL);
	close(sample->fd);
	return reader;
}

TEST(every_kind_of_record)
{
	const u64 records[] = {
		BRANCH(PTB_JCC, 0x10, 0x2000),
		EVENT(PTB_EVENT_TIME, 0, 7),
		EVENT(PTB_EVENT_RUN, 0, 0x4000),
		BRANCH(PTB_CALL, 0xfff, 0xffffffff81000000),
		EVENT(PTB_EVENT_HIGH, 0, 0x00ff),
		BRANCH(PTB_RET, 1, 0x800000000010),
		EVENT(PTB_EVENT_AT, 0, 0x5004),
		EVENT(PTB_EVENT_HIGH, 0, 0xdead),
		EVENT(PTB_EVENT_PTWRITE, 8, 0xbeef00c0ffee),
		EVENT(PTB_EVENT_SKIP, 0, 0x6000),
		EVENT(PTB_EVENT_CAUSE, PTB_SYSCALL, 0),
		BRANCH(PTB_END, 3, 0),
		EVENT(PTB_EVENT_ERROR, PTB_FAULT_MISMATCH, 0x7000),
		BRANCH(PTB_BEGIN, 0, 0x8000),
		EVENT(63, 5, 42),
		BRANCH(PTB_END, 4, 0x9000),
		EVENT(PTB_EVENT_HIGH, 0, 1),
	};
	static const struct {
		u64 time, start, from, to;
		u8 kind, event, detail;
	} expected[] = {
		{ 100, 0x1000, 0x1010, 0x2000, PTB_JCC, 0, 0 },
		{ 107, 0x2000, 0x4fff, 0xffffffff81000000, PTB_CALL, 0, 0 },
		{ 107, 0xffffffff81000000, 0xffffffff81000001, 0x00ff800000000010, PTB_RET, 0, 0 },
		{ 107, 0, 0x5004, 0xdeadbeef00c0ffee, PTB_EVENT, PTB_EVENT_PTWRITE, 8 },
		{ 107, 0x6000, 0x6003, 0, PTB_END, 0, PTB_SYSCALL },
		{ 107, 0, 0, 0x7000, PTB_EVENT, PTB_EVENT_ERROR, PTB_FAULT_MISMATCH },
		{ 107, 0, 0, 0x8000, PTB_BEGIN, 0, 0 },
		{ 107, 0, 0, 42, PTB_EVENT, 63, 5 },
		{ 107, 0x8000, 0x8004, 0x9000, PTB_END, 0, PTB_END },
	};
	struct ptb_chunk *chunk = chunk_new(3, 9, 0, 100);
	struct sample sample = sample_with_header();
	struct ptb_reader *reader;
	struct ptb_entry entry;

	for (size_t i = 0; i < ARRAY_SIZE(records); i++)
		chunk_add(chunk, records[i]);
	sample_put_frame(&sample, &chunk->frame);
	reader = finish(&sample);

	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		ASSERT_EQ(1, ptb_reader_next(reader, &entry, NULL));
		EXPECT_EQ(expected[i].time, entry.time);
		EXPECT_EQ(expected[i].start, entry.start);
		EXPECT_EQ(expected[i].from, entry.from);
		EXPECT_EQ(expected[i].to, entry.to);
		EXPECT_EQ(expected[i].kind, entry.kind);
		EXPECT_EQ(expected[i].event, entry.event);
		EXPECT_EQ(expected[i].detail, entry.detail);
		EXPECT_TRUE(entry.cpu == 3 && entry.pid == 1 && entry.tid == 9);
	}
	EXPECT_EQ(0, ptb_reader_next(reader, &entry, NULL));
	EXPECT_EQ(0, ptb_reader_next(reader, &entry, NULL));
	ptb_reader_close(reader);
}

#define CPUS 7
#define THREADS 12

/* Threads that wander over CPUs.  Each branch's target counts the branches of its thread. */
struct machine {
	u64 cpu_free[CPUS], thread_free[THREADS];
	u64 cpu_entries[CPUS], thread_entries[THREADS];
	u32 sequence[THREADS];
	u64 common_start;
};

static void run_machine(struct machine *machine, const struct sample *sample, bool with_cpus)
{
	for (u64 now = 1; now < 20000; now += random() % 3) {
		int cpu = random() % CPUS, thread = random() % THREADS;
		struct ptb_chunk *chunk;
		u64 time = now;

		if (machine->cpu_free[cpu] > now || machine->thread_free[thread] > now)
			continue;
		chunk = chunk_new(with_cpus ? cpu : PTB_NO_CPU, thread,
				  machine->sequence[thread]++ - 50, now);
		for (int left = random() % 40; left; left--) {
			if (random() % 3 == 0)
				chunk_add_time(chunk, time += random() % 5);
			if (!machine->cpu_entries[cpu]++ && time > machine->common_start)
				machine->common_start = time;
			chunk_add_jump(chunk, machine->thread_entries[thread]++);
		}
		sample_put_frame(sample, &chunk->frame);
		machine->cpu_free[cpu] = time;
		machine->thread_free[thread] = time;
	}
}

TEST(a_gap_is_counted_wherever_it_lies_in_a_chunk)
{
	static const enum ptb_event gaps[] = { PTB_EVENT_OVERFLOW, PTB_EVENT_ERROR,
					       PTB_EVENT_LOST };
	const unsigned int size = 100;

	for (unsigned int place = 0; place <= size; place++) {
		struct ptb_chunk *chunk = chunk_new(0, 1, 0, 0);

		for (unsigned int i = 0; i < size; i++) {
			if (i == place)
				chunk_add(chunk,
					  ptb_event_record(gaps[i % ARRAY_SIZE(gaps)], 0, 0));
			else if (i % 5)
				/* Its length lies where an event has its type. */
				chunk_add(chunk,
					  ptb_branch_record(PTB_JCC, PTB_EVENT_ERROR, 0x1000));
			else
				chunk_add(chunk, ptb_event_record(PTB_EVENT_TIME, 0, i));
		}
		EXPECT_EQ(place < size, ptb_chunk_count_gaps(chunk));
	}
}

TEST(merged_in_time_and_thread_order)
{
	for (int seed = 1; seed <= 20; seed++) {
		struct sample sample = sample_with_header();
		u64 seen[THREADS] = {}, time = 0;
		struct machine machine = {};
		struct ptb_reader *reader;
		struct ptb_entry entry;

		srandom(seed);
		run_machine(&machine, &sample, seed % 4);
		reader = finish(&sample);
		while (ptb_reader_next(reader, &entry, NULL) > 0) {
			ASSERT_LE(time, entry.time);
			ASSERT_EQ(seen[entry.tid]++, entry.to);
			time = entry.time;
		}
		ASSERT_LT(1000, seen[0]);
		ASSERT_EQ(0, memcmp(seen, machine.thread_entries, sizeof(seen)));
		ptb_reader_close(reader);
	}
}

TEST(summary_of_a_file_leaves_the_reader_alone)
{
	struct sample sample = sample_with_header();
	uint64_t count, start, total = 0, read = 1;
	struct machine machine = {};
	struct ptb_reader *reader;
	struct ptb_entry entry;

	srandom(1);
	run_machine(&machine, &sample, true);
	reader = finish(&sample);
	ASSERT_EQ(1, ptb_reader_next(reader, &entry, NULL));
	for (int cpu = 0; cpu < CPUS; cpu++) {
		ASSERT_EQ(0, ptb_reader_entry_count(reader, cpu, &count, NULL));
		EXPECT_EQ(machine.cpu_entries[cpu], count);
		total += count;
	}
	ASSERT_EQ(0, ptb_reader_entry_count(reader, 1 << 20, &count, NULL));
	EXPECT_EQ(0, count);
	ASSERT_EQ(0, ptb_reader_common_start(reader, &start, NULL));
	EXPECT_EQ(machine.common_start, start);
	while (ptb_reader_next(reader, &entry, NULL) > 0)
		read++;
	EXPECT_EQ(total, read);
	ptb_reader_close(reader);
}

/* The first chunk's clock runs ahead of the second's, and the last two start together. */
TEST(thread_order_outranks_time)
{
	struct sample sample = sample_with_header();
	struct ptb_reader *reader;
	struct ptb_entry entry;
	struct ptb_chunk *chunk;

	chunk = chunk_new(0, 5, U32_MAX - 1, 10);
	chunk_add_jump(chunk, 0);
	chunk_add_time(chunk, 50);
	chunk_add_jump(chunk, 1);
	sample_put_frame(&sample, &chunk->frame);
	chunk = chunk_new(1, 5, U32_MAX - 1, 20);
	chunk_add_jump(chunk, 2);
	sample_put_frame(&sample, &chunk->frame);
	chunk = chunk_new(2, 5, 0, 60);
	chunk_add_jump(chunk, 4);
	sample_put_frame(&sample, &chunk->frame);
	chunk = chunk_new(3, 5, U32_MAX, 60);
	chunk_add_jump(chunk, 3);
	sample_put_frame(&sample, &chunk->frame);

	reader = finish(&sample);
	for (u64 i = 0; i < 5; i++) {
		ASSERT_EQ(1, ptb_reader_next(reader, &entry, NULL));
		EXPECT_EQ(i, entry.to);
	}
	ptb_reader_close(reader);
}

TEST(more_cpus_than_are_merged_lose_nothing)
{
	struct sample sample = sample_with_header();
	struct ptb_reader *reader;
	struct ptb_entry entry;
	int count = 0;

	for (int cpu = 0; cpu < 3000; cpu++) {
		struct ptb_chunk *chunk = chunk_new(cpu, cpu, 0, 1);

		chunk_add_time(chunk, 9);
		chunk_add_jump(chunk, 1);
		sample_put_frame(&sample, &chunk->frame);
	}
	reader = finish(&sample);
	while (ptb_reader_next(reader, &entry, NULL) > 0)
		count++;
	EXPECT_EQ(3000, count);
	ptb_reader_close(reader);
}

/* With one time for all, nothing but the CPUs says that a chunk can wait. */
TEST(memory_does_not_grow_with_the_file)
{
	size_t before = __sanitizer_get_current_allocated_bytes();
	struct sample sample = sample_with_header();
	struct ptb_reader *reader;
	struct ptb_entry entry;
	u64 count = 0;

	for (int i = 0; i < 400; i++) {
		struct ptb_chunk *chunk = chunk_new(i % 4, i, 0, 1);

		while (chunk->branches < MAX_RECORDS)
			chunk_add_jump(chunk, 1);
		sample_put_frame(&sample, &chunk->frame);
	}
	reader = finish(&sample);
	while (ptb_reader_next(reader, &entry, NULL) > 0) {
		if (count++ % 4096 == 0)
			ASSERT_GT(before + (1 << 20), __sanitizer_get_current_allocated_bytes());
	}
	EXPECT_EQ(400 * MAX_RECORDS, count);
	ptb_reader_close(reader);
}

TEST(entries_before_damage_come_first)
{
	struct ptb_chunk *chunk = chunk_new(0, 1, 0, 1);
	struct sample sample = sample_with_header();
	struct ptb_reader *reader;
	struct ptb_entry entry;
	struct ptb_error error;

	chunk_add_jump(chunk, 1);
	sample_put_frame(&sample, &chunk->frame);
	sample_put(&sample, &(struct ptb_frame){}, sizeof(struct ptb_frame));
	reader = finish(&sample);
	EXPECT_EQ(1, ptb_reader_next(reader, &entry, &error));
	EXPECT_EQ(-EBADMSG, ptb_reader_next(reader, &entry, &error));
	EXPECT_NE(NULL, strstr(error.text, "damaged at byte 112"));
	ptb_reader_close(reader);
}

TEST(a_pipe_times_out_in_mid_frame_and_goes_on)
{
	struct ptb_chunk *chunk = chunk_new(2, 1, 0, 33);
	struct ptb_reader *reader;
	struct ptb_entry entry;
	struct sample input;
	uint64_t count, start;
	int ends[2];

	ASSERT_EQ(0, pipe(ends));
	input.fd = ends[1];
	chunk_add_jump(chunk, 77);
	sample_put(&input, &sample_header, sizeof(sample_header));
	reader = ptb_reader_open_fd(ends[0], NULL);
	ASSERT_NE(NULL, reader);
	ptb_reader_set_timeout(reader, 0);
	for (u32 i = 0; i < chunk->frame.size; i++) {
		ASSERT_EQ(-EAGAIN, ptb_reader_next(reader, &entry, NULL));
		sample_put(&input, (char *)chunk + i, 1);
	}
	sample_put_frame(&input, &sample_end);
	close(ends[1]);

	ASSERT_EQ(1, ptb_reader_next(reader, &entry, NULL));
	EXPECT_EQ(77, entry.to);
	EXPECT_EQ(0, ptb_reader_next(reader, &entry, NULL));
	EXPECT_EQ(NULL, ptb_reader_warning(reader));
	EXPECT_EQ(0, ptb_reader_entry_count(reader, 2, &count, NULL));
	EXPECT_EQ(0, ptb_reader_common_start(reader, &start, NULL));
	EXPECT_TRUE(count == 1 && start == 33);
	ptb_reader_close(reader);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A block's three parts grow in buffers of their own, until it is taken. */
#include <stdlib.h>
#include <zlib.h>

#include "pack.h"
#include "rank.h"

static_assert(PTB_FULL_BLOCK + 2 * PTB_MAX_RECORDS * PTB_MAX_RECORD_DEFINITION +
			      PTB_MAX_TIMES_SIZE <
		      PTB_MAX_FILE_BLOCK,
	      "one more frame has to fit");

struct ptb_packer {
	struct ptb_ranker ranker;
	size_t definition_bytes; /* since the last reset */
	u8 *first_definition;	 /* of the chunk in hand */

	u32 header_checksum;
	struct ptb_file_block head;
	struct ptb_chunk_summary last_chunk;
	struct ptb_thread last_thread;
	u8 *index_end, *steps_end;
	u8 times[PTB_MAX_TIMES_SIZE];
	u8 front[PTB_MAX_FILE_BLOCK];
	u8 definitions[PTB_MAX_FILE_BLOCK];
	u8 steps[PTB_MAX_FILE_BLOCK];
};

/* Also makes @last a copy of @item. */
static u8 *put_changes(u8 *out, u8 tag, const void *item, void *last, size_t size)
{
	u8 *next = out + 1 + sizeof(u16);
	u16 changed = 0;

	for (size_t at = 0; at < size; at += sizeof(u32)) {
		s32 difference = ptb_load32(item + at) - ptb_load32(last + at);

		if (difference) {
			changed |= BIT(at / sizeof(u32));
			next = ptb_put_difference(next, difference);
		}
	}
	*out = tag;
	memcpy(out + 1, &changed, sizeof(changed));
	memcpy(last, item, size);
	return next;
}

static void begin_chunk(struct ptb_packer *packer, u64 address)
{
	ptb_rank_begin(&packer->ranker, address, packer->steps_end, packer->times);
	packer->first_definition = packer->ranker.definer.out;
}

/* @result is that of putting the chunk's steps. */
static int end_chunk(struct ptb_packer *packer, const struct ptb_chunk *head, int result)
{
	const struct ptb_ranker *ranker = &packer->ranker;
	struct ptb_chunk_summary summary;

	if (ranker->definer.out_of_memory) {
		packer->ranker.definer.out = packer->first_definition;
		result = -ENOMEM;
	}
	if (result)
		return result;
	memcpy(summary.head, head, sizeof(summary.head));
	summary.duration = ranker->lasting ? U64_MAX : (u64)ranker->times.latest;
	summary.ranks_size = ranker->out - packer->steps_end;
	summary.times_size = ranker->times.end - packer->times;
	packer->steps_end = mempcpy(ranker->out, packer->times, summary.times_size);
	packer->index_end = put_changes(packer->index_end, PTB_TAG_CHUNK, &summary,
					&packer->last_chunk, sizeof(summary));
	return 0;
}

int ptb_packer_add_decoded(struct ptb_packer *packer, const struct ptb_path_chunk *chunk,
			   const struct ptb_translator *translator)
{
	struct ptb_chunk head;

	if (!ptb_path_chunk_head(chunk, &head))
		return -ENOENT;
	begin_chunk(packer, head.address);
	return end_chunk(packer, &head, ptb_rank_decoded(&packer->ranker, chunk, translator));
}

static int put_chunk(struct ptb_packer *packer, const struct ptb_chunk *chunk,
		     const struct ptb_steps *steps)
{
	begin_chunk(packer, chunk->address);
	if (!steps)
		ptb_rank_records(&packer->ranker, chunk);
	return end_chunk(packer, chunk, steps ? ptb_rank_steps(&packer->ranker, steps) : 0);
}

int ptb_packer_add(struct ptb_packer *packer, const struct ptb_frame *frame,
		   const struct ptb_steps *steps)
{
	if (frame->type == PTB_FRAME_CHUNK)
		return put_chunk(packer, (const struct ptb_chunk *)frame, steps);
	if (frame->type == PTB_FRAME_THREAD && frame->size == sizeof(packer->last_thread))
		packer->index_end = put_changes(packer->index_end, PTB_TAG_THREAD, frame,
						&packer->last_thread, frame->size);
	else
		packer->index_end = mempcpy(packer->index_end, frame, frame->size);
	return 0;
}

/*
 * Whether the next chunk could pass a limit.  Each of its records may be in a new path, and
 * in a second one if it is first tried as a decoder's steps.
 */
static bool needs_reset(const struct ptb_packer *packer)
{
	const struct ptb_definer *definer = &packer->ranker.definer;

	return definer->nr_paths > PTB_MAX_FILE_PATHS - 2 * PTB_MAX_RECORDS ||
	       definer->nr_records > PTB_MAX_FILE_RECORDS - 2 * PTB_MAX_RECORDS ||
	       definer->junctions.used >= BIT(PTB_SPOT_BITS) - 2 * (PTB_MAX_RECORDS + 1) ||
	       packer->definition_bytes + (definer->out - packer->definitions) >
		       PTB_MAX_DEFINITION_BYTES - 2 * PTB_MAX_RECORD_DEFINITION * PTB_MAX_RECORDS;
}

size_t ptb_packer_size(const struct ptb_packer *packer)
{
	if (needs_reset(packer))
		return PTB_FULL_BLOCK;
	return (packer->index_end - packer->front - sizeof(packer->head)) +
	       (packer->ranker.definer.out - packer->definitions) +
	       (packer->steps_end - packer->steps);
}

static void begin_block(struct ptb_packer *packer, u32 number)
{
	packer->head = (struct ptb_file_block){ .magic = PTB_FILE_BLOCK_MAGIC, .number = number };
	packer->index_end = packer->front + sizeof(packer->head);
	packer->ranker.definer.out = packer->definitions;
	packer->steps_end = packer->steps;
	if (!needs_reset(packer))
		return;

	packer->head.flags = PTB_FILE_BLOCK_RESET;
	ptb_ranker_reset(&packer->ranker);
	packer->definition_bytes = 0;
}

struct ptb_packed ptb_packer_take(struct ptb_packer *packer)
{
	struct ptb_file_block head = packer->head;
	u8 *index = packer->front + sizeof(head);

	head.index_size = packer->index_end - index;
	head.paths_size = packer->ranker.definer.out - packer->definitions;
	head.steps_size = packer->steps_end - packer->steps;
	memcpy(packer->index_end, packer->definitions, head.paths_size);
	packer->definition_bytes += head.paths_size;
	head.front_checksum = crc32(0, index, head.index_size + head.paths_size);
	head.steps_checksum = crc32(0, packer->steps, head.steps_size);
	head.head_checksum = crc32(packer->header_checksum, (const u8 *)&head,
				   offsetof(struct ptb_file_block, head_checksum));
	memcpy(packer->front, &head, sizeof(head));

	begin_block(packer, head.number + 1);
	return (struct ptb_packed){ packer->front, sizeof(head) + head.index_size + head.paths_size,
				    packer->steps, head.steps_size };
}

struct ptb_packer *ptb_packer_new(const struct ptb_header *header)
{
	struct ptb_packer *packer = calloc(1, sizeof(*packer));

	if (!packer || !ptb_definer_init(&packer->ranker.definer)) {
		free(packer);
		return NULL;
	}
	packer->header_checksum = crc32(0, (const u8 *)header, sizeof(*header));
	begin_block(packer, 0);
	return packer;
}

void ptb_packer_free(struct ptb_packer *packer)
{
	if (!packer)
		return;
	ptb_ranker_exit(&packer->ranker);
	free(packer);
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <sys/param.h>

#include "base/array.h"
#include "base/error.h"
#include "decode/record.h"
#include "translate.h"

/* So many stale records are not worth a new generation, which costs every client its caches. */
#define MIN_STALE_RECORDS (1U << 20)

void ptb_translator_exit(struct ptb_translator *translator)
{
	for (size_t i = 0; i < translator->nr_numberings; i++)
		free(translator->numberings[i].aliases);
	free(translator->numberings);
	ptb_dictionary_exit(&translator->dictionary);
	free(translator->lazy);
	*translator = (struct ptb_translator){};
}

/* Moves the paths that are still in use to a new dictionary. */
static int drop_stale_paths(struct ptb_translator *translator)
{
	struct ptb_dictionary old = translator->dictionary;
	int id = 0;

	translator->dictionary = (struct ptb_dictionary){ .generation = old.generation + 1 };
	translator->nr_stale = 0;
	for (size_t i = 0; i < translator->nr_numberings; i++) {
		struct ptb_numbering *numbering = &translator->numberings[i];

		for (size_t number = 0; number < numbering->nr_aliases && id >= 0; number++) {
			struct ptb_alias *alias = &numbering->aliases[number];
			const struct ptb_path *path = &old.paths[alias->id];

			if (!alias->count)
				continue;
			id = ptb_dictionary_add(&translator->dictionary, path->start,
						old.records + path->first, path->count);
			alias->id = id;
		}
		if (id < 0)
			numbering->nr_aliases = 0;
	}
	ptb_dictionary_exit(&old);
	return MIN(id, 0);
}

static struct ptb_numbering *find_numbering(struct ptb_translator *translator, size_t number)
{
	if (!ptb_reserve(&translator->numberings, &translator->max_numberings, number + 1,
			 sizeof(*translator->numberings)))
		return NULL;
	while (translator->nr_numberings <= number)
		translator->numberings[translator->nr_numberings++] = (struct ptb_numbering){};
	return &translator->numberings[number];
}

static int start_numbering(struct ptb_translator *translator, struct ptb_numbering *numbering,
			   u32 generation)
{
	translator->nr_stale += numbering->nr_records;
	numbering->nr_records = 0;
	numbering->nr_aliases = 0;
	numbering->generation = generation;
	numbering->starts++;
	if (translator->nr_stale < MAX(MIN_STALE_RECORDS, translator->dictionary.nr_records / 2))
		return 0;
	return drop_stale_paths(translator);
}

/* @word is the path's first. */
static int add_path(struct ptb_translator *translator, struct ptb_numbering *numbering,
		    const u64 *word)
{
	struct ptb_dictionary *dictionary = &translator->dictionary;
	u32 count = PTB_PATH_COUNT(*word);
	int id = 0;

	if (dictionary->nr_paths == PTB_MAX_LIVE_PATHS ||
	    dictionary->nr_records + count > PTB_MAX_LIVE_RECORDS)
		return -E2BIG;
	for (u32 i = 1; i <= count; i++) {
		if (PTB_RECORD_KIND(word[i]) == PTB_EVENT &&
		    PTB_RECORD_TYPE(word[i]) != PTB_EVENT_CAUSE)
			return -EBADMSG;
	}
	if (count)
		id = ptb_dictionary_add(dictionary, PTB_RECORD_VALUE(*word), word + 1, count);
	if (id < 0)
		return id;
	numbering->aliases[numbering->nr_aliases++] = (struct ptb_alias){ count, id };
	numbering->nr_records += count;
	return 0;
}

static int take_paths(struct ptb_translator *translator, const struct ptb_paths *frame)
{
	const u64 *word = frame->words, *end = (const void *)frame + frame->frame.size;
	struct ptb_numbering *numbering;
	int ret = 0;

	if (frame->frame.size < sizeof(*frame) || frame->first > PTB_MAX_PATHS - frame->count)
		return -EBADMSG;
	numbering = find_numbering(translator, frame->dictionary);
	if (!numbering)
		return -ENOMEM;
	if (!frame->first)
		ret = start_numbering(translator, numbering, frame->generation);
	if (ret || frame->generation != numbering->generation ||
	    frame->first != numbering->nr_aliases)
		return ret;

	if (!ptb_reserve(&numbering->aliases, &numbering->max_aliases, frame->first + frame->count,
			 sizeof(*numbering->aliases)))
		return -ENOMEM;
	for (u32 i = 0; i < frame->count && !ret; i++) {
		if (word == end ||
		    PTB_PATH_COUNT(*word) > MIN(PTB_MAX_PATH_RECORDS, end - word - 1))
			return -EBADMSG;
		ret = add_path(translator, numbering, word);
		word += 1 + PTB_PATH_COUNT(*word);
	}
	return ret;
}

/* The chunk in hand. */
struct progress {
	const u32 *next;
	u32 *out;
	u64 *literals;
	u32 nr_literals;
	int left; /* records.  Each step gives at least one, so counting those keeps within room. */
	struct ptb_chunk_facts facts;
};

static __always_inline void take_literal(struct progress *progress, u64 record)
{
	progress->facts.has_gap |= ptb_is_gap(record);
	if (ptb_is_event(record, PTB_EVENT_HIGH))
		progress->facts.duration = U64_MAX;
	if (ptb_is_event(record, PTB_EVENT_TIME))
		progress->facts.duration =
			MAX(progress->facts.duration, (u64)PTB_RECORD_VALUE(record));
	progress->literals[progress->nr_literals] = record;
	*progress->out++ = PTB_STEP_LITERAL | progress->nr_literals++;
	progress->left--;
}

/* Takes the steps up to @end.  Returns -ENOENT if a path is missing. */
static __always_inline int take_some_steps(struct progress *progress, const u32 *end,
					   const struct ptb_alias *aliases, size_t nr_aliases)
{
	while (progress->next < end) {
		u32 step = *progress->next++;

		if (unlikely(PTB_RECORD_KIND(step) == PTB_STEP_PAD))
			continue;
		if (unlikely(progress->left <= 0))
			return -EBADMSG;
		if (likely(PTB_RECORD_KIND(step) == PTB_STEP_PATH)) {
			struct ptb_alias alias;

			if (unlikely(PTB_STEP_VALUE(step) >= nr_aliases))
				return -ENOENT;
			alias = aliases[PTB_STEP_VALUE(step)];
			if (unlikely(!alias.count))
				return -EBADMSG;
			*progress->out++ = alias.id;
			progress->left -= alias.count;
		} else if (progress->next != end) {
			take_literal(progress, step | (u64)*progress->next++ << 32);
		} else {
			return -EBADMSG;
		}
	}
	return progress->next == end ? 0 : -EBADMSG;
}

static int take_steps(struct ptb_translator *translator, const struct ptb_path_chunk *chunk,
		      const struct ptb_numbering *numbering)
{
	const struct ptb_alias *aliases = numbering ? numbering->aliases : NULL;
	const u64 *stamp = (const void *)chunk + chunk->frame.size;
	size_t nr_aliases = numbering ? numbering->nr_aliases : 0;
	struct ptb_lazy_chunk *lazy = translator->lazy;
	const u32 *end = ptb_steps_end(chunk);
	struct progress progress = {
		.next = chunk->steps,
		.out = lazy->steps,
		.literals = lazy->literals,
		.left = chunk->nr_records,
	};
	int ret;

	while (stamp-- != (const u64 *)end) {
		if (PTB_STAMP_INDEX(*stamp) > end - chunk->steps)
			return -EBADMSG;
		ret = take_some_steps(&progress, chunk->steps + PTB_STAMP_INDEX(*stamp), aliases,
				      nr_aliases);
		if (ret || progress.left <= 0)
			return ret ?: -EBADMSG;
		take_literal(&progress, ptb_event_record(*stamp & PTB_STAMP_HIGH ? PTB_EVENT_HIGH :
										   PTB_EVENT_TIME,
							 0, PTB_RECORD_VALUE(*stamp)));
	}
	ret = take_some_steps(&progress, end, aliases, nr_aliases);
	if (ret || progress.left)
		return ret ?: -EBADMSG;
	ptb_lazy_chunk_bind(lazy, progress.out - lazy->steps, progress.facts,
			    &translator->dictionary);
	return 0;
}

static void make_gap(struct ptb_translator *translator)
{
	struct ptb_lazy_chunk *lazy = translator->lazy;

	lazy->chunk.frame.size = sizeof(lazy->chunk) + sizeof(u64);
	lazy->chunk.branches = 0;
	lazy->steps[0] = PTB_STEP_LITERAL;
	lazy->literals[0] = ptb_event_record(PTB_EVENT_LOST, PTB_LOSS_PATHS, 0);
	ptb_lazy_chunk_bind(lazy, 1, (struct ptb_chunk_facts){ .has_gap = true },
			    &translator->dictionary);
}

bool ptb_path_chunk_head(const struct ptb_path_chunk *chunk, struct ptb_chunk *head)
{
	if (chunk->frame.size < sizeof(*chunk) || chunk->nr_records > PTB_MAX_RECORDS ||
	    chunk->branches > chunk->nr_records ||
	    chunk->nr_stamps > (chunk->frame.size - sizeof(*chunk)) / sizeof(u64))
		return false;
	memcpy(head, chunk, sizeof(*head));
	head->frame.type = PTB_FRAME_CHUNK;
	head->frame.size = sizeof(*head) + chunk->nr_records * sizeof(u64);
	return true;
}

static int take_chunk(struct ptb_translator *translator, const struct ptb_path_chunk *chunk)
{
	int ret;

	if (!translator->lazy)
		translator->lazy = malloc(sizeof(*translator->lazy));
	if (!translator->lazy)
		return -ENOMEM;
	if (!ptb_path_chunk_head(chunk, &translator->lazy->chunk))
		return -EBADMSG;
	ret = take_steps(translator, chunk, ptb_numbering_of(translator, chunk));
	if (ret == -ENOENT)
		make_gap(translator);
	return !ret || ret == -ENOENT ? 1 : ret;
}

int ptb_translate(struct ptb_translator *translator, const struct ptb_frame *frame,
		  const char *name, struct ptb_error *error)
{
	int ret = frame->type == PTB_FRAME_PATHS ? take_paths(translator, (const void *)frame) :
						   take_chunk(translator, (const void *)frame);

	if (ret == -EBADMSG)
		return ptb_fail(error, EBADMSG,
				"%s is damaged: the paths at time %llu are malformed", name,
				frame->time);
	if (ret == -E2BIG)
		return ptb_fail(
			error, E2BIG,
			"%s has over %u paths, or over %u records in them; use a smaller cache",
			name, PTB_MAX_LIVE_PATHS, PTB_MAX_LIVE_RECORDS);
	return ret < 0 ? ptb_fail_memory(error) : ret;
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <ptb/chunk.h>

#include "copies.h"
#include "decode/insn.h"

/* After so many branches that fit the file, the memory is taken to be a copy until it changes. */
#define BRANCHES_TO_CHECK 4096

static void remove_copy(struct ptb_copies *copies, struct ptb_copy *copy)
{
	ptb_object_put(copy->mapping.source);
	copies->count--;
	memmove(copy, copy + 1, (copies->at + copies->count - copy) * sizeof(*copy));
}

/* Where @file would lie if it reached from @start up to @end. */
static void add_copy(struct ptb_copies *copies, const struct ptb_mapping *file, u64 start, u64 end)
{
	struct ptb_object *object = file->source;

	if (copies->count == PTB_MAX_COPIES)
		remove_copy(copies, copies->at);
	object->users++;
	copies->at[copies->count++] = (struct ptb_copy){
		.mapping = { start, end, file->offset + (start - file->start), object },
		.to_check = BRANCHES_TO_CHECK,
	};
}

/* The latest that holds @address, or -1. */
static int find_copy(const struct ptb_copies *copies, u64 address)
{
	int i = copies->count;

	while (i-- &&
	       (address < copies->at[i].mapping.start || address >= copies->at[i].mapping.end))
		continue;
	return i;
}

static bool is_file(const struct ptb_mapping *mapping)
{
	return mapping && !ptb_object_is_anonymous(mapping->source);
}

/*
 * A program that had moved its code before the capture shows only what is left of the file's
 * mapping, as huge pages cannot cover its ends.  @address is the nearest one of @anonymous.
 */
static bool add_if_continued(struct ptb_copies *copies, const struct ptb_mapping *file,
			     const struct ptb_mapping *anonymous, u64 address)
{
	struct ptb_object *object;
	u64 own;

	if (!is_file(file) || !anonymous || is_file(anonymous) || find_copy(copies, address) >= 0)
		return false;
	object = file->source;
	ptb_object_load(object);
	if (!ptb_offset_to_address(&object->segments, file->offset + (address - file->start), &own))
		return false;
	add_copy(copies, file, anonymous->start, anonymous->end);
	return true;
}

bool ptb_copies_note_map(struct ptb_copies *copies, const struct ptb_mappings *maps,
			 const struct ptb_mapping *new)
{
	const struct ptb_mapping *before = ptb_mappings_find(maps, new->start - 1);
	const struct ptb_mapping *after = ptb_mappings_find(maps, new->end), *old;
	bool added = false;

	for (size_t i = copies->count; i--;) {
		struct ptb_copy *copy = &copies->at[i];

		if (copy->mapping.start >= new->end || copy->mapping.end <= new->start)
			continue;
		copy->to_check = BRANCHES_TO_CHECK;
		if (is_file(new) && new->start <= copy->mapping.start &&
		    copy->mapping.end <= new->end)
			remove_copy(copies, copy);
	}
	if (is_file(new)) {
		added = add_if_continued(copies, new, before, new->start - 1);
		return add_if_continued(copies, new, after, new->end) || added;
	}

	for (old = ptb_mappings_overlap(maps, new->start, new->end);
	     old && old != maps->at + maps->count && old->start < new->end; old++) {
		if (!is_file(old))
			continue;
		add_copy(copies, old, old->start > new->start ? old->start : new->start,
			 old->end < new->end ? old->end : new->end);
		added = true;
	}
	return added || add_if_continued(copies, before, new, new->start) ||
	       add_if_continued(copies, after, new, new->end - 1);
}

bool ptb_copies_read_records(const struct ptb_copies *copies)
{
	for (size_t i = 0; i < copies->count; i++) {
		if (copies->at[i].to_check)
			return true;
	}
	return false;
}

static bool is_branch_of_file(const struct ptb_mapping *mapping, const struct ptb_entry *branch)
{
	struct ptb_object *object = mapping->source;
	size_t size;
	const u8 *code =
		ptb_object_bytes(object, mapping->offset + (branch->from - mapping->start), &size);
	struct ptb_insn insn;
	bool is_target;

	if (!code)
		return false;
	ptb_object_load(object);
	insn = ptb_insn_decode(code, size,
			       object->segments.is_32bit ? PTB_INSN_MODE_32 : PTB_INSN_MODE_64);
	is_target = (u32)(branch->from + insn.size + insn.displacement) == (u32)branch->to;
	switch (branch->kind) {
	case PTB_JCC:
		return insn.class == PTB_INSN_JCC && is_target;
	case PTB_JMP:
		return insn.class == PTB_INSN_JMP ? is_target : insn.class == PTB_INSN_JMP_INDIRECT;
	case PTB_CALL:
		return insn.class == PTB_INSN_CALL ? is_target :
						     insn.class == PTB_INSN_CALL_INDIRECT;
	default:
		return insn.class == PTB_INSN_RET;
	}
}

/* The copy at @address if it is still being checked, or NULL. */
static struct ptb_copy *find_unsure(struct ptb_copies *copies, const struct ptb_mappings *maps,
				    u64 address)
{
	int i = find_copy(copies, address);

	if (i < 0 || !copies->at[i].to_check || is_file(ptb_mappings_find(maps, address)))
		return NULL;
	return &copies->at[i];
}

bool ptb_copies_check(struct ptb_copies *copies, const struct ptb_mappings *maps,
		      const struct ptb_chunk *chunk)
{
	struct ptb_chunk_cursor records;
	struct ptb_entry entry;
	struct ptb_copy *copy;
	bool changed = false;

	if (!ptb_copies_read_records(copies))
		return false;
	ptb_chunk_begin(&records, chunk, &entry);
	while (ptb_chunk_next(&records, &entry)) {
		if (entry.kind > PTB_RET)
			continue;
		copy = find_unsure(copies, maps, entry.from);
		if (copy && is_branch_of_file(&copy->mapping, &entry)) {
			changed |= copy->is_in_doubt;
			copy->is_in_doubt = false;
			copy->to_check--;
		} else if (copy) {
			remove_copy(copies, copy);
			changed = true;
		}
		copy = find_unsure(copies, maps, entry.to);
		if (copy && copy->to_check == BRANCHES_TO_CHECK) {
			changed |= !copy->is_in_doubt;
			copy->is_in_doubt = true;
		}
	}
	return changed;
}

const struct ptb_mapping *ptb_copies_find(const struct ptb_copies *copies, u64 address)
{
	int i = find_copy(copies, address);

	return i < 0 || copies->at[i].is_in_doubt ? NULL : &copies->at[i].mapping;
}

void ptb_copies_inherit(struct ptb_copies *child, const struct ptb_copies *parent)
{
	*child = *parent;
	for (size_t i = 0; i < child->count; i++)
		((struct ptb_object *)child->at[i].mapping.source)->users++;
}

void ptb_copies_clear(struct ptb_copies *copies)
{
	while (copies->count)
		remove_copy(copies, copies->at);
}

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Anonymous memory that has taken the place of a file's code.  It may be a copy of that code,
 * in huge pages, and then keeps its names; or a JIT's, where a library was unloaded.  The
 * branches tell which, by whether they are those of the file's instructions.
 */
#ifndef PTB_MODEL_COPIES_H
#define PTB_MODEL_COPIES_H

#include "base/mappings.h"
#include "object.h"

#define PTB_MAX_COPIES 16

/* Starts zeroed. */
struct ptb_copies {
	size_t count;
	struct ptb_copy {
		struct ptb_mapping mapping; /* of struct ptb_object */
		unsigned int to_check;	    /* so many more branches */
		bool is_in_doubt; /* it has been entered, and the trace ends before its first branch */
	} at[PTB_MAX_COPIES];
};

/* Call it before adding @new to @maps.  Returns whether that changes any names. */
bool ptb_copies_note_map(struct ptb_copies *copies, const struct ptb_mappings *maps,
			 const struct ptb_mapping *new);

bool ptb_copies_read_records(const struct ptb_copies *copies);
/* Returns whether that changes any names. */
bool ptb_copies_check(struct ptb_copies *copies, const struct ptb_mappings *maps,
		      const struct ptb_chunk *chunk);

/* NULL also while the copy is in doubt. */
const struct ptb_mapping *ptb_copies_find(const struct ptb_copies *copies, u64 address);

void ptb_copies_inherit(struct ptb_copies *child, const struct ptb_copies *parent);
void ptb_copies_clear(struct ptb_copies *copies);

#endif

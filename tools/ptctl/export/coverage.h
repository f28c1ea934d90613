/* SPDX-License-Identifier: GPL-2.0 */
/* What the runs of a binary, and its line table, say about its source. */
#ifndef PTCTL_EXPORT_COVERAGE_H
#define PTCTL_EXPORT_COVERAGE_H

#include "tally.h"

/* In the order in which they are sorted. */
enum fact_type {
	FACT_FUNCTION,
	FACT_BRANCH,
	FACT_LINE,
};

/* What one piece of code adds to a function, a line or its branches. */
struct fact {
	const char *path; /* equal paths are one pointer; likewise names */
	const char *name; /* of a function */
	enum fact_type type;
	u32 line;
	u32 file;    /* which binary */
	bool seen;   /* instructions of this line or function ran; a count alone may be inferred */
	u64 address; /* of a branch; else of the function that the code is in */
	u64 count;
	u64 taken; /* of a branch */
};

struct coverage {
	struct strings sources; /* --source; without any, those that are on this machine */
	size_t nr_absent;	/* source files that were left out for that */
	struct fact *facts;
	size_t nr_facts, capacity;
	void *strings;
	void *paths; /* each as a binary has it, with what became of it */
};

/* Adds the facts about tally->files[@file]. */
void coverage_add(struct coverage *coverage, struct tally *tally, u32 file);

/* Sorts by path, type, line, name, binary and address. */
void coverage_sort(struct coverage *coverage);
void coverage_clear(struct coverage *coverage);

#endif

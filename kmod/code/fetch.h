/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PTB_CODE_FETCH_H
#define PTB_CODE_FETCH_H

#include <linux/workqueue.h>

#include "code/ktext.h"
#include "code/layout.h"
#include "decode/flow.h"

#define PTB_FETCH_SLOTS 16

/* The code that a stretch of trace ran.  Its owner holds the references. */
struct ptb_view {
	struct ptb_layout *layout;
	struct mm_struct *mm; /* only if the layout has live regions */
	u64 kernel_version;
};

/*
 * Hands code to one decoder.  All of it belongs to that decoder's softirq, but
 * while @waiting, the worker owns @wanted and the decoder must not run.
 */
struct ptb_fetch {
	struct ptb_ktext *ktext;
	const struct ptb_view *view;
	bool unverified; /* some code of this view was not known for sure */
	long allowance;	 /* for copying kernel code in this run */
	struct page *held;

	/* Pages that had to be read somewhere; used in turn. */
	struct ptb_fetch_slot {
		unsigned long page;
		bool found;
		u8 *bytes;
	} slots[PTB_FETCH_SLOTS];
	unsigned int nr_filled;

	/* The latest request, if it takes sleeping for. */
	const struct ptb_region *wanted_region;
	unsigned long wanted_page;

	bool waiting;
	struct ptb_fetch_slot *wanted;
	struct work_struct work;
	void (*ready)(struct ptb_fetch *fetch);
};

int ptb_fetch_init(struct ptb_fetch *fetch, struct ptb_ktext *ktext,
		   void (*ready)(struct ptb_fetch *fetch));
void ptb_fetch_destroy(struct ptb_fetch *fetch);

void ptb_fetch_set_view(struct ptb_fetch *fetch, const struct ptb_view *view);
bool ptb_fetch_begin_run(struct ptb_fetch *fetch);
bool ptb_fetch_wanted(struct ptb_fetch *fetch);
enum ptb_code_answer ptb_fetch_code(void *owner, u64 address, struct ptb_code *code);

#endif

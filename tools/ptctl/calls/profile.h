/* SPDX-License-Identifier: GPL-2.0 */
/* Each function's calls, time and latency: the table that report and top share. */
#ifndef PTCTL_PROFILE_H
#define PTCTL_PROFILE_H

#include "table.h"

enum order {
	ORDER_SELF,
	ORDER_TOTAL,
	ORDER_CALLS,
	ORDER_MEDIAN,
	ORDER_P99,
	ORDER_WORST,
	NR_ORDERS,
};

extern const char *const order_names[NR_ORDERS];

#define ORDER_HELP \
	"      --sort=KEY         self (the default), total, calls, median, p99 or worst\n"

struct profile {
	struct analysis analysis;
	enum order order;
	bool code_only; /* leave out "[syscall]" and the like */

	struct tally **rows; /* what profile_take() took */
	size_t nr_rows;
	uint64_t self; /* of all functions, selected or not */
};

/* For the stacks' leave(); @owner starts with a struct profile. */
void profile_leave(void *owner, struct ptb_stack *stack, struct ptb_call *call,
		   enum ptb_ending ending);

/* Makes the figures so far the rows to be printed, and starts afresh. */
void profile_take(struct profile *profile);
void profile_sort(struct profile *profile);
void profile_print(struct profile *profile, struct table *table, const char *heading, size_t limit);
void profile_print_histograms(struct profile *profile, struct table *table, size_t limit);

void profile_free(struct profile *profile);

#endif

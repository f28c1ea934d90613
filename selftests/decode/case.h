/* SPDX-License-Identifier: GPL-2.0 */
/* A folder with a trace, its code and a case.txt, as in the corpus. */
#ifndef SELFTESTS_DECODE_CASE_H
#define SELFTESTS_DECODE_CASE_H

#include "raw/code.h"

#define CASE_MAX_IMAGES 1024

struct trace_case {
	u8 *trace;
	size_t trace_size;
	struct ptb_decode_image images[CASE_MAX_IMAGES];
	struct ptb_code_space code;
	struct ptb_flow_config config;
	struct ptb_flow_segment segment;
	unsigned int family, model, stepping; /* 0 if unknown */
	/* From case.txt; 0 or NULL where it does not say. */
	u64 branches;
	u64 errors;
	char *command; /* that was traced: for a shell, in the case's folder */
};

/* Exits with a message if it cannot. */
struct trace_case *case_load(const char *folder);
void case_free(struct trace_case *trace_case);

#endif

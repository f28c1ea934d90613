/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Decoding the Intel PT traces of other tools into a recording. */
#ifndef PTB_IMPORT_H
#define PTB_IMPORT_H

#include <ptb/error.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PTB_IMPORT_COMPRESS (1U << 0)	    /* as does an output name that ends in ".zst" */
#define PTB_IMPORT_CARRY_BINARIES (1U << 1) /* copy every binary that ran into the recording */

/* Members that are not needed may be 0. */
struct ptb_import_config {
	uint32_t size; /* of this structure */
	uint32_t flags;
	/*
	 * A perf.data or the folder of "perf record --kcore"; an LLDB trace.json or
	 * its folder; or "-", for a perf.data on standard input.
	 */
	const char *source;
	const char *output;		   /* replaced once the source has been checked; or "-" */
	const char *const *binary_folders; /* more places to look for code, ending with NULL */

	void (*progress)(void *owner, uint64_t done, uint64_t total); /* in bytes of trace */
	void (*warn)(void *owner, const char *text); /* the text holds untrusted paths */
	void *owner;
};

/* Returns the number of gaps in the recording, or a negative errno. */
int64_t ptb_import(const struct ptb_import_config *config, struct ptb_error *error);

#ifdef __cplusplus
}
#endif

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Decoding a raw Intel PT trace into a recording. */
#ifndef PTB_DECODE_H
#define PTB_DECODE_H

#include <linux/ptrace_branches.h>
#include <ptb/error.h>
#include <ptb/packet.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PTB_DECODE_COMPRESS (1U << 0) /* as does an output name that ends in ".zst" */
/*
 * Whose code the images are.  With neither flag they are a host's if the first PSB+ has
 * a PIP, unless that is a guest's and a VMCS packet names the guest.
 */
#define PTB_DECODE_HOST (1U << 1)   /* a host's: what its guests ran is a gap */
#define PTB_DECODE_GUESTS (1U << 2) /* also those of any guest */
#define PTB_DECODE_COUNT (1U << 3) /* write only how often each edge was taken, as PTB_COUNT does */

#define PTB_DECODE_MAX_THREADS 64

/* Part of a file that was in memory as code.  Where images overlap, the later one counts. */
struct ptb_decode_image {
	const char *path;
	uint64_t offset;
	uint64_t size; /* cut to what the file has */
	uint64_t address;
};

/* An address range that the CPU was told to trace. */
struct ptb_decode_filter {
	uint64_t first;
	uint64_t last;
};

/* Members that are not needed may be 0. */
struct ptb_decode_config {
	uint32_t size; /* of this structure */
	uint32_t flags;
	const char *source; /* the trace, which may be compressed with zstd; or "-" */
	const char *output; /* replaced once the images are read and a PSB is found; or "-" */

	const struct ptb_decode_image *images;
	size_t nr_images;
	const struct ptb_decode_filter *filters;
	size_t nr_filters;   /* at most PTB_MAX_RANGES */
	size_t cache_size;   /* for each thread: 256 KiB to 1 GiB, default 32 MiB */
	uint32_t nr_threads; /* default: one for each CPU, up to 8.  The result is the same */

	/* What recorded the trace, as in struct ptb_trace_config. */
	uint32_t errata;
	uint32_t cpuid_15_eax;
	uint32_t cpuid_15_ebx;
	uint32_t mtc_freq;
	uint32_t nom_freq;

	/* In bytes of the source; @total is 0 if unknown.  From any thread, but one at a time. */
	void (*progress)(void *owner, uint64_t done, uint64_t total);
	void (*warn)(void *owner, const char *text);
	void *owner;
};

/*
 * Returns the number of gaps in the recording, or a negative errno.  Memory use
 * does not depend on the trace's size.
 */
int64_t ptb_decode(const struct ptb_decode_config *config, struct ptb_error *error);

#ifdef __cplusplus
}
#endif

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Finding the files in which one program's JIT lists its code, and reading them as they grow. */
#ifndef PTB_MODEL_WATCH_H
#define PTB_MODEL_WATCH_H

#include <ptb/symbols.h>

#include "stream/blob.h"
#include "table.h"

#define PTB_MAX_JIT_FILE (256U << 20)

enum ptb_jit_format {
	PTB_JITDUMP,
	PTB_PERF_MAP,
	PTB_NR_JIT_FORMATS,
};

/* The time from a fork or an exec to the next, or to the exit. */
struct ptb_program {
	s32 pid;
	u64 start;	   /* 0 if that was before the stream */
	u64 process_start; /* likewise, of the first of its process that began in the stream */
};

/* What the watches of one stream have in common. */
struct ptb_jit_watcher {
	void (*warn)(void *owner, const char *text);
	void *owner;
	bool live;
	unsigned int nr_open;
};

struct ptb_jit_watch {
	struct ptb_jit_watcher *watcher;
	struct ptb_program program;
	s32 inner_pid; /* what the process calls itself; 0 until that is needed */
	u64 birth;     /* of the process, on the clock of files; likewise */
	bool knows_user;
	u32 first_user, user;
	char *jitdump_path;

	struct ptb_jit_file {
		int fd;	      /* -1 unless it is kept open */
		bool refused; /* there is one that is not this program's */
		bool full;
		u64 looked; /* when it was last looked at */
		u64 offset; /* in the file, of the end of @bytes */
		char *bytes;
		size_t size, capacity;
		struct ptb_growth *growth;
		size_t nr_growth, growth_capacity;
	} files[PTB_NR_JIT_FORMATS];
};

u64 ptb_now(void);

bool ptb_is_jitdump_path(const char *path);
/* Whether code in @map may be a JIT's, or @map announces a jitdump. */
bool ptb_may_be_jit(const struct ptb_map *map);

/* The name of a program's blobs. */
#define PTB_PROGRAM_NAME_SIZE 40
const char *ptb_program_name(const struct ptb_program *program, char name[PTB_PROGRAM_NAME_SIZE]);

/* If @change starts a program, *@program becomes that one.  It is zeroed, or the one before. */
bool ptb_program_start(struct ptb_program *program, const struct ptb_thread *change);

void ptb_jit_watch_init(struct ptb_jit_watch *watch, struct ptb_jit_watcher *watcher,
			const struct ptb_program *program);
void ptb_jit_watch_note_map(struct ptb_jit_watch *watch, const struct ptb_map *map);

/* Reads what has been added to one of the files. */
void ptb_jit_watch_read(struct ptb_jit_watch *watch, enum ptb_jit_format format);
/* Likewise for all, but only as often as that is cheap.  The program ran at @time. */
void ptb_jit_watch_poll(struct ptb_jit_watch *watch, u64 time);
/* Reads for the last time, and closes the files. */
void ptb_jit_watch_end(struct ptb_jit_watch *watch, bool after_exec);
void ptb_jit_watch_destroy(struct ptb_jit_watch *watch);

#endif

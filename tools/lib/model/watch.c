// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "lists.h"
#include "watch.h"

#define MILLISECOND 1000000ULL
#define SECOND 1000000000ULL
/* How long a chunk can go on after its time. */
#define CHUNK_SPAN (4 * MILLISECOND)
/* Most programs have no such file, and looking costs more than reading an open one. */
#define SEARCH_INTERVAL (2 * MILLISECOND)
/* The times of files come from a coarse clock. */
#define FILE_TIME_LAG (50 * MILLISECOND)
/* Files stay open, as a container's are out of reach once it has gone. */
#define MAX_OPEN 256
#define MAX_GROWTH (1U << 20)
#define TAIL_SIZE 256

static u64 time_on(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return ptb_nanoseconds(time);
}

u64 ptb_now(void)
{
	return time_on(CLOCK_MONOTONIC);
}

bool ptb_is_jitdump_path(const char *path)
{
	return !fnmatch("jit-[0-9]*.dump", basename(path), 0);
}

bool ptb_may_be_jit(const struct ptb_map *map)
{
	return !map->build_id_size && map->pid != PTB_NO_ID && strcmp(map->path, "[vdso]");
}

const char *ptb_program_name(const struct ptb_program *program, char name[PTB_PROGRAM_NAME_SIZE])
{
	snprintf(name, PTB_PROGRAM_NAME_SIZE, "%d@%llu", program->pid, program->start);
	return name;
}

bool ptb_program_start(struct ptb_program *program, const struct ptb_thread *change)
{
	bool is_fork = change->change == PTB_THREAD_FORK && change->tid == change->pid;

	if (!is_fork && change->change != PTB_THREAD_EXEC)
		return false;
	program->pid = change->pid;
	program->start = change->frame.time;
	if (is_fork || !program->process_start)
		program->process_start = program->start;
	return true;
}

void ptb_jit_watch_init(struct ptb_jit_watch *watch, struct ptb_jit_watcher *watcher,
			const struct ptb_program *program)
{
	*watch = (struct ptb_jit_watch){ .watcher = watcher, .program = *program };
	for (int i = 0; i < PTB_NR_JIT_FORMATS; i++)
		watch->files[i].fd = -1;
}

/* A server may open its list as root, and then become another user. */
static void note_user(struct ptb_jit_watch *watch, u32 user)
{
	if (!watch->knows_user)
		watch->first_user = user;
	watch->knows_user = true;
	watch->user = user;
}

/*
 * What the process calls itself: the last number of "NSpid:".  Its own status file has that too,
 * but reading it holds the process's memory and files, perhaps until after its parent's wait().
 */
static s32 find_inner_pid(s32 pid)
{
	int handle = syscall(SYS_pidfd_open, pid, 0);
	char line[512];
	long inner = 0;
	FILE *info;

	if (handle < 0)
		return pid;
	snprintf(line, sizeof(line), "/proc/self/fdinfo/%d", handle);
	info = fopen(line, "re");
	while (info && fgets(line, sizeof(line), info)) {
		if (!strncmp(line, "NSpid:\t", 7))
			inner = strtol(strrchr(line, '\t'), NULL, 10);
	}
	if (info)
		fclose(info);
	close(handle);
	return inner > 0 ? inner : pid;
}

/* A JIT maps its jitdump as code only to be seen.  A child inherits the map of its parent's. */
void ptb_jit_watch_note_map(struct ptb_jit_watch *watch, const struct ptb_map *map)
{
	long pid;

	if (map->flags & PTB_MAP_STAMPED)
		note_user(watch, map->stamp.uid);
	if (watch->jitdump_path || !ptb_is_jitdump_path(map->path))
		return;
	if (watch->watcher->live && !watch->inner_pid)
		watch->inner_pid = find_inner_pid(watch->program.pid);
	pid = strtol(strchr(basename(map->path), '-') + 1, NULL, 10);
	if (pid == watch->program.pid || pid == watch->inner_pid)
		watch->jitdump_path = strdup(map->path);
}

/* When the process started, on the clock of files; 0 if it has gone and the stream does not say. */
static u64 find_birth(const struct ptb_program *program)
{
	/* This clock is read first, so that a delay makes the process seem older, not its list. */
	u64 now = time_on(CLOCK_REALTIME);
	char line[1024], *field = NULL;
	FILE *file;

	if (program->process_start)
		return now - (ptb_now() - program->process_start);
	snprintf(line, sizeof(line), "/proc/%d/stat", program->pid);
	file = fopen(line, "re");
	if (file && fgets(line, sizeof(line), file))
		field = strrchr(line, ')');
	if (file)
		fclose(file);
	/* The start is the 20th field after the name. */
	for (int i = 0; field && i < 20; i++)
		field = strchr(field + 1, ' ');
	if (!field)
		return 0;
	return now - time_on(CLOCK_BOOTTIME) +
	       strtoull(field, NULL, 10) * (SECOND / sysconf(_SC_CLK_TCK));
}

/*
 * Anyone can leave a file in /tmp, to give a program false names or to have root copy a
 * secret into a recording.  Returns why this file is not the program's, or NULL.
 */
static const char *find_fault(struct ptb_jit_watch *watch, const struct stat *file)
{
	bool is_own = file->st_uid == watch->user || file->st_uid == watch->first_user;
	bool is_ours = !file->st_uid || file->st_uid == geteuid();

	if (file->st_nlink > 1)
		return "it is a link";
	if (watch->knows_user ? !is_own && !(is_ours && (file->st_mode & 0004)) : !is_ours)
		return "it belongs to another user";
	if (watch->watcher->live && !watch->birth)
		watch->birth = find_birth(&watch->program);
	if (ptb_nanoseconds(file->st_mtim) + FILE_TIME_LAG < watch->birth)
		return "it is older than the process";
	return NULL;
}

static int open_file(struct ptb_jit_watch *watch, enum ptb_jit_format format)
{
	struct ptb_jit_file *file = &watch->files[format];
	const char *path = watch->jitdump_path, *fault = NULL;
	char inner[32], outer[32], whole[PATH_MAX + 32];
	s32 pid = watch->program.pid;
	struct stat status;
	int fd = -ENOENT;

	if (format == PTB_JITDUMP && !path)
		return -ENOENT;
	if (watch->watcher->live) {
		if (!watch->inner_pid)
			watch->inner_pid = find_inner_pid(watch->program.pid);
		snprintf(inner, sizeof(inner), "/tmp/perf-%d.map", watch->inner_pid);
		snprintf(whole, sizeof(whole), "/proc/%d/root%s", pid,
			 format == PTB_JITDUMP ? path : inner);
		fd = ptb_open_no_link(whole);
	}
	snprintf(outer, sizeof(outer), "/tmp/perf-%d.map", pid);
	path = format == PTB_JITDUMP ? path : outer;
	if (fd < 0 && fd != -ELOOP)
		fd = ptb_open_no_link(path);

	if (fd == -ELOOP)
		fault = "it is a link";
	else if (fd >= 0 && !fstat(fd, &status))
		fault = find_fault(watch, &status);
	if (!fault)
		return fd;
	if (!file->refused)
		ptb_warn(watch->watcher, "%s gives process %d no names: %s", path, pid, fault);
	file->refused = true;
	if (fd >= 0)
		close(fd);
	return -EPERM;
}

/* Some JITs write their list anew each time, and so does the next program after an exec. */
static bool was_rewritten(const struct ptb_jit_file *file, int fd)
{
	size_t size = file->offset < TAIL_SIZE ? file->offset : TAIL_SIZE;
	char tail[TAIL_SIZE];

	return size && (pread(fd, tail, size, file->offset - size) != (ssize_t)size ||
			memcmp(tail, file->bytes + file->size - size, size));
}

static void note_growth(struct ptb_jit_watch *watch, struct ptb_jit_file *file, size_t old_size)
{
	struct ptb_growth growth = { .size = file->size, .latest = ptb_now() };

	/* A buffered list comes late, and in blocks that pay no heed to lines. */
	if (old_size && file->bytes[old_size - 1] == '\n')
		growth.earliest = file->looked;
	/* What a program had listed before the capture holds from its start. */
	if (!file->looked && !watch->program.start)
		growth.latest = 0;
	if (file->nr_growth < MAX_GROWTH &&
	    ptb_reserve(&file->growth, &file->growth_capacity, file->nr_growth + 1, sizeof(growth)))
		file->nr_growth++;
	if (file->nr_growth)
		file->growth[file->nr_growth - 1] = growth;
}

static void read_more(struct ptb_jit_watch *watch, enum ptb_jit_format format, int fd,
		      bool after_exec)
{
	struct ptb_jit_file *file = &watch->files[format];
	size_t old_size = file->size;
	struct stat status;
	ssize_t done;
	u64 more;

	if (was_rewritten(file, fd)) {
		if (format == PTB_JITDUMP || after_exec)
			return;
		file->offset = 0;
	}
	if (fstat(fd, &status) || (u64)status.st_size <= file->offset)
		return;
	more = status.st_size - file->offset;
	if (more > PTB_MAX_JIT_FILE - old_size) {
		ptb_warn(watch->watcher,
			 "process %d lists over %u MiB of JIT code: the rest gets no names",
			 watch->program.pid, PTB_MAX_JIT_FILE >> 20);
		more = PTB_MAX_JIT_FILE - old_size;
		file->full = true;
	}
	if (!ptb_reserve(&file->bytes, &file->capacity, old_size + more, 1))
		return;
	done = pread(fd, file->bytes + old_size, more, file->offset);
	if (done <= 0 || (format == PTB_JITDUMP && !ptb_is_jitdump(file->bytes, old_size + done)))
		return;
	file->offset += done;
	file->size += done;
	note_growth(watch, file, old_size);
}

static void close_file(struct ptb_jit_watch *watch, struct ptb_jit_file *file)
{
	if (file->fd < 0)
		return;
	close(file->fd);
	file->fd = -1;
	watch->watcher->nr_open--;
}

static void read_file(struct ptb_jit_watch *watch, enum ptb_jit_format format, bool after_exec)
{
	struct ptb_jit_file *file = &watch->files[format];
	u64 now = ptb_now();

	if (file->fd < 0 && !file->full) {
		file->fd = open_file(watch, format);
		watch->watcher->nr_open += file->fd >= 0;
	}
	if (file->fd >= 0)
		read_more(watch, format, file->fd, after_exec);
	if (file->full || !watch->watcher->live || watch->watcher->nr_open > MAX_OPEN)
		close_file(watch, file);
	file->looked = now;
}

void ptb_jit_watch_read(struct ptb_jit_watch *watch, enum ptb_jit_format format)
{
	read_file(watch, format, false);
}

void ptb_jit_watch_poll(struct ptb_jit_watch *watch, u64 time)
{
	for (int i = 0; i < PTB_NR_JIT_FORMATS; i++) {
		const struct ptb_jit_file *file = &watch->files[i];

		if (time + CHUNK_SPAN > file->looked &&
		    (file->fd >= 0 || ptb_now() - file->looked > SEARCH_INTERVAL))
			read_file(watch, i, false);
	}
}

void ptb_jit_watch_end(struct ptb_jit_watch *watch, bool after_exec)
{
	for (int i = 0; i < PTB_NR_JIT_FORMATS; i++) {
		read_file(watch, i, after_exec);
		close_file(watch, &watch->files[i]);
	}
}

void ptb_jit_watch_destroy(struct ptb_jit_watch *watch)
{
	for (int i = 0; i < PTB_NR_JIT_FORMATS; i++) {
		close_file(watch, &watch->files[i]);
		free(watch->files[i].bytes);
		free(watch->files[i].growth);
	}
	free(watch->jitdump_path);
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Threads and address spaces as the events change them, and the frames that tell of it. */
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "import.h"

static int compare_tasks(const void *a, const void *b)
{
	return compare(((const struct task *)a)->tid, ((const struct task *)b)->tid);
}

static int compare_spaces(const void *a, const void *b)
{
	return compare(((const struct space *)a)->pid, ((const struct space *)b)->pid);
}

static void *find_or_add(void **tree, const void *key, size_t size,
			 int (*order)(const void *, const void *))
{
	void **node = tfind(key, tree, order);
	void *added;

	if (node)
		return *node;
	added = malloc(size);
	if (added && tsearch(memcpy(added, key, size), tree, order))
		return added;
	free(added);
	return NULL;
}

struct task *ptb_import_task(struct import *import, s32 pid, s32 tid)
{
	struct task key = { .tid = tid, .pid = tid ? PTB_NO_ID : 0 };
	struct task *task = find_or_add(&import->task_tree, &key, sizeof(key), compare_tasks);

	if (task && pid != PTB_NO_ID && tid != PTB_NO_ID)
		task->pid = pid;
	return task;
}

struct space *ptb_import_space(struct import *import, s32 pid)
{
	struct space key = { .pid = pid };

	return find_or_add(&import->space_tree, &key, sizeof(key), compare_spaces);
}

static void free_space(void *space)
{
	free(((struct space *)space)->maps.at);
	free(space);
}

void ptb_import_free_tasks(struct import *import)
{
	tdestroy(import->task_tree, free);
	tdestroy(import->space_tree, free_space);
	free(import->kernel.maps.at);
}

/* The index of the first map that ends after @address. */
static int insert_map(struct import *import, struct space *space, const struct ptb_mapping *map)
{
	bool replaces = ptb_mappings_overlap(&space->maps, map->start, map->end);

	if (!ptb_mappings_insert(&space->maps, map, NULL))
		return ptb_fail_memory(import->error);
	if (space->maps.count > MAX_SPACE_MAPS)
		return ptb_fail(import->error, E2BIG, "process %d has over %d executable maps",
				space->pid, MAX_SPACE_MAPS);

	/* What the decoder has cached stays right unless code was replaced. */
	if (replaces && space == &import->kernel)
		import->first_context = import->contexts + 1;
	else if (replaces || import->nr_filters)
		space->context = 0;
	return 0;
}

static int write_map(struct import *import, u64 time, s32 pid, const struct ptb_mapping *map)
{
	const struct image *image = map->source;
	size_t length = strnlen(image->path, PATH_MAX - 1);
	union {
		struct ptb_map map;
		u8 room[sizeof(struct ptb_map) + PATH_MAX];
	} out;
	size_t size = (sizeof(out.map) + length + 8) & ~7;

	memset(&out, 0, size);
	out.map.frame = (struct ptb_frame){ size, PTB_FRAME_MAP, PTB_NO_CPU, time };
	out.map.pid = pid;
	out.map.address = map->start;
	out.map.size = map->end - map->start;
	out.map.offset = map->offset;
	out.map.build_id_size = image->build_id.size;
	memcpy(out.map.build_id, image->build_id.bytes, image->build_id.size);
	memcpy(out.map.path, image->path, length);
	return ptb_writer_add(import->writer, &out.map.frame, import->error);
}

static int apply_map(struct import *import, const struct event *event, u64 time)
{
	bool kernel = event->pid == PTB_NO_ID;
	struct space *space = kernel ? &import->kernel : ptb_import_space(import, event->pid);
	int err;

	if (!space)
		return ptb_fail_memory(import->error);
	err = insert_map(import, space, event->map);
	/* Where there is a kallsyms, that names the kernel's code. */
	if (err || (kernel && import->kallsyms.size))
		return err;
	return write_map(import, time, event->pid, event->map);
}

static int inherit_maps(struct import *import, struct space *child, s32 parent_pid, u64 time)
{
	struct space *parent = ptb_import_space(import, parent_pid);

	if (!parent)
		return ptb_fail_memory(import->error);
	import->forked_maps += parent->maps.count;
	if (import->forked_maps > MAX_FORKED_MAPS)
		return ptb_fail(import->error, E2BIG, "forks copy over %d maps", MAX_FORKED_MAPS);
	array_for_each(map, &parent->maps) {
		int err =
			insert_map(import, child, map) ?: write_map(import, time, child->pid, map);

		if (err)
			return err;
	}
	return 0;
}

static void clear_maps(struct space *space)
{
	ptb_mappings_clear(&space->maps, NULL);
	space->context = 0;
}

static int write_thread(struct import *import, struct ptb_thread *out, const struct task *task)
{
	out->frame.size = sizeof(*out);
	out->frame.type = PTB_FRAME_THREAD;
	out->pid = task->pid;
	out->tid = task->tid;
	memcpy(out->name, task->name, sizeof(out->name));
	return ptb_writer_add(import->writer, &out->frame, import->error);
}

static int apply_switch(struct import *import, const struct event *event, struct task *task,
			struct ptb_thread *out)
{
	struct task *running = import->running[event->cpu];

	import->running[event->cpu] = event->type == EVENT_IN ? task : NULL;
	out->change = event->type == EVENT_IN ? PTB_THREAD_IN : PTB_THREAD_OUT;
	if (event->type == EVENT_LOST) {
		out->flags = PTB_THREAD_HINTED;
		return running ? write_thread(import, out, running) : 0;
	}
	/* A thread that has exited leaves the CPU with no id. */
	if (event->type == EVENT_OUT && event->tid == PTB_NO_ID && running)
		task = running;
	return write_thread(import, out, task);
}

static int apply_fork(struct import *import, const struct event *event, struct task *task,
		      struct space *space, struct ptb_thread *out)
{
	const struct task *parent = ptb_import_task(import, PTB_NO_ID, event->other.tid);
	bool process = event->pid == event->tid;
	int err;

	if (!parent)
		return ptb_fail_memory(import->error);
	memmove(task->name, parent->name, sizeof(task->name));
	out->change = PTB_THREAD_FORK;
	out->other_tid = event->other.tid;
	err = write_thread(import, out, task);
	if (err || !process)
		return err;
	clear_maps(space);
	space->threads = 1;
	if (event->other.pid == PTB_NO_ID || event->other.pid == event->pid)
		return 0;
	return inherit_maps(import, space, event->other.pid, out->frame.time);
}

static int apply_thread_change(struct import *import, const struct event *event, struct task *task,
			       struct ptb_thread *out)
{
	struct space *space = ptb_import_space(import, task->pid);
	bool was_alive = task->alive;

	if (!space)
		return ptb_fail_memory(import->error);
	task->alive = event->type != EVENT_EXIT;
	if (task->alive && !was_alive)
		space->threads++;

	switch (event->type) {
	case EVENT_FORK:
		return apply_fork(import, event, task, space, out);
	case EVENT_EXIT:
		out->change = PTB_THREAD_EXIT;
		/* The maps stay: a thread that no event told of may still be running. */
		if (was_alive && space->threads && !--space->threads)
			out->flags = PTB_THREAD_LAST;
		return write_thread(import, out, task);
	case EVENT_EXEC:
		clear_maps(space);
		out->change = PTB_THREAD_EXEC;
		out->other_tid = task->tid;
		break;
	default:
		out->change = PTB_THREAD_NAME;
	}
	memset(task->name, 0, sizeof(task->name));
	snprintf(task->name, sizeof(task->name), "%s", event->name);
	return write_thread(import, out, task);
}

int ptb_import_apply(struct import *import, const struct event *event, u64 time)
{
	struct ptb_thread out = { .frame = { .cpu = event->cpu, .time = time } };
	struct task *task;

	if (event->type == EVENT_MAP)
		return apply_map(import, event, time);
	if (event->type == EVENT_POKE) {
		ptb_import_poke(import, event->poke);
		return 0;
	}
	task = ptb_import_task(import, event->pid, event->tid);
	if (!task)
		return ptb_fail_memory(import->error);
	if (event->type == EVENT_START)
		return 0;
	if (ptb_import_is_cpu_event(event))
		return apply_switch(import, event, task, &out);
	return apply_thread_change(import, event, task, &out);
}

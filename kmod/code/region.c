// SPDX-License-Identifier: GPL-2.0
/* An executable mapping: where its bytes are to be had, and what the reader is told of it. */
#include <linux/file.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "code/elf.h"
#include "code/file.h"
#include "code/region.h"
#include "compat.h"

/* Looking for pages to copy takes time even where there are none. */
#define MAX_COPIED_SIZE SZ_256M

static size_t nr_pages(const struct ptb_region *region)
{
	return (region->end - region->start) >> PAGE_SHIFT;
}

static size_t copies_size(const struct ptb_region *region)
{
	return nr_pages(region) * sizeof(*region->copies);
}

static void free_copies(struct ptb_store *store, struct ptb_region *region)
{
	size_t i;

	for (i = 0; region->copies && i < nr_pages(region); i++)
		ptb_copy_put(store, region->copies[i]);
	ptb_store_free(store, region->copies, copies_size(region));
	region->copies = NULL;
}

/* For a region that cannot be copied. */
void ptb_region_make_live(struct ptb_store *store, struct ptb_region *region)
{
	free_copies(store, region);
	region->source = PTB_SOURCE_LIVE;
	region->unverified = true;
}

static const char *special_name(struct vm_area_struct *vma)
{
	if (vma->vm_file || !vma->vm_ops || !vma->vm_ops->name)
		return "";
	return vma->vm_ops->name(vma) ?: "";
}

/* Where the kernel has a thread run the instruction that a uprobe displaced. */
bool ptb_is_uprobe_area(struct vm_area_struct *vma)
{
	return !strcmp(special_name(vma), "[uprobes]");
}

static void choose_source(struct ptb_store *store, struct ptb_region *region,
			  struct vm_area_struct *vma)
{
	struct file *file = region->file;

	if (ptb_is_uprobe_area(vma)) {
		ptb_region_make_live(store, region);
		return;
	}
	if (vma->vm_flags & (VM_IO | VM_PFNMAP))
		return;
	/* A private mapping of /dev/zero has a file, but is anonymous. */
	if (vma->vm_file && !file && !vma_is_anonymous(vma))
		return;

	region->source = PTB_SOURCE_KEPT;
	region->unverified = vma->vm_flags & VM_SHARED || (file && ptb_file_has_writers(file));
	if (vma->vm_flags & VM_SHARED)
		return;
	if (!(vma->vm_flags & VM_WRITE)) {
		if (file && !vma->anon_vma)
			return;
		if (region->end - region->start <= MAX_COPIED_SIZE)
			region->copies = ptb_store_alloc(store, copies_size(region), GFP_KERNEL);
	}
	if (!region->copies)
		ptb_region_make_live(store, region);
}

/* The caller holds mmap_lock, and fills in the copies. */
struct ptb_region *ptb_region_create(struct ptb_store *store, struct vm_area_struct *vma)
{
	struct ptb_region *region = ptb_store_alloc(store, sizeof(*region), GFP_KERNEL);
	struct file *file = vma->vm_file;

	if (!region)
		return NULL;
	refcount_set(&region->users, 1);
	region->serial = ptb_store_serial(store);
	region->start = vma->vm_start;
	region->end = vma->vm_end;
	region->name = special_name(vma);
	if (file && S_ISREG(file_inode(file)->i_mode)) {
		region->file = get_file(file);
		region->pgoff = vma->vm_pgoff;
		region->mtime = inode_get_mtime(file_inode(file));
	}
	choose_source(store, region, vma);
	return region;
}

/*
 * Runs in the process, so that the path is its own.  Reads the file, so mmap_lock
 * must not be held.
 */
int ptb_region_describe(struct ptb_store *store, struct ptb_region *region)
{
	const struct ptb_copy *first = ptb_region_copy(region, region->start);
	struct ptb_elf image = { region->file };
	const char *path = region->name;
	struct ptb_map *map;
	char *buffer = NULL;
	size_t size;

	if (region->file) {
		buffer = kmalloc(PATH_MAX, GFP_KERNEL);
		if (!buffer)
			return -ENOMEM;
		path = d_path(file_user_path(region->file), buffer, PATH_MAX);
		if (IS_ERR(path))
			path = "[path too long]";
	}
	size = ALIGN(struct_size(map, path, strlen(path) + 1), sizeof(u64));
	map = ptb_store_alloc(store, size, GFP_KERNEL);
	if (map)
		memcpy(map->path, path, strlen(path));
	kfree(buffer);
	if (!map)
		return -ENOMEM;

	map->frame.size = size;
	map->flags = region->unverified ? PTB_MAP_UNVERIFIED : 0;
	map->address = region->start;
	map->size = region->end - region->start;
	map->offset = (u64)region->pgoff << PAGE_SHIFT;
	if (first && *region->name)
		image.first_page = first->bytes;
	if (region->source != PTB_SOURCE_NONE && (image.file || image.first_page))
		map->build_id_size = ptb_elf_build_id(&image, map->build_id, sizeof(map->build_id));
	region->frame = map;
	return 0;
}

/* Safe in a softirq. */
void ptb_region_put(struct ptb_store *store, struct ptb_region *region)
{
	if (!refcount_dec_and_test(&region->users))
		return;
	free_copies(store, region);
	if (region->file)
		fput(region->file);
	if (region->frame)
		ptb_store_free(store, region->frame, region->frame->frame.size);
	ptb_store_free(store, region, sizeof(*region));
}

bool ptb_region_equal(const struct ptb_region *a, const struct ptb_region *b)
{
	if (a->start != b->start || a->end != b->end || a->source != b->source ||
	    a->file != b->file || a->pgoff != b->pgoff || a->unverified != b->unverified ||
	    !timespec64_equal(&a->mtime, &b->mtime) || !a->copies != !b->copies)
		return false;
	return !a->copies || !memcmp(a->copies, b->copies, copies_size(a));
}

/* Whether the file may no longer hold what was mapped.  No event tells of a write to it. */
bool ptb_region_file_changing(const struct ptb_region *region)
{
	struct timespec64 mtime;

	if (!region->file)
		return false;
	mtime = inode_get_mtime(file_inode(region->file));
	return !timespec64_equal(&mtime, &region->mtime) || ptb_file_has_writers(region->file);
}

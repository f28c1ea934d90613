// SPDX-License-Identifier: GPL-2.0
/* Finding the bytes at an address for the decoder, which cannot sleep for them. */
#include <linux/highmem.h>
#include <linux/kthread.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "code/fetch.h"
#include "code/file.h"
#include "memory.h"

/* A page of the kernel costs this, and one more for each change in the log that it meets. */
#define KERNEL_PAGE_COST 512
#define RUN_ALLOWANCE (8 * KERNEL_PAGE_COST)

static bool read_from_process(struct mm_struct *mm, unsigned long address, u8 *bytes)
{
	struct page *page;

	mmap_read_lock(mm);
	page = ptb_user_page(mm, address);
	mmap_read_unlock(mm);
	if (!page)
		return false;
	memcpy_from_page(bytes, page, 0, PAGE_SIZE);
	put_page(page);
	return true;
}

/* get_user_pages() refuses this page.  It has been run from, so it is present. */
static bool read_uprobe_slots(struct mm_struct *mm, unsigned long address, u8 *bytes)
{
	struct vm_area_struct *vma;
	bool found;

	kthread_use_mm(mm);
	mmap_read_lock(mm);
	vma = vma_lookup(mm, address);
	found = vma && ptb_is_uprobe_area(vma) &&
		!copy_from_user_nofault(bytes, (const void __user *)address, PAGE_SIZE);
	mmap_read_unlock(mm);
	kthread_unuse_mm(mm);
	return found;
}

static pgoff_t file_index(const struct ptb_region *region, unsigned long address)
{
	return region->pgoff + ((address - region->start) >> PAGE_SHIFT);
}

static bool read_from_file(const struct ptb_region *region, unsigned long address, u8 *bytes)
{
	loff_t offset = (loff_t)file_index(region, address) << PAGE_SHIFT;

	memset(bytes, 0, PAGE_SIZE);
	return kernel_read(region->file, bytes, PAGE_SIZE, &offset) > 0;
}

static void read_slowly(struct work_struct *work)
{
	struct ptb_fetch *fetch = container_of(work, struct ptb_fetch, work);
	const struct ptb_region *region = fetch->wanted_region;
	struct ptb_fetch_slot *slot = fetch->wanted;

	if (region->source == PTB_SOURCE_LIVE)
		slot->found = read_from_process(fetch->view->mm, slot->page, slot->bytes) ||
			      read_uprobe_slots(fetch->view->mm, slot->page, slot->bytes);
	else
		slot->found = read_from_file(region, slot->page, slot->bytes);
	/* Hands the slot back; pairs with the acquire in ptb_fetch_begin_run(). */
	smp_store_release(&fetch->waiting, false);
	fetch->ready(fetch);
}

static struct ptb_fetch_slot *find_slot(struct ptb_fetch *fetch, unsigned long page)
{
	unsigned int i;

	for (i = 0; i < min_t(unsigned int, fetch->nr_filled, PTB_FETCH_SLOTS); i++)
		if (fetch->slots[i].page == page)
			return &fetch->slots[i];
	return NULL;
}

static struct ptb_fetch_slot *next_slot(struct ptb_fetch *fetch, unsigned long page)
{
	struct ptb_fetch_slot *slot = &fetch->slots[fetch->nr_filled++ % PTB_FETCH_SLOTS];

	slot->page = page;
	return slot;
}

static void release_held(struct ptb_fetch *fetch)
{
	if (fetch->held)
		put_page(fetch->held);
	fetch->held = NULL;
}

/* The next three return the page's bytes, NULL if there are none, or -EAGAIN. */

static const u8 *kernel_page(struct ptb_fetch *fetch, unsigned long page)
{
	struct ptb_ktext_page text = { .address = page, .version = fetch->view->kernel_version };
	struct ptb_fetch_slot *slot;

	if (fetch->allowance <= 0)
		return ERR_PTR(-EAGAIN);
	slot = next_slot(fetch, page);
	text.bytes = slot->bytes;
	ptb_ktext_read(fetch->ktext, &text);
	fetch->allowance -= KERNEL_PAGE_COST + text.nr_changes;
	fetch->unverified |= text.unverified;
	slot->found = text.found;
	return slot->found ? slot->bytes : NULL;
}

static const u8 *user_page(struct ptb_fetch *fetch, unsigned long page)
{
	const struct ptb_layout_slot *slot = ptb_layout_find(fetch->view->layout, page, page + 1);
	const struct ptb_region *region = slot ? slot->region : NULL;
	const struct ptb_copy *copy;

	if (!region || region->source == PTB_SOURCE_NONE)
		return NULL;
	copy = ptb_region_copy(region, page);
	if (copy)
		return copy->bytes;
	if (region->unverified || ptb_region_file_changing(region))
		fetch->unverified = true;

	if (region->source == PTB_SOURCE_KEPT) {
		if (!region->file)
			return NULL;
		/* The code has just run, so this nearly always finds it. */
		fetch->held = ptb_file_cached_page(region->file, file_index(region, page));
		if (fetch->held)
			return page_address(fetch->held);
	}
	fetch->wanted_page = page;
	fetch->wanted_region = region;
	return ERR_PTR(-EAGAIN);
}

static const u8 *any_page(struct ptb_fetch *fetch, unsigned long page)
{
	const struct ptb_fetch_slot *slot = find_slot(fetch, page);

	if (slot)
		return slot->found ? slot->bytes : NULL;
	return (long)page < 0 ? kernel_page(fetch, page) : user_page(fetch, page);
}

/* The decoder's read_code(). */
enum ptb_code_answer ptb_fetch_code(void *owner, u64 address, struct ptb_code *code)
{
	struct ptb_fetch *fetch = owner;
	const u8 *bytes;

	release_held(fetch);
	fetch->wanted_region = NULL;
	bytes = any_page(fetch, address & PAGE_MASK);
	if (IS_ERR_OR_NULL(bytes))
		return bytes ? PTB_CODE_LATER : PTB_CODE_MISSING;
	code->bytes = bytes + offset_in_page(address);
	code->size = PAGE_SIZE - offset_in_page(address);
	return PTB_CODE_FOUND;
}

/*
 * The decoder has stopped for code.  Only now may the worker start, since the
 * decoder also asks for code that it can go on without.  Returns false if there
 * is nothing to wait for but the next run.
 */
bool ptb_fetch_wanted(struct ptb_fetch *fetch)
{
	if (!fetch->wanted_region)
		return false;
	fetch->wanted = next_slot(fetch, fetch->wanted_page);
	fetch->waiting = true;
	queue_work(system_long_wq, &fetch->work);
	return true;
}

/* Returns false while the worker is busy; ->ready() follows. */
bool ptb_fetch_begin_run(struct ptb_fetch *fetch)
{
	/* Pairs with the release in read_slowly(). */
	if (smp_load_acquire(&fetch->waiting))
		return false;
	fetch->allowance = RUN_ALLOWANCE;
	return true;
}

/* @view, or NULL, must last until the next call. */
void ptb_fetch_set_view(struct ptb_fetch *fetch, const struct ptb_view *view)
{
	release_held(fetch);
	fetch->view = view;
	fetch->nr_filled = 0;
	fetch->unverified = false;
}

/* Needs ptb_fetch_destroy() even if it fails. */
int ptb_fetch_init(struct ptb_fetch *fetch, struct ptb_ktext *ktext,
		   void (*ready)(struct ptb_fetch *fetch))
{
	unsigned int i;

	fetch->ktext = ktext;
	fetch->ready = ready;
	INIT_WORK(&fetch->work, read_slowly);
	for (i = 0; i < PTB_FETCH_SLOTS; i++) {
		fetch->slots[i].bytes = kzalloc(PAGE_SIZE, PTB_GFP);
		if (!fetch->slots[i].bytes)
			return -ENOMEM;
	}
	return 0;
}

/* The decoder must have stopped for good. */
void ptb_fetch_destroy(struct ptb_fetch *fetch)
{
	unsigned int i;

	cancel_work_sync(&fetch->work);
	release_held(fetch);
	for (i = 0; i < PTB_FETCH_SLOTS; i++)
		kfree(fetch->slots[i].bytes);
}

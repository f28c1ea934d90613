// SPDX-License-Identifier: GPL-2.0
/* The kernel's code as it was: read as it is now, with the changes since undone. */
#include <linux/bitmap.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "code/ktext.h"
#include "memory.h"

/* Covers the changes of one batch of patches, which has up to 256. */
#define BATCH_CHANGES 1024
#define NO_IMAGE U16_MAX

struct ptb_text_change {
	unsigned long address;
	u32 size;
	u16 image; /* the index of the old bytes if they do not fit here */
	u8 opcode;
	u8 old[17];
};

/* A BPF program, trampoline or module that was freed. */
struct ptb_text_image {
	struct rcu_head rcu;
	u64 version;
	size_t size;
	u8 bytes[];
};

static void drop_image(struct ptb_ktext *ktext, struct ptb_text_image *image)
{
	if (!image)
		return;
	ptb_store_forget(ktext->store, struct_size(image, bytes, image->size));
	kvfree_rcu(image, rcu);
}

static void log_change(struct ptb_ktext *ktext, struct ptb_text_change change,
		       struct ptb_text_image *image)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&ktext->lock, flags);
	change.image = NO_IMAGE;
	if (image) {
		image->version = ktext->version;
		change.image = ktext->nr_images++ % PTB_KTEXT_IMAGES;
		image = rcu_replace_pointer(ktext->images[change.image], image,
					    lockdep_is_held(&ktext->lock));
	}
	ktext->log[ktext->version % PTB_KTEXT_CHANGES] = change;
	/* Whoever sees the new version sees its entry. */
	smp_store_release(&ktext->version, ktext->version + 1);
	raw_spin_unlock_irqrestore(&ktext->lock, flags);
	drop_image(ktext, image);
}

/*
 * @old holds the @size bytes at @address that are going away.  If an INT3 is
 * found there under a later version, it stands for @opcode.  Any context.
 */
void ptb_ktext_log(struct ptb_ktext *ktext, const void *address, const void *old, size_t size,
		   u8 opcode, gfp_t gfp)
{
	struct ptb_text_change change = { (unsigned long)address, size, .opcode = opcode };
	struct ptb_text_image *image = NULL;

	if (size <= sizeof(change.old))
		copy_from_kernel_nofault(change.old, old, size);
	else if (!in_nmi()) /* which is what a breakpoint in the kernel counts as */
		image = ptb_store_alloc(ktext->store, struct_size(image, bytes, size), gfp);
	if (image) {
		image->size = size;
		copy_from_kernel_nofault(image->bytes, old, size);
	}
	log_change(ktext, change, image);
}

int ptb_ktext_init(struct ptb_ktext *ktext, struct ptb_store *store)
{
	ktext->store = store;
	raw_spin_lock_init(&ktext->lock);
	ktext->log = kvcalloc(PTB_KTEXT_CHANGES, sizeof(*ktext->log), PTB_GFP);
	return ktext->log ? 0 : -ENOMEM;
}

void ptb_ktext_destroy(struct ptb_ktext *ktext)
{
	unsigned int i;

	for (i = 0; i < PTB_KTEXT_IMAGES; i++)
		drop_image(ktext, rcu_dereference_protected(ktext->images[i], true));
	kvfree(ktext->log);
}

/* Copies the change that followed @version, and returns the size of its part in @page. */
static size_t find_in_page(const struct ptb_ktext *ktext, u64 version, unsigned long page,
			   struct ptb_text_change *change, unsigned long *start)
{
	unsigned long end;

	/* A copy, as a flood of changes may write over the entry meanwhile. */
	*change = data_race(ktext->log[version % PTB_KTEXT_CHANGES]);
	barrier();
	*start = max(change->address, page);
	end = min(change->address + change->size, page + PAGE_SIZE);
	return *start < end ? end - *start : 0;
}

/* Returns 1 if it put bytes back into the page, 0 if none belong there, or -ENOENT. */
static int undo(struct ptb_ktext *ktext, u64 version, unsigned long page, u8 *bytes)
{
	const struct ptb_text_image *image;
	struct ptb_text_change change;
	const u8 *old = change.old;
	unsigned long start;
	size_t size;

	size = find_in_page(ktext, version, page, &change, &start);
	if (!size)
		return 0;
	if (change.size > sizeof(change.old)) {
		if (change.image >= PTB_KTEXT_IMAGES)
			return -ENOENT;
		image = rcu_dereference(ktext->images[change.image]);
		if (!image || image->version != version || image->size != change.size)
			return -ENOENT;
		old = image->bytes;
	}
	memcpy(bytes + (start - page), old + (start - change.address), size);
	return 1;
}

/* Patches may be under way at @version.  The latest change to a byte says what its INT3 hides. */
static void uncover(struct ptb_ktext *ktext, u64 version, unsigned long page, u8 *bytes)
{
	u64 oldest = version - min_t(u64, version, BATCH_CHANGES);
	DECLARE_BITMAP(settled, PAGE_SIZE) = {};
	struct ptb_text_change change;
	unsigned long start;
	size_t size;

	while (version-- > oldest) {
		size = find_in_page(ktext, version, page, &change, &start);
		if (!size)
			continue;
		if (start == change.address && !test_bit(start - page, settled) &&
		    bytes[start - page] == PTB_INT3)
			bytes[start - page] = change.opcode;
		bitmap_set(settled, start - page, size);
	}
}

/* Gives a page of the kernel's code as it was at @version, if it can.  For a softirq. */
bool ptb_ktext_read(struct ptb_ktext *ktext, u64 version, unsigned long page, u8 *bytes,
		    bool *unverified)
{
	bool found, lost = false;
	u64 now, oldest;
	int result;

	/* Any program can jump to any address, and reading a device's memory may do harm. */
	if (!ktext->log || page < __START_KERNEL_map || page >= MODULES_END)
		return false;
	found = !copy_from_kernel_nofault(bytes, (const void *)page, PAGE_SIZE);
	if (!found)
		memset(bytes, PTB_INT3, PAGE_SIZE);
	/* A change is logged before it is made, so all that the copy has seen are undone. */
	smp_rmb();
	now = ptb_ktext_version(ktext);
	oldest = max(version, now - min_t(u64, now, PTB_KTEXT_CHANGES));

	rcu_read_lock();
	while (now-- > oldest) {
		result = undo(ktext, now, page, bytes);
		found |= result > 0;
		lost |= result < 0;
	}
	rcu_read_unlock();
	uncover(ktext, version, page, bytes);

	if (lost || ptb_ktext_version(ktext) - version >= PTB_KTEXT_CHANGES - BATCH_CHANGES)
		*unverified = true;
	return found;
}

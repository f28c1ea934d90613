// SPDX-License-Identifier: GPL-2.0
/*
 * Following the kernel as it changes its own code.
 *
 * It patches a batch of instructions in three steps, with IPIs between them:
 *
 *	1. It writes an INT3 over the first byte of each.
 *	2. It writes the rest of each, and announces the new instruction to perf.
 *	3. It writes the first bytes.
 *
 * A trap shows in the trace whatever the decoder takes the instruction for.  So the
 * old code serves until step 3 and the new code from step 2 on, and one cut between
 * the two makes the trace exact.
 *
 * No notifier tells of any of this, hence the kprobes.  perf's hooks alone would
 * not do: they hear of a patch too late to save the old bytes from a decoder that
 * is reading them, and never of the code for a classic BPF or seccomp filter.
 */
#include <linux/uaccess.h>

#include "code/patches.h"
#include "compat.h"

/* The longest instruction that is patched in those steps.  A longer write is to unused code. */
#define MAX_PATCH 6

/* What was logged last is about to take effect. */
static void take_effect(struct ptb_patches *patches)
{
	/* A kprobe that is a breakpoint has interrupts off, and cannot wait for other CPUs. */
	if (in_task() && !irqs_disabled())
		patches->cut(patches);
	else
		WRITE_ONCE(patches->uncut, ptb_ktext_version(&patches->ktext));
}

static bool is_all_int3(const u8 *address, size_t size)
{
	size_t done, part;
	u8 bytes[64];

	for (done = 0; done < size; done += part) {
		part = min(size - done, sizeof(bytes));
		if (copy_from_kernel_nofault(bytes, address + done, part) ||
		    memchr_inv(bytes, PTB_INT3, part))
			return false;
	}
	return true;
}

static u8 first_byte(const u8 *address)
{
	u8 byte;

	return get_kernel_nofault(byte, address) ? PTB_INT3 : byte;
}

/* __text_poke(method, address, source, size) makes every write, under text_mutex. */
static int on_write(struct kprobe *probe, struct pt_regs *regs)
{
	struct ptb_patches *patches = container_of(probe, struct ptb_patches, on_write);
	const u8 *address = (const u8 *)regs_get_kernel_argument(regs, 1);
	const u8 *source = (const u8 *)regs_get_kernel_argument(regs, 2);
	size_t size = regs_get_kernel_argument(regs, 3);
	bool begins_patch = size == 1 && first_byte(source) == PTB_INT3;

	if (begins_patch)
		patches->last_int3 = address;
	/* Step 3, or new code in free space: trace from before it needs none of those bytes. */
	if (is_all_int3(address, size))
		return 0;
	ptb_ktext_log(&patches->ktext, address, address, size,
		      begins_patch ? first_byte(address) : PTB_INT3, GFP_NOWAIT);
	if (size > MAX_PATCH)
		take_effect(patches);
	return 0;
}

/* perf_event_text_poke(address, old, old_size, new, new_size): step 2, or a trampoline. */
static int on_poke(struct kprobe *probe, struct pt_regs *regs)
{
	struct ptb_patches *patches = container_of(probe, struct ptb_patches, on_poke);
	const u8 *address = (const u8 *)regs_get_kernel_argument(regs, 0);
	const u8 *old = (const u8 *)regs_get_kernel_argument(regs, 1);
	size_t old_size = regs_get_kernel_argument(regs, 2);
	const u8 *new = (const u8 *)regs_get_kernel_argument(regs, 3);
	bool is_patch = old_size && regs_get_kernel_argument(regs, 4);

	ptb_ktext_log(&patches->ktext, address, old, old_size,
		      is_patch ? first_byte(new) : PTB_INT3, GFP_NOWAIT);
	/* Only at the end of a batch.  One byte is a kprobe's, which comes alone. */
	if (!is_patch || old_size == 1 || address == patches->last_int3)
		take_effect(patches);
	return 0;
}

/* perf_event_ksymbol(type, address, size, going, name): code that has pages of its own. */
static int on_symbol(struct kprobe *probe, struct pt_regs *regs)
{
	struct ptb_patches *patches = container_of(probe, struct ptb_patches, on_symbol);
	const void *address = (const void *)regs_get_kernel_argument(regs, 1);
	u32 size = regs_get_kernel_argument(regs, 2);
	bool going = (u8)regs_get_kernel_argument(regs, 3);

	/* New code has nothing to undo, but what is cached for its address is void. */
	ptb_ktext_log(&patches->ktext, address, address, going ? size : 0, PTB_INT3, GFP_NOWAIT);
	/* An RCU callback may let go of a BPF program.  Its bytes stay until a task frees them. */
	if (!going || in_task())
		take_effect(patches);
	return 0;
}

static int on_module(struct notifier_block *block, unsigned long state, void *data)
{
	struct ptb_patches *patches = container_of(block, struct ptb_patches, on_module);
	struct ptb_ktext *ktext = &patches->ktext;
	struct module *module = data;
	const void *text = ptb_module_text(module).base;
	const void *init = ptb_module_init_text(module).base;

	if (state == MODULE_STATE_COMING)
		ptb_ktext_log(ktext, text, text, 0, PTB_INT3, GFP_KERNEL);
	else if (init)
		ptb_ktext_log(ktext, init, init, ptb_module_init_text(module).size, PTB_INT3,
			      GFP_KERNEL);
	if (state == MODULE_STATE_GOING)
		ptb_ktext_log(ktext, text, text, ptb_module_text(module).size, PTB_INT3,
			      GFP_KERNEL);
	take_effect(patches);
	return NOTIFY_DONE;
}

/* Needs ptb_ktext_destroy() even if it fails. */
int ptb_patches_watch(struct ptb_patches *patches, struct ptb_store *store,
		      void (*cut)(struct ptb_patches *patches))
{
	struct kprobe *probes[] = { &patches->on_symbol, &patches->on_poke, &patches->on_write };
	int err = ptb_ktext_init(&patches->ktext, store);

	if (err)
		return err;
	patches->cut = cut;
	patches->on_symbol.symbol_name = "perf_event_ksymbol";
	patches->on_symbol.pre_handler = on_symbol;
	patches->on_poke.symbol_name = "perf_event_text_poke";
	patches->on_poke.pre_handler = on_poke;
	patches->on_write.symbol_name = "__text_poke";
	patches->on_write.pre_handler = on_write;
	err = register_kprobes(probes, ARRAY_SIZE(probes));
	if (err) {
		pr_err_ratelimited("cannot probe changes to the kernel's code (error %d)\n", err);
		return err == -ENOMEM ? err : -EOPNOTSUPP;
	}
	patches->on_module.notifier_call = on_module;
	register_module_notifier(&patches->on_module);
	patches->watching = true;
	return 0;
}

/*
 * The log must go on for as long as packets are decoded, not just until tracing stops.
 * This waits for the probes, so ->cut() is not called afterwards.
 */
void ptb_patches_unwatch(struct ptb_patches *patches)
{
	struct kprobe *probes[] = { &patches->on_symbol, &patches->on_poke, &patches->on_write };

	if (!patches->watching)
		return;
	unregister_module_notifier(&patches->on_module);
	unregister_kprobes(probes, ARRAY_SIZE(probes));
}

// SPDX-License-Identifier: GPL-2.0
/*
 * Code, the packets that a CPU sends for it, and the records that they mean.
 * Code is NOPs from 1000 to 8fff, but for what is listed.  A jcc takes 6 bytes,
 * jmp and call 5, their indirect forms and syscall 2, and ret 1.
 */
#include <kselftest_harness.h>

#include "decode/errata.h"
#include "drive.h"
#include "encode.h"

#define CODE_SIZE 0x8000

struct sequence {
	const char *code;
	const char *packets;
	const char *records;
	u64 base;
	u32 errata;
	u32 kinds;
	u64 filter[2];
	struct ptb_flow_clock clock;
};

static const struct manner manners[] = {
	{ .memory = PTB_FLOW_MIN_MEMORY },
	{ .memory = PTB_FLOW_MIN_MEMORY, .paths = true },
	{ .memory = PTB_FLOW_MIN_MEMORY, .cut = 1, .page = 1 },
	{ .memory = PTB_FLOW_MIN_MEMORY, .budget = 1, .room = PTB_FLOW_MIN_ROOM },
	{ .memory = PTB_FLOW_MIN_MEMORY, .cut = 19, .page = 16, .later = true },
};

static void check(struct __test_metadata *_metadata, const struct sequence *sequence)
{
	static u8 code[CODE_SIZE];
	struct trace trace = {};
	struct subject subject = {
		.code = memset(code, 0x90, CODE_SIZE),
		.code_size = CODE_SIZE,
		.base = sequence->base ?: 0x1000,
		.config = { .errata = sequence->errata,
			    .kinds = sequence->kinds,
			    .timing.nom_freq = 8,
			    .timing.cpuid_15_ebx = 0x10,
			    .timing.cpuid_15_eax = 1 },
		.segment = { .clock = sequence->clock,
			     .nr_filters = !!sequence->filter[1],
			     .filters = { { sequence->filter[0], sequence->filter[1] } } },
	};

	if (!sequence->clock.mult)
		subject.segment.clock = (struct ptb_flow_clock){ .mult = 1, .latest = U64_MAX };
	put_code(code, subject.base, sequence->code ?: "");
	put_packets(&trace, sequence->packets);
	/* The fast path keeps away from the end of its input. */
	for (int i = 0; i < 32; i++)
		put_packets(&trace, "pad");
	subject.trace = trace.bytes;
	subject.trace_size = trace.size;

	for (size_t i = 0; i < ARRAY_SIZE(manners); i++) {
		struct items items = drive(&subject, &manners[i]);
		char *text = items_text(items.list, items.count);

		EXPECT_STREQ(sequence->records, text);
		free(text);
		free(items.list);
	}
	free(trace.bytes);
}

#define SEQUENCE(name, ...)                                          \
	TEST(name)                                                   \
	{                                                            \
		check(_metadata, &(struct sequence){ __VA_ARGS__ }); \
	}

/* clang-format off */

SEQUENCE(conditional_branches,
	 .code = "1002 jcc 1020; 1008 jcc 1000; 1020 syscall",
	 .packets = "start; pge 1000; tnt NTT; pgd",
	 .records = "0 1000 begin; 1008 1000 jcc; 1002 1020 jcc; by syscall; 1020 0 end")

SEQUENCE(conditional_branch_to_the_next_instruction_is_not_listed,
	 .code = "1000 jcc 1006; 1006 jmp 100b; 100b jmp*",
	 .packets = "start 1000; tnt T; tip 2000",
	 .records = "skip 1000; 1006 100b jmp; 100b 2000 jmp")

SEQUENCE(long_tnt,
	 .code = "1000 jcc 1020; 1006 jcc 1020; 100c jcc 1020; 1012 jcc 1000",
	 .packets = "start; pge 1000; tnt NNNTNNNTNNNTT",
	 .records = "0 1000 begin; 1012 1000 jcc; 1012 1000 jcc; 1012 1000 jcc; 1000 1020 jcc")

SEQUENCE(compressed_returns,
	 .code = "1000 call 2000; 2000 call*; 2002 ret; 3000 ret",
	 .packets = "start; pge 1000; tip 3000; tnt TT",
	 .records = "0 1000 begin; 1000 2000 call; 2000 3000 call; 3000 2002 ret; 2002 1005 ret")

SEQUENCE(call_to_the_next_instruction_is_not_stacked,
	 .code = "1000 call 2000; 2000 call 2005; 2006 ret",
	 .packets = "start; pge 1000; tnt T",
	 .records = "0 1000 begin; 1000 2000 call; 2000 2005 call; 2006 1005 ret")

SEQUENCE(retpoline_pops_its_own_call,
	 .code = "1000 call 2000; 2000 call 2010; 2014 ret; 3000 ret",
	 .packets = "start; pge 1000; tip 3000; tnt T",
	 .records = "0 1000 begin; 1000 2000 call; 2000 2010 call; 2014 3000 ret; 3000 1005 ret")

SEQUENCE(return_stack_survives_a_system_call,
	 .code = "1000 call 2000; 2000 syscall; 2002 ret",
	 .packets = "start; pge 1000; pgd; pge 2002; tnt T",
	 .records = "0 1000 begin; 1000 2000 call; by syscall; 2000 0 end; 0 2002 begin; "
		    "2002 1005 ret")

SEQUENCE(deferred_tips,
	 .code = "1000 jcc 1010; 1010 call*; 1012 jcc 1000; 2000 jmp*; 3000 ret",
	 .packets = "start; pge 1000; tnt TTT; tip 2000; pad; tip 3000",
	 .records = "0 1000 begin; 1000 1010 jcc; 1010 2000 call; 2000 3000 jmp; 3000 1012 ret; "
		    "1012 1000 jcc")

SEQUENCE(far_transfers,
	 .code = "1000 syscall; 2000 sysret; 1002 int; 3000 iret; 1004 retf",
	 .packets = "start; pge 1000; tip 2000; tip 1002; tip 3000; tip 1004; tip 4000",
	 .records = "0 1000 begin; 1000 2000 syscall; 2000 1002 sysret; 1002 3000 int; "
		    "3000 1004 iret; 1004 4000 far")

SEQUENCE(interrupt_falls_between_direct_jumps,
	 .code = "1000 jmp 1010; 1012 jmp 1020; 2000 iret",
	 .packets = "start; pge 1000; fup 1012; tip 2000; tip 1012; fup 1020; pgd",
	 .records = "0 1000 begin; 1000 1010 jmp; 1012 2000 async; 2000 1012 iret; 1012 1020 jmp; "
		    "by async; 1020 0 end")

SEQUENCE(breakpoint_is_an_interrupt_at_its_own_address,
	 .code = "1004 int3",
	 .packets = "start; pge 1000; fup 1004; pgd",
	 .records = "0 1000 begin; by async; 1004 0 end")

SEQUENCE(jump_to_where_there_is_no_code,
	 .code = "1000 ret",
	 .packets = "start; pge 1000; tip 414141414141; fup 414141414141; pgd",
	 .records = "0 1000 begin; 1000 414141414141 ret; by async; 414141414141 0 end")

SEQUENCE(call_to_null,
	 .code = "1000 call*",
	 .packets = "start; pge 1000; byte 2d; pad; pad; byte 3d; pad; pad; pgd",
	 .records = "0 1000 begin; 1000 0 call; by async; 0 0 end")

SEQUENCE(direct_branches_are_not_invented_at_the_end,
	 .code = "1000 jcc 2000; 1006 jmp 3000",
	 .packets = "start; pge 1000; tnt N",
	 .records = "0 1000 begin; run 1006")

SEQUENCE(direct_branches_are_not_invented_before_an_overflow,
	 .code = "1000 jcc 2000; 2000 call 3000; 4000 jmp*",
	 .packets = "start; pge 1000; tnt T; ovf; fup 4000; tip 5000",
	 .records = "0 1000 begin; 1000 2000 jcc; overflow; skip 4000; 4000 5000 jmp")

SEQUENCE(overflow_empties_the_return_stack,
	 .code = "1000 call*; 2000 ret",
	 .packets = "start; pge 1000; tip 2000; ovf; fup 2000; tnt T",
	 .records = "0 1000 begin; 1000 2000 call; overflow; skip 2000; error mismatch 2000")

SEQUENCE(psb_proves_direct_branches,
	 .code = "1000 jmp 2000; 2004 jmp 3000",
	 .packets = "start 1000; start 2002",
	 .records = "skip 1000; 1000 2000 jmp; run 2002")

SEQUENCE(bytes_before_the_first_psb_are_skipped,
	 .code = "1000 jmp*",
	 .packets = "tnt TT; byte 5; byte 2; byte 82; start 1000; tip 2000",
	 .records = "skip 1000; 1000 2000 jmp")

SEQUENCE(straight_code_longer_than_a_record_can_say,
	 .code = "1fff jmp 2010; 3010 jmp*",
	 .packets = "start; pge 1000; tip 1000",
	 .records = "0 1000 begin; 1fff 2010 jmp; run 3010; 3010 1000 jmp")

SEQUENCE(addresses_of_57_bits, .base = 0xff11000000001000,
	 .code = "ff11000000001000 call ff11000000002000; ff11000000002000 ret; ff11000000001005 jmp*",
	 .packets = "start; pge ff11000000001000; tnt T; tip 11000000003000",
	 .records = "0 ff11000000001000 begin; ff11000000001000 ff11000000002000 call; "
		    "ff11000000002000 ff11000000001005 ret; ff11000000001005 11000000003000 jmp")

SEQUENCE(same_code_in_two_modes,
	 .code = "1000 movabs; 100a retf",
	 .packets = "start; pge 1000; mode32; tip 1000; tip 100a; mode64; tip 1000; tip 2000",
	 .records = "0 1000 begin; 100a 1000 far; mode 32; 1006 100a ret; 100a 1000 far; mode 64; "
		    "100a 2000 far")

SEQUENCE(call_out_of_a_filter_range, .filter = { 0x1000, 0x1fff },
	 .code = "1000 call 1100; 1100 call 5000; 1105 ret",
	 .packets = "start; pge 1000; pgd 5000; pge 1105; tnt T",
	 .records = "0 1000 begin; 1000 1100 call; by call; 1100 5000 end; 0 1105 begin; "
		    "1105 1005 ret")

SEQUENCE(write_to_cr3_ends_tracing_only_without_a_pip,
	 .code = "1000 movcr3; 1010 sysret",
	 .packets = "start; pge 1000; pip a000; pgd; pge 1000; pgd",
	 .records = "0 1000 begin; by sysret; 1010 0 end; 0 1000 begin; by far; 1000 0 end")

/* Events */

SEQUENCE(ptwrite_in_a_loop_without_packets,
	 .code = "1002 ptwrite; 1006 jmp 1000",
	 .packets = "start; pge 1000; ptw8 8877665544332211; ptw4.ip 7; fup 1002; ptw4.ip 8; fup 1002",
	 .records = "0 1000 begin; at 1002; ptwrite8 8877665544332211; 1006 1000 jmp; at 1002; "
		    "ptwrite4 7; 1006 1000 jmp; at 1002; ptwrite4 8; run 1006")

SEQUENCE(transactions,
	 .packets = "start; pge 1000; xbegin; fup 1002; xend; fup 1004; xbegin; fup 1006; "
		    "xabort; fup 1008; tip 2000",
	 .records = "0 1000 begin; at 1002; tsx begin; at 1004; tsx commit; at 1006; tsx begin; "
		    "at 1008; tsx abort; 1008 2000 async")

SEQUENCE(power_events_and_stop,
	 .packets = "start; cbr 20; pge 1000; mwait 100000020; pwre 2000; exstop.ip; fup 1004; "
		    "pwrx 122; cbr 20; cbr 8; fup 1008; pgd; stop",
	 .records = "cbr 20; 0 1000 begin; at 1004; mwait 100000020; at 1004; pwre 2000; at 1004; "
		    "exstop; pwrx 122; cbr 8; by async; 1008 0 end; stop")

SEQUENCE(pebs_items_are_not_tnts,
	 .code = "1000 jcc 2000",
	 .packets = "start; pge 1000; bbp4; bip4 6060606; bep; tnt T",
	 .records = "0 1000 begin; 1000 2000 jcc")

/* Time.  An MTC is 0x10 ticks here and, with a CBR of 4, a cycle is 2. */

SEQUENCE(time_is_written_only_when_a_branch_follows,
	 .code = "1000 jcc 1000; 1006 jcc 1000",
	 .packets = "psb; tsc 500; tma 0; psbend; pge 1000; mtc 1; mtc 2; tnt T; tnt T; mtc 3; "
		    "tnt N; mtc 4; tnt T; mtc 5",
	 .records = "time 500; 0 1000 begin; time 520; 1000 1000 jcc; 1000 1000 jcc; time 540; "
		    "1006 1000 jcc")

SEQUENCE(time_from_cycles_stops_at_the_mtc_that_is_due,
	 .code = "1000 jcc 1000",
	 .packets = "psb; tsc 500; tma 0; cbr 4; psbend; pge 1000; cyc 3; tnt T; cyc 1f; tnt T",
	 .records = "cbr 4; time 500; 0 1000 begin; time 506; 1000 1000 jcc; time 510; "
		    "1000 1000 jcc")

SEQUENCE(time_never_goes_back,
	 .code = "1000 jcc 1000",
	 .packets = "start; tsc 500; pge 1000; tsc 400; tnt T; tsc 600; tnt T",
	 .records = "time 500; 0 1000 begin; 1000 1000 jcc; time 600; 1000 1000 jcc")

SEQUENCE(time_is_scaled_and_bounded,
	 .clock = { .base_tsc = 0x100000000000100, .base_time = 0x9000, .mult = 3, .shift = 1,
		    .earliest = 0x8f00, .latest = 0xa000 },
	 .code = "1000 jcc 1000",
	 .packets = "start; tsc 10; pge 1000; tsc f0; tnt T; tsc 200; tnt T; tsc 7000; tnt T",
	 .records = "0 1000 begin; time 8fe8; 1000 1000 jcc; time 9180; 1000 1000 jcc; time a000; "
		    "1000 1000 jcc")

SEQUENCE(only_some_kinds, .kinds = BIT(PTB_CALL),
	 .code = "1000 jcc 1010; 1010 call 4000; 4000 jmp 2000; 2002 call*; 3000 syscall",
	 .packets = "start; pge 1000; tsc 5; tnt T; tsc 6; tip 3000; pgd",
	 .records = "0 1000 begin; time 6; 1010 4000 call; skip 2000; 2002 3000 call; by syscall; "
		    "3000 0 end")

/* Errors */

SEQUENCE(missing_code_until_the_next_tip,
	 .code = "1000 call a000; 2000 jmp*",
	 .packets = "start; pge 1000; tnt TN; tip 2000; tip 3000",
	 .records = "0 1000 begin; 1000 a000 call; error no-code a000; skip 2000; 2000 3000 jmp")

SEQUENCE(no_resuming_at_a_tip_that_may_be_deferred,
	 .code = "2000 jcc 3000; 4000 jcc 5000",
	 .packets = "start; pge a000; tnt TNTNTN; tip 2000; tnt T; tip 4000; tnt T",
	 .records = "0 a000 begin; error no-code a000; skip 4000; 4000 5000 jcc")

SEQUENCE(nor_if_padding_follows_the_full_tnt,
	 .code = "1000 jcc a000; 2000 jcc 3000; 4000 jcc 5000",
	 .packets = "start; pge 1000; tnt TNTNTN; pad; pad; tip 2000; tnt T; tip 4000; tnt T",
	 .records = "0 1000 begin; 1000 a000 jcc; error no-code a000; skip 4000; 4000 5000 jcc")

SEQUENCE(no_resuming_at_any_tip_once_one_was_deferred,
	 .code = "1000 jmp*; 2000 jcc a000; 3000 jcc 4000",
	 .packets = "start; pge 1000; tnt TT; tip 2000; tnt N; tip 3000; tnt T; fup 5000; pgd",
	 .records = "0 1000 begin; 1000 2000 jmp; 2000 a000 jcc; error no-code a000; skip 5000; "
		    "by async; 5000 0 end")

SEQUENCE(tip_where_the_code_needs_a_tnt,
	 .code = "1004 jcc 1000; 2000 jmp*",
	 .packets = "start; pge 1000; tip 2000; tip 3000",
	 .records = "0 1000 begin; run 1004; error mismatch 1004; skip 2000; 2000 3000 jmp")

SEQUENCE(invalid_instruction_matters_only_if_passed,
	 .code = "1004 invalid",
	 .packets = "start; pge 1000; fup 1004; pgd; pge 1000; tnt T",
	 .records = "0 1000 begin; by async; 1004 0 end; 0 1000 begin; run 1004; error bad-insn 1004")

SEQUENCE(bad_packet_until_the_next_psb,
	 .code = "1000 jmp*",
	 .packets = "start; pge 1000; byte 5; tip 1000; tip 1000; start 1000; tip 2000",
	 .records = "0 1000 begin; error bad-packet; skip 1000; 1000 2000 jmp")

SEQUENCE(long_tnt_without_bits_is_a_bad_packet,
	 .code = "1000 jcc 1000",
	 .packets = "start; pge 1000; tnt T; tnt.64 1; tnt T",
	 .records = "0 1000 begin; 1000 1000 jcc; error bad-packet")

SEQUENCE(tracing_cannot_start_twice,
	 .packets = "start; pge 1000; pge 2000",
	 .records = "0 1000 begin; error mismatch 1000; 0 2000 begin")

SEQUENCE(endless_loop_is_left_by_an_interrupt_or_is_an_error,
	 .code = "1000 jmp 1000",
	 .packets = "start; pge 1000; fup 1000; pgd; pge 1000; tnt T",
	 .records = "0 1000 begin; by async; 1000 0 end; 0 1000 begin; 1000 1000 jmp; 1000 1000 jmp; "
		    "error endless 1000")

SEQUENCE(interrupt_in_recursion_without_packets_is_a_gap,
	 .code = "1000 call 2000; 2000 call 3000; 3000 call 2000",
	 .packets = "start; pge 1000; fup 3000; pgd",
	 .records = "0 1000 begin; 1000 2000 call; 2000 3000 call; error endless 3000; "
		    "skip 3000; by async; 3000 0 end")

/* Errata */

SEQUENCE(bdm70_fup_before_tracing_starts, .errata = PTB_ERRATUM_BDM70,
	 .code = "1000 jmp 2000",
	 .packets = "start 1000; pip a000; pge 3000",
	 .records = "0 3000 begin")

SEQUENCE(bdm64_wrong_target_before_an_abort, .errata = PTB_ERRATUM_BDM64,
	 .code = "1002 jmp*; 2000 ret",
	 .packets = "start; pge 1000; xbegin; fup 1000; tip 2000; xabort; fup 3000; tip 4000",
	 .records = "0 1000 begin; at 1000; tsx begin; 1002 3000 jmp; at 3000; tsx abort; "
		    "3000 4000 async")

SEQUENCE(skl014_branch_out_of_range_without_its_target, .filter = { 0x1000, 0x1fff },
	 .code = "1000 jmp 1100; 1100 jmp 5000",
	 .packets = "start; pge 1000; pgd",
	 .records = "0 1000 begin; 1000 1100 jmp; by jmp; 1100 0 end")

SEQUENCE(skd010_overflow_without_a_fup,
	 .code = "2000 jmp*",
	 .packets = "start 1000; ovf; tnt T; tip 2000; tip 3000",
	 .records = "overflow; skip 2000; 2000 3000 jmp")

TEST_HARNESS_MAIN

#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# "ptctl decode --count", and what each command makes of counts.
# shellcheck source=selftests/harness.sh
. "$PTB_ROOT/selftests/harness.sh"

# decode_loop PACKETS: two turns of a loop and then PACKETS, in the file "counts"
decode_loop()
{
	# 1000: nop; jne 1004; nop; jmp *%rax
	printf '\x90\x75\x01\x90\xff\xe0' >code
	# PSB, PSBEND, TIP.PGE 1000, twice TNT taken and TIP 1000, TNT not taken, TIP.PGD 2000
	printf '\x02\x82%.0s' {1..8} >trace
	printf '\x02\x23\x31\x00\x10\x06\x2d\x00\x10\x06\x2d\x00\x10\x04\x21\x00\x20%b' "$1" >>trace
	ptctl decode --count --image code:0:6:1000 -o counts trace
}

hot_branches()
{
	ptctl report --json "$1" 2>/dev/null | jq -c '.nr_branches, .nr_gaps, (.hot_branches | sort[])'
}

test_report_gives_the_edges()
{
	decode_loop ''
	equals '[6,0,[["jcc",2,3],["jmp",2,3]]]' "$(ptctl report --json counts |
		jq -c '[.nr_branches, .nr_gaps, [.hot_branches[] | [.kind, .taken, .reached]]]')"
	ptctl report counts | grep '^6 branches, 0 gaps'
}

test_gaps_are_counted()
{
	exits 0 '2 overflows' decode_loop '\x02\xf3\x02\xf3'
	exits 0 'the trace has 2 gaps' ptctl report counts
}

test_commands_that_need_order_refuse()
{
	local command

	decode_loop ''
	for command in dump calls gdb 'cut -o out' 'report --spans' 'export folded' 'export pprof -o out' \
		'export perfetto -o out' 'export stream -o out'; do
		# shellcheck disable=SC2086
		exits 1 'needs branches in order' ptctl $command counts
	done
	exits 1 'needs branches in order' ptctl explain --symbol main counts
	exits 2 'has only counts' ptctl diff counts counts
	exits 1 'cannot choose among counts' ptctl report --pid=1 counts
	[[ ! -e out ]]
}

# The trace is cut into 80 pieces, and the cache is flushed many times.
test_a_long_trace_has_the_counts_of_its_branches()
{
	local case=${CORPUS:-}/workloads/lua ptctl=$PTB_ROOT/tools/ptctl/ptctl options

	[[ -d $case ]] || skip 'there is no corpus: set CORPUS'
	mapfile -t options < <("$PTB_ROOT/selftests/decode/options" "$case")
	PATH=${ptctl%/*}:$PATH
	ptctl decode "${options[@]}" -j1 -o branches "$case/trace.pt.zst"
	ptctl decode "${options[@]}" -j2 --cache-size=1M --count -o counts "$case/trace.pt.zst"
	hot_branches branches >expected
	equals "$(sed -n 's/^branches //p' "$case/case.txt")" "$(head -n 1 expected)"
	hot_branches counts | cmp expected -
	(($(stat -c %s counts) < 1 << 20))
}

run_tests

#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The stacks that "ptctl calls" shows, against what the source of progs/stacks.c and throw.cc says.

# shellcheck source=selftests/calls/common.sh
. "$PTB_ROOT/selftests/calls/common.sh"

recordings=$(mktemp -d)
trap 'rm -rf "$recordings"' EXIT

# stacks RECORDING [AWK OPTION...]: among the functions of the test programs, with their counts.
stacks()
{
	local ours

	ours=$(nm -C --defined-only "$variants"/{stacks,throw}-O0 |
		awk '$2 ~ /[tTW]/ && $3 !~ /^_/ { sub(/\(.*/, "", $3); printf "%s ", $3 }')
	ptctl calls "$recordings/$1.ptb" | name_stripped "${1%%.*}" |
		awk -v ours="$ours" "${@:2}" -f "$here/probes.awk"
}

# Puts back the names that ptctl could not know, from the variant that has them.
name_stripped()
{
	[[ $1 == *-stripped ]] || { cat; return; }
	sed -f <(nm -C --defined-only "$variants/${1%-stripped}" | sed -En \
		"/cold/d; s/^0*([0-9a-f]+) [tTW] ([^(]*).*/s|$1+0x\1()|\2()|/p")
}

# check PROGRAM SUFFIX... <EXPECTED: at both levels of optimisation.
check()
{
	local expected level suffix

	expected=$(cat)
	for level in O0 O2; do
		for suffix in "${@:2}"; do
			diff -u --label expected --label "$1-$level$suffix" <(echo "$expected") \
				<(stacks "$1-$level$suffix" 2>&1)
		done
	done
}

test_tail_calls()
{
	check stacks .tail <<-END
		1 main probe
		1000 main tail outer middle inner probe
		1 main tail ping pong ping inner probe
		1 main tail probe
	END
	equals 1000 "$(figure "$recordings/stacks-O2.tail.ptb" middle calls)"
	equals 1000 "$(figure "$recordings/stacks-O2.tail.ptb" middle timed_calls)"
	equals 100000 "$(figure "$recordings/stacks-O2.tail.ptb" ping calls)"
	equals 1000 "$(ptctl calls "$recordings/stacks-O2.tail.ptb" | grep -c 'middle.*tail call')"
}

test_recursion_through_a_cold_part()
{
	check stacks .cold <<-END
		1000 main cold hot_part hot_part hot_part inner probe
		1000 main cold hot_part hot_part inner probe
		1000 main cold hot_part inner probe
		1 main probe
	END
}

test_longjmp()
{
	check stacks .longjmp -static.longjmp -stripped.longjmp .kinds-longjmp <<-END
		1000 main jumps catcher catcher probe
		1000 main jumps probe
		1 main probe
	END
}

test_exceptions()
{
	check throw .all -stripped.all <<-END
		100 main nester nester probe
		100 main passer probe
		100 main passer thrower guard::~guard probe
		1001 main probe
		900 main thrower guard::~guard probe
		900 main thrower thrower guard::~guard probe
	END
}

signal_stacks()
{
	cat <<-END
		1 main probe
		20 main signals fault on_fault probe
		20 main signals on_usr1 on_usr2 probe
		20 main signals on_usr1 probe
		20 main signals probe
		20 main signals spin on_alarm probe
	END
}

test_signal_handlers()
{
	signal_stacks | check stacks .signals
}

test_interrupts_and_system_calls()
{
	local level

	signal_stacks | check stacks .kernel
	for level in O0 O2; do
		stacks stacks-$level.kernel -v leaf=asm_exc_page_fault -v ours= >faults
		grep -E '^20 .* main signals fault \[interrupt\] asm_exc_page_fault$' faults
		stacks stacks-$level.kernel -v leaf=do_setitimer -v ours= >timers
		grep -E '^20 .* spin setitimer \[syscall\] entry_SYSCALL_64 .*do_syscall_64 ' timers
	done
}

test_retpolines()
{
	check stacks .indirect -thunk.indirect -inline.indirect -thunk-stripped.indirect <<-END
		1000 main indirect choose probe
		1000 main indirect forward inner probe
		1000 main indirect inner probe
		1 main probe
	END
	equals null "$(figure "$recordings/stacks-O2-thunk.indirect.ptb" __x86_return_thunk calls)"
}

test_coroutines()
{
	check stacks .swapcontext .switch-return .switch-jump <<-END
		2000 first work probe
		1 main probe
		1001 main schedule probe
		1000 second inner probe
	END
	equals 2 "$(figure "$recordings/stacks-O2.swapcontext.ptb" first calls)"
	equals 2002 "$(figure "$recordings/stacks-O2.swapcontext.ptb" work calls)"
}

test_real_callee_behind_the_plt()
{
	local recording

	check stacks {,-now,-noplt,-ibt,-static}.library <<-END
		1000 main library compare probe
		1 main probe
	END
	for recording in stacks-O{0,2}{,-now,-noplt,-ibt}.library; do
		stacks "$recording" -v leaf=getpid -v ours= | grep -x '1000 .* main library getpid'
		stacks "$recording" -v leaf=getppid -v ours= |
			grep -x '1000 .* main library tail_to_library getppid'
		stacks "$recording" -v ours= | grep -x '1000 .* main library lfind compare probe'
		equals 0 "$(ptctl calls "$recordings/$recording.ptb" | grep -c plt\()"
	done
}

test_fork_and_exec()
{
	check stacks .fork <<-END
		10 main forks inner probe
		20 main forks split probe
		10 main plain inner probe
		11 main probe
	END
	equals 10 "$(figure "$recordings/stacks-O2.fork.ptb" split calls)"
	equals 11 "$(figure "$recordings/stacks-O2.fork.ptb" main calls)"
}

test_start_in_mid_stack()
{
	check stacks .attach <<-END
		1 attach inner probe
		1 main probe
		1 waiter inner probe
	END
	equals 0 "$(figure "$recordings/stacks-O2.attach.ptb" waiter calls)"
	equals null "$(figure "$recordings/stacks-O2.attach.ptb" waiter worst)"
}

test_address_filters()
{
	check stacks .filter <<-END
		1000 main library compare probe
		1 main probe
	END
	check stacks .function <<<'1001 inner probe'
}

test_calls_and_returns_only()
{
	check stacks .kinds-library <<-END
		1000 main library compare probe
		1 main probe
	END
	equals 1001 "$(figure "$recordings/stacks-O2.kinds-tail.ptb" inner calls)"
	stacks stacks-O2.kinds-tail | grep -x '1000 main tail outer inner probe'
}

# Whatever a gap hides, each stack has to be the inner part of a true one.
test_gaps()
{
	local level gaps

	for level in O0 O2; do
		stacks stacks-$level.many >seen 2>warnings
		lacks -vx '[0-9]+ (main |(((main )?many )?plain )?inner |)probe' seen
		grep -q 'many plain inner probe' seen
		gaps=$(ptctl dump --format=plain "$recordings/stacks-$level.many.ptb" |
			grep -cE '^(overflow|error|lost)')
		equals "$gaps" "$(ptctl calls "$recordings/stacks-$level.many.ptb" | grep -c '^# gap')"
		grep -q "$gaps gaps" warnings
	done
}

in_vm "$recordings" "$here/record.sh" "$variants" all
in_vm "$recordings" --quirks overflow "$here/record.sh" "$variants" overflow
run_tests

#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# "ptctl record --count", and the commands that take its recordings.
# shellcheck source=selftests/harness.sh
. "$PTB_ROOT/selftests/harness.sh"

magic=$PTB_ROOT/build/selftests/afl/progs/magic
record=(ptctl record -q --buffer-size=1M --ring-size=1M --cache-size=2M)

test_processes_add_up_in_a_small_recording()
{
	echo 'loop 100000' >input
	# shellcheck disable=SC2016
	"${record[@]}" --count --filter="@$magic" -o counts -- \
		sh -c 'for i in 1 2 3 4 5; do "$0" input extra; done' "$magic"
	ptctl export lcov counts | grep -x 'FNDA:500000,step'
	(($(stat -c %s counts) < 32768))
}

# A branch has a line for each run that leads to it, and an interrupt starts a run anywhere.
bolt_branches()
{
	ptctl export bolt "$1" |
		awk '$1 == "B" { sum[$2 " " $3] += $4 } END { for (edge in sum) print edge, sum[edge] }' | sort
}

test_coverage_is_that_of_a_full_recording()
{
	echo 'loop 1234' >input
	"${record[@]}" --count -o counts -- "$magic" input extra
	"${record[@]}" -o branches -- "$magic" input extra
	ptctl export lcov --binary="$magic" -o expected branches
	grep -x 'FNDA:1234,step' expected
	ptctl export lcov --binary="$magic" counts | diff expected -
	bolt_branches branches >expected
	grep ' 1234$' expected
	bolt_branches counts | diff expected -
}

test_gaps_are_counted()
{
	echo 'gap 1' >input
	exits 0 'the code was being changed' "${record[@]}" --count -o counts -- "$magic" input runs
	exits 0 'the trace has' ptctl export lcov --binary="$magic" -o coverage counts
}

test_options_that_need_order()
{
	local option

	for option in --flight --kinds=call --time-resolution=1us --ptwrite; do
		exits 2 "--count cannot be combined with ${option%=*}" ptctl start --count "$option"
	done
}

run_tests

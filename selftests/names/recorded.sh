#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Real traces, from one boot of ptvm, read here by the tools that dump and export write for.
# shellcheck source=selftests/names/common.sh
. "$PTB_ROOT/selftests/names/common.sh"

source=$(realpath "$sources/subject.c")
perf=$PTVM_CACHE/perf/bin/perf
export HOME=$work

gcc -g -O0 -o plain "$source" || exit
gcc -g -O2 -Wl,-q -o tuned "$source" || exit
gcc -g -O2 -Wl,-q -no-pie -o fixed "$source" || exit
gcc -g -O2 -fno-exceptions -o tangle "$sources/tangle.cc" || exit
gcc -O1 -static -o static "$source" || exit
gcc -g -O0 --coverage -c -o counted.o "$source" && gcc --coverage -o counted counted.o || exit
./counted >result && gcov -b -c -t counted.o >counted.gcov || exit

# perf counts instructions for each CPU, not for each thread, so its program stays on one.
# shellcheck disable=SC2016
"$PTB_ROOT/tools/ptvm/ptvm" --timeout 300 sh -ec '
	for program in plain tuned fixed tangle; do
		ptctl record -o $program.ptb -- ./$program
	done
	ptctl record -o twice.ptb -- sh -c "./plain; ./plain"
	echo 2 >/proc/sys/kernel/kptr_restrict
	taskset 1 perf record -N -B -e intel_pt//u -o perf.data ./static' </dev/null >boot.log 2>&1 ||
	sed 's/^/# /' boot.log
ptctl import -o perf.ptb perf.data 2>&1 | sed 's/^/# /'

# "LINE COUNT" for each line that gcov counts.  Labels have no code, so no trace shows them.
gcov_lines()
{
	awk -F: '$1 ~ /^ *([0-9]+\*?|#####)$/ && $3 !~ /^\t*case / { print $2 + 0, $1 + 0 }' "$work/counted.gcov"
}

lcov_lines()
{
	ptctl export lcov --binary=plain "$work/$1" | awk -F'[:,]' '$1 == "DA" { print $2, $3 }'
}

# gcov has no count for some lines with code, such as a closing brace.
only_lines_of()
{
	awk 'NR == FNR { known[$1]; next } $1 in known' "$1" -
}

test_lines_agree_with_gcov()
{
	gcov_lines >expected
	grep -q ' 0$' expected
	same expected <(lcov_lines plain.ptb | only_lines_of expected)
}

test_processes_add_up()
{
	same <(lcov_lines plain.ptb | awk '{ print $1, 2 * $2 }') <(lcov_lines twice.ptb)
}

test_functions_agree_with_gcov()
{
	awk '$1 == "function" { print "FNDA:" $4 "," $2 }' "$work/counted.gcov" | sort >expected
	ptctl export lcov --binary=plain "$work/plain.ptb" | grep ^FNDA | sort >actual
	# gcov counts after inlining those that must be inlined.  Case 3 comes up 14 times.
	same <(printf 'FNDA:14,%s\n' innermost middle | sort -u - expected) actual
}

# The two ways of a condition may be in either order, and a switch is a jump table to us.
test_branches_agree_with_gcov()
{
	awk -F: '/^branch/ { split($0, word, " "); if (text !~ /switch/) print line, word[4] + 0 }
		 $2 + 0 { line = $2 + 0; text = $3 }' "$work/counted.gcov" | sort >expected
	ptctl export lcov --binary=plain "$work/plain.ptb" |
		awk -F'[:,]' '$1 == "BRDA" { print $2, $5 + 0 }' | only_lines_of expected | sort >actual
	same expected actual
}

# What lcov 2 demands, for machines that have lcov 1: a function ran if and only if a line
# between its own and the next function's did.
functions_agree_with_lines()
{
	awk -F'[:,]' '
		$1 == "FN" { if ($3 in line) bad = 1; line[$3] = $2 }
		$1 == "FNDA" { calls[line[$3]] += $2 }
		$1 == "DA" { if ($2 in calls) start = $2; ran[start] += $3 }
		$1 == "end_of_record" {
			for (start in calls)
				if (!calls[start] != !ran[start])
					bad = 1
			delete line; delete calls; delete ran; start = 0
		}
		END { exit bad }' "$1"
}

# lcov_accepts RECORDING OPTION...: leaves the export in "info".
lcov_accepts()
{
	local with_branches=(--branch-coverage)

	[[ $(lcov --version) != *' 1.'* ]] || with_branches=(--rc lcov_branch_coverage=1)
	ptctl export lcov -o info "${@:2}" "$work/$1"
	functions_agree_with_lines info
	lcov --summary info "${with_branches[@]}" >summary 2>&1
	grep -F "($(grep -c '^DA:.*,[1-9]' info) of $(grep -c ^DA: info) lines)" summary
	grep 'of [1-9][0-9]* branches' summary
	genhtml -q --branch-coverage -o html info
}

test_lcov_reads_it()
{
	local program

	for program in plain tuned; do
		lcov_accepts $program.ptb
		grep -x FNDA:0,never_called info
		same <(echo "SF:$source") <(grep ^SF: info)
	done
}

test_lcov_of_lambdas_clones_and_lines_without_code()
{
	local text

	lcov_accepts tangle.ptb 2>warnings
	grep -x "SF:${source%/*}/tangle.cc" info
	grep -x 'FNDA:5,_ZL6clonedii' info
	grep -x 'FNDA:0,give_up' info
	grep -x FNDA:5,mix info
	grep -x "FNDA:1,mix@$(sed -n '/void mix(char/=' "$sources/tangle.cc")" info
	for text in 'never runs' 'has no code'; do
		lacks "^DA:$(sed -n "/$text/=" "$sources/tangle.cc"),[1-9]" info
	done
	# Whether the lambda shares a line with main() depends on the compiler.
	(($(grep -c '^FNDA:0,' info) == 2)) || grep 'functions left out.*: 1$' warnings
}

test_lcov_of_a_trace_that_begins_in_main()
{
	local start

	start=$(ptctl dump --symbol=fibonacci "$work/plain.ptb" | awk 'NR == 10 { print $1 }')
	lcov_accepts plain.ptb --time="$start,"
	grep -x FNDA:1,main info
	grep -x FNDA:0,collatz info
}

test_bolt_reads_it()
{
	local program bolt

	# Under Debian's numbered name, perf2bolt takes itself for llvm-bolt.
	bolt=$(compgen -G '/usr/lib/llvm-*/bin/perf2bolt' | tail -1) || skip 'BOLT is not installed'
	for program in tuned fixed; do
		ptctl export bolt -o profile "$work/$program.ptb"
		"$bolt" "$work/$program" --pa -p profile -o fdata 2>&1 | tee log
		grep 'traces mismatching disassembled function contents: 0\b' log
		# main calls collatz 100 times.
		grep -E '^1 main [0-9a-f]+ 1 collatz[^ ]* 0 0 100$' fdata
		"${bolt%/*}/llvm-bolt" "$work/$program" -data fdata -reorder-blocks=ext-tsp -o new |&
			tee log
		lacks -i 'invalid.*profile' log
		./new | cmp - "$work/result"
	done
}

# like_perf ITRACE FIELDS OPTION...: the same text.  Newer versions of perf add "jmp" to "tr strt",
# and perf names a call chain even when not asked to.
like_perf()
{
	"$perf" script -f -i "$work/perf.data" --itrace="$1" -F "${2/last/brstack}" |
		sed -E 's/tr strt jmp/tr strt    /; s/^(\t *[0-9a-f]+) .*/\1/' >expected
	ptctl dump --format=perf --fields="${2/,last/}" "${@:3}" "$work/perf.ptb" >actual
	same <(sed -n "1,${lines:-\$}p" expected) <(sed -n "1,${lines:-\$}p" actual)
}

test_branches_as_perf_prints_them()
{
	like_perf b comm,pid,tid,cpu,period,event,flags,ip,addr,dso --show=branches
	like_perf c flags,ip,addr --show=calls
	like_perf rs100 flags,ip,addr --show=returns --skip=100
}

test_instructions_as_perf_prints_them()
{
	like_perf i0ns ip --show=instructions
	like_perf i777i comm,tid,period,event,ip,dso --every=777
}

# perf takes an interrupt at a return address for that return, which goes wrong in recursion.
# So the comparison ends where that starts, in qsort().
test_call_chains_as_perf_prints_them()
{
	local lines

	lines=$(ptctl dump --format=perf --every=500 --call-chain=64 "$work/perf.ptb" |
		awk '!NF { end = NR } !before && / qsort/ { before = end } END { print before }')
	((lines > 500))
	lines=$lines like_perf i500ig64 comm,ip --every=500 --call-chain=64
	# Often enough that some samples fall in PLT stubs.
	lines=20000 like_perf i7ig64 comm,ip --every=7 --call-chain=64
}

test_last_branches_as_perf_prints_them()
{
	like_perf i500il8 ip,last --every=500 --last-branches=8
}

# Times are estimates, and libc's functions have several names; all else is the same.
test_default_columns_are_perfs()
{
	local ours='/ (main|collatz|classify|fibonacci)\+.*=> *[0-9a-f]* [mcf][a-z]*\+/'

	"$perf" script -f -i "$work/perf.data" --itrace=b >expected
	ptctl dump --format=perf --show=branches "$work/perf.ptb" >actual
	sed -i -nE "s/[ 0-9]{5}\.[0-9]{6}:/TIME:/; ${ours}p" expected actual
	same expected actual
}

run_tests

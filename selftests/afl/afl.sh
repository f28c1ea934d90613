#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# "ptctl afl" under Debian's afl-fuzz, afl-showmap and afl-tmin.  progs/magic has the known answers.
# shellcheck source=selftests/harness.sh
. "$PTB_ROOT/selftests/harness.sh"
# shellcheck source=selftests/afl/common.sh
. "$PTB_ROOT/selftests/afl/common.sh"

progs=$PTB_ROOT/build/selftests/afl/progs
magic=$progs/magic-stripped
# Clearing the usual size would take the emulator longer than most of these runs.
afl=(ptctl afl --cache-size=1M)

command -v afl-fuzz >/dev/null || skip_all 'AFL++ is not installed'

clean_up()
{
	[[ ! ${paranoia-} ]] || echo "$paranoia" >/proc/sys/kernel/perf_event_paranoid
}

# inputs NAME=TEXT...: makes the folder "in"
inputs()
{
	local input

	mkdir in
	for input; do
		printf %s "${input#*=}" >"in/${input%%=*}"
	done
}

# show_maps FOLDER PTCTL-ARGUMENT...: one fork server writes the map of each input
show_maps()
{
	afl-showmap -q -r -t 60000 -i in -o "$1" -- "${afl[@]}" "${@:2}"
}

# The first stage flips each bit of the seed.  bench.sh has afl-fuzz find all three bytes.
test_fuzzing_finds_the_crash()
{
	inputs seed='PT#'
	AFL_BENCH_UNTIL_CRASH=1 AFL_DISABLE_TRIM=1 afl-fuzz -i in -o out -D -s 1 -t 60000 -E 500 \
		-- "${afl[@]}" -- "$magic" @@ >log
	equals 'PT!' "$(head -c 3 out/default/crashes/id:000000,sig:11*)"
	equals 100.00 "$(figure out stability)"
}

test_a_map_follows_the_input_alone()
{
	inputs a=abc b=Pbc c=PTc d=Pbd work1=work work2=work 'loop=loop 77'
	# Slots depend on the build id.  In the usual map, one build in 1,000 shares those that count.
	show_maps one --map-size=4M -- "$magic" @@ extra
	show_maps two --map-size=4M -- "$magic" @@ extra
	diff -r one two
	cmp one/b one/d
	cmp one/work1 one/work2
	# Each byte that matches adds an edge, though it is a branch that is not taken.
	[[ $(comm -13 one/a one/b) && $(comm -13 one/b one/c) ]]
	# The call and its return, and one less for the loop's branch.
	equals '76 77 77' "$(sed -n 's/.*:\(7[67]\)$/\1/p' one/loop | sort | xargs)"
}

test_standard_input_and_a_static_program()
{
	inputs a=abc b=Pbc c=Pbd
	show_maps maps -- "$progs/magic-static"
	cmp maps/b maps/c
	[[ $(comm -13 maps/a maps/b) ]]
}

test_crashes_timeouts_and_exits_reach_afl()
{
	local show=(afl-showmap -o map)

	inputs crash='PT!' hang=hang exit=exit thread=thread
	"${show[@]}" -t 60000 -- "${afl[@]}" -- "$magic" in/crash >log || true
	grep 'killed by signal 11' log
	exits 3 'edges, in a map of 65536' "${afl[@]}" -- "$magic" in/exit extra
	# A thread finds the first by the id that libc has kept for it.
	exits $((128 + 10)) edges "${afl[@]}" -- "$magic" in/thread extra

	afl-tmin -H -t 3000 -i in/hang -o least -- "${afl[@]}" -- "$magic" @@ extra >log
	equals hang "$(<least)"
}

test_afl_tmin_keeps_the_crash()
{
	inputs crash='PT!and more'
	afl-tmin -t 60000 -i in/crash -o least -- "${afl[@]}" -- "$magic" @@ >log
	equals 'PT!' "$(<least)"
}

test_a_filter_adds_a_library()
{
	local libc libm

	libc=$(ldd "$magic" | awk '/libc\.so/ { print $3 }')
	libm=${libc/libc.so/libm.so}
	inputs 'decimal=format%d' 'hex=format%x'
	show_maps alone -- "$magic" @@ extra
	cmp alone/decimal alone/hex
	show_maps both --filter="@$libc" -- "$magic" @@ extra
	[[ $(comm -13 both/decimal both/hex) ]]
	# With more ranges than the CPU has, libptb does the filtering.
	show_maps more --filter="@$libc" --filter="@$libm" --filter="@$libm" -- "$magic" @@ extra
	diff -r both more
}

test_starting_at_a_function()
{
	inputs a=abc b=Pbc c=PTc
	STARTS=at-entry show_maps late -- "$progs/magic" @@
	equals xxx "$(<at-entry)"
	STARTS=at-parse show_maps late --start-at=parse -- "$progs/magic" @@
	# afl-showmap may start its server a second time, once it knows the map's size.
	[[ $(<at-parse) == @(x|xx) && $(comm -13 late/a late/b) ]]
	exits 1 'exited with 0 before the place' "${afl[@]}" --start-at=step -- "$progs/magic" in/a
}

test_a_run_with_a_gap_is_repeated()
{
	local libc

	libc=$(ldd "$magic" | awk '/libc\.so/ { print $3 }')
	# The gap is in anonymous code, which the CPU traces only if it cannot filter.
	local wide=(--filter="@$libc" --filter="@$libc" --filter="@$libc")

	[[ $(ptctl info --json) != *'"address_ranges": 4'* ]] || skip 'this CPU has four ranges'
	inputs 'gap=gap 2'
	show_maps repeated "${wide[@]}" -- "$magic" - "$PWD/runs"
	equals xxx "$(<runs)"
	show_maps whole "${wide[@]}" -- "$magic" - "$PWD/runs"
	equals xxxx "$(<runs)"
	cmp repeated/gap whole/gap

	echo 'gap 99' >in/gap
	exits 0 'its trace has a gap' "${afl[@]}" "${wide[@]}" -- "$magic" in/gap always
	equals xxxx "$(<always)"
	grep -w '0 edges' stderr
}

test_instances_of_an_ordinary_user_at_once()
{
	inputs a=abc b=Pbc c=work
	cp "$magic" "$(command -v ptctl)" "$PTB_ROOT/build/libptb.so.1" .
	chmod 777 .
	paranoia=$(</proc/sys/kernel/perf_event_paranoid)
	echo 2 >/proc/sys/kernel/perf_event_paranoid
	# shellcheck disable=SC2016
	unshare --mount bash -ec '
		mkdir own && mount -t tmpfs own own
		mknod -m 666 own/device c $(stat -c "%Hr %Lr" /dev/ptrace_branches)
		mount --bind own/device /dev/ptrace_branches
		for instance in 1 2 3; do
			LD_LIBRARY_PATH=. setpriv --reuid=60001 --regid=60001 --clear-groups \
				afl-showmap -q -r -t 60000 -i in -o $instance -- \
				./ptctl afl --cache-size=1M -- ./magic-stripped @@ extra &
		done
		wait'
	(($(wc -l <1/c) > 10))
	diff -r 1 2
	diff -r 1 3
}

test_refusals()
{
	exits 2 'give the program to run' ptctl afl
	exits 2 'not a power of two' ptctl afl --map-size=1000 true
	exits 1 'cannot run ./absent: No such file' ptctl afl ./absent
	exits 1 '32-bit program' ptctl afl "$PTB_ROOT/build/selftests/capture/progs/loop32"
	exits 2 'say which file' ptctl afl --filter=1000-2000 "$magic"
}

run_tests

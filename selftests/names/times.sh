#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A name belongs to an address space at a time.  The programs say how often each function runs.
# shellcheck source=selftests/names/common.sh
. "$PTB_ROOT/selftests/names/common.sh"

jit=$built/progs/jit
mover=$built/progs/mover

# "NAME=COUNT ..." for the calls in "trace" whose target matches the pattern.
calls_to()
{
	ptctl dump --show=calls trace 2>>warnings | sed -nE "s/.* -> [0-9a-f]+ ($1)\$/\\1/p" |
		sed 's/+0x0 .*//' | sort | uniq -c | awk '{ print $2 "=" $1 }' | xargs
}

# jit_gives CALLS COMMAND...
jit_gives()
{
	ptctl record -q -o trace -- "${@:2}" 2>warnings
	rm -f /tmp/perf-*.map jit-*.dump
	same <(echo "$1") <(calls_to '.*\(\[jit\]\)|\[anonymous\]')
}

test_perf_map_reuses_an_address()
{
	local work=(a=0 '0*50' b=1 '0*7' '1*3' c=0 '0*2' '1*1' d=0 '0*9')

	jit_gives 'a=57 b=4 c=2 d=9' "$jit" "${work[@]}"
	jit_gives 'a=57 b=4 c=2 d=9' "$jit" rwx "${work[@]}"
}

test_jitdump_reuses_and_moves()
{
	local work=(a=0 '0*50' never=1 b=1 '1*3' c=0 d=0 '0*2' '1>2' '2*4' e=1 '1*1')

	jit_gives 'a=50 b=7 d=2 e=1' "$jit" dump "${work[@]}"
	jit_gives 'a=50 b=7 d=2 e=1' "$jit" dump rwx "${work[@]}"
}

test_child_has_what_its_parent_had_at_the_fork()
{
	local work=(a=0 b=1 fork '0*5' '1*2' c=1 d=2 '1*3' '2*4' exit e=2 f=0 '0*1' '1*6' '2*7')

	jit_gives 'a=5 b=8 c=3 d=4 e=7 f=1' "$jit" dump "${work[@]}"
	jit_gives 'a=5 b=3 c=4' "$jit" a=0 fork '0*5' b=0 '0*3' exit c=1 '1*4'
}

test_exec_starts_afresh()
{
	jit_gives 'a=5 b=3' "$jit" a=0 '0*5' pause exec b=0 '0*3'
}

# The shell prepares the perf map of its own pid, and becomes a JIT that lists its code elsewhere.
with_planted_map()
{
	echo '10000000 40 secret' >planted
	# shellcheck disable=SC2016
	ptctl record -q -o trace -- sh -c "map=/tmp/perf-\$\$.map; $1; "'exec "$@"' - \
		"$jit" dump a=0 '0*3' 2>warnings
	ptctl export stream -o stream trace
	rm /tmp/perf-*.map
}

# A map gets its name last, as record may look at any moment.
test_map_that_is_not_the_programs_is_not_carried()
{
	# shellcheck disable=SC2016
	local -A faults=(
		['cp planted $map']=''
		['cp planted new; chown 1234 new; mv new $map']='belongs to another user'
		['ln -s $PWD/planted $map']='is a link'
		['cp planted /tmp/perf-0.map; ln /tmp/perf-0.map $map']='is a link'
		['cp planted new; touch -d "1 hour ago" new; mv new $map']='is older than the process'
	) how

	for how in "${!faults[@]}"; do
		with_planted_map "$how"
		if [[ ${faults[$how]} ]]; then
			grep "${faults[$how]}" warnings
			lacks -a secret stream
		else
			grep -qa secret stream
		fi
	done
}

# record reads nothing until the process is no longer there to tell its age.
test_old_map_of_a_process_that_has_gone()
{
	local pid

	mkfifo go
	(read -r <go && exec "$jit" dump a=0 '0*3') &
	pid=$!
	echo '10000000 40 secret' >/tmp/perf-$pid.map
	touch -d '1 hour ago' /tmp/perf-$pid.map
	ptctl record -q -o trace --pid $pid 2>warnings &
	until [[ $(ptctl status) == *'being read'* ]]; do kill -0 $!; done
	kill -STOP $!
	echo >go
	wait $pid
	kill -CONT $!
	wait $!
	rm /tmp/perf-$pid.map
	grep 'is older than the process' warnings
	ptctl export stream trace | lacks -a secret
}

test_map_of_another_users_process()
{
	cp "$jit" /tmp/jit
	jit_gives a=3 setpriv --reuid=1234 /tmp/jit a=0 '0*3'
}

test_copy_of_text_keeps_its_names()
{
	ptctl record -q -o trace -- "$mover" copy
	same <(echo moved=10) <(calls_to 'moved.*|\[anonymous\]')
	ptctl record -q -o trace -- "$mover" other
	same <(echo '[anonymous]=10') <(calls_to 'moved.*|\[anonymous\]')
}

test_library_in_a_memfd_of_a_short_process()
{
	cp "$mover.so" library
	ptctl record -q -o trace -- "$mover" library
	rm library
	same <(echo moved=10) <(calls_to 'moved.*')
}

test_file_without_a_build_id()
{
	cp "$mover-without-id" program
	ptctl record -q -o trace -- ./program copy
	same <(echo moved=10) <(calls_to 'moved.*')

	# Another program of the same size and time takes its place.
	cp program original
	sed 's/moved/wrong/g' original >program
	touch -r original program
	same <(echo) <(calls_to '(moved|wrong).*')
	grep 'program has changed since it ran' warnings

	cp original program
	same <(echo moved=10) <(calls_to 'moved.*')
}

run_tests

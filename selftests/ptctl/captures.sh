#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# ptctl with several captures, as an ordinary user, and with a decoder that delays the program.
# shellcheck source=selftests/capture/lib/test.sh
. "$PTB_ROOT/selftests/capture/lib/test.sh"

steps=$PTB_ROOT/build/selftests/stream/progs/steps
slowdown=/sys/module/ptrace_branches/parameters/decoder_slowdown_us
paranoid=/proc/sys/kernel/perf_event_paranoid
was_paranoid=$(<$paranoid)
small=(--buffer-size=256K --ring-size=256K --cache-size=1M)

clean_up()
{
	echo 0 >$slowdown
	echo "$was_paranoid" >$paranoid
	jobs -p | xargs -r kill || true
	discard_captures
}

# calls_to ADDRESS DUMP-ARGUMENT...
calls_to()
{
	ptctl dump --format=plain "${@:2}" | { grep -c " $1 call$" || true; }
}

# hold NAME ARGUMENT...: sets $pid to progs/steps, which runs once the fifo NAME is written to.
hold()
{
	mkfifo "$1"
	# shellcheck disable=SC2094
	(read -r <"$1" && exec "$steps" "${@:2}" >"$1.address") &
	pid=$!
}

# as_user COMMAND...: without a capability, in mounts where the device belongs to their group.
as_user()
{
	# shellcheck disable=SC2016
	unshare --mount bash -ec '
		mkdir -p own && mount -t tmpfs own own && chmod 777 .
		mknod -m 660 own/device c $(stat -c "%Hr %Lr" /dev/ptrace_branches)
		chgrp 60001 own/device && mount --bind own/device /dev/ptrace_branches
		exec setpriv --reuid=60001 --regid=60001 --clear-groups "$@"' bash "$@"
}

test_recordings_side_by_side()
{
	local calls pids=()

	for calls in 100 200 300; do
		ptctl record -q -o $calls.ptb "${small[@]}" -- "$steps" $calls >$calls.at 2>>said &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do wait "$pid"; done
	equals '' "$(<said)"
	for calls in 100 200 300; do
		equals $((calls + 1)) "$(calls_to "$(<$calls.at)" $calls.ptb)"
	done
}

test_names_choose_among_captures()
{
	local web

	hold web 10
	web=$pid
	ptctl start --name=web --pid=$web "${small[@]}"
	hold db 20
	ptctl start --name=db --pid=$pid --flight "${small[@]}"

	ptctl status | grep -E "^web +[0-9]+ running root .* process $web, user, lossy$"
	ptctl status --name=db | grep "^running: process $pid, user, flight"
	equals 'web db' "$(ptctl status --json | jq -r '.captures[] | select(.state == "running").name' | xargs)"
	exits 1 "'web' is already running with the same scope, started by user root" \
		ptctl start --pid=$web
	exits 1 'a --name of its own' ptctl start --name=web --pid=$$
	exits 1 "no capture named 'absent'" ptctl stop --name=absent
	equals 'no capture' "$(ptctl status --name=absent)"

	echo | tee web >db
	wait
	ptctl snapshot --name=db -o db.ptb
	equals 21 "$(calls_to "$(<db.address)" db.ptb)"
	equals 11 "$(calls_to "$(<web.address)" --name=web)"
}

test_completion_offers_the_names()
{
	hold web 1
	ptctl start --name=web-1 --pid=$pid "${small[@]}"
	# shellcheck source=/dev/null
	. "$PTB_ROOT/packaging/completion.bash"
	COMP_WORDS=(ptctl stop --name '=' web-) COMP_CWORD=4
	_ptctl ptctl web-
	equals web-1 "${COMPREPLY[*]}"
}

test_an_unread_crash_outlives_later_captures()
{
	hold crash 30 crash
	ptctl start --pid=$pid --flight "${small[@]}"
	echo >crash
	wait $pid || true
	until [[ $(ptctl status) == stopped* ]]; do sleep 0.1; done
	ptctl record -q -o other "${small[@]}" -- "$steps"
	hold later 1
	exits 0 'an earlier capture still holds a snapshot' ptctl start --pid=$pid "${small[@]}"
	ptctl status | grep '1 snapshot unread'

	ptctl snapshot -o out
	ptctl crash out | grep SIGSEGV
	equals 31 "$(calls_to "$(<crash.address)" out)"
	ptctl status | lacks unread
}

test_record_says_that_it_was_stopped()
{
	exits 0 'another program stopped the capture' \
		ptctl record -q -o out --filter=0x1 "${small[@]}" -- sh -c 'ptctl stop; true'
	ptctl dump --show=gaps out | grep 'another program stopped'
}

test_top_leaves_a_recording_alone()
{
	hold busy 5
	ptctl record -q -o out --pid=$pid "${small[@]}" &
	until [[ $(ptctl status) == *'being read'* ]]; do kill -0 $!; done
	ptctl top --count=1 --interval=50ms --pid=$$ | grep branches
	echo >busy
	wait $!
	equals 6 "$(calls_to "$(<busy.address)" out)"
}

test_a_user_records_and_is_told_each_cure()
{
	echo 2 >$paranoid
	cp "$(command -v ptctl)" "$steps" .
	as_user ./ptctl record -q -o out "${small[@]}" -- ./steps 500 >address
	equals 501 "$(calls_to "$(<address)" out)"

	exits 1 'name a process of your own with --pid' as_user ./ptctl start
	exits 1 "process $$ is another user's" as_user ./ptctl start --pid=$$
	exits 1 'the kernel needs root' as_user ./ptctl record -o no --kernel -- ./steps
	exits 1 'smaller buffers' as_user ./ptctl record -o no --{buffer,ring,cache}-size=256M -- ./steps
	exits 1 'group ptrace-branches' setpriv --reuid=60001 ./ptctl status
	hold held 1
	ptctl start --name=secret --pid=$pid "${small[@]}"
	as_user ./ptctl status | lacks secret
	exits 1 "another user's" as_user ./ptctl stop --id="$(ptctl status --name=secret --json | jq .id)"
	echo 3 >$paranoid
	exits 1 'sysctl kernel.perf_event_paranoid=2' as_user ./ptctl record -o no -- ./steps
}

# shortest CALLS-ARGUMENT...: the call of serve() that a loaded host has added least to.
shortest()
{
	ptctl calls --json --depth 1 --symbol=serve "$@" | jq -s 'map(.duration) | min'
}

test_a_slow_decoder_does_not_show_in_latencies()
{
	local paced=$PTB_ROOT/build/selftests/capture/progs/paced truth delay error

	# On the program's CPU the recorder would preempt it, which is no delay of the module's.
	taskset -c 1 ptctl record -q -o flight --flight -- "$paced"
	echo 5000 >$slowdown
	taskset -c 1 ptctl record -q -o slowed --decode-cpus=0 --buffer-size=256K -- "$paced"
	truth=$(shortest flight)
	delay=$(($(shortest --keep-delays slowed) - truth))
	error=$(($(shortest slowed) - truth))
	echo "# a call of $truth ns: $delay more with its delays, $error without" >&"$notes"
	((delay > truth / 20 && ${error#-} < delay / 2))
}

exec {notes}>&1
discard_captures
run_tests

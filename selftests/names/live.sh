#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Names that only the running machine has: containers, JITs, the vDSO, the kernel, BPF.
# shellcheck source=selftests/names/common.sh
. "$PTB_ROOT/selftests/names/common.sh"

elusive=$built/progs/elusive

# Runs the command in new namespaces, as /tmp/inside on a /tmp that only they have.
# shellcheck disable=SC2016
contained=(unshare --mount --pid --fork sh -ec
	'exec 4<"$0"; mount -t tmpfs none /tmp; cat <&4 >/tmp/inside; chmod +x /tmp/inside
	 exec /tmp/inside')

# Until the text is in "output", which the command in $refresh rewrites if it is set.
wait_for()
{
	local deadline=$((SECONDS + 120))

	while ((SECONDS < deadline)); do
		[[ -z ${refresh:-} ]] || eval "$refresh" >output 2>/dev/null || true
		grep -qF -- "$1" output && return
		sleep 0.2
	done
	echo "never came: $1"
	return 1
}

# Starts the command, and a live dump of it into "output" once it waits for orders on fd 3.
watch_live()
{
	local pid

	mkfifo orders answers
	"$@" <orders >answers &
	pid=$!
	exec 3>orders
	read -r _ <answers
	trap 'ptctl stop >/dev/null 2>&1' EXIT
	ptctl start --pid $pid --lossless ${start_options:+"$start_options"}
	ptctl dump --symbol={first,second,run_jit,\*gettime\*,\*mprotect,\*elusive,ptb_\*} \
		>output 2>warnings 3>&- &
}

end_live()
{
	exec 3>&-
	wait
	lacks 'no names' warnings
}

test_live_container_with_a_growing_perf_map()
{
	watch_live "${contained[@]}" "$elusive"
	echo first >&3
	wait_for ' first+0x0 ([jit])'
	echo second >&3
	wait_for ' second+0x0 ([jit])'
	echo vdso >&3
	wait_for 'clock_gettime+0x0 ([vdso])'
	grep -q ' run_jit+0x0 (inside)' output
	end_live
}

test_live_deleted_program()
{
	cp "$elusive" doomed
	watch_live ./doomed
	rm doomed
	echo first >&3
	wait_for ' run_jit+0x0 (doomed'
	end_live
}

test_recording_outlasts_its_container()
{
	mkfifo orders
	ptctl record --carry-binaries -o trace -- "${contained[@]}" "$elusive" <orders &
	exec 3>orders
	echo vdso first >&3
	# The container has to last until the recorder has come to its code.
	refresh='ptctl dump --symbol="[anonymous]" trace' wait_for ' call '
	exec 3>&-
	wait $!
	ptctl dump --symbol=run_jit --symbol={first,\*clock_gettime} trace >output
	grep -F ' run_jit+0x0 (inside)' output
	grep -F ' first+0x0 ([jit])' output
	grep -F 'clock_gettime+0x0 ([vdso])' output
}

test_32_bit_vdso()
{
	watch_live "$built/progs/clock32"
	echo >&3
	wait_for 'clock_gettime+0x0 (libc.so.6)'
	wait_for 'clock_gettime64+0x0 ([vdso])'
	end_live
}

# Its vDSO can be copied only while it lives, so it waits until the recording has that.
test_recording_carries_a_32_bit_vdso()
{
	mkfifo orders
	ptctl record -o trace -- "$built/progs/clock32" <orders &
	exec 3>orders
	echo >&3
	refresh='ptctl dump --symbol="*gettime64" trace' wait_for '+0x0 ([vdso])'
	exec 3>&-
	wait $!
	ptctl dump --symbol='*gettime64' trace | grep -F '+0x0 ([vdso])'
}

test_live_read_ends_with_its_time()
{
	while sleep 0.1; do :; done &
	pid=$!
	trap 'kill $pid; ptctl stop >/dev/null 2>&1' EXIT
	ptctl start --pid $pid
	timeout 120 ptctl dump --format=plain --time=,+1ms >output
	[[ -s output ]]
}

test_live_kernel_module_and_bpf()
{
	start_options=--kernel watch_live "$elusive" bpf
	echo first >&3
	wait_for ' __x64_sys_mprotect+0x0 ([kernel])'
	echo bpf >&3
	wait_for '_elusive+0x0 ([bpf])'
	# The module's own code runs whenever the thread is switched out.
	wait_for '+0x0 ([ptrace_branches])'
	end_live
}

run_tests

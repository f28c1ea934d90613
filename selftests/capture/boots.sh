#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Cases that need a machine of their own: another CPU, a reboot, sleep, or lockdown.
# shellcheck disable=SC2317
# shellcheck source=selftests/capture/lib/test.sh
. "$PTB_ROOT/selftests/capture/lib/test.sh"

tests=$PTB_ROOT/build/selftests/capture

# in_guest FUNCTION [PTVM OPTION...]
in_guest()
{
	"$PTB_ROOT/tools/ptvm/ptvm" --emulate --timeout 600 "${@:2}" \
		"$PTB_ROOT/selftests/capture/boots.sh" "$1"
}

guest_refuses_to_load()
{
	refuses . insmod "$PTVM_MODULE"
	dmesg | grep -E "ptrace_branches: .*$REASON"
	[[ ! -e /dev/ptrace_branches ]]
}

load_without_pt_says_why()
{
	REASON='no Intel P' in_guest guest_refuses_to_load --no-pt
}

load_with_single_entry_topa_says_why()
{
	REASON='output tables' in_guest guest_refuses_to_load --no-module --without multi-topa
}

guest_with_few_capabilities()
{
	capture_works
	refuses 'range' record_known 1 --filter=leaf
	refuses 'ptwrite' record_known 1 --ptwrite
	"$tests/pressure" -t lossless_with_a_late_reader_and_a_large_buffer
	"$tests/time" -v never
}

# Without a PMU no interrupt tells of a full buffer.
cpu_with_few_capabilities()
{
	in_guest guest_with_few_capabilities \
		--without pmu,single-range,cr3-filter,ip-filter,mtc,cyc,ptwrite
}

guest_that_overflows()
{
	record_known 300000
	ptctl dump --format=plain known.ptb >list
	equals 0 "$(grep -cE '^(error|lost)' list || true)"
	(($(grep -c '^overflow' list) > 0))
	(($(grep -c " $(leaf_address) call$" list) < 300000))
	equals 1 "$(grep " $(leaf_address) call$" list | sort -u | wc -l)"
	equals "$(grep -c '^overflow' list)" "$(ptctl status --json |
		awk '$1 == "\"overflows\":" { total += $2 } END { print total }')"
}

overflows_are_reported()
{
	in_guest guest_that_overflows --harsh
}

# loses_to CAUSE CALLS [OPTION...]: branches are missing, and each gap has that cause.
loses_to()
{
	record_known "${@:2}"
	ptctl status --json >counts
	(($(jq "[.. | .$1? | numbers] | add" counts) > 0))
	equals "$(jq "[.. | .$1? | numbers] | add" counts)" "$(count_gaps known.ptb)"
	(($(count_leaf_calls known.ptb) < $2))
	(($(count_leaf_calls known.ptb) > 0))
}

# A stopped CPU runs fast, so there are more calls than can pass before the next tick.
guest_that_stops_unasked()
{
	loses_to hardware 2000000
	loses_to hardware 2000000 --stop-at=1000-1fff
}

a_stop_that_no_range_made_is_a_gap()
{
	in_guest guest_that_stops_unasked --quirks stray-stop
}

# Only one segment in four loses its start, so the calls have to last for many.
guest_with_late_psbs()
{
	loses_to sync 1000000
}

packets_before_the_first_psb_are_a_gap()
{
	in_guest guest_with_late_psbs --quirks late-psb
}

guest_with_lbr_in_use()
{
	local busy=(perf record -q --no-bpf-event -B -N -o /dev/null)

	refuses 'LBR or BTS is in use' "${busy[@]}" -b -e cycles:u ptctl start --all
	refuses 'PT is in use by perf' "${busy[@]}" -e intel_pt//u ptctl start --all
	capture_works
}

a_clash_with_lbr_is_named()
{
	in_guest guest_with_lbr_in_use
}

guest_under_lockdown()
{
	echo confidentiality >/sys/kernel/security/lockdown
	refuses 'locked down' record_known 1 --kernel
	capture_works
}

lockdown_forbids_kernel_code()
{
	in_guest guest_under_lockdown
}

# restart_while_tracing [ARGUMENT...]: ptvm runs the case again after the restart.
restart_while_tracing()
{
	if [[ ! -e restarted ]]; then
		touch restarted
		ptctl start --all --user --kernel --flight
		"$tests/progs/restart" "$@"
	fi
	modprobe msr
	for cpu in 0 1; do
		# RTIT_CTL
		equals 0 $(($(dd if=/dev/cpu/$cpu/msr bs=8 count=1 skip=$((0x570)) iflag=skip_bytes \
			status=none | od -An -tu8) & 1))
	done
	capture_works
}

guest_that_kexecs()
{
	restart_while_tracing "$PTVM_CACHE/$PTVM_KERNEL/vmlinuz" "$PTVM_INITRAMFS" "$(</proc/cmdline)"
}

reboot_during_a_capture()
{
	in_guest restart_while_tracing --allow-reboot
}

kexec_during_a_capture()
{
	in_guest guest_that_kexecs --allow-reboot
}

sleep_during_a_capture()
{
	refuses 'stopped before the command ended' "$PTB_ROOT/tools/ptvm/ptvm" --emulate \
		--timeout 600 --console console "$tests/progs/sleep"
	equals 'rounds 100 200 300, other gaps 0' "$(sed -n 's/.*after sleep: //p' console)"
}

guest_that_spreads()
{
	"$tests/spread"
}

one_thread_is_decoded_on_several_of_four_cpus()
{
	in_guest guest_that_spreads --cpus 4
}

if (($#)); then
	try "$1"
else
	run_tests load_without_pt_says_why load_with_single_entry_topa_says_why \
		cpu_with_few_capabilities overflows_are_reported lockdown_forbids_kernel_code \
		a_stop_that_no_range_made_is_a_gap packets_before_the_first_psb_are_a_gap \
		a_clash_with_lbr_is_named one_thread_is_decoded_on_several_of_four_cpus \
		reboot_during_a_capture kexec_during_a_capture sleep_during_a_capture
fi

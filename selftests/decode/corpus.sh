#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# "ptctl decode" on every case of the corpus that has a reference list.
# shellcheck source=selftests/decode/reference.sh
. "$PTB_ROOT/selftests/decode/reference.sh"

plain_ptctl=$PTB_ROOT/tools/ptctl/ptctl

# No case is told of its "erratum" line.  Only the decoding is under the sanitizers.
check_case()
{
	local ptctl=ptctl key a b c d cpu cpus=() options=()

	while read -r key a b c d; do
		case $key in
		cpu | also_cpus) read -ra cpus <<<"${cpus[*]} $a $b $c $d" ;;
		image) options+=("--image=$1/$a:$b:$c:$d") ;;
		filter) options+=("--filter=$a-$b") ;;
		mtc_freq | nom_freq) options+=("--${key/_/-}=$a") ;;
		cpuid_15_*) options+=("--cpuid-0x15.${key##*_}=$a") ;;
		esac
	done <"$1/case.txt"

	# Tens of millions of branches would take them too long.
	[[ $1 != */workloads/* ]] || ptctl=$plain_ptctl
	for cpu in "${cpus[@]}"; do
		"$ptctl" decode "${options[@]}" --cpu="$cpu" -o - "$1"/trace.pt* |
			"$plain_ptctl" dump --format=plain - | matches_reference "$1" || return
	done
	((${#cpus[@]}))
}

mapfile -t cases < <(grep -lx 'checks branches' "$CORPUS"/*/*/case.txt)
check_cases "${cases[@]}"

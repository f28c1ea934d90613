#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# "ptctl decode" on every case of the corpus that has a reference list.
# shellcheck source=selftests/decode/reference.sh
. "$PTB_ROOT/selftests/decode/reference.sh"

plain_ptctl=$PTB_ROOT/tools/ptctl/ptctl

# No case is told of its "erratum" line.  Only the decoding is under the sanitizers.
check_case()
{
	local ptctl=ptctl cpu cpus options

	mapfile -t options < <("$PTB_ROOT/selftests/decode/options" "$1")
	read -ra cpus < <(sed -En 's/^(cpu|also_cpus) //p' "$1/case.txt" | xargs)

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

#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The sizes of recordings, and the speed of reading them, for the traces that the decoder's
# benchmark has recorded and for the corpus's long ones.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# decode CASE OUTPUT
decode()
{
	local options

	mapfile -t options < <("$PTB_ROOT/selftests/decode/options" "$1")
	ptctl decode -j1 "${options[@]}" -o "$2" "$1"/trace.pt*
}

(($#)) || set -- "${CORPUS:-}"/workloads/* "$PTB_ROOT"/build/bench/cases/*
echo '              bytes a branch        report,   last 1% in dump/'
echo '                                  format 1/  report of format 1'
echo 'trace       packets  plain   .zst  format 2     plain      .zst'
for folder; do
	[[ -f $folder/case.txt ]] || continue
	decode "$folder" "$scratch/plain"
	decode "$folder" "$scratch/compressed.zst"
	awk -v name="${folder##*/}" -v packets="$(zstd -dcf "$folder"/trace.pt* | wc -c)" \
		-v plain="$(stat -c %s "$scratch/plain")" \
		-v compressed="$(stat -c %s "$scratch/compressed.zst")" \
		-v branches="$(ptctl report --json "$scratch/plain" | jq .nr_branches)" 'BEGIN {
		printf "%-12s %6.2f %6.2f %6.2f ", name, packets / branches, plain / branches,
			compressed / branches }'
	"$PTB_ROOT/build/selftests/stream/bench_recording" "$scratch/plain"
done

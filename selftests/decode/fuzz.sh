#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A short, seeded run of the flow fuzzer.
set -u
# shellcheck source=selftests/harness.sh
. "$PTB_ROOT/selftests/harness.sh"

tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT

# Whole packets and branch instructions, which mutation alone is slow to find.
psb='\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82'
printf '"%s"\n' "$psb" "$psb"'\x3d\x00\x10\x02\x23' '\x02\x23' '\x02\xf3' '\x02\xa3' '\x02\x43' \
	'\x02\x92' '\x02\xe2' '\x99\x21' '\x99\x22' '\x99\x02' '\x2d\x08\x10' '\x3d\x04\x10' \
	'\x31\x00\x10' '\x21\x10\x10' '\x75\x02' '\xeb\x02' '\xe8\x03\x00\x00\x00' '\xff\xd0' \
	'\xff\xe0' '\x0f\x05' '\x0f\x22\xd8' '\xf3\x0f\xae\xe0' >"$tmp/dictionary"

run_case 'flow fuzzer' "$PTB_ROOT/selftests/fuzz" 3000 "$PTB_ROOT/build/selftests/decode/fuzz_flow" \
	-max_len=600 -len_control=0 -dict="$tmp/dictionary"
finish

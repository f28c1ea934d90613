#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Short, seeded runs of the fuzzers.
# shellcheck source=selftests/harness.sh
. "$PTB_ROOT/selftests/harness.sh"

built=$PTB_ROOT/build/selftests/packets

test_no_bytes_break_the_packet_and_query_decoders()
{
	"$PTB_ROOT/selftests/fuzz" 30000 "$built/fuzz_packets" -max_len=256 -len_control=0 \
		-timeout=10 -dict="$PTB_ROOT/selftests/packets/packets.dict"
}

test_no_bytes_break_the_instruction_decoder()
{
	"$PTB_ROOT/selftests/fuzz" 60000 "$built/fuzz_insn" -max_len=48 -len_control=0 -timeout=10
}

run_tests

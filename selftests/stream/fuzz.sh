#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A short, seeded run of the recording reader's fuzzer.
# shellcheck source=selftests/harness.sh
. "$PTB_ROOT/selftests/harness.sh"

built=$PTB_ROOT/build/selftests/stream

# The largest allocation allowed is zstd's window.
test_no_input_breaks_the_reader()
{
	mkdir corpus
	"$built/seeds" corpus
	"$PTB_ROOT/selftests/fuzz" 4000 "$built/fuzz_recording" -max_len=2048 -timeout=10 \
		-malloc_limit_mb=136 -rss_limit_mb=1024 corpus
}

run_tests

# SPDX-License-Identifier: GPL-2.0

HOST_TESTS += $(addprefix build/selftests/lib/,entries recordings)
HOST_TESTS += $(addprefix selftests/lib/,compatibility.sh fuzz.sh install.sh usage.sh)
GUEST_TESTS += build/selftests/lib/live selftests/lib/capture.sh
OLD_CLIENTS := $(addprefix build/selftests/lib/progs/,capture-1 client-1)
TEST_DEPS += $(addprefix build/selftests/lib/,fuzz_recording seeds progs/steps)
TEST_DEPS += $(EXAMPLES) $(OLD_CLIENTS)
BENCHES += build/selftests/lib/bench_reader

$(OLD_CLIENTS): build/$(LIB_SONAME)
$(OLD_CLIENTS): private PROG_LIBS := build/$(LIB_SONAME)

.PHONY: test-packages
test-packages:
	@scripts/install-packages demo roots
	@tools/ptvm/fetch linux $(KERNEL)
	@PTVM_KERNEL=$(KERNEL) TEST_TIMEOUT=3600 selftests/run --host selftests/lib/packages.sh

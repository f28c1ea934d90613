# SPDX-License-Identifier: GPL-2.0
# Rules for the tests.  Each selftests/AREA/build.mk adds to these lists:
#
#   HOST_TESTS   run on the host, built with sanitizers
#   GUEST_TESTS  run with the module loaded, built without
#   HARSH_TESTS  those guest tests that run again on the harsh emulator
#   MILD_TESTS   those of them that quirks bear on least, which "make test" runs only once
#   BOOT_TESTS   run on the host by "make test-kernels" alone, as they boot many kernels
#   BENCHES      run by "make bench", built without sanitizers
#   TEST_DEPS    whatever else the tests need
#
# build/selftests/AREA/X is made from selftests/AREA/X.c in one of three ways:
#
#   progs/X  a program to trace: no library, no sanitizers, flags in PROG_CFLAGS
#   fuzz_X   a libFuzzer target; more objects come from build/fuzz/
#   X        a test, linked with libptb and TEST_LIBS; more objects come from
#            build/san/, or from build/obj/ for a guest test or a benchmark

KSELFTEST_DIR := $(PTVM_CACHE)/linux/tools/testing/selftests
KSELFTEST_HEADERS := $(KSELFTEST_DIR)/kselftest_harness.h
KSELFTEST_CFLAGS := -isystem $(KSELFTEST_DIR)
# The harness makes global functions of fixtures.
TEST_CFLAGS := $(KSELFTEST_CFLAGS) -Wno-missing-prototypes -Iselftests
PROG_CFLAGS := -O1 -g
FUZZ_CC := clang
FUZZ_CFLAGS := -fsanitize=fuzzer-no-link -Wno-missing-field-initializers -Wno-missing-prototypes

$(KSELFTEST_HEADERS):
	tools/ptvm/fetch linux

build/obj/selftests/%.o: selftests/%.c | $(KSELFTEST_HEADERS)
	@mkdir -p $(@D)
	$(COMPILE) $(TEST_CFLAGS) -c -o $@ $<

build/san/selftests/%.o: selftests/%.c | $(KSELFTEST_HEADERS)
	@mkdir -p $(@D)
	$(COMPILE) $(TEST_CFLAGS) $(SANITIZE) -c -o $@ $<

build/fuzz/%.o: override CC := $(FUZZ_CC)
build/fuzz/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -Iselftests $(SANITIZE) $(FUZZ_CFLAGS) -c -o $@ $<

build/fuzz/libptb.a: $(LIB_SOURCES:%.c=build/fuzz/%.o)
	rm -f $@
	$(AR) rcs $@ $^

-include $(shell find build/fuzz -name '*.d' 2>/dev/null)

LINK_TEST = $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(TEST_LIBS) $(LIB_LIBS)

define area_rules
build/$1progs/%: $1progs/%.c
	@mkdir -p $$(@D)
	$$(CC) -std=gnu11 -D_GNU_SOURCE $$(WARNINGS) -Wno-missing-prototypes $$(PROG_CFLAGS) -pthread \
		-MMD -MP -MF $$@.d -o $$@ $$< $$(PROG_LIBS)

build/$1fuzz_%: build/fuzz/$1fuzz_%.o build/fuzz/libptb.a
	@mkdir -p $$(@D)
	$$(FUZZ_CC) $$(SANITIZE) -fsanitize=fuzzer $$(LINK_TEST)
endef
$(foreach area,$(dir $(wildcard selftests/*/build.mk)),$(eval $(call area_rules,$(area))))

flavour = $(if $(filter $@,$(GUEST_TESTS) $(BENCHES)),obj,san)

.SECONDEXPANSION:
build/selftests/%: build/$$(flavour)/selftests/%.o build/$$(flavour)/libptb.a
	@mkdir -p $(@D)
	$(CC) $(if $(filter san,$(flavour)),$(SANITIZE)) $(LINK_TEST)

KERNEL ?= 6.12
STOCK_KERNELS := 6.1 6.12 7.3
CLANG_PACKAGES = $(if $(filter clang test-kernels,$(KERNEL) $(MAKECMDGOALS)),debug clang)
JOBS = $(if $(findstring -j,$(MAKEFLAGS)),,-j$(shell nproc))
RUN_TESTS = selftests/run --only '$(TESTS)'

.PHONY: test test-kernels test-native test-setup test-programs

test-programs: tools build/san/ptctl $(HOST_TESTS) $(GUEST_TESTS) $(TEST_DEPS)

# The packages have to be there before anything is compiled, hence a second make.
test-setup:
	@scripts/install-packages demo test $(filter debug,$(KERNEL)) $(CLANG_PACKAGES)
	@tools/ptvm/fetch linux perf
	@$(MAKE) -s $(JOBS) test-programs

test: test-setup
	@tools/ptvm/fetch qemu $(KERNEL)
	@PTVM_KERNEL=$(KERNEL) $(RUN_TESTS) --host $(HOST_TESTS) \
		--guest=$(KERNEL) $(GUEST_TESTS) --harsh=$(KERNEL) $(filter-out $(MILD_TESTS),$(HARSH_TESTS))

test-kernels: test-setup
	@tools/ptvm/fetch qemu $(STOCK_KERNELS) clang
	@$(RUN_TESTS) --host $(BOOT_TESTS) --guest=clang $(HARSH_TESTS) \
		$(foreach k,$(STOCK_KERNELS),--guest=$k $(GUEST_TESTS) --harsh=$k $(HARSH_TESTS))

test-native: test-setup
	@$(MAKE) -s module
	@$(RUN_TESTS) --native $(GUEST_TESTS)

# Each is a program, and the start of the name of one case in it.
FUZZ_CASES := decode/fuzz.sh: packets/fuzz.sh:no_bytes_break_the_packet \
	packets/fuzz.sh:no_bytes_break_the_instruction stream/fuzz.sh: import/fuzz.py:perf_data \
	import/fuzz.py:trace_json names/symbols.sh:fuzzed_files
FUZZ_MINUTES ?= 30

.PHONY: fuzz

fuzz: test-setup
	@for case in $(FUZZ_CASES); do \
		ONLY=$${case#*:} FUZZ_SECONDS=$$((60 * $(FUZZ_MINUTES))) \
		TEST_TIMEOUT=$$((60 * $(FUZZ_MINUTES) + 600)) PATH="$(CURDIR)/build/san:$$PATH" \
			selftests/run --here selftests/$${case%:*} | tac | tac & \
	done | tee build/fuzz.log
	@awk -f selftests/count.awk build/fuzz.log

.PHONY: lint lint-compile

lint:
	@scripts/install-packages demo lint
	@tools/ptvm/fetch linux
	@scripts/lint

build/lint/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -Werror -c -o $@ $<

-include $(shell find build/lint -name '*.d' 2>/dev/null)

lint-compile: $(patsubst %.c,build/lint/%.o,$(LIB_SOURCES) $(PTCTL_SOURCES))

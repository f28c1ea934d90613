# SPDX-License-Identifier: GPL-2.0

MODULE_BENCHES := $(addprefix build/selftests/bench/,growth sharing)

BENCHES += selftests/bench/decoder.sh selftests/bench/module.sh
BENCH_DEPS += $(MODULE_BENCHES)

$(MODULE_BENCHES): build/%: build/obj/%.o build/obj/libptb.a \
		$(addprefix build/obj/selftests/capture/lib/,run.o shapes.o system.o trace.o)
	@mkdir -p $(@D)
	$(CC) $(LINK_TEST)

# What shapes the code in Debian's x86-64 kernels.
KERNEL_CODEGEN := -O2 -mtune=generic -mgeneral-regs-only -mno-red-zone -mskip-rax-setup \
	-fno-strict-aliasing -fno-strict-overflow -fno-delete-null-pointer-checks \
	-fno-allow-store-data-races -fconserve-stack -fstack-protector-strong \
	-ftrivial-auto-var-init=zero -falign-functions=16 -falign-jumps=1 -falign-loops=1 \
	-fno-jump-tables -fcf-protection=none -mindirect-branch=thunk -mindirect-branch-register \
	-mfunction-return=thunk-extern -mharden-sls=all -fno-pie

build/bench/obj/%.o: override CC := gcc
build/bench/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) $(KERNEL_CODEGEN) -c -o $@ $<

-include $(wildcard build/bench/obj/kmod/decode/*.d)

# The first release's decoder, as one object that shows nothing but its entry.
BASELINE := $(shell git rev-parse -q --verify '6fd1f0b^{commit}' 2>/dev/null)

build/bench/baseline.o: selftests/bench/baseline.c selftests/bench/baseline.h
	rm -rf build/bench/baseline && mkdir -p build/bench/baseline
	git archive $(BASELINE) kmod/decode include | tar -xC build/bench/baseline
	gcc -std=gnu11 -Ibuild/bench/baseline/kmod -Ibuild/bench/baseline/include/uapi \
		$(KERNEL_CODEGEN) -r -nostdlib -no-pie -o $@ $< build/bench/baseline/kmod/decode/*.c
	objcopy --wildcard --localize-symbol 'ptb_*' $@

# And that release's ptctl.
build/bench/release/tools/ptctl/ptctl:
	rm -rf build/bench/release && mkdir -p build/bench/release
	git archive $(BASELINE) | tar -xC build/bench/release
	$(MAKE) -C build/bench/release tools

# Its own objects come before libptb's, and so take their place.
build/bench/decoder: $(patsubst %.c,build/bench/obj/%.o,$(wildcard kmod/decode/*.c)) \
		build/obj/selftests/bench/decoder.o build/obj/selftests/decode/case.o \
		$(if $(BASELINE),build/bench/baseline.o) build/obj/libptb.a
	$(CC) -no-pie $(LINK_TEST) -lipt

.PHONY: bench bench-programs

bench-programs: tools build/bench/decoder $(if $(BASELINE),build/bench/release/tools/ptctl/ptctl)

# The packages have to be there before anything is compiled, hence a second make.
bench:
	@scripts/install-packages demo test bench
	@tools/ptvm/fetch linux perf
	@$(MAKE) -s $(JOBS) bench-programs $(BENCHES) $(BENCH_DEPS)
	@status=0; for bench in $(BENCHES); do echo; echo "$$bench"; \
		PTB_ROOT=$(CURDIR) PATH="$(CURDIR)/tools/ptctl:$$PATH" $$bench || status=1; \
	done; exit $$status

# SPDX-License-Identifier: GPL-2.0
# "make help" lists the targets.  Each part of the tree has its rules in a build.mk.

VERSION := 1.0.0
KDIR ?= /lib/modules/$(shell uname -r)/build
PTVM_CACHE ?= $(CURDIR)/.cache
CORPUS ?= $(abspath ../shared/corpus)
export PTVM_CACHE CORPUS

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wno-unused-parameter -Wmissing-prototypes -Wshadow $(if $(WERROR),-Werror)
PUBLIC_INCLUDES := -Iinclude/uapi -Itools/lib/include
INCLUDES := $(PUBLIC_INCLUDES) -Itools/lib -Ikmod
COMPILE = $(CC) -std=gnu11 -D_GNU_SOURCE $(INCLUDES) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -pthread -MMD -MP
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

.PHONY: all tools module clean help
.DELETE_ON_ERROR:
.SECONDARY:

all: tools module

module:
	@test -d $(KDIR) || { echo "No kernel headers in $(KDIR): install them and set KDIR," \
		"or run 'make tools' for the offline commands alone." >&2; exit 1; }
	$(MAKE) -C $(KDIR) M=$(CURDIR) modules

# Every user-space object is built twice: for use, and with sanitizers for the tests.
build/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -fPIC -fno-semantic-interposition -c -o $@ $<

build/san/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) $(SANITIZE) -c -o $@ $<

include tools/lib/build.mk
include $(filter-out tools/lib/build.mk,$(wildcard tools/*/build.mk)) examples/build.mk
include $(wildcard selftests/*/build.mk) selftests/build.mk packaging/build.mk
-include $(shell find build/obj build/san build/selftests -name '*.d' 2>/dev/null)

clean:
	rm -rf build tools/ptctl/ptctl Module.symvers modules.order ptrace_branches.* .*.cmd .*.o
	find kmod \( -name '*.o' -o -name '.*.cmd' \) -delete

help:
	@echo 'make [KDIR=DIR]     ptrace_branches.ko for those kernel headers, libptb and ptctl'
	@echo 'make tools          libptb and ptctl alone'
	@echo 'make demo           set up, then trace a program in a VM'
	@echo 'make test           set up, then run the selftests'
	@echo 'make fuzz           run all the fuzzers side by side, for FUZZ_MINUTES (30)'
	@echo 'make bench          measure the decoder and the tools'
	@echo 'make lint           checkpatch, clang-format, shellcheck, sparse, flake8, mypy and includes'
	@echo 'make install        with PREFIX and DESTDIR; also install-dkms and uninstall'
	@echo 'make deb            Debian packages, in build/deb'
	@echo 'make test-packages  try the packages and the install targets in a new Debian system'

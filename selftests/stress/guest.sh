#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# guest.sh MINUTES [SEED]: what "make stress" runs.  ptvm then scans for leaks, and fails on any
# report of the kernel's.
set -eu

PTB_ROOT=$(readlink -f "$(dirname "$0")/../..")
export PTB_ROOT

"$PTB_ROOT/build/selftests/stress/stress" $(($1 * 60)) "${2:-$RANDOM}"
"$PTB_ROOT/build/selftests/capture/faults"
rmmod ptrace_branches
! grep -Eqs 'debug_locks: +0' /proc/lockdep_stats || { echo "stress: lockdep gave up"; exit 1; }

#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""command.py CASE...: the whole of "ptctl decode -j1", beside that of the first release."""

import os
import pathlib
import statistics
import subprocess
import sys
import tempfile

ROOT = pathlib.Path(__file__).resolve().parents[2]
OURS = ROOT / "tools/ptctl/ptctl"
RELEASE = ROOT / "build/bench/release/tools/ptctl/ptctl"
ROUNDS = 5


def cpu_time(command):
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed on {command[-1]}")
    return usage.ru_utime + usage.ru_stime


def measure(case, scratch):
    trace = scratch / "trace.pt"
    subprocess.run(["zstd", "-qdf", "--stdout", next(case.glob("trace.pt*"))], check=True,
                   stdout=trace.open("wb"))
    options = subprocess.check_output([ROOT / "selftests/decode/options", case], text=True)
    print(f"{case.name:12}", end="")
    for output in "/dev/null", scratch / "recording":
        command = ["decode", "-j1", *options.splitlines(), "-o", output, trace]
        ratios = []
        for _ in range(ROUNDS):
            times = []
            for ptctl in RELEASE, OURS:
                times.append(cpu_time([ptctl, *command]))
                (scratch / "recording").unlink(missing_ok=True)
            ratios.append(times[0] / times[1])
        print(f"{statistics.median(ratios):11.2f}", end="")
    print(flush=True)


def main(cases):
    if not RELEASE.exists():
        print("The first release has not been built: that takes a git clone.")
        return
    print("ptctl decode -j1, times 1.0.0\ntrace         /dev/null  to a file")
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases:
            measure(pathlib.Path(case), pathlib.Path(scratch))


if __name__ == "__main__":
    main(sys.argv[1:])

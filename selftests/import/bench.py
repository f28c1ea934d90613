#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0
"""
Measures ptctl import against perf decoding the same perf.data with its output off.
The files are recorded under ptvm, once, into build/bench/import.
"""
import os
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile

from common import ROOT, run

FOLDER = f"{ROOT}/build/bench/import"
ROUNDS = 3
TEXT = "cat /usr/share/common-licenses/* >/tmp/text"
# Each has two threads at work.
WORKLOADS = {
    "xz": (TEXT, "xz -6 -T2 --block-size=65536 -c /tmp/text"),
    "sort": ("seq 140000 | rev >/tmp/text", "sort --parallel=2 -S 64M /tmp/text"),
}


def record(name, prepare, command):
    print(f"recording {name}", file=sys.stderr)
    run(f"{ROOT}/tools/ptvm/ptvm", "--no-module", "sh", "-ec",
        f"echo 2 >/proc/sys/kernel/kptr_restrict; {prepare}; LC_ALL=C "
        f"perf --buildid-dir {shlex.quote(FOLDER)}/cache record -q --no-bpf-event "
        f"--no-buildid-mmap -e intel_pt//u -m,128M -o /tmp/data -- {command} >/dev/null; "
        f"cp /tmp/data {name}.new", stdin=subprocess.DEVNULL)
    os.rename(f"{name}.new", f"{name}.data")


def cpu_time(command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(name, output):
    perf = [os.environ["PTVM_CACHE"] + "/perf/bin/perf", "--buildid-dir", f"{FOLDER}/cache",
            "script", "-f", "-i", f"{name}.data"]
    ours = ["ptctl", "import", "--search=cache", f"{name}.data", "-o"]
    commands = [ours + ["/dev/null"], ours + [output],
                perf + ["--itrace=b", "--tid=1"], perf + ["--itrace=e"]]
    rounds = []
    for _ in range(ROUNDS):
        rounds.append([cpu_time(command) for command in commands])
        size = os.path.getsize(output)
        os.remove(output)
    null, file, filtered, walked = map(statistics.median, zip(*rounds))
    print(f"{name:6}{size / 1e6:8.0f}{null:10.3f}{file:10.3f}{filtered:10.2f}{walked:10.2f}"
          f"{filtered / null:8.1f}{filtered / file:8.1f}{walked / null:8.1f}{walked / file:8.1f}")


def main():
    os.makedirs(FOLDER, exist_ok=True)
    os.chdir(FOLDER)
    for name, workload in WORKLOADS.items():
        if not os.path.exists(f"{name}.data"):
            record(name, *workload)
    print(f"""CPU seconds, medians of {ROUNDS} interleaved runs.  The target for b/null is 20.
  null, file  ptctl import, writing to /dev/null or to a file of so many MB
  b           perf script --itrace=b, with a filter that lets no branch be printed
  e           perf script --itrace=e, which follows the code but produces no branches

{'':6}{'MB':>8}{'null':>10}{'file':>10}{'b':>10}{'e':>10}  b/null  b/file  e/null  e/file""")
    with tempfile.TemporaryDirectory() as scratch:
        for name in WORKLOADS:
            measure(name, f"{scratch}/out.ptb")


main()

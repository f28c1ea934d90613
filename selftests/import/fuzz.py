#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0
"""Short, seeded runs of the importer's fuzzer."""
import json
import os
import subprocess
from struct import pack

from common import BUILT, ROOT, main, read, write
from forge import (ENTRY, KERNEL, Perf, build_id, bundle, enable, kernel, program, psb, record,
                   text, tip, tsc, two_processes, visit)


def fuzz(seeds):
    for number, seed in enumerate(seeds):
        write(f"corpus/{number}", seed)
    # The largest allocation allowed is zstd's window.
    result = subprocess.run([f"{ROOT}/selftests/fuzz", "3000", f"{BUILT}/fuzz_import",
                             "-max_len=4096", "-timeout=20", "-malloc_limit_mb=136",
                             "-rss_limit_mb=1024", "corpus"], stderr=subprocess.PIPE)
    assert not result.returncode, result.stderr[-8000:].decode(errors="replace")


def test_perf_data():
    path = program(1)
    packets = psb(100) + visit() + psb(200) + visit(300)
    snapshots = Perf(per_cpu=False, snapshots=True, filters=f"filter 0x1000/0x200@{path}")
    snapshots.name(0, 1, "x", True).map(0, 1, path).trace(packets[:80]).trace(packets[5:])
    marked = Perf().map(10, 1, path).fork(20, 2, 1).lost(30).mark(40, 1, 47, True).mark(50, 2, 102)
    compressed = two_processes()
    zstd = subprocess.check_output(["zstd", "-c"], input=Perf().name(1, 1, "x").records)
    compressed.records += record(83, pack("<Q", len(zstd)) + zstd)

    cache = f"{os.environ['HOME']}/.debug/[kernel.kcore]/{build_id(9).hex()}/1"
    write(f"{cache}/kcore", kernel())
    write(f"{cache}/kallsyms", f"{KERNEL:x} T _text\n{KERNEL + ENTRY:x} T __switch_to\n")
    aligned = Perf(kernel=True).map(10, 1, path).runs(1, 50, 200).runs(2, 300, 400)
    aligned.add(1, pack("<iiQQQ", -1, 0, KERNEL, 1 << 20, KERNEL) + text("[kernel.kallsyms]"), 0, 0,
                misc=1)
    aligned.add(20, pack("<QHH4x", KERNEL + ENTRY + 4, 0, 4), 60, 1)
    aligned.trace(psb(100) + enable(KERNEL + ENTRY) + (tsc(250) + tip(KERNEL + ENTRY)) * 2)

    fuzz([two_processes().as_file([(path, build_id(1))]), snapshots.as_pipe(), compressed.as_pipe(),
          marked.trace(packets).as_file(), aligned.as_file([("[kernel.kallsyms]", build_id(9))])])


def test_trace_json():
    cpus, threads = bundle(), bundle()
    threads.update(cpus=None, kernel={"file": write("vmlinux", kernel()), "loadAddress": KERNEL})
    threads["processes"][0]["threads"][0]["iptTrace"] = "cpu.pt"
    fuzz(json.dumps(seed).encode() + b"\0" + read("cpu.switches") for seed in (cpus, threads))


main(globals())

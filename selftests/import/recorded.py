#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0
"""
Imports what perf records in ptvm, and compares it with perf's own decoding and with
the program's known counts.  It boots its own VM because perf decodes slowly in one.
RECORDINGS names a folder in which record.sh has run already.
"""
import collections
import functools
import glob
import json
import os
import re
import subprocess
from struct import pack, unpack_from

from common import BUFFER_FULL, BUILT, OVERWRITTEN, ROOT, Import, Span, main, read, run, same, write

PROGRAM = f"{BUILT}/progs/threads"
STEPS = 100


def record():
    global folder
    folder = os.environ.get("RECORDINGS", os.getcwd())
    if "RECORDINGS" not in os.environ:
        ptvm, recorder = f"{ROOT}/tools/ptvm/ptvm", f"{ROOT}/selftests/import/record.sh"
        run(ptvm, recorder, PROGRAM, "vdso", stdin=subprocess.DEVNULL)
        run(ptvm, "--append=vdso=0", recorder, PROGRAM, stdin=subprocess.DEVNULL)


def imported(name):
    return Import(f"{folder}/{name}.data", f"--search={folder}/cache")


@functools.cache
def script(name, *options):
    return run(os.environ["PTVM_CACHE"] + "/perf/bin/perf", "--buildid-dir", f"{folder}/cache",
               "script", "-f", "-i", f"{folder}/{name}.data", *options,
               stderr=subprocess.DEVNULL).splitlines()


def perfs_branches(name):
    threads = {}
    for line in script(name, "--itrace=b", "-F", "tid,ip,addr"):
        tid, source, _, target = line.split()
        threads.setdefault(int(tid), []).append((int(source, 16), int(target, 16)))
    assert sum(map(len, threads.values())) > 1000
    return threads


def perfs_switches(name):
    """For each CPU, (time, pid, tid, out)."""
    cpus = {}
    for line in script(name, "--itrace=e", "--show-switch-events", "--ns", "-F", "pid,tid,cpu,time"):
        found = re.match(r" *(\S+)/(\S+) +\[(\d+)\] +(\d+)\.(\d+): PERF_RECORD_SWITCH\S* (IN|OUT)", line)
        if found:
            pid, tid, cpu, seconds, nanoseconds, way = found.groups()
            cpus.setdefault(int(cpu), []).append(
                (int(seconds + nanoseconds), int(pid), int(tid), way == "OUT"))
    return cpus


def complete_spans(cpus):
    return [Span(cpu, a[1], a[2], "complete", a[0], b[0]) for cpu, switches in sorted(cpus.items())
            for a, b in zip(switches, switches[1:]) if not a[3] and b[3] and b[2] in (a[2], -1)]


def equals_perf(name):
    result = imported(name)
    same(result.warnings, "")
    same(result.branches(), perfs_branches(name))
    return result


def calls(result):
    """For each thread, how often it called each step function."""
    threads = collections.defaultdict(collections.Counter)
    fields = "--fields=tid,flags,addr,sym"
    for line in result.dump("--show=calls", "--format=perf", fields).splitlines():
        words = line.split()
        if words[1] == "call" and re.fullmatch(r"step\d", words[-1]):
            threads[words[0]][words[-1]] += 1
    return sorted(sorted(counts.items()) for counts in threads.values())


def steps(rounds):
    return [(f"step{n}", n * STEPS * rounds) for n in (1, 2, 3)]


def workers(rounds):
    return [[step] for step in steps(rounds)]


def test_threads_and_processes_on_two_cpus():
    result = equals_perf("cpus")
    same(calls(result), sorted(workers(20) + [steps(20)]))
    expected = complete_spans(perfs_switches("cpus"))
    assert len(expected) > 30
    same([span for span in result.spans() if span.kind == "complete"], expected)


def test_the_vdso_is_carried():
    imported("cpus")
    assert re.search(r"__vdso_clock_gettime|clock_gettime.*\[vdso\]", Import.dump("--show=calls"))


def test_pipe_mode():
    result = Import("-", stdin=read(f"{folder}/pipe.data"))
    same(result.branches(), perfs_branches("pipe"))
    same(calls(result), workers(8))


def test_compressed_records():
    same(calls(equals_perf("compressed")), workers(8))


def test_per_thread():
    same(calls(equals_perf("thread")), [steps(8)])


def test_no_timestamps():
    same(calls(equals_perf("timeless")), [steps(8)])


def test_a_filter():
    same(len(equals_perf("filter").branches()), 1)


def test_switches_in_the_kernel():
    found, expected = imported("kcore").branches(), perfs_branches("kcore")
    # The idle threads of all CPUs share an id, and have no order among them.
    found[0].sort()
    expected[0].sort()
    same(found, expected)


def test_kernel_and_user_code():
    os.symlink(f"{folder}/both.data", "data")
    os.symlink(f"{folder}/kcore.data/kcore_dir", "kcore_dir")
    result = Import(".")
    same((calls(result), result.warnings), (workers(4), ""))


def test_snapshots():
    (entries,) = imported("snapshots").branches().values()
    (expected,) = perfs_branches("snapshots").values()
    assert OVERWRITTEN in entries
    same([entry for entry in entries if entry != OVERWRITTEN], expected)


def test_lost_data():
    losses = [line for line in script("lost", "--itrace=e") if "Lost trace data" in line]
    (entries,) = imported("lost").branches().values()
    # perf also counts each time that tracing could not start again.
    assert 1 <= entries.count(BUFFER_FULL) <= len(losses)
    first = entries.index(BUFFER_FULL)
    (expected,) = perfs_branches("lost").values()
    same(entries[:first], expected[:first])


def test_the_whole_machine():
    result = imported("system")
    same(calls(result), workers(8))
    same([span for span in result.spans() if span.kind == "complete"],
         complete_spans(perfs_switches("system")))


def test_the_spans_of_a_capture_are_complete():
    write("out.ptb", read(f"{folder}/own.ptb"))
    spans = Import.spans()
    same({span.kind for span in spans}, {"complete"})
    # Each worker moves between the CPUs three times.
    same(sorted(n > 3 for n in collections.Counter(s.tid for s in spans).values())[-3:], [True] * 3)
    same({span.cpu for span in spans}, {0, 1})


def test_sched_switch_samples():
    same(calls(imported("tracepoint")), workers(8))


def test_cpus_without_switches_or_timing():
    for name in ("no-switches", "timeless-cpus"):
        result = imported(name)
        same(calls(result), sorted([steps(8)] * 2))
        assert "cannot always be told apart" in result.warnings


def make_bundle(cpus, keys):
    """From cpus.data, with these switches."""
    data, traces, clock = read(f"{folder}/cpus.data"), collections.defaultdict(bytes), None
    at, size = unpack_from("<QQ", data, 40)
    end = at + size
    while at < end:
        kind, _, size = unpack_from("<IHH", data, at)
        if kind == 70:
            clock = dict(zip(("timeShift", "timeMult", "timeZero"), unpack_from("<3Q", data, at + 24)))
        if kind == 71:
            length, cpu = unpack_from("<Q24xI", data, at + 8)
            traces[cpu] += data[at + size:at + size + length]
            size += length
        at += size

    modules = collections.defaultdict(list)
    for line in script("cpus", "--itrace=e", "--show-mmap-events"):
        found = re.search(r"MMAP2 (\d+)/\d+: \[(\w+)\(\w+\) @ (\w+) .*: r-xp (.*)", line)
        if found:
            pid, start, offset, path = found.groups()
            copy = glob.glob(f"{folder}/cache/?vdso?/*/vdso")[0] if path == "[vdso]" else path
            modules[int(pid)].append({"systemPath": path, "file": copy,
                                      "loadAddress": hex(int(start, 16) - int(offset, 16))})
    parent, child = sorted(modules)
    modules[child] += modules[parent]

    return write("trace.json", json.dumps({
        "type": "intel-pt",
        "cpuInfo": {"vendor": "GenuineIntel", "family": 6, "model": 94, "stepping": 3},
        "processes": [{"pid": pid, "threads": [], "modules": modules[pid]} for pid in modules],
        keys[0]: [{
            keys[1]: cpu,
            keys[2]: write(f"cpus/{cpu}.pt", traces[cpu]),
            "contextSwitchTrace": write(f"cpus/{cpu}.switches", b"".join(
                pack("<IHHiiiiQ", 15, out << 13, 32, -1, -1, pid, tid, time)
                for time, pid, tid, out in cpus[cpu])),
        } for cpu in traces],
        "tscPerfZeroConversion": clock,
    }))


NEW_KEYS, OLD_KEYS = ("cpus", "id", "iptTrace"), ("cores", "coreId", "traceBuffer")


def test_a_bundle():
    cpus, expected = perfs_switches("cpus"), perfs_branches("cpus")
    for keys in (NEW_KEYS, OLD_KEYS):
        result = Import(make_bundle(cpus, keys))
        same([span for span in result.spans() if span.kind == "complete"], complete_spans(cpus))
        same(result.branches(), expected)


def test_a_bundle_with_switches_removed():
    cpus = perfs_switches("cpus")
    whole = [span for span in complete_spans(cpus) if span.cpu == 1]
    first, no_start, no_end, last = whole[0], whole[3], whole[6], whole[-1]
    cpus[1] = [switch for switch in cpus[1] if first.end <= switch[0] <= last.start and
               switch[0] not in (no_start.start, no_end.end)]
    times = [switch[0] for switch in cpus[1]]
    spans = Import(make_bundle(cpus, NEW_KEYS)).spans()
    for span in (
        first._replace(kind="only-end", start=0),
        no_start._replace(kind="hinted-start", start=times[times.index(no_start.end) - 1] + 1),
        no_end._replace(kind="hinted-end", end=times[times.index(no_end.start) + 1] - 1),
        last._replace(kind="only-start", end=2**64 - 1),
    ):
        assert span in spans, span


main(globals(), record)

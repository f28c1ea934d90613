# SPDX-License-Identifier: GPL-2.0
"""Running ptctl import, reading its result, and reporting test_* functions as TAP."""
import collections
import os
import subprocess
import sys
import tempfile
import traceback

ROOT = os.environ["PTB_ROOT"]
BUILT = f"{ROOT}/build/selftests/import"

Span = collections.namedtuple("Span", "cpu pid tid kind start end")
# Gaps, as enum ptb_event and its detail.
NO_CODE, BUFFER_FULL, OVERWRITTEN = ("gap", 7, 0), ("gap", 8, 0), ("gap", 8, 5)


class Skip(Exception):
    pass


def run(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True, **options).stdout


def write(path, data):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "wb") as file:
        file.write(data.encode() if isinstance(data, str) else data)
    return path


def read(path):
    with open(path, "rb") as file:
        return file.read()


def same(found, expected):
    """Fails at the first difference, however deep in dicts and lists."""
    if isinstance(found, dict) and found.keys() == expected.keys():
        for key in found:
            same(found[key], expected[key])
    elif isinstance(found, list) and found != expected:
        at = next((i for i, (a, b) in enumerate(zip(found, expected)) if a != b),
                  min(len(found), len(expected)))
        raise AssertionError(f"item {at}: found {found[at:at + 3]}, not {expected[at:at + 3]}")
    assert found == expected, f"found {found!s:.300}, not {expected!s:.300}"


class Import:
    """A successful import, into out.ptb."""

    def __init__(self, source, *options, stdin=None):
        result = subprocess.run(["ptctl", "import", "-o", "out.ptb", *options, source],
                                input=stdin, stderr=subprocess.PIPE, timeout=300)
        self.warnings = result.stderr.decode()
        assert not result.returncode, self.warnings

    @staticmethod
    def branches():
        """For each thread, its (from, to) pairs and its gaps."""
        threads = {}
        for line in run(f"{BUILT}/show", "branches", "out.ptb").splitlines():
            tid, first, *rest = line.split()
            entry = (first, *map(int, rest)) if first == "gap" else (int(first, 16), int(*rest, 16))
            threads.setdefault(int(tid), []).append(entry)
        return threads

    @staticmethod
    def spans():
        lines = run(f"{BUILT}/show", "spans", "out.ptb").splitlines()
        spans = [Span(*(w if w[0].isalpha() else int(w) for w in line.split())) for line in lines]
        return sorted(spans, key=lambda span: span.cpu)

    @staticmethod
    def dump(*options):
        return run("ptctl", "dump", *options, "out.ptb", stderr=subprocess.DEVNULL)


def refused(source, cause, **options):
    """The import fails, says why, and leaves an older output alone."""
    write("out.ptb", "precious")
    result = subprocess.run([options.pop("ptctl", "ptctl"), "import", "-o", "out.ptb", source],
                            stderr=subprocess.PIPE, text=True, timeout=300, **options)
    assert result.returncode == 1 and cause in result.stderr, f"{cause}: {result.stderr}"
    same(read("out.ptb"), b"precious")


def main(names, set_up=None):
    """Runs each test in a folder of its own.  Arguments choose tests by name."""
    sys.path.append(os.environ["KSELFTEST_DIR"] + "/kselftest")
    import ksft

    tests = [name for name in names if name.startswith("test_") and name in (sys.argv[1:] or names)]
    with tempfile.TemporaryDirectory() as top:
        os.environ.pop("PERF_BUILDID_DIR", None)
        os.environ["HOME"] = top
        ksft.print_header()
        ksft.set_plan(len(tests))
        os.chdir(top)
        if set_up:
            set_up()
        for name in tests:
            os.chdir(tempfile.mkdtemp(dir=top))
            try:
                names[name]()
                ksft.test_result_pass(name[5:])
            except Skip as reason:
                ksft.test_result_skip(f"{name[5:]}: {reason}")
            except Exception:
                for line in traceback.format_exc().splitlines():
                    ksft.print_msg(line)
                ksft.test_result_fail(name[5:])
        ksft.finished()

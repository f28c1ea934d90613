# SPDX-License-Identifier: GPL-2.0
"""Each function test_NAME is a case.  It runs in an empty folder, and fails by an exception."""
import os
import subprocess
import sys
import tempfile
import traceback

ROOT = os.environ["PTB_ROOT"]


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


def main(names, set_up=None):
    """Runs each test in a folder of its own.  Arguments choose by name, and $ONLY by its start."""
    sys.path.append(os.environ["KSELFTEST_DIR"] + "/kselftest")
    import ksft

    start = "test_" + os.environ.get("ONLY", "")
    tests = [name for name in names if name.startswith(start) and name in (sys.argv[1:] or names)]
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

#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0
"""bench.py [RECORDING]: branches and calls a second in Python; by default on the corpus's Lua."""
import os
import subprocess
import sys
import tempfile
import time
import warnings

ROOT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
sys.path.insert(0, f"{ROOT}/tools/python")
import numpy  # noqa: E402, F401
import ptb  # noqa: E402


def decode_lua(output):
    folder = os.environ.get("CORPUS", "") + "/workloads/lua"
    if not os.path.isdir(folder):
        print("python: skipped, as there is no corpus; name a recording instead")
        sys.exit()
    options = subprocess.check_output([f"{ROOT}/selftests/decode/options", folder], text=True)
    subprocess.run([f"{ROOT}/tools/ptctl/ptctl", "decode", "-o", output,
                    *options.splitlines(), f"{folder}/trace.pt.zst"], check=True)
    return output


def measure(what, count):
    start = time.process_time()
    total = count()
    print(f"python: {total / (time.process_time() - start) / 1e6:.1f} million {what} a second")


with tempfile.NamedTemporaryFile() as scratch:
    warnings.simplefilter("ignore")
    stream = ptb.open(sys.argv[1] if sys.argv[1:] else decode_lua(scratch.name))
    measure("branches", lambda: sum(map(len, stream.batches())))
    measure("calls", lambda: sum(1 for call in stream.calls()))

#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""record.py FOLDER COMMAND...: traces COMMAND with perf under ptvm, and makes a case of it."""

import os
import pathlib
import shlex
import struct
import subprocess
import sys

PTVM = pathlib.Path(__file__).resolve().parents[2] / "tools/ptvm/ptvm"
MMAP2, AUXTRACE_INFO, AUXTRACE = 10, 70, 71
PROT_EXEC = 4

# The guest's vDSO is the only code that the host does not have.  Emulation is slow, so it
# takes a long MTC period to get about as many MTCs for each branch as hardware sends.
IN_GUEST = r"""
range=$(sed -n 's/ .*\[vdso\]//p' /proc/$$/maps)
start=$((0x${range%-*} / 4096)) end=$((0x${range#*-} / 4096))
dd if=/proc/$$/mem of=vdso bs=4096 skip=$start count=$((end - start)) 2>/dev/null
exec perf record -q --per-thread --no-bpf-event -B -N -m,256M \
    -e intel_pt/mtc_period=6/u -o perf.data -- "$@" >/dev/null
"""


def perf_records(data):
    """Yields each record's type, its body, and the trace that follows it."""
    position, size = struct.unpack_from("<QQ", data, 40)
    end = position + size
    while position < end:
        kind, _, size = struct.unpack_from("<IHH", data, position)
        body = data[position + 8:position + size]
        position += size
        size = struct.unpack_from("<Q", body)[0] if kind == AUXTRACE else 0
        yield kind, body, data[position:position + size]
        position += size


def add_image(code, mmap):
    address, size, offset = struct.unpack_from("<QQQ", mmap, 8)
    path = mmap[64:].split(b"\0")[0].replace(b"[vdso]", b"vdso")
    if not struct.unpack_from("<I", mmap, 56)[0] & PROT_EXEC or not os.path.isfile(path):
        return []
    with open(path, "rb") as file:
        file.seek(offset)
        start = code.tell()
        return [f"image code.bin {start:x} {code.write(file.read(size)):x} {address:x}"]


def main(folder, *command):
    os.makedirs(folder, exist_ok=True)
    os.chdir(folder)
    lines = [f"command {shlex.join(command)}", "mtc_freq 6"]
    subprocess.run([PTVM, "--no-module", "bash", "-c", IN_GUEST, "-", *command],
                   stdin=subprocess.DEVNULL, check=True)

    with open("trace.pt", "wb") as trace, open("code.bin", "wb") as code:
        for kind, body, packets in perf_records(pathlib.Path("perf.data").read_bytes()):
            trace.write(packets)
            if kind == MMAP2:
                lines += add_image(code, body)
            elif kind == AUXTRACE_INFO:
                ebx, eax = struct.unpack_from("<QQ", body, 8 + 12 * 8)
                lines += [f"cpuid_15_eax {eax}", f"cpuid_15_ebx {ebx}"]
    os.remove("perf.data")
    os.remove("vdso")
    pathlib.Path("case.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])

#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Measures the commands that follow calls, on sqlite3 recorded under ptvm, once, and on the
# corpus's long traces, whose code has no symbols.  Those have packets, for libipt to decode too.
set -euo pipefail

bench=$PTB_ROOT/build/selftests/calls/bench

# libipt_rate CASE: the decoder's benchmark has our cold rate, and how many times libipt's that is.
libipt_rate()
{
	"$PTB_ROOT/build/bench/decoder" -n 3 "$1" | awk '
		$1 == "trace" { for (i = NF; i; i--) column[$i] = i }
		END { print $column["cold"] / $column["libipt"] }'
}

mkdir -p "$PTB_ROOT/build/bench/calls"
cd "$PTB_ROOT/build/bench/calls"

# The emulator is slow, so this clock moves as often, in branches, as the default does on silicon.
if [[ ! -f sqlite3.ptb ]]; then
	"$PTB_ROOT/tools/ptvm/ptvm" --emulate ptctl record -q --time-resolution=20us -o unfinished -- \
		sqlite3 -init /dev/null :memory: ".read $PTB_ROOT/selftests/bench/work.sql" \
		</dev/null >/dev/null
	mv unfinished sqlite3.ptb
fi
"$bench" sqlite3.ptb

for trace in "${CORPUS:-}"/workloads/*/trace.pt.zst; do
	[[ -f $trace ]] || continue
	folder=${trace%/*}
	recording=corpus-${folder##*/}.ptb
	if [[ ! -f $recording ]]; then
		mapfile -t options < <("$PTB_ROOT/selftests/decode/options" "$folder")
		zstd -qdf -o trace.pt "$trace"
		ptctl decode "${options[@]}" -o "$recording" trace.pt
	fi
	rate=$(libipt_rate "$folder")
	"$bench" "$recording" "$rate"
done

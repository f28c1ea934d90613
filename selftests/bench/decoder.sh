#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Measures the decoder on the corpus's long traces.  What the corpus lacks is
# recorded under ptvm, once, into build/bench/cases.
set -eu

here=$(dirname "$(realpath "$0")")
root=$here/../..
recorded=$root/build/bench/cases
cases=()

# add NAME COMMAND...
add() {
	local name=$1

	shift
	if [ -f "${CORPUS:-}/workloads/$name/case.txt" ]; then
		cases+=("$CORPUS/workloads/$name")
		return
	fi
	if ! grep -qs '^command ' "$recorded/$name/case.txt"; then
		echo "recording $name" >&2
		"$here/record.py" "$recorded/$name" "$@"
	fi
	cases+=("$recorded/$name")
}

mkdir -p "$recorded"
cat /usr/share/common-licenses/* >"$recorded/text"
gcc -E -D_GNU_SOURCE -I"$root/include/uapi" -o "$recorded/source.i" \
	"$root/kmod/decode/walk.c"

add lua lua5.4 "$here/work.lua"
add sqlite sqlite3 -init /dev/null :memory: ".read $here/work.sql"
add xz xz -6 -T1 -c "$recorded/text"
add cc1 "$(gcc -print-prog-name=cc1)" -quiet -O2 -fpreprocessed -o - "$recorded/source.i"
add cpython /usr/bin/python3 -I -S "$here/work.py"
add perl perl /usr/bin/pod2text "$(perl -MTest::More -e 'print $INC{"Test/More.pm"}')"
for name in xdc-qemu xdc-mruby; do
	[ ! -d "${CORPUS:-}/hardware/$name" ] || cases+=("$CORPUS/hardware/$name")
done

"$root/build/bench/decoder" "$@" "${cases[@]}"
echo
"$here/command.py" "${cases[@]}"

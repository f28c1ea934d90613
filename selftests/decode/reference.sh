# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Checking lists of branches against the corpus.  The test defines check_case CASE.
set -u -o pipefail
# shellcheck source=/dev/null
. "$KSELFTEST_DIR/kselftest/ktap_helpers.sh"

value()
{
	sed -n "s/^$2 //p" "$1/case.txt"
}

# matches_reference CASE: of the list on standard input
matches_reference()
{
	local flow=$1/flow.txt

	if [[ $(<"$1/case.txt") == *$'\nerrors 0\n'* ]]; then
		if [ -f "$1/branches.txt" ]; then
			cmp "$1/branches.txt" -
		else
			[ "$(sha256sum)" = "$(value "$1" branches_sha256)  -" ]
		fi
		return
	fi
	[ -f "$flow" ] || flow=/dev/null
	awk -f "$PTB_ROOT/selftests/decode/compare.awk" "$flow" "$1/branches.txt" -
}

skip_all()
{
	ktap_skip_all "$1"
	exit "$KSFT_SKIP"
}

# check_cases CASE.TXT...
check_cases()
{
	local file case messages

	ktap_set_plan $#
	for file; do
		case=${file%/*}
		if messages=$(check_case "$case" 2>&1); then
			ktap_test_pass "${case#"$CORPUS"/}"
		else
			echo "# ${messages//$'\n'/$'\n'# }"
			ktap_test_fail "${case#"$CORPUS"/}"
		fi
	done
	ktap_finished
}

ktap_print_header
[ -d "${CORPUS:-}/hardware" ] || skip_all "there is no corpus: set CORPUS"

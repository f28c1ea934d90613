# SPDX-License-Identifier: GPL-2.0
# Reads the tree that "ptctl calls" prints, and counts the stacks in which probe() appears, or
# the function in the variable "leaf".  Names in the variable "ours" are kept, and others,
# such as the C library's, are left out unless "ours" is empty.
BEGIN {
	for (i = split(ours, names); i; i--)
		is_ours[names[i]]
	if (leaf == "")
		leaf = "probe"
}

/^# thread/ { thread = $3 }
/^#/ { next }

{
	sub(/^[^|]*\| */, "")
	# Deep calls, as of an interrupt in the kernel, show their level in place of more indentation.
	sub(/^\[[0-9]+\] /, "")
	name = $1
	sub(/(\(\))?;?$/, "", name)
}

name == "}" { depth[thread]--; next }

{
	path = depth[thread] ? paths[thread, depth[thread]] : ""
	if (ours == "" || name in is_ours)
		path = path " " name
	if (name == leaf)
		counts[path] += match($0, /[0-9]+ times/) ? substr($0, RSTART) + 0 : 1
	if (/ \{( \/\*.*)?$/)
		paths[thread, ++depth[thread]] = path
	if (depth[thread] > deepest)
		deepest = depth[thread]
}

END {
	for (path in counts)
		print counts[path] path | "LC_ALL=C sort -k 2"
	close("LC_ALL=C sort -k 2")
	for (thread in depth)
		if (depth[thread])
			print "thread " thread " has " depth[thread] " calls left open"
	if (deepest > 100)
		print "the depth grew to " deepest
}

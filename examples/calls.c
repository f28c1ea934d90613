// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Reading the device with nothing but the UAPI header.
 *
 *	cc calls.c -o calls
 *	ptctl start --pid=1234 && ./calls < /dev/ptrace_branches
 *
 * Prints "TID FROM TO" for each call, and a line for each gap.  A recording that
 * is not compressed will do as the input too.
 */
#include <linux/ptrace_branches.h>
#include <stdio.h>

static void print_calls(const struct ptb_chunk *chunk)
{
	size_t count = (chunk->frame.size - sizeof(*chunk)) / sizeof(chunk->records[0]);
	__u64 position = chunk->address, previous = 0;

	for (size_t i = 0; i < count; previous = chunk->records[i++]) {
		__u64 record = chunk->records[i], value = PTB_RECORD_VALUE(record);
		unsigned int type = PTB_RECORD_TYPE(record);

		if (PTB_RECORD_KIND(previous) == PTB_EVENT &&
		    PTB_RECORD_TYPE(previous) == PTB_EVENT_HIGH)
			value = PTB_RECORD_VALUE(previous) << 48 | record >> 16;

		if (PTB_RECORD_KIND(record) == PTB_CALL)
			printf("%d %llx %llx\n", chunk->tid, position + PTB_RECORD_LENGTH(record),
			       value);
		if (PTB_RECORD_KIND(record) != PTB_EVENT || type == PTB_EVENT_RUN ||
		    type == PTB_EVENT_SKIP)
			position = value;
		else if (PTB_EVENT_IS_GAP(type))
			printf("%d gap\n", chunk->tid);
	}
}

int main(void)
{
	static union {
		struct ptb_frame frame;
		struct ptb_header header;
		struct ptb_chunk chunk;
		char bytes[PTB_MAX_FRAME];
	} in;
	const size_t head = sizeof(in.frame);

	while (fread(in.bytes, head, 1, stdin)) {
		if (in.frame.size < head || in.frame.size > sizeof(in) ||
		    fread(in.bytes + head, 1, in.frame.size - head, stdin) != in.frame.size - head)
			break;
		if (in.frame.type == PTB_FRAME_HEADER &&
		    (in.header.magic != PTB_MAGIC || in.header.version != PTB_FORMAT_VERSION))
			break;
		if (in.frame.type == PTB_FRAME_CHUNK && in.frame.size >= sizeof(in.chunk))
			print_calls(&in.chunk);
		if (in.frame.type == PTB_FRAME_END)
			return 0;
	}
	if (ferror(stdin))
		perror("calls");
	else
		fputs("calls: the input is cut short, or in another format\n", stderr);
	return 1;
}

// SPDX-License-Identifier: GPL-2.0
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "encode.h"

void put_bytes(struct trace *trace, u64 value, size_t size)
{
	if (trace->size + size > trace->room) {
		trace->room = 2 * trace->room + 64;
		trace->bytes = realloc(trace->bytes, trace->room);
		assert(trace->bytes);
	}
	memcpy(trace->bytes + trace->size, &value, size);
	trace->size += size;
}

void put_psb(struct trace *trace)
{
	put_bytes(trace, 0x8202820282028202, 8);
	put_bytes(trace, 0x8202820282028202, 8);
	trace->last_ip = 0;
}

void put_tnt(struct trace *trace, u64 bits)
{
	if (bits < 0x80)
		put_bytes(trace, bits << 1, 1);
	else
		put_bytes(trace, bits << 16 | 0xa302, 8);
}

void put_ip(struct trace *trace, u8 op, u64 ip)
{
	u64 changed = ip ^ trace->last_ip;
	unsigned int form = 6, size = 8;

	if (!ip)
		form = 0, size = 0;
	else if (!(changed >> 16))
		form = 1, size = 2;
	else if (!(changed >> 32))
		form = 2, size = 4;
	else if ((u64)sign_extend64(ip, 47) == ip)
		form = 3, size = 6;
	else if (!(changed >> 48))
		form = 4, size = 6;

	put_bytes(trace, form << 5 | op, 1);
	put_bytes(trace, ip, size);
	trace->last_ip = ip ?: trace->last_ip;
}

/* An opcode, and a number of so many bytes. */
static const struct {
	const char *name;
	u32 opcode;
	u8 opcode_size;
	u8 size;
} plain_packets[] = {
	{ "byte", 0, 0, 1 },	       { "pad", 0, 1, 0 },	   { "psbend", 0x2302, 2, 0 },
	{ "ovf", 0xf302, 2, 0 },       { "stop", 0x8302, 2, 0 },   { "mode64", 0x0199, 2, 0 },
	{ "mode32", 0x0299, 2, 0 },    { "xbegin", 0x2199, 2, 0 }, { "xend", 0x2099, 2, 0 },
	{ "xabort", 0x2299, 2, 0 },    { "tsc", 0x19, 1, 7 },	   { "tma", 0x7302, 2, 5 },
	{ "mtc", 0x59, 1, 1 },	       { "cbr", 0x0302, 2, 2 },	   { "pip", 0x4302, 2, 6 },
	{ "ptw4", 0x1202, 2, 4 },      { "ptw8", 0x3202, 2, 8 },   { "ptw4.ip", 0x9202, 2, 4 },
	{ "mwait", 0xc202, 2, 8 },     { "pwre", 0x2202, 2, 2 },   { "pwrx", 0xa202, 2, 5 },
	{ "exstop.ip", 0xe202, 2, 0 }, { "bbp4", 0x806302, 3, 0 }, { "bip4", 0x04, 1, 4 },
	{ "bep", 0x3302, 2, 0 },       { "tnt.64", 0xa302, 2, 6 },
};

static const struct {
	const char *name;
	u8 op;
} address_packets[] = { { "tip", 0x0d }, { "pge", 0x11 }, { "pgd", 0x01 }, { "fup", 0x1d } };

static void put_packet(struct trace *trace, const char *name, const char *argument)
{
	u64 number = strtoull(argument, NULL, 16), bits = 1;

	for (size_t i = 0; i < ARRAY_SIZE(plain_packets); i++) {
		if (!strcmp(name, plain_packets[i].name)) {
			put_bytes(trace, plain_packets[i].opcode, plain_packets[i].opcode_size);
			put_bytes(trace, number, plain_packets[i].size);
			return;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(address_packets); i++) {
		if (!strcmp(name, address_packets[i].name)) {
			put_ip(trace, address_packets[i].op, number);
			return;
		}
	}

	if (!strcmp(name, "tnt")) {
		for (; *argument; argument++)
			bits = bits << 1 | (*argument == 'T');
		put_tnt(trace, bits);
	} else if (!strcmp(name, "cyc")) {
		put_bytes(trace, number << 3 | 3, 1);
	} else if (!strcmp(name, "psb")) {
		put_psb(trace);
	} else if (!strcmp(name, "start")) {
		put_packets(trace, "psb; mode64");
		if (number)
			put_ip(trace, 0x1d, number);
		put_packets(trace, "psbend");
	} else {
		errx(1, "no such packet: %s", name);
	}
}

void put_packets(struct trace *trace, const char *text)
{
	while (*text) {
		char name[16], argument[64] = "";

		if (sscanf(text, " %15[^; ] %63[^; ]", name, argument) < 1)
			errx(1, "no packet at: %s", text);
		put_packet(trace, name, argument);
		text += strcspn(text, ";");
		text += strspn(text, "; ");
	}
}

size_t put_insn(u8 *to, u64 ip, const char *name, u64 target)
{
	static const struct {
		const char *name;
		const char *opcode;
		bool direct;
	} insns[] = {
		{ "jcc", "\x0f\x85", true },
		{ "jmp", "\xe9", true },
		{ "call", "\xe8", true },
		{ "ret", "\xc3", false },
		{ "jmp*", "\xff\xe0", false },
		{ "call*", "\xff\xd0", false },
		{ "syscall", "\x0f\x05", false },
		{ "sysret", "\x48\x0f\x07", false },
		{ "int3", "\xcc", false },
		{ "int", "\xcd\x80", false },
		{ "iret", "\x48\xcf", false },
		{ "retf", "\xcb", false },
		{ "ptwrite", "\xf3\x0f\xae\xe0", false },
		{ "movcr3", "\x0f\x22\xd8", false },
		/* In 32-bit mode this is dec, mov and four rets. */
		{ "movabs", "\x48\xb8\xc3\xc3\xc3\xc3\xc3\xc3\xc3\xc3", false },
		{ "invalid", "\x06", false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(insns); i++) {
		size_t size = strlen(insns[i].opcode);
		s32 displacement = target - (ip + size + sizeof(displacement));

		if (strcmp(name, insns[i].name))
			continue;
		memcpy(to, insns[i].opcode, size);
		if (!insns[i].direct)
			return size;
		memcpy(to + size, &displacement, sizeof(displacement));
		return size + sizeof(displacement);
	}
	errx(1, "no such instruction: %s", name);
}

void put_code(u8 *code, u64 base, const char *text)
{
	while (*text) {
		u64 ip, target = 0;
		char name[16];

		if (sscanf(text, "%llx %15[^; ] %llx", &ip, name, &target) < 2)
			errx(1, "no instruction at: %s", text);
		put_insn(code + (ip - base), ip, name, target);
		text += strcspn(text, ";");
		text += strspn(text, "; ");
	}
}

// SPDX-License-Identifier: GPL-2.0
// Functions whose lines are not simply those from one heading to the next.
#include <stdlib.h>

static volatile int total;

static inline void give_up(int code)
{
	total = code;
	exit(code);
	__builtin_unreachable(); // has no code, so it shares an address with what follows
}

static __attribute__((noinline)) int cloned(int value, int scale)
{
	for (int i = 0; i < value; i++) {
		if (total == -7)
			give_up(3);
		total += scale;
	}
	return total;
}

// Inlined and static, they have no mangled names to tell them apart.
static inline __attribute__((always_inline)) void mix(int value)
{
	total += value;
}

static inline __attribute__((always_inline)) void mix(char **words)
{
	total ^= words[0][0] != 0;
}

int main(int argc, char **argv)
{
	auto idle = [](int value) __attribute__((noinline)) {
		total -= value; // never runs
	};

	for (int i = 0; i < 5; i++)
		mix(cloned(argc + i, 3));
	mix(argv);
	if (argc > 5)
		idle(argc);
	return 0;
}

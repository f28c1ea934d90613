// SPDX-License-Identifier: GPL-2.0
/* A 32-bit program that calls into its vDSO for each byte of input.  It needs no 32-bit headers. */
int read(int fd, void *buffer, unsigned int size);
int write(int fd, const void *buffer, unsigned int size);
int clock_gettime(int clock, void *time);
void _exit(int status);
void _start(void);

__attribute__((force_align_arg_pointer)) void _start(void)
{
	long long time[2];
	char byte;

	write(1, "ready\n", 6);
	while (read(0, &byte, 1) == 1)
		clock_gettime(1, time);
	_exit(0);
}

/* SPDX-License-Identifier: GPL-2.0 */
/* A 32-bit program that reads the clock, through its vDSO, for each byte of input. */
	.globl	_start
_start:
	sub	$32, %esp
	movl	$1, (%esp)
	movl	$ready, 4(%esp)
	movl	$6, 8(%esp)
	call	write

1:	movl	$0, (%esp)
	movl	$buffer, 4(%esp)
	movl	$1, 8(%esp)
	call	read
	cmp	$1, %eax
	jne	2f
	movl	$1, (%esp)		/* CLOCK_MONOTONIC */
	movl	$buffer, 4(%esp)
	call	clock_gettime
	jmp	1b

2:	movl	$0, (%esp)
	call	_exit

	.data
ready:	.ascii	"ready\n"
buffer:	.skip	16

	.section .note.GNU-stack, "", @progbits

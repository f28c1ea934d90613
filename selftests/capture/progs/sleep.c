// SPDX-License-Identifier: GPL-2.0
/*
 * Suspends a ptvm guest to RAM during a capture, which clears every CPU's PT.
 *
 * The guest wakes without its files, on which even exiting would hang.  So this
 * keeps all that it needs in memory, tells the console, and resets the guest.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/reboot.h>

#include "capture/lib/run.h"

static void spin_around_sleep(void)
{
	pin(0);
	spin(0, 100);
	set_step(2);
	await_step(3);
	spin(1, 200);
	pin(1);
	spin(2, 300);
}

static void reset(void)
{
	reboot(RB_AUTOBOOT);
}

/* The alarm is missed if it rings before the guest is asleep, so it must come late. */
static void sleep_briefly(void)
{
	must(try_write("/sys/power/mem_sleep", "deep"));
	must(try_write("/sys/class/rtc/rtc0/wakealarm", "+5"));
	must(try_write("/sys/power/state", "mem"));
}

int main(void)
{
	struct run *run;

	if (!getenv("PTVM_INITRAMFS"))
		errx(1, "this is not a ptvm guest");
	must(!mlockall(MCL_CURRENT));
	run = run_new(spin_around_sleep);
	/* The boot CPU does not go through hotplug, and needs its ranges written again too. */
	run->config.ranges[0] =
		(struct ptb_range){ PTB_RANGE_FILTER, -1, loop_builtin(0).address, 3 * LOOP_SIZE };
	run_start(run);
	await_step(2);

	must(dup2(open("/dev/kmsg", O_WRONLY), STDERR_FILENO) >= 0);
	atexit(reset);
	sleep_briefly();
	set_step(3);
	run_finish(run);
	fprintf(stderr, "<2>after sleep: rounds %ld %ld %ld, other gaps %llu\n",
		rounds(&run->trace, 0, loop_builtin(0)), rounds(&run->trace, 0, loop_builtin(1)),
		rounds(&run->trace, 0, loop_builtin(2)),
		(unsigned long long)(run->trace.gaps - run->trace.losses[PTB_LOSS_SUSPEND]));
	return 0;
}

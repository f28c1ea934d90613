// SPDX-License-Identifier: GPL-2.0
/* What happens to the machine meanwhile. */
#include <linux/filter.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "stress.h"

void toggle_cpu(void)
{
	nap(4000);
	if (!set_cpu_online(1, false))
		return;
	nap(1000);
	while (!set_cpu_online(1, true))
		nap(100);
	tally(HOTPLUGS, 1);
}

/* Takes the traced code out of the page cache and the page tables, and moves what stays. */
void squeeze_memory(void)
{
	size_t size = below(64) * MIB;
	void *hog = mmap(NULL, size, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	char *reclaim = text("%s/memory.reclaim", workload_cgroup);

	try_write(reclaim, "64M");
	free(reclaim);
	if (one_in(4))
		try_write("/proc/sys/vm/drop_caches", "3");
	if (one_in(4))
		try_write("/proc/sys/vm/compact_memory", "1");
	munmap(hog, size);
	tally(RECLAIMS, 1);
	nap(3000);
}

/* A tracepoint is patched in, and a socket's filter is compiled and freed. */
void patch_kernel(void)
{
	struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
	struct sock_fprog filter = { 1, &drop };
	int fd = socket(AF_UNIX, SOCK_DGRAM, 0);

	tally(TEXT_PATCHES, try_write(TRACEFS "events/timer/hrtimer_start/enable", "1"));
	tally(TEXT_PATCHES, !setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)));
	nap(500);
	tally(TEXT_PATCHES, try_write(TRACEFS "events/timer/hrtimer_start/enable", "0"));
	close(fd);
	nap(500);
}

void compete_as_perf(void)
{
	int event = perf_open_pt();

	nap(100);
	close(event);
	tally(PERF_EVENTS, 1);
	nap(1000);
}

/* Into the allocations that do not wait, and so are the likeliest to fail in real life. */
bool inject_faults(bool on)
{
	static const char *const kinds[] = { "failslab", "fail_page_alloc" };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (!try_write(text(DEBUGFS "%s/verbose", kinds[i]), "0"))
			return false;
		must(try_write(text(DEBUGFS "%s/times", kinds[i]), "-1"));
		must(try_write(text(DEBUGFS "%s/probability", kinds[i]), on ? "5" : "0"));
	}
	return true;
}

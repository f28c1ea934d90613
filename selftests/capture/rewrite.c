// SPDX-License-Identifier: GPL-2.0
/*
 * Code that is rewritten by every route gives the right branches or a gap.
 *
 * Each route has a page with one direct jump, to the first or the second of two
 * indirect jumps, which go to the first and the second witness.  Both ways give
 * the same packets but for the witness's address.  So a decoder that has the wrong
 * bytes notices nothing, and shows the first jump going to the second witness.
 */
#include <sys/stat.h>
#include <sys/uio.h>

#include "lib/test.h"

#define RW (PROT_READ | PROT_WRITE)
#define RX (PROT_READ | PROT_EXEC)
#define RWX (RW | PROT_EXEC)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

#define HUGE_PAGE (2 * MIB)
#define JUMPS 0x20000000UL
#define JUMP_SIZE 16
#define SCRATCH 0x30000000UL

enum route {
	ROUTE_store,
	ROUTE_huge_store,
	ROUTE_shared_store,
	ROUTE_alias_store,
	ROUTE_read_into,
	ROUTE_vm_write,
	ROUTE_own_memory,
	ROUTE_file_write,
	ROUTE_protection,
	ROUTE_map_over,
	ROUTE_move_over,
	ROUTE_discard,
	NR_ROUTES
};

static int files[NR_ROUTES], ways[2], memory;
static char *alias;
static pid_t target;
/* Of the pages that are written through /proc.  Some kernels force a write only for a debugger. */
static int forced_protection;

static char *page_of(enum route route)
{
	return (char *)JUMPS + (route + 1) * HUGE_PAGE;
}

static uint64_t jump_of(int way)
{
	return JUMPS + (way + 1) * JUMP_SIZE;
}

/* The two ways differ in one byte, so any route can change that while the code runs. */
static const char *code_of(enum route route, int way)
{
	static __thread char code[5] = { 0xe9 };
	int32_t displacement = jump_of(way) - (uintptr_t)(page_of(route) + sizeof(code));

	memcpy(code + 1, &displacement, sizeof(displacement));
	return code;
}

static __attribute__((noipa)) void first_witness(void)
{
	board->values[0]++;
}

static __attribute__((noipa)) void second_witness(void)
{
	board->values[1]++;
}

static uint64_t witness_of(int way)
{
	return (uintptr_t)(way ? second_witness : first_witness);
}

static void call(enum route route)
{
	((void (*)(uint64_t, uint64_t))page_of(route))(witness_of(0), witness_of(1));
}

static void *map(void *address, size_t size, int protection, int flags, int fd)
{
	address = mmap(address, size, protection, flags | (address ? MAP_FIXED : 0), fd, 0);
	must(address != MAP_FAILED);
	return address;
}

static int file_with(enum route route, int way)
{
	int fd = memfd_create("code", 0);

	must(!ftruncate(fd, PAGE) && pwrite(fd, code_of(route, way), 5, 0) == 5);
	return fd;
}

static void store(char *place, char byte)
{
	__atomic_store_n(place, byte, __ATOMIC_SEQ_CST);
}

static void write_memory(enum route route, int way)
{
	must(pwrite(memory, code_of(route, way) + 1, 1, (uintptr_t)page_of(route) + 1) == 1);
}

/* Every route starts on the first way. */
static void set_up(enum route route)
{
	char *page = page_of(route);

	files[route] = file_with(route, 0);
	switch (route) {
	case ROUTE_huge_store:
		madvise(map(page, HUGE_PAGE, RWX, ANONYMOUS, -1), HUGE_PAGE, MADV_HUGEPAGE);
		memcpy(page, code_of(route, 0), 5);
		break;
	case ROUTE_shared_store:
		map(page, PAGE, RWX, MAP_SHARED, files[route]);
		break;
	case ROUTE_alias_store:
		alias = map(NULL, PAGE, RW, MAP_SHARED, files[route]);
		map(page, PAGE, RX, MAP_SHARED, files[route]);
		break;
	case ROUTE_map_over:
		for (int way = 0; way < 2; way++)
			ways[way] = file_with(route, way);
		/* fall through */
	case ROUTE_file_write:
		map(page, PAGE, RX, MAP_PRIVATE, files[route]);
		break;
	case ROUTE_discard:
		map(page, PAGE, forced_protection, MAP_PRIVATE, files[route]);
		break;
	default:
		memcpy(map(page, PAGE, RWX, ANONYMOUS, -1), code_of(route, 0), 5);
		if (route == ROUTE_own_memory || route == ROUTE_protection)
			must(!mprotect(page, PAGE,
				       route == ROUTE_protection ? RX : forced_protection));
	}
}

static void set_up_all(void)
{
	map((void *)JUMPS, PAGE, RW, ANONYMOUS, -1);
	memcpy((void *)jump_of(0), "\xff\xe7", 2); /* jmp *%rdi */
	memcpy((void *)jump_of(1), "\xff\xe6", 2); /* jmp *%rsi */
	must(!mprotect((void *)JUMPS, PAGE, RX));
	target = getpid();
	memory = open("/proc/self/mem", O_RDWR);
	forced_protection = pwrite(memory, "", 1, JUMPS) == 1 ? RX : RWX;
	for (enum route route = 0; route < NR_ROUTES; route++)
		set_up(route);
}

static void rewrite(enum route route, int way)
{
	char *page = page_of(route), byte = code_of(route, way)[1];
	struct iovec from = { &byte, 1 }, to = { page + 1, 1 };

	switch (route) {
	case ROUTE_alias_store:
		store(alias + 1, byte);
		break;
	case ROUTE_read_into:
		must(pwrite(files[route], &byte, 1, 1) == 1);
		must(pread(files[route], page + 1, 1, 1) == 1);
		break;
	case ROUTE_vm_write:
		must(process_vm_writev(target, &from, 1, &to, 1, 0) == 1);
		break;
	case ROUTE_own_memory:
		write_memory(route, way);
		break;
	case ROUTE_file_write:
		must(pwrite(files[route], &byte, 1, 1) == 1);
		break;
	case ROUTE_protection:
		must(!mprotect(page, PAGE, RWX));
		store(page + 1, byte);
		must(!mprotect(page, PAGE, RX));
		break;
	case ROUTE_map_over:
		map(page, PAGE, RX, MAP_PRIVATE, ways[way]);
		break;
	case ROUTE_move_over:
		memcpy(map((void *)SCRATCH, PAGE, RW, ANONYMOUS, -1), code_of(route, way), 5);
		must(!mprotect((void *)SCRATCH, PAGE, RX));
		must(mremap((void *)SCRATCH, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, page) ==
		     page);
		break;
	case ROUTE_discard:
		if (way)
			write_memory(route, way);
		else
			must(!madvise(page, PAGE, MADV_DONTNEED));
		break;
	default:
		store(page + 1, byte);
	}
}

static uint64_t seen(const struct trace *trace, int way)
{
	return count(trace, .from = jump_of(way), .to = witness_of(way));
}

static uint64_t invented(const struct trace *trace)
{
	return count(trace, .from = jump_of(0), .to = witness_of(1)) +
	       count(trace, .from = jump_of(1), .to = witness_of(0));
}

/* A store is over at a time that only the program knows, so the page is sealed after a while. */
static void await_seal(void)
{
	usleep(5000);
}

FIXTURE(route){};

FIXTURE_VARIANT(route)
{
	enum route route;
};

FIXTURE_VARIANT_ADD(route, store){ ROUTE_store };
FIXTURE_VARIANT_ADD(route, huge_store){ ROUTE_huge_store };
FIXTURE_VARIANT_ADD(route, shared_store){ ROUTE_shared_store };
FIXTURE_VARIANT_ADD(route, alias_store){ ROUTE_alias_store };
FIXTURE_VARIANT_ADD(route, read_into){ ROUTE_read_into };
FIXTURE_VARIANT_ADD(route, vm_write){ ROUTE_vm_write };
FIXTURE_VARIANT_ADD(route, own_memory){ ROUTE_own_memory };
FIXTURE_VARIANT_ADD(route, file_write){ ROUTE_file_write };
FIXTURE_VARIANT_ADD(route, protection){ ROUTE_protection };
FIXTURE_VARIANT_ADD(route, map_over){ ROUTE_map_over };
FIXTURE_VARIANT_ADD(route, move_over){ ROUTE_move_over };
FIXTURE_VARIANT_ADD(route, discard){ ROUTE_discard };

FIXTURE_SETUP(route)
{
}

FIXTURE_TEARDOWN(route)
{
}

#define TURNS 5
#define CALLS 100

static enum route chosen;

static bool is_store(enum route route)
{
	return route <= ROUTE_alias_store;
}

/* It ends on the way that it began with, so the bytes before and after are the same. */
static void take_turns(void)
{
	set_up_all();
	await_seal();
	for (int turn = 0; turn < TURNS; turn++) {
		rewrite(chosen, turn % 2);
		if (is_store(chosen))
			await_seal();
		for (int i = 0; i < CALLS; i++)
			call(chosen);
	}
}

/* The flight recorder decodes only once the program has gone. */
static struct run *flight_run(void (*body)(void))
{
	struct run *run = run_new(body);

	run->config.flags ^= PTB_LOSSLESS | PTB_FLIGHT;
	run->config.triggers = 1 << PTB_TRIGGER_EXIT;
	run->config.buffer_size = 4 * MIB;
	return run;
}

TEST_F(route, is_exact_between_writes)
{
	chosen = variant->route;
	for (int flight = 0; flight < 2; flight++) {
		struct run *run = flight ? flight_run(take_turns) : run_new(take_turns);
		struct trace *trace = run_through(run);

		EXPECT_EQ(3 * CALLS, board->values[0]);
		EXPECT_EQ(3 * CALLS, seen(trace, 0));
		EXPECT_EQ(2 * CALLS, seen(trace, 1));
		EXPECT_EQ(0, trace->gaps);
		run_free(run);
	}
}

#define FAR 0x110

/* A jump at the end of a file leads into a page of returns.  Then a byte of it is zeroed. */
static void jump_and_zero(void)
{
	static const uint8_t jump[] = { 0xe9, FAR & 0xff, FAR >> 8, 0, 0 };
	char *returns = (char *)SCRATCH + PAGE;
	int file = memfd_create("code", 0);

	must(pwrite(file, jump, sizeof(jump), PAGE - sizeof(jump)) == sizeof(jump));
	must(mmap((void *)SCRATCH, PAGE, RX, MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED);
	must(mmap(returns, PAGE, RW, ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
	must(!mprotect(memset(returns, 0xc3, PAGE), PAGE, RX));
	for (int i = 0; i < 2 * CALLS; i++) {
		if (i == CALLS && board->values[0])
			must(!fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, PAGE - 3,
					1));
		else if (i == CALLS)
			must(!ftruncate(file, PAGE - 3));
		((void (*)(void))(returns - sizeof(jump)))();
	}
}

TEST(part_of_a_page_is_truncated_or_punched)
{
	for (int punches = 0; punches < 2; punches++) {
		struct run *run = flight_run(jump_and_zero);
		struct trace *trace;

		board->values[0] = punches;
		trace = run_through(run);
		EXPECT_EQ(CALLS, count(trace, .kinds = KIND(RET), .from = SCRATCH + PAGE + FAR));
		EXPECT_EQ(CALLS,
			  count(trace, .kinds = KIND(RET), .from = SCRATCH + PAGE + (FAR & 0xff)));
		EXPECT_EQ(0, trace->gaps);
		run_free(run);
	}
}

static void change_and_put_back(void)
{
	set_up_all();
	for (int i = 0; i < 20; i++) {
		await_seal();
		call(ROUTE_store);
		rewrite(ROUTE_store, 1);
		call(ROUTE_store);
		rewrite(ROUTE_store, 0);
	}
}

static uint64_t gaps_at_the_store;

static void count_gap_at_the_store(const struct trace *trace, const struct ptb_entry *entry)
{
	gaps_at_the_store += entry->kind == PTB_EVENT && entry->event == PTB_EVENT_ERROR &&
			     entry->detail == PTB_FAULT_CHANGING &&
			     entry->to == (uintptr_t)page_of(ROUTE_store);
}

TEST(gap_after_a_store_has_its_cause_and_address)
{
	struct run *run = run_new(change_and_put_back);
	struct trace *trace = &run->trace;

	trace->on_entry = count_gap_at_the_store;
	run_through(run);
	EXPECT_EQ(0, invented(trace));
	EXPECT_GT(gaps_at_the_store, 0);
	EXPECT_EQ(40, seen(trace, 0) + seen(trace, 1) + gaps_at_the_store);
}

static void write_and_fork(void)
{
	pid_t child;

	set_up_all();
	rewrite(ROUTE_store, 1);
	rewrite(ROUTE_huge_store, 1);
	child = fork();
	await_seal();
	call(ROUTE_store);
	call(ROUTE_huge_store);
	if (child)
		must(!reap(child));
	rewrite(ROUTE_store, 0);
	await_seal();
	call(ROUTE_store);
}

TEST(both_sides_of_a_fork)
{
	struct trace *trace = run_through(run_new(write_and_fork));

	EXPECT_EQ(2, seen(trace, 0));
	EXPECT_EQ(4, seen(trace, 1));
	EXPECT_EQ(0, trace->gaps);
}

#define REWRITES 100

static unsigned int seed;
static enum route favourite; /* most calls and writes take it; NR_ROUTES for none */

static enum route pick_route(unsigned int *state)
{
	if (favourite != NR_ROUTES && rand_r(state) % 8)
		return favourite;
	return rand_r(state) % NR_ROUTES;
}

static void pause_at_random(unsigned int *state)
{
	if (rand_r(state) % 2)
		usleep(rand_r(state) % 4000);
}

/* Some routes also work from another process, which then has mappings of its own. */
static void rewrite_at_random(unsigned int state, bool is_remote)
{
	static const enum route remote[] = { ROUTE_shared_store, ROUTE_alias_store, ROUTE_vm_write,
					     ROUTE_own_memory, ROUTE_file_write };

	for (int i = 0; i < REWRITES; i++) {
		enum route route = pick_route(&state);

		if (is_remote)
			route = remote[rand_r(&state) % ARRAY_SIZE(remote)];
		/* Twice, since a change that is soon put back is the hardest to notice. */
		rewrite(route, 1);
		if (rand_r(&state) % 4 == 0)
			pause_at_random(&state);
		rewrite(route, rand_r(&state) % 4 == 0);
		pause_at_random(&state);
	}
	__atomic_fetch_add(&board->values[2], 1, __ATOMIC_RELEASE);
}

static void rewrite_from_a_thread(void)
{
	rewrite_at_random(seed + 1, false);
}

static void rewrite_from_a_process(void)
{
	rewrite_at_random(seed + 2, true);
}

static __attribute__((noipa)) void excuse(void)
{
	board->values[3]++;
}

/*
 * QEMU may miss a write that comes while it translates a page, and run the old code until the
 * next write.  The trace is told of a call that did not do what the page said before and after.
 * The write that ends such calls may come before the second look at the last, which counts too.
 */
static __attribute__((noipa)) void call_and_compare(enum route route)
{
	static bool is_stale[NR_ROUTES];
	char byte = __atomic_load_n(page_of(route) + 1, __ATOMIC_SEQ_CST);
	int way = byte == code_of(route, 1)[1];
	uint64_t before = board->values[way];
	bool differs, changed;

	call(route);
	differs = board->values[way] == before;
	changed = byte != __atomic_load_n(page_of(route) + 1, __ATOMIC_SEQ_CST);
	if (differs && (!changed || is_stale[route]))
		excuse();
	is_stale[route] = differs && !changed;
}

static void run_under_fire(void)
{
	unsigned int state = seed;
	pthread_t thread;
	pid_t process;

	set_up_all();
	process = fork_to(rewrite_from_a_process);
	thread = start_thread(rewrite_from_a_thread);
	while (__atomic_load_n(&board->values[2], __ATOMIC_ACQUIRE) < 2) {
		enum route route = pick_route(&state);

		if (is_store(route) && rand_r(&state) % 512 == 0)
			rewrite(route, rand_r(&state) % 2);
		call_and_compare(route);
	}
	join(thread);
	must(!reap(process));
}

static uint64_t inventions;

/* A call stands accused until the next one begins, unless the program excuses it. */
static void judge(const struct trace *trace, const struct ptb_entry *entry)
{
	static uint64_t previous, accused;

	if (ptb_entry_is_gap(entry) || entry->to == (uintptr_t)excuse)
		accused = 0;
	if (entry->kind == PTB_EVENT)
		return;
	if (accused && entry->to == (uintptr_t)call_and_compare) {
		if (inventions++ < 3)
			ksft_print_msg("route %lu was misread\n",
				       (accused - (uintptr_t)page_of(0)) / HUGE_PAGE);
		accused = 0;
	}
	for (int way = 0; way < 2; way++)
		if (entry->from == jump_of(way) && entry->to == witness_of(!way))
			accused = previous;
	previous = entry->from;
}

FIXTURE(policy){};

FIXTURE_VARIANT(policy)
{
	uint32_t flags;
	uint32_t scope;
	bool mostly_discards;
};

FIXTURE_VARIANT_ADD(policy, lossless){ PTB_LOSSLESS, PTB_SCOPE_PROCESS, false };
FIXTURE_VARIANT_ADD(policy, lossy){ 0, PTB_SCOPE_PROCESS, false };
FIXTURE_VARIANT_ADD(policy, flight){ PTB_FLIGHT, PTB_SCOPE_PROCESS, false };
FIXTURE_VARIANT_ADD(policy, untraced_writers){ PTB_LOSSLESS, PTB_SCOPE_THREAD, false };
/* A page that was discarded runs on until the TLB is flushed, which is too brief to hit by chance. */
FIXTURE_VARIANT_ADD(policy, discards){ 0, PTB_SCOPE_PROCESS, true };

FIXTURE_SETUP(policy)
{
}

FIXTURE_TEARDOWN(policy)
{
}

/* PTB_TEST_SEED repeats a run, as far as the scheduler allows. */
TEST_F(policy, no_branch_is_invented)
{
	struct run *run;
	struct trace *trace;

	seed = atoi(getenv("PTB_TEST_SEED") ?: "1");
	favourite = variant->mostly_discards ? ROUTE_discard : NR_ROUTES;
	run = variant->flags & PTB_FLIGHT ? flight_run(run_under_fire) : run_new(run_under_fire);
	run->config.flags = PTB_USER | PTB_STOP_ON_CLOSE | variant->flags;
	run->config.scope = variant->scope;
	run->trace.on_entry = judge;
	trace = run_through(run);

	ksft_print_msg("seed %u: saw %lu of %lu and %lu of %lu, with %lu gaps; %lu stale\n", seed,
		       seen(trace, 0), board->values[0], seen(trace, 1), board->values[1],
		       trace->gaps, board->values[3]);
	EXPECT_EQ(0, inventions);
	for (int way = 0; way < 2; way++) {
		EXPECT_GT(seen(trace, way), 0);
		EXPECT_LE(seen(trace, way), board->values[way]);
	}
}

TEST_HARNESS_MAIN

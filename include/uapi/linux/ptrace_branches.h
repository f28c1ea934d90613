/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * /dev/ptrace_branches: the branches that code takes, while it runs.
 *
 * PTB_IOC_START begins a capture; it ends with PTB_IOC_STOP, or when the last thread
 * of a thread or process scope has gone.  What it produced stays readable until it has
 * been read, or its user starts another of that name without PTB_STOP_ON_CLOSE.  Even
 * then an unread snapshot stays, until it is stopped by id; or by name, if it has no crash.
 *
 * Unless PTB_IOC_CHOOSE says otherwise, a file means the first of these that there is:
 * the capture that it started; the latest that its process started with PTB_STOP_ON_CLOSE;
 * its user's running unnamed one; its user's latest unnamed one.
 *
 * A thread is traced by one capture at a time: a privileged one before any other, and
 * then the one with the narrower scope.  The others have PTB_LOSS_TAKEN.
 *
 * A capture has one reader at a time: the open file that first reads, polls or
 * attaches.  Others get EBUSY until that file is closed.  With no capture to
 * read, the error is ENODATA.
 *
 * read() gives a stream of frames in order of time: a header frame, the frames
 * of all CPUs, an end frame, and then end of file.  It is a byte stream, so a
 * buffer of any size will do.  Saved as it is, the stream is a recording.
 * PTB_IOC_ATTACH and mmap() give the same frames without a copy.
 *
 * Growth of the stream.  A reader skips frames and events whose type it does not
 * know, ignores unknown flags, and expects new values in the other enums.  Thread
 * and snapshot frames may grow at their end; the header, chunks and maps never do.
 *
 * Growth of the ioctls.  Each structure starts with its size, which is at least
 * that of the first release.  The kernel takes later fields that are missing as
 * zero, refuses unknown ones that are not zero (E2BIG) and unknown flags (EINVAL),
 * and fills in no more than both sides know.
 *
 * Layouts are the same for 32-bit and 64-bit programs.  Everything is little-endian.
 */
#ifndef _UAPI_LINUX_PTRACE_BRANCHES_H
#define _UAPI_LINUX_PTRACE_BRANCHES_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define PTB_DEVICE "/dev/ptrace_branches"

/*
 * Records
 *
 * A record is one 64-bit word, and its low four bits say what it is.
 *
 *            63                        16 15             4 3    0
 *   branch  | target, sign-extended      | length         | kind |
 *   event   | value, sign-extended       | detail | type  |  15  |
 *                                         15    10 9     4
 *
 * A reader keeps a position, which starts as the chunk's address.  For a branch,
 * the code ran straight from the position for @length bytes, up to the branch
 * instruction, and the target becomes the position:
 *
 *   from = position + length;  position = target;
 *
 * Conditional branches that were not taken have no record.
 */
enum ptb_kind {
	PTB_JCC, /* never to the next instruction */
	PTB_JMP,
	PTB_CALL,
	PTB_RET,
	PTB_SYSCALL, /* and SYSENTER */
	PTB_SYSRET,  /* and SYSEXIT */
	PTB_INT,     /* software interrupt */
	PTB_IRET,    /* and UIRET, ERETS, ERETU */
	PTB_FAR,     /* every other far transfer */
	PTB_ASYNC,   /* interrupt, exception or abort: the source did not complete */
	PTB_BEGIN,   /* tracing starts at the target; no source, and length is 0 */
	PTB_END,     /* tracing stops at the source; the target is 0 if unknown */
	/* 12 to 14 are reserved; they will move the position as branches do. */
	PTB_EVENT = 15,
};

#define PTB_RECORD_KIND(record) (0xf & (unsigned int)(record))
#define PTB_RECORD_LENGTH(record) (0xfff & ((unsigned int)(record) >> 4))
#define PTB_RECORD_VALUE(record) ((__u64)((__s64)(record) >> 16))
#define PTB_RECORD_TYPE(record) (0x3f & ((unsigned int)(record) >> 4))
#define PTB_RECORD_DETAIL(record) (0x3f & ((unsigned int)(record) >> 10))

/* An event leaves the position alone, unless it says otherwise here. */
enum ptb_event {
	/*
	 * Prefixes.  Each belongs to a record that follows in the same chunk,
	 * with nothing between them but other prefixes.
	 */
	PTB_EVENT_HIGH,	 /* value: bits 63:48 of the very next record's target or value */
	PTB_EVENT_AT,	 /* value: the instruction that the next event happened at */
	PTB_EVENT_CAUSE, /* detail: kind of the branch that made the next PTB_END */

	PTB_EVENT_RUN,	/* the code ran straight on to value, the new position */
	PTB_EVENT_SKIP, /* value is the new position; the way there is not recorded */
	PTB_EVENT_TIME, /* value: the time from here on, less the chunk's time */

	/* Gaps.  After one there is no position until PTB_BEGIN or PTB_EVENT_SKIP. */
	PTB_EVENT_OVERFLOW, /* the CPU dropped packets */
	PTB_EVENT_ERROR,    /* detail: enum ptb_fault; value: the address, or 0 */
	PTB_EVENT_LOST,	    /* detail: enum ptb_loss */

	PTB_EVENT_MODE,	   /* value: 16, 32 or 64 bits */
	PTB_EVENT_TSX,	   /* detail: enum ptb_tsx */
	PTB_EVENT_PTWRITE, /* value: the operand; detail: its size in bytes */
	PTB_EVENT_STOP,	   /* the code reached a stop range */
	PTB_EVENT_CBR,	   /* value: core-to-bus ratio */
	PTB_EVENT_MWAIT,   /* value: hints | extensions << 32 */
	PTB_EVENT_PWRE,	   /* value: the packet's payload */
	PTB_EVENT_EXSTOP,
	PTB_EVENT_PWRX, /* value: the packet's payload */
};

/* New kinds of gap will be new details of these three types, so that no reader skips one. */
#define PTB_EVENT_IS_GAP(type) ((unsigned int)((type) - (int)PTB_EVENT_OVERFLOW) < 3)

enum ptb_fault {
	PTB_FAULT_NO_CODE,    /* the code at the address could not be read */
	PTB_FAULT_BAD_PACKET, /* unknown, cut short or out of place */
	PTB_FAULT_BAD_INSN,
	PTB_FAULT_MISMATCH, /* the packets do not fit the code */
	PTB_FAULT_ENDLESS,  /* the code loops and never needs the next packet */
	PTB_FAULT_CHANGING, /* the code at the address was being changed around that time */
};

enum ptb_loss {
	PTB_LOSS_BUFFER,      /* the packet buffer was full */
	PTB_LOSS_QUEUE,	      /* too many context switches awaited decoding */
	PTB_LOSS_MEMORY,      /* no memory to follow a new thread */
	PTB_LOSS_HARDWARE,    /* the CPU reported an error, or stopped unasked */
	PTB_LOSS_SUSPEND,     /* the machine was going to sleep or waking */
	PTB_LOSS_OVERWRITTEN, /* older than the flight recorder keeps */
	PTB_LOSS_TRIGGER,     /* between a stop range and the snapshot that it triggered */
	PTB_LOSS_GUEST,	      /* a virtual machine ran, whose code cannot be read */
	PTB_LOSS_SYNC,	      /* packets came before any PSB, where decoding can begin */
	PTB_LOSS_PATHS,	      /* libptb's: a path chunk came without its paths */
	PTB_LOSS_TAKEN,	      /* another capture traces the thread */
	PTB_LOSS_FORBIDDEN,   /* the thread gained privilege, or may not be traced by this user */
	PTB_LOSS_STOPPED,     /* someone other than its owner stopped the capture */
	PTB_LOSS_DROPPED,     /* libptb's: only some calls were kept, and one of them ends here */
};

#define PTB_MAX_LOSSES 16

enum ptb_tsx {
	PTB_TSX_BEGIN,
	PTB_TSX_COMMIT,
	PTB_TSX_ABORT,
};

/* Frames */

enum ptb_frame_type {
	PTB_FRAME_HEADER = 1,
	PTB_FRAME_END, /* a bare struct ptb_frame; without it a recording was cut short */
	PTB_FRAME_CHUNK,
	PTB_FRAME_THREAD,
	PTB_FRAME_MAP,
	PTB_FRAME_SNAPSHOT,
	PTB_FRAME_PATHS, /* these two only for a reader that asks, with PTB_IOC_PATHS */
	PTB_FRAME_PATH_CHUNK,
	PTB_FRAME_PACKETS,
	PTB_FRAME_DELAY,
	PTB_FRAME_COUNTS,
	PTB_FRAME_SIGNAL,
	PTB_FRAME_LIBRARY = 0x8000, /* libptb's own types start here */
};

#define PTB_MAX_FRAME 65536
#define PTB_NO_CPU 0xffff
#define PTB_NO_ID (-1) /* as a pid or tid: not known */

struct ptb_frame {
	__u32 size; /* of the whole frame: a multiple of 8, at most PTB_MAX_FRAME */
	__u16 type;
	__u16 cpu;
	__aligned_u64 time; /* on the header's clock */
};

#define PTB_MAGIC 0x48434e4152425450ULL /* "PTBRANCH" */
#define PTB_FORMAT_VERSION 1

enum ptb_clock {
	PTB_CLOCK_MONOTONIC, /* nanoseconds; what the device gives */
	PTB_CLOCK_PERF,	     /* nanoseconds on perf's clock */
	PTB_CLOCK_TSC,	     /* ticks at an unknown rate */
	PTB_CLOCK_NONE,	     /* times only give the order */
};

struct ptb_header {
	struct ptb_frame frame;
	__aligned_u64 magic;
	__u32 version; /* changes only when an older reader would go wrong */
	__u32 clock;
	/* As in struct ptb_config.  Unless @kinds is 0, other branches lie between the records. */
	__u32 flags;
	__u32 kinds;
	__u32 time_resolution; /* in the clock's unit; 0 if unknown, or with PTB_NEVER */
	__u32 nr_cpus;	       /* one more than the highest CPU number */
	__u32 cpu_signature;   /* CPUID leaf 1, EAX */
	__u32 tsc_khz;
	/* With PTB_KERNEL, the address of schedule(): it tells one boot from another. */
	__aligned_u64 kernel_anchor;
};

/* Only in recordings of release 1: decoded from code that may not be what ran. */
#define PTB_CHUNK_UNVERIFIED (1U << 0)

/*
 * Records of one thread on one CPU.  A chunk needs no other to be understood.
 * One whose tid is PTB_NO_ID may hold a gap, which then concerns every thread.
 * Ids are those of the pid namespace that started the capture.
 */
struct ptb_chunk {
	struct ptb_frame frame;
	__s32 pid;
	__s32 tid;
	__aligned_u64 address; /* the first position; 0 if there is none */
	__u32 sequence;	       /* orders a thread's chunks across CPUs; may repeat, skip and wrap */
	__u16 branches;	       /* how many of the records are not events */
	__u16 flags;
	__aligned_u64 records[];
};

/*
 * Paths: the compact form of the records
 *
 * A path is a list of records that the code may give many times.  It is told once,
 * and from then on a number stands for it.  Each decoder numbers its own paths, in
 * a dictionary; on the device, a dictionary's number is that of its ring.
 *
 * A frame of paths whose @first is 0 empties its dictionary and sets its generation.
 * Any other adds to the dictionary, provided that the generation is the same and
 * that @first is the number of paths so far.  If not, a frame was lost on the way,
 * and this one is of no use.  Paths come before their first use, in the same ring.
 *
 * Each path is one word, and then its records:
 *
 *    63                        16 15           0
 *   | address, sign-extended     | count        |
 *
 * The address is the position before the first record, or 0 if that is a PTB_BEGIN.
 * The records are branches, and PTB_EVENT_CAUSE before a PTB_END; no other event.
 * A path whose count is 0 is never used.  Two paths may be equal.
 */
#define PTB_MAX_PATHS (1U << 22) /* in a dictionary */
#define PTB_MAX_PATH_RECORDS 64
#define PTB_PATH_COUNT(word) (0xffff & (unsigned int)(word))

struct ptb_paths {
	struct ptb_frame frame;
	__u16 dictionary;
	__u16 count; /* of paths in this frame */
	__u32 generation;
	__u32 first; /* the number of the first path; the others count up from it */
	__u32 reserved;
	__aligned_u64 words[];
};

/*
 * A step is a 32-bit word, and its low four bits say what it is.  If they are
 * neither of these, it is the low half of a record, and the next word is the
 * high half.  Such a record may be any, a time too, and need not be aligned.
 */
enum ptb_step {
	PTB_STEP_PAD = 12,  /* fills the steps up to a multiple of 8 bytes */
	PTB_STEP_PATH = 14, /* the records of the path whose number is the value */
};

#define PTB_STEP_VALUE(step) ((__u32)(step) >> 4)

/*
 * Most times are stamps, which stand apart so that a loop over the steps meets none.
 * A stamp gives a PTB_EVENT_TIME just before the step that starts at its index:
 *
 *    63                        16  15   14      0
 *   | the record's value         | high | index  |
 *
 * With PTB_STAMP_HIGH, it gives the PTB_EVENT_HIGH for the next stamp instead.
 */
#define PTB_STAMP_HIGH (1U << 15)
#define PTB_STAMP_INDEX(stamp) (0x7fff & (unsigned int)(stamp))

/*
 * Stands for exactly one struct ptb_chunk: the same first fields, and the records
 * that the steps and stamps give, one after the other and unchanged.  If the
 * dictionary has another generation or lacks one of the paths, a frame was lost,
 * and the reader must take the chunk for a gap.
 */
struct ptb_path_chunk {
	struct ptb_frame frame;
	__s32 pid;
	__s32 tid;
	__aligned_u64 address;
	__u32 sequence;
	__u16 branches;
	__u16 flags;
	__u16 dictionary;
	__u16 nr_records; /* that it stands for; they fit a frame */
	__u32 generation;
	__u32 nr_stamps; /* they fill the frame after the steps, the first one last */
	__u32 reserved;
	__u32 steps[];
};

/*
 * Counts: with PTB_COUNT, how often each edge was taken, in place of the branches
 *
 * An edge is a taken branch, with the code that ran straight up to it.  Counts have no
 * order, and one edge may have many, in one frame and in several: add them up.  The
 * maps that they need come before them.  Two sorts have the kind PTB_EVENT: a gap, whose
 * value is @to; and PTB_EVENT_RUN, for code that ran up to @from with no branch to end it.
 * Chunks still come for the gaps that no decoder sees, and hold nothing else.
 */
#define PTB_COUNT_JUMPED (1U << 0) /* a PTB_JCC or PTB_JMP led to the straight code */

struct ptb_count {
	__aligned_u64 from; /* 0 for PTB_BEGIN and for a gap */
	__aligned_u64 to;
	__aligned_u64 count;
	__u32 length; /* of the straight code before @from */
	__u8 kind;
	__u8 event;  /* for PTB_EVENT: enum ptb_event */
	__u8 detail; /* the event's; for PTB_END, the kind of its cause */
	__u8 flags;
};

struct ptb_counts {
	struct ptb_frame frame;
	__s32 pid;
	__s32 tid;
	struct ptb_count counts[];
};

enum ptb_thread_change {
	PTB_THREAD_IN, /* starts to run on this CPU */
	PTB_THREAD_OUT,
	PTB_THREAD_NAME, /* only its name, which every other change also gives */
	PTB_THREAD_FORK, /* is new; other_tid made it.  If tid == pid, it has no maps yet */
	PTB_THREAD_EXEC, /* its process has no maps any more; it was other_tid until now */
	PTB_THREAD_EXIT,
};

/* Only in imports: the thread came IN at this time or later, or went OUT then or earlier. */
#define PTB_THREAD_HINTED (1U << 0)
/* With EXIT: the process ends with this thread. */
#define PTB_THREAD_LAST (1U << 1)
/* With OUT, where it is known: the thread waits for something; or it could have gone on. */
#define PTB_THREAD_BLOCKED (1U << 2)
#define PTB_THREAD_PREEMPTED (1U << 3)

struct ptb_thread {
	struct ptb_frame frame;
	__s32 pid;
	__s32 tid;
	__s32 other_tid;
	__u16 change;
	__u16 flags;
	char name[16]; /* from now on; ends with a zero byte */
};

/*
 * With PTB_THREAD_PREEMPTED, other_tid has taken the CPU.  If the capture does not trace that
 * thread, the frame is one of these; or, without CAP_PERFMON, other_tid is PTB_NO_ID.
 */
struct ptb_preemption {
	struct ptb_thread thread;
	char other_name[16];
};

/*
 * Time that the capture took from a thread, after its previous chunk and before its
 * next.  Latencies that leave it out are those that the thread would have had untraced.
 */
struct ptb_delay {
	struct ptb_frame frame;
	__s32 pid;
	__s32 tid;
	__aligned_u64 held;	 /* it waited for room, or saw to code that had changed */
	__aligned_u64 displaced; /* a decoder ran in its place */
};

#define PTB_MAP_UNVERIFIED (1U << 0) /* see PTB_CHUNK_UNVERIFIED */
#define PTB_MAP_STAMPED (1U << 1)    /* it has no build id, but a stamp */

/* What tells one content of a mapping from another, where no build id does. */
struct ptb_stamp {
	/* Of the file when it was mapped, with times in ns since 1970.  0 without a file. */
	__aligned_u64 size;
	__aligned_u64 mtime;
	__aligned_u64 ctime;
	__u32 uid;     /* who owns the files that the process makes, in the initial namespace */
	__u32 version; /* the same in repeats of a map; another once the code may have changed */
};

/*
 * Executable memory of a process.  It comes before the first chunk that needs
 * it, replaces whatever it overlaps, and may be repeated.
 */
struct ptb_map {
	struct ptb_frame frame;
	__s32 pid; /* PTB_NO_ID: of every process */
	__u16 flags;
	__u16 build_id_size; /* 0 if there is none */
	__aligned_u64 address;
	__aligned_u64 size;
	__aligned_u64 offset; /* in the file */
	union {
		__u8 build_id[32];
		struct ptb_stamp stamp;
	};
	/* As the process sees it, or "[vdso]", or "" if anonymous.  Ends with a zero byte. */
	char path[];
};

enum ptb_trigger {
	PTB_TRIGGER_REQUEST, /* PTB_IOC_SNAPSHOT */
	PTB_TRIGGER_SIGNAL,  /* a signal is about to kill a traced process; value: its number */
	PTB_TRIGGER_EXIT,    /* the thread or process named by the scope ends */
	PTB_TRIGGER_RANGE,   /* a thread reached a stop range */
	/*
	 * A process that has caught a fault exits with a status other than 0; value: that status.
	 * With this, snapshots for it and for PTB_TRIGGER_SIGNAL have a struct ptb_signal.
	 */
	PTB_TRIGGER_FAULT,
};

/* In the order that DWARF has for 64-bit code; r9 to r15 follow r8. */
enum ptb_register {
	PTB_RAX,
	PTB_RDX,
	PTB_RCX,
	PTB_RBX,
	PTB_RSI,
	PTB_RDI,
	PTB_RBP,
	PTB_RSP,
	PTB_R8,
	PTB_RIP = 16,
	PTB_RFLAGS,
	PTB_NR_REGISTERS
};

#define PTB_SIGNAL_CAUGHT (1U << 0) /* by a handler; or else it is the one that kills */
#define PTB_SIGNAL_FAULT (1U << 1)  /* a SIGSEGV, SIGBUS, SIGILL or SIGFPE from the kernel */
#define PTB_SIGNAL_32_BIT (1U << 2)

/*
 * A thread as it was given a signal: the one that kills its process, or the latest fault that
 * the process caught.  These come just before the snapshot frame for that process's end.
 */
struct ptb_signal {
	struct ptb_frame frame;
	__s32 pid;
	__s32 tid;
	__aligned_u64 time;
	__u32 number;
	__u32 flags;
	__s32 code;   /* si_code */
	__s32 sender; /* si_pid, for kill() and tgkill(); else 0 */
	/* Of a fault: si_addr; and the thread's latest exception, as in struct sigcontext. */
	__aligned_u64 address;
	__u32 trap;
	__u32 error;
	__aligned_u64 registers[PTB_NR_REGISTERS];
	/* From the stack pointer, or the first page above it that is in memory, while pages are. */
	__aligned_u64 stack_address;
	__u8 stack[];
};

/* Follows the last frame of a flight recorder's snapshot. */
struct ptb_snapshot {
	struct ptb_frame frame;
	__s32 pid;
	__s32 tid;
	__u32 number; /* counts from 1 */
	__u32 trigger;
	__aligned_u64 value;
};

/*
 * With PTB_PACKETS: raw packets, before the chunks that they become.  Joined in
 * order, those of one thread are a trace for any decoder.
 */
struct ptb_packets {
	struct ptb_frame frame;
	__s32 pid;
	__s32 tid;
	__u32 size;	    /* of @bytes */
	__u8 mtc_period;    /* IA32_RTIT_CTL.MTCFreq */
	__u8 nominal_ratio; /* MSR_PLATFORM_INFO[15:8] */
	__u16 reserved;
	__u8 bytes[];
};

/* PTB_IOC_INFO: what this CPU and this module can do */

#define PTB_FEATURE_TIME (1ULL << 0)   /* timing packets (MTC) */
#define PTB_FEATURE_CYCLES (1ULL << 1) /* cycle-accurate timing (CYC) */
#define PTB_FEATURE_PTWRITE (1ULL << 2)
#define PTB_FEATURE_POWER (1ULL << 3)

struct ptb_info {
	__u32 size;
	__u32 nr_cpus; /* one more than the highest CPU number */
	__aligned_u64 features;
	__u32 nr_ranges;     /* address ranges in the hardware */
	__u32 cpu_signature; /* CPUID leaf 1, EAX */
};

/*
 * PTB_IOC_START
 *
 * EPERM	lockdown forbids PTB_KERNEL; or the caller lacks CAP_PERFMON, and asks for
 *		the kernel, a cgroup, the machine, or a process that it may not ptrace
 * EACCES	the caller lacks CAP_PERFMON, and kernel.perf_event_paranoid is above 2
 * EALREADY	a running capture has this name or this very scope, or belongs to this file
 * ENOSPC	there are PTB_MAX_CAPTURES already
 * EDQUOT	the caller lacks CAP_PERFMON, and its user has too many captures or too much memory
 * EBUSY	perf or another driver is using PT
 * EINVAL	an unknown value, or settings that contradict each other
 * ESRCH	no such thread or process; 0 does not stand for the caller
 * EBADF	not the descriptor of a cgroup, or of a regular file
 * ENXIO	a set of CPUs has none that is online
 * EOPNOTSUPP	the CPU or the kernel lacks something that was asked for
 * ERANGE	a size is outside its limits
 * ENOMEM	no memory for the buffers
 * ESHUTDOWN	the machine is going down
 */
enum ptb_scope {
	PTB_SCOPE_PROCESS, /* target: a pid; with its threads and descendants, now and later */
	PTB_SCOPE_THREAD,  /* target: a tid */
	PTB_SCOPE_CGROUP,  /* target: a descriptor of a cgroup2 folder; with those below it */
	PTB_SCOPE_ALL,
};

#define PTB_USER (1U << 0)	    /* trace user code */
#define PTB_KERNEL (1U << 1)	    /* trace kernel code; at least one of the two */
#define PTB_LOSSLESS (1U << 2)	    /* hold threads rather than lose their branches */
#define PTB_FLIGHT (1U << 3)	    /* keep the latest packets, and decode them on a trigger */
#define PTB_ON_EXEC (1U << 4)	    /* thread or process scope: start at its next exec */
#define PTB_STOP_ON_CLOSE (1U << 5) /* closing this file stops it, and frees it if unread */
#define PTB_PTWRITE (1U << 6)
#define PTB_POWER (1U << 7)
#define PTB_FULL_RETURNS (1U << 8) /* turn RET compression off: the same records, more packets */
#define PTB_PACKETS (1U << 9)	   /* also give the packets that the records come from */
/* Give counts in place of branches.  Not with kinds, times, flight, or the flags for more data. */
#define PTB_COUNT (1U << 10)

enum ptb_range_action {
	PTB_RANGE_FILTER = 1, /* trace only inside such ranges */
	/* Ends the trace of a thread that gets here; with PTB_TRIGGER_RANGE, takes a snapshot. */
	PTB_RANGE_STOP,
};

#define PTB_MAX_RANGES 4

struct ptb_range {
	__u32 action; /* 0: unused */
	__s32 fd; /* -1: start is an address.  Else it is an offset in this file, wherever mapped */
	__aligned_u64 start;
	__aligned_u64 size;
};

#define PTB_NEVER 0xffffffffU

/*
 * From @kinds on, 0 means the default.  Sizes are powers of two, in bytes.
 * A capture has a lane for each thread that runs at once, and up to two more for a busy one.
 */
struct ptb_config {
	__u32 size;
	__u32 flags;
	__u32 scope;
	__s32 target;
	/* Pointers to sets of CPUs as for sched_setaffinity(), or 0. */
	__aligned_u64 cpus;	   /* trace only on these */
	__aligned_u64 decode_cpus; /* decode only on these; by default, on all but isolated ones */
	__u32 cpu_set_size;
	__u32 kinds; /* keep only these branches, 1 << enum ptb_kind; BEGIN and END always stay */
	__u32 triggers;	       /* with PTB_FLIGHT, 1 << enum ptb_trigger; a request always counts */
	__u32 time_resolution; /* in ns, as near as the CPU can; 1 for cycles; or PTB_NEVER */
	/*
	 * With PTB_LOSSLESS: once the reader has taken nothing for so long, held threads
	 * go on, and lose branches until it has caught up.  With PTB_KERNEL too, no
	 * hold lasts longer than this, whatever the reader takes.
	 */
	__u32 stall_timeout_ms; /* default 30 s; or PTB_NEVER */
	__u32 buffer_size;	/* packets, for each lane: 256 KiB to 1 GiB, default 4 MiB */
	__u32 ring_size;	/* frames, for each lane: 256 KiB to 1 GiB, default 8 MiB */
	__u32 cache_size;	/* the decoder's, for each lane: 256 KiB to 1 GiB, default 16 MiB */
	__u32 code_size; /* copies of code, for the capture: 256 KiB to 2 GiB, default 256 MiB */
	__u32 reserved;
	struct ptb_range ranges[PTB_MAX_RANGES];
};

/* PTB_IOC_STATUS: a capture, and its figures for one CPU */

enum ptb_state {
	PTB_STATE_NONE,
	PTB_STATE_RUNNING,
	PTB_STATE_STOPPED,
};

struct ptb_status {
	__u32 size;
	__u32 cpu; /* in; below ptb_info.nr_cpus.  The only field that is read */
	__u32 state;
	__u32 flags; /* these three as they were in struct ptb_config */
	__u32 scope;
	__s32 target;
	__u32 snapshots;
	__u32 traced;		  /* 1 if the capture covers this CPU */
	__aligned_u64 code_bytes; /* in use out of code_size */

	__aligned_u64 packet_bytes; /* written by the CPU, less most of its idle timing packets */
	__aligned_u64 branches;
	__aligned_u64 errors;
	__aligned_u64 overflows;
	__aligned_u64 losses[PTB_MAX_LOSSES]; /* by enum ptb_loss */
	__aligned_u64 decode_ns;	      /* on this CPU, wherever the code ran */
	__aligned_u64 held_ns;		      /* summed over threads */
	/* These four are of the fullest lane that this CPU was the last to use. */
	__aligned_u64 lag_bytes;    /* packets that await decoding */
	__aligned_u64 lag_ns;	    /* the age of the oldest of them */
	__aligned_u64 unread_bytes; /* frames that await the reader */
	__aligned_u64 cache_bytes;  /* in use out of cache_size */
	__aligned_u64 cache_flushes;
};

/*
 * PTB_IOC_CHOOSE: which capture this file means from now on
 *
 * By name, it is the caller's latest capture of that name, and PTB_IOC_START gives
 * that name to a new one.  A name has letters, digits, '.', '_' and '-'.  By id, it is
 * any capture that PTB_IOC_LIST shows the caller.  With neither, it is as for a new file.
 *
 * EINVAL	a bad name, or both a name and an id
 * EBUSY	the file is a reader already
 */
#define PTB_MAX_CAPTURES 64 /* that run, or have something left to read */
#define PTB_NAME_SIZE 32

struct ptb_choice {
	__u32 size;
	__u32 reserved;
	__aligned_u64 id;
	char name[PTB_NAME_SIZE]; /* ends with a zero byte */
};

/*
 * PTB_IOC_LIST: the first capture that the caller may see whose id is at least @id
 *
 * ENODATA if there is none.  With CAP_PERFMON the caller sees all; without, those that
 * its user started without.  Ids count up from 1 in the order of starting.
 */
#define PTB_ID_CHOSEN 0xfffffffffffffffeULL /* the capture that this file means */
#define PTB_ID_RIVAL 0xffffffffffffffffULL  /* the one for which this file last got EALREADY */

#define PTB_SUMMARY_PRIVILEGED (1U << 0) /* started with CAP_PERFMON */
#define PTB_SUMMARY_HAS_READER (1U << 1)
#define PTB_SUMMARY_FREED (1U << 2) /* only its figures are left */

struct ptb_summary {
	__u32 size;
	__u32 state;
	__aligned_u64 id; /* in and out.  The only field that is read */
	__u32 uid;	  /* of the starter, in the caller's namespace */
	__s32 pid;	  /* likewise; 0 if it is not in that namespace */
	__u32 flags;	  /* these three as they were in struct ptb_config */
	__u32 scope;
	__s32 target;
	__u32 traits;		/* PTB_SUMMARY_* */
	__u32 unread_snapshots; /* at least 1 while any part of a snapshot is unread */
	__u32 reserved;
	__aligned_u64 memory; /* in bytes, for buffers, caches and code */
	char name[PTB_NAME_SIZE];
};

/*
 * PTB_IOC_ATTACH: become the reader, and learn how to map the rings
 *
 * A capture has rings of frames, each in order of time and of no CPU in particular.
 * Positions count bytes and never wrap; a ring is mapped twice in a row, so the frame
 * at a position is contiguous at data + (position & (ring_size - 1)).  Until its head
 * has moved, a ring may have no memory, and touching it gives SIGBUS.
 *
 * Map @tails_size bytes at offset 0, shared and writable: a struct ptb_tail for
 * each ring.  Map @rings_size bytes at offset @tails_size, shared and read-only:
 * a struct ptb_head for each ring, and from @data_offset on, 2 * @ring_size bytes
 * for each ring.
 *
 * Load @position of the head with acquire semantics before reading frames, and
 * store that of the tail with release semantics afterwards.  When there is
 * nothing to take, call poll(): that also tells the decoder of the new room.
 * POLLIN means that a frame can be taken in order, POLLHUP that none will come.
 *
 * To merge the rings: find the earliest frame at any tail.  Then, for each ring
 * that was empty, load its @horizon and after that its @position again.  The
 * frame is next if those rings are still empty and no horizon is before it.
 */
#define PTB_HORIZON_IDLE 0xfffffffffffffffeULL /* later frames are newer than any in a ring now */
#define PTB_HORIZON_DONE 0xffffffffffffffffULL /* this ring gets no more frames */

struct ptb_head {
	__aligned_u64 position;
	__aligned_u64 horizon; /* later frames are not older than this */
	__aligned_u64 reserved[6];
};

struct ptb_tail {
	__aligned_u64 position;
	__aligned_u64 reserved[7];
};

struct ptb_rings {
	__u32 size;
	__u32 nr_rings;
	__aligned_u64 ring_size;
	__aligned_u64 tails_size;
	__aligned_u64 rings_size;
	__aligned_u64 data_offset;
	struct ptb_header header; /* the rings hold neither it nor the end frame */
};

/*
 * Whoever may open the device may use it, with the rights that they had then.  CHOOSE, LIST,
 * START, STOP, SNAPSHOT and STATUS need the caller to have them still: CAP_PERFMON, or else
 * the same user.  So a descriptor that is passed on grants reading only.  STOP and SNAPSHOT
 * take 0 as their argument, and fail with ENODATA if the file means no capture.
 */
#define PTB_IOC_TYPE 0xb9
#define PTB_IOC_INFO _IO(PTB_IOC_TYPE, 0x40)   /* struct ptb_info */
#define PTB_IOC_START _IO(PTB_IOC_TYPE, 0x41)  /* struct ptb_config */
#define PTB_IOC_STOP _IO(PTB_IOC_TYPE, 0x42)   /* harmless once stopped */
#define PTB_IOC_STATUS _IO(PTB_IOC_TYPE, 0x43) /* struct ptb_status */
#define PTB_IOC_ATTACH _IO(PTB_IOC_TYPE, 0x44) /* struct ptb_rings */
/*
 * Returns the snapshot's number.  EINVAL without PTB_FLIGHT, ESHUTDOWN once stopped,
 * ENOBUFS when 16 snapshots await the reader.
 */
#define PTB_IOC_SNAPSHOT _IO(PTB_IOC_TYPE, 0x45)
/*
 * Takes 0.  If this file goes on to read a capture that it started with PTB_STOP_ON_CLOSE,
 * and that keeps all kinds, it is given paths and path chunks among ordinary chunks, and
 * its header has the format version 2.  EBUSY if the file is a reader already.
 */
#define PTB_IOC_PATHS _IO(PTB_IOC_TYPE, 0x49)
/*
 * Takes 0, and makes this file the reader.  Returns once all that the traced threads have
 * run so far is decoded, so that its frames can be taken with no wait.  ENOBUFS if a ring
 * is full first: take what there is, and call again.  EINVAL with PTB_FLIGHT.
 */
#define PTB_IOC_SYNC _IO(PTB_IOC_TYPE, 0x4a)
#define PTB_IOC_CHOOSE _IO(PTB_IOC_TYPE, 0x47) /* struct ptb_choice */
#define PTB_IOC_LIST _IO(PTB_IOC_TYPE, 0x48)   /* struct ptb_summary */

#endif /* _UAPI_LINUX_PTRACE_BRANCHES_H */

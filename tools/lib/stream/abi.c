// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The layouts and numbers that clients and recordings rely on.  None may ever
 * change, and only a structure that holds its own size may grow.  The build also
 * compiles this file as a 32-bit client.
 */
#include <linux/ptrace_branches.h>
#include <stddef.h>

#define SIZE(type, bytes) _Static_assert(sizeof(struct type) == (bytes), #type)
#define AT(type, member, offset) _Static_assert(offsetof(struct type, member) == (offset), #member)
#define IS(name, value) _Static_assert((name) == (value), #name)

IS(PTB_JCC, 0);
IS(PTB_JMP, 1);
IS(PTB_CALL, 2);
IS(PTB_RET, 3);
IS(PTB_SYSCALL, 4);
IS(PTB_SYSRET, 5);
IS(PTB_INT, 6);
IS(PTB_IRET, 7);
IS(PTB_FAR, 8);
IS(PTB_ASYNC, 9);
IS(PTB_BEGIN, 10);
IS(PTB_END, 11);
IS(PTB_EVENT, 15);

IS(PTB_EVENT_HIGH, 0);
IS(PTB_EVENT_AT, 1);
IS(PTB_EVENT_CAUSE, 2);
IS(PTB_EVENT_RUN, 3);
IS(PTB_EVENT_SKIP, 4);
IS(PTB_EVENT_TIME, 5);
IS(PTB_EVENT_OVERFLOW, 6);
IS(PTB_EVENT_ERROR, 7);
IS(PTB_EVENT_LOST, 8);
IS(PTB_EVENT_MODE, 9);
IS(PTB_EVENT_TSX, 10);
IS(PTB_EVENT_PTWRITE, 11);
IS(PTB_EVENT_STOP, 12);
IS(PTB_EVENT_CBR, 13);
IS(PTB_EVENT_MWAIT, 14);
IS(PTB_EVENT_PWRE, 15);
IS(PTB_EVENT_EXSTOP, 16);
IS(PTB_EVENT_PWRX, 17);

IS(PTB_FAULT_NO_CODE, 0);
IS(PTB_FAULT_BAD_PACKET, 1);
IS(PTB_FAULT_BAD_INSN, 2);
IS(PTB_FAULT_MISMATCH, 3);
IS(PTB_FAULT_ENDLESS, 4);

IS(PTB_LOSS_BUFFER, 0);
IS(PTB_LOSS_QUEUE, 1);
IS(PTB_LOSS_MEMORY, 2);
IS(PTB_LOSS_HARDWARE, 3);
IS(PTB_LOSS_SUSPEND, 4);
IS(PTB_LOSS_OVERWRITTEN, 5);
IS(PTB_LOSS_TRIGGER, 6);
IS(PTB_LOSS_GUEST, 7);
IS(PTB_LOSS_SYNC, 8);
IS(PTB_LOSS_PATHS, 9);
IS(PTB_LOSS_TAKEN, 10);
IS(PTB_LOSS_FORBIDDEN, 11);
IS(PTB_LOSS_STOPPED, 12);
IS(PTB_LOSS_DROPPED, 13);

IS(PTB_TSX_BEGIN, 0);
IS(PTB_TSX_COMMIT, 1);
IS(PTB_TSX_ABORT, 2);

IS(PTB_FRAME_HEADER, 1);
IS(PTB_FRAME_END, 2);
IS(PTB_FRAME_CHUNK, 3);
IS(PTB_FRAME_THREAD, 4);
IS(PTB_FRAME_MAP, 5);
IS(PTB_FRAME_SNAPSHOT, 6);
IS(PTB_FRAME_PATHS, 7);
IS(PTB_FRAME_PATH_CHUNK, 8);
IS(PTB_FRAME_PACKETS, 9);
IS(PTB_FRAME_DELAY, 10);
IS(PTB_FRAME_COUNTS, 11);
IS(PTB_FRAME_LIBRARY, 0x8000);

IS(PTB_STEP_PAD, 12);
IS(PTB_STEP_PATH, 14);
IS(PTB_STAMP_HIGH, 0x8000);

IS(PTB_CLOCK_MONOTONIC, 0);
IS(PTB_CLOCK_PERF, 1);
IS(PTB_CLOCK_TSC, 2);
IS(PTB_CLOCK_NONE, 3);

IS(PTB_THREAD_IN, 0);
IS(PTB_THREAD_OUT, 1);
IS(PTB_THREAD_NAME, 2);
IS(PTB_THREAD_FORK, 3);
IS(PTB_THREAD_EXEC, 4);
IS(PTB_THREAD_EXIT, 5);

IS(PTB_TRIGGER_REQUEST, 0);
IS(PTB_TRIGGER_SIGNAL, 1);
IS(PTB_TRIGGER_EXIT, 2);
IS(PTB_TRIGGER_RANGE, 3);
IS(PTB_TRIGGER_FAULT, 4);

IS(PTB_SCOPE_PROCESS, 0);
IS(PTB_SCOPE_THREAD, 1);
IS(PTB_SCOPE_CGROUP, 2);
IS(PTB_SCOPE_ALL, 3);

IS(PTB_RANGE_FILTER, 1);
IS(PTB_RANGE_STOP, 2);

IS(PTB_STATE_NONE, 0);
IS(PTB_STATE_RUNNING, 1);
IS(PTB_STATE_STOPPED, 2);

IS(PTB_CHUNK_UNVERIFIED, 0x1);
IS(PTB_COUNT_JUMPED, 0x1);
IS(PTB_THREAD_HINTED, 0x1);
IS(PTB_THREAD_BLOCKED, 0x4);
IS(PTB_THREAD_PREEMPTED, 0x8);
IS(PTB_THREAD_LAST, 0x2);
IS(PTB_MAP_UNVERIFIED, 0x1);
IS(PTB_MAP_STAMPED, 0x2);
IS(PTB_FEATURE_TIME, 0x1);
IS(PTB_FEATURE_CYCLES, 0x2);
IS(PTB_FEATURE_PTWRITE, 0x4);
IS(PTB_FEATURE_POWER, 0x8);
IS(PTB_USER, 0x1);
IS(PTB_KERNEL, 0x2);
IS(PTB_LOSSLESS, 0x4);
IS(PTB_FLIGHT, 0x8);
IS(PTB_ON_EXEC, 0x10);
IS(PTB_STOP_ON_CLOSE, 0x20);
IS(PTB_PTWRITE, 0x40);
IS(PTB_POWER, 0x80);
IS(PTB_FULL_RETURNS, 0x100);
IS(PTB_PACKETS, 0x200);
IS(PTB_COUNT, 0x400);
IS(PTB_SUMMARY_PRIVILEGED, 0x1);
IS(PTB_SUMMARY_HAS_READER, 0x2);
IS(PTB_SUMMARY_FREED, 0x4);

IS(PTB_MAGIC, 0x48434e4152425450);
IS(PTB_MAX_FRAME, 65536);
IS(PTB_NO_CPU, 0xffff);
IS(PTB_NO_ID, -1);
IS(PTB_NEVER, 0xffffffff);
IS(PTB_HORIZON_IDLE, -2ULL);
IS(PTB_HORIZON_DONE, -1ULL);
IS(PTB_ID_CHOSEN, -2ULL);
IS(PTB_ID_RIVAL, -1ULL);

IS(PTB_RECORD_KIND(0xfedcba9876543217), 7);
IS(PTB_RECORD_LENGTH(0xfedcba9876543217), 0x321);
IS(PTB_RECORD_VALUE(0xfedcba9876543217), 0xfffffedcba987654);
IS(PTB_RECORD_TYPE(0xfedcba987654321f), 0x21);
IS(PTB_RECORD_DETAIL(0xfedcba987654321f), 0xc);

IS(PTB_IOC_INFO, 0xb940);
IS(PTB_IOC_START, 0xb941);
IS(PTB_IOC_STOP, 0xb942);
IS(PTB_IOC_STATUS, 0xb943);
IS(PTB_IOC_ATTACH, 0xb944);
IS(PTB_IOC_SNAPSHOT, 0xb945);
IS(PTB_IOC_PATHS, 0xb949);
IS(PTB_IOC_SYNC, 0xb94a);
IS(PTB_IOC_CHOOSE, 0xb947);
IS(PTB_IOC_LIST, 0xb948);

SIZE(ptb_frame, 16);
AT(ptb_frame, type, 4);
AT(ptb_frame, cpu, 6);
AT(ptb_frame, time, 8);

SIZE(ptb_header, 64);
AT(ptb_header, magic, 16);
AT(ptb_header, version, 24);
AT(ptb_header, clock, 28);
AT(ptb_header, flags, 32);
AT(ptb_header, kinds, 36);
AT(ptb_header, time_resolution, 40);
AT(ptb_header, nr_cpus, 44);
AT(ptb_header, cpu_signature, 48);
AT(ptb_header, tsc_khz, 52);
AT(ptb_header, kernel_anchor, 56);

SIZE(ptb_chunk, 40);
AT(ptb_chunk, pid, 16);
AT(ptb_chunk, tid, 20);
AT(ptb_chunk, address, 24);
AT(ptb_chunk, sequence, 32);
AT(ptb_chunk, branches, 36);
AT(ptb_chunk, flags, 38);
AT(ptb_chunk, records, 40);

SIZE(ptb_paths, 32);
AT(ptb_paths, dictionary, 16);
AT(ptb_paths, count, 18);
AT(ptb_paths, generation, 20);
AT(ptb_paths, first, 24);
AT(ptb_paths, words, 32);

SIZE(ptb_path_chunk, 56);
AT(ptb_path_chunk, pid, 16);
AT(ptb_path_chunk, tid, 20);
AT(ptb_path_chunk, address, 24);
AT(ptb_path_chunk, sequence, 32);
AT(ptb_path_chunk, branches, 36);
AT(ptb_path_chunk, flags, 38);
AT(ptb_path_chunk, dictionary, 40);
AT(ptb_path_chunk, nr_records, 42);
AT(ptb_path_chunk, generation, 44);
AT(ptb_path_chunk, nr_stamps, 48);
AT(ptb_path_chunk, steps, 56);

SIZE(ptb_count, 32);
AT(ptb_count, to, 8);
AT(ptb_count, count, 16);
AT(ptb_count, length, 24);
AT(ptb_count, kind, 28);
AT(ptb_count, event, 29);
AT(ptb_count, detail, 30);
AT(ptb_count, flags, 31);

SIZE(ptb_counts, 24);
AT(ptb_counts, pid, 16);
AT(ptb_counts, tid, 20);
AT(ptb_counts, counts, 24);

SIZE(ptb_thread, 48);
AT(ptb_thread, pid, 16);
AT(ptb_thread, tid, 20);
AT(ptb_thread, other_tid, 24);
AT(ptb_thread, change, 28);
AT(ptb_thread, flags, 30);
AT(ptb_thread, name, 32);

SIZE(ptb_preemption, 64);
AT(ptb_preemption, other_name, 48);

SIZE(ptb_delay, 40);
AT(ptb_delay, pid, 16);
AT(ptb_delay, tid, 20);
AT(ptb_delay, held, 24);
AT(ptb_delay, displaced, 32);

SIZE(ptb_map, 80);
AT(ptb_map, pid, 16);
AT(ptb_map, flags, 20);
AT(ptb_map, build_id_size, 22);
AT(ptb_map, address, 24);
AT(ptb_map, size, 32);
AT(ptb_map, offset, 40);
AT(ptb_map, build_id, 48);
AT(ptb_map, stamp, 48);
AT(ptb_map, path, 80);

SIZE(ptb_stamp, 32);
AT(ptb_stamp, mtime, 8);
AT(ptb_stamp, ctime, 16);
AT(ptb_stamp, uid, 24);
AT(ptb_stamp, version, 28);

SIZE(ptb_snapshot, 40);
AT(ptb_snapshot, pid, 16);
AT(ptb_snapshot, tid, 20);
AT(ptb_snapshot, number, 24);
AT(ptb_snapshot, trigger, 28);
AT(ptb_snapshot, value, 32);

IS(PTB_FRAME_SIGNAL, 12);
SIZE(ptb_signal, 216);
AT(ptb_signal, time, 24);
AT(ptb_signal, number, 32);
AT(ptb_signal, flags, 36);
AT(ptb_signal, code, 40);
AT(ptb_signal, sender, 44);
AT(ptb_signal, address, 48);
AT(ptb_signal, trap, 56);
AT(ptb_signal, error, 60);
AT(ptb_signal, registers, 64);
AT(ptb_signal, stack_address, 208);

SIZE(ptb_info, 24);
AT(ptb_info, nr_cpus, 4);
AT(ptb_info, features, 8);
AT(ptb_info, nr_ranges, 16);
AT(ptb_info, cpu_signature, 20);

SIZE(ptb_range, 24);
AT(ptb_range, fd, 4);
AT(ptb_range, start, 8);
AT(ptb_range, size, 16);

SIZE(ptb_config, 168);
AT(ptb_config, flags, 4);
AT(ptb_config, scope, 8);
AT(ptb_config, target, 12);
AT(ptb_config, cpus, 16);
AT(ptb_config, decode_cpus, 24);
AT(ptb_config, cpu_set_size, 32);
AT(ptb_config, kinds, 36);
AT(ptb_config, triggers, 40);
AT(ptb_config, time_resolution, 44);
AT(ptb_config, stall_timeout_ms, 48);
AT(ptb_config, buffer_size, 52);
AT(ptb_config, ring_size, 56);
AT(ptb_config, cache_size, 60);
AT(ptb_config, code_size, 64);
AT(ptb_config, reserved, 68);
AT(ptb_config, ranges, 72);

SIZE(ptb_status, 256);
AT(ptb_status, cpu, 4);
AT(ptb_status, state, 8);
AT(ptb_status, flags, 12);
AT(ptb_status, scope, 16);
AT(ptb_status, target, 20);
AT(ptb_status, snapshots, 24);
AT(ptb_status, traced, 28);
AT(ptb_status, code_bytes, 32);
AT(ptb_status, packet_bytes, 40);
AT(ptb_status, branches, 48);
AT(ptb_status, errors, 56);
AT(ptb_status, overflows, 64);
AT(ptb_status, losses, 72);
AT(ptb_status, decode_ns, 200);
AT(ptb_status, held_ns, 208);
AT(ptb_status, lag_bytes, 216);
AT(ptb_status, lag_ns, 224);
AT(ptb_status, unread_bytes, 232);
AT(ptb_status, cache_bytes, 240);
AT(ptb_status, cache_flushes, 248);

SIZE(ptb_choice, 48);
AT(ptb_choice, reserved, 4);
AT(ptb_choice, id, 8);
AT(ptb_choice, name, 16);

SIZE(ptb_summary, 88);
AT(ptb_summary, state, 4);
AT(ptb_summary, id, 8);
AT(ptb_summary, uid, 16);
AT(ptb_summary, pid, 20);
AT(ptb_summary, flags, 24);
AT(ptb_summary, scope, 28);
AT(ptb_summary, target, 32);
AT(ptb_summary, traits, 36);
AT(ptb_summary, unread_snapshots, 40);
AT(ptb_summary, reserved, 44);
AT(ptb_summary, memory, 48);
AT(ptb_summary, name, 56);

SIZE(ptb_head, 64);
AT(ptb_head, horizon, 8);
AT(ptb_head, reserved, 16);

SIZE(ptb_tail, 64);
AT(ptb_tail, reserved, 8);

SIZE(ptb_rings, 104);
AT(ptb_rings, nr_rings, 4);
AT(ptb_rings, ring_size, 8);
AT(ptb_rings, tails_size, 16);
AT(ptb_rings, rings_size, 24);
AT(ptb_rings, data_offset, 32);
AT(ptb_rings, header, 40);

/* The library is 64-bit only. */
#ifdef __x86_64__

#include <ptb/capture.h>
#include <ptb/decode.h>
#include <ptb/error.h>
#include <ptb/import.h>
#include <ptb/kept.h>
#include <ptb/query.h>
#include <ptb/reader.h>
#include <ptb/spans.h>

#include "blob.h"
#include "format.h"

IS(PTB_FRAME_BLOB, 0x8000);
IS(PTB_FRAME_APPENDIX, 0x8001);
IS(PTB_FRAME_INDEX, 0x8002);
IS(PTB_BLOB_IMAGE, 1);
IS(PTB_BLOB_KALLSYMS, 2);
IS(PTB_BLOB_PERF_MAP, 3);

SIZE(ptb_piece, 40);
AT(ptb_piece, blob_size, 16);
AT(ptb_piece, offset, 24);
AT(ptb_piece, size, 32);
AT(ptb_piece, kind, 36);
AT(ptb_piece, name_size, 38);

SIZE(ptb_file_block, 36);
SIZE(ptb_signpost, 16);

SIZE(ptb_trailer, 48);
AT(ptb_trailer, appendix, 16);
AT(ptb_trailer, magic, 24);
AT(ptb_trailer, end, 32);

SIZE(ptb_decode_image, 32);
AT(ptb_decode_image, offset, 8);
AT(ptb_decode_image, size, 16);
AT(ptb_decode_image, address, 24);

SIZE(ptb_decode_filter, 16);
AT(ptb_decode_filter, last, 8);

SIZE(ptb_decode_config, 112);
AT(ptb_decode_config, flags, 4);
AT(ptb_decode_config, source, 8);
AT(ptb_decode_config, output, 16);
AT(ptb_decode_config, images, 24);
AT(ptb_decode_config, nr_images, 32);
AT(ptb_decode_config, filters, 40);
AT(ptb_decode_config, nr_filters, 48);
AT(ptb_decode_config, cache_size, 56);
AT(ptb_decode_config, nr_threads, 64);
AT(ptb_decode_config, errata, 68);
AT(ptb_decode_config, cpuid_15_eax, 72);
AT(ptb_decode_config, cpuid_15_ebx, 76);
AT(ptb_decode_config, mtc_freq, 80);
AT(ptb_decode_config, nom_freq, 84);
AT(ptb_decode_config, progress, 88);
AT(ptb_decode_config, warn, 96);
AT(ptb_decode_config, owner, 104);

SIZE(ptb_error, 512);
AT(ptb_error, text, 4);

SIZE(ptb_import_config, 56);
AT(ptb_import_config, flags, 4);
AT(ptb_import_config, source, 8);
AT(ptb_import_config, output, 16);
AT(ptb_import_config, binary_folders, 24);
AT(ptb_import_config, progress, 32);
AT(ptb_import_config, warn, 40);
AT(ptb_import_config, owner, 48);

SIZE(ptb_trace_config, 40);
AT(ptb_trace_config, errata, 4);
AT(ptb_trace_config, trace, 8);
AT(ptb_trace_config, trace_size, 16);
AT(ptb_trace_config, cpuid_15_eax, 24);
AT(ptb_trace_config, cpuid_15_ebx, 28);
AT(ptb_trace_config, mtc_freq, 32);
AT(ptb_trace_config, nom_freq, 36);

SIZE(ptb_packet, 32);
AT(ptb_packet, size, 1);
AT(ptb_packet, has_fup, 2);
AT(ptb_packet, value, 8);

SIZE(ptb_query_event, 64);
AT(ptb_query_event, has_ip, 1);
AT(ptb_query_event, has_tsc, 2);
AT(ptb_query_event, is_status, 3);
AT(ptb_query_event, lost_cyc, 4);
AT(ptb_query_event, tsc, 8);
AT(ptb_query_event, ip, 16);
AT(ptb_query_event, from, 24);
AT(ptb_query_event, packet, 32);

SIZE(ptb_entry, 48);
AT(ptb_entry, start, 8);
AT(ptb_entry, from, 16);
AT(ptb_entry, to, 24);
AT(ptb_entry, pid, 32);
AT(ptb_entry, tid, 36);
AT(ptb_entry, cpu, 40);
AT(ptb_entry, flags, 42);
AT(ptb_entry, kind, 44);
AT(ptb_entry, event, 45);
AT(ptb_entry, detail, 46);
AT(ptb_entry, reserved, 47);

SIZE(ptb_span, 32);
AT(ptb_span, end, 8);
AT(ptb_span, pid, 16);
AT(ptb_span, tid, 20);
AT(ptb_span, cpu, 24);
AT(ptb_span, kind, 28);

SIZE(ptb_perf_clock, 16);
AT(ptb_perf_clock, mult, 8);
AT(ptb_perf_clock, shift, 12);

IS(PTB_FRAME_KEPT, 0x8100);
IS(PTB_FRAME_EXCERPT, 0x8101);
IS(PTB_FRAME_EXCERPT_END, 0x8102);
SIZE(ptb_bucket, 16);
SIZE(ptb_kept, 128);
SIZE(ptb_open_call, 24);
SIZE(ptb_excerpt, 48);
SIZE(ptb_excerpt_end, 32);

#endif

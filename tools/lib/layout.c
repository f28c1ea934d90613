// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The layouts that clients and recordings rely on.  No offset may ever change, and
 * only a structure that holds its own size may grow.  The selftests also compile
 * this file as a 32-bit client.
 */
#include <linux/ptrace_branches.h>
#include <stddef.h>

#define SIZE(type, bytes) _Static_assert(sizeof(struct type) == (bytes), #type)
#define AT(type, member, offset) _Static_assert(offsetof(struct type, member) == (offset), #member)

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

SIZE(ptb_thread, 48);
AT(ptb_thread, pid, 16);
AT(ptb_thread, tid, 20);
AT(ptb_thread, other_tid, 24);
AT(ptb_thread, change, 28);
AT(ptb_thread, flags, 30);
AT(ptb_thread, name, 32);

SIZE(ptb_map, 80);
AT(ptb_map, pid, 16);
AT(ptb_map, flags, 20);
AT(ptb_map, build_id_size, 22);
AT(ptb_map, address, 24);
AT(ptb_map, size, 32);
AT(ptb_map, offset, 40);
AT(ptb_map, build_id, 48);
AT(ptb_map, path, 80);

SIZE(ptb_snapshot, 40);
AT(ptb_snapshot, pid, 16);
AT(ptb_snapshot, tid, 20);
AT(ptb_snapshot, number, 24);
AT(ptb_snapshot, trigger, 28);
AT(ptb_snapshot, value, 32);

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
#include <ptb/query.h>
#include <ptb/reader.h>
#include <ptb/spans.h>

SIZE(ptb_decode_image, 32);
AT(ptb_decode_image, offset, 8);
AT(ptb_decode_image, size, 16);
AT(ptb_decode_image, address, 24);

SIZE(ptb_decode_filter, 16);
AT(ptb_decode_filter, last, 8);

SIZE(ptb_decode_options, 88);
AT(ptb_decode_options, images, 8);
AT(ptb_decode_options, nr_images, 16);
AT(ptb_decode_options, filters, 24);
AT(ptb_decode_options, nr_filters, 32);
AT(ptb_decode_options, cache_size, 40);
AT(ptb_decode_options, nr_threads, 48);
AT(ptb_decode_options, errata, 52);
AT(ptb_decode_options, cpuid_15_eax, 56);
AT(ptb_decode_options, cpuid_15_ebx, 60);
AT(ptb_decode_options, mtc_freq, 64);
AT(ptb_decode_options, nom_freq, 68);
AT(ptb_decode_options, progress, 72);
AT(ptb_decode_options, owner, 80);

SIZE(ptb_decode_result, 56);
AT(ptb_decode_result, branches, 8);
AT(ptb_decode_result, overflows, 16);
AT(ptb_decode_result, errors, 24);
AT(ptb_decode_result, skipped_bytes, 32);
AT(ptb_decode_result, fault_address, 40);
AT(ptb_decode_result, fault, 48);

SIZE(ptb_error, 512);
AT(ptb_error, text, 4);

SIZE(ptb_import_config, 56);
AT(ptb_import_config, flags, 4);
AT(ptb_import_config, source, 8);
AT(ptb_import_config, output, 16);
AT(ptb_import_config, folders, 24);
AT(ptb_import_config, progress, 32);
AT(ptb_import_config, warn, 40);
AT(ptb_import_config, owner, 48);

SIZE(ptb_trace_config, 40);
AT(ptb_trace_config, trace, 8);
AT(ptb_trace_config, trace_size, 16);
AT(ptb_trace_config, errata, 24);
AT(ptb_trace_config, cpuid_15_eax, 28);
AT(ptb_trace_config, cpuid_15_ebx, 32);
AT(ptb_trace_config, mtc_freq, 36);
AT(ptb_trace_config, nom_freq, 38);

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

#endif

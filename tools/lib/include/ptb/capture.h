/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Starting and stopping captures.  These are the device's ioctls with errors in
 * words: <linux/ptrace_branches.h> describes the structures and the error codes.
 * The caller sets each structure's size.  To read a capture, see <ptb/reader.h>.
 */
#ifndef PTB_CAPTURE_H
#define PTB_CAPTURE_H

#include <linux/ptrace_branches.h>
#include <ptb/error.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ptb_device;

/*
 * Fails with ENOENT if the module is not loaded, ENODEV if the CPU has no PT
 * either, and ENXIO if it is loaded but the device file is missing.
 */
struct ptb_device *ptb_device_open(struct ptb_error *error);
/* Stops a capture that was started through @device with PTB_STOP_ON_CLOSE. */
void ptb_device_close(struct ptb_device *device);

int ptb_device_info(struct ptb_device *device, struct ptb_info *info, struct ptb_error *error);

int ptb_capture_start(struct ptb_device *device, const struct ptb_config *config,
		      struct ptb_error *error);
int ptb_capture_stop(struct ptb_device *device, struct ptb_error *error);
int ptb_capture_status(struct ptb_device *device, struct ptb_status *status,
		       struct ptb_error *error);
/* Triggers the flight recorder, and returns the snapshot's number. */
int ptb_capture_snapshot(struct ptb_device *device, struct ptb_error *error);

#ifdef __cplusplus
}
#endif

#endif

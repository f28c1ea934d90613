/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#ifndef PTB_SYMBOLS_WARN_H
#define PTB_SYMBOLS_WARN_H

#include "symbols.h"

/* Tells the user of @options why something has no names. */
void ptb_warn(const struct ptb_symbols_options *options, const char *format, ...)
	__attribute__((__format__(__printf__, 2, 3)));

#endif

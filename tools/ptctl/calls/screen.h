/* SPDX-License-Identifier: GPL-2.0 */
/* Taking over the terminal, and always giving it back as it was. */
#ifndef PTCTL_SCREEN_H
#define PTCTL_SCREEN_H

#include <stdbool.h>
#include <sys/ioctl.h>

enum {
	SCREEN_NO_KEY = -1,
	SCREEN_REDRAW = -2, /* its size has changed, or we are back from the background */
	SCREEN_QUIT = -3,   /* SIGINT or SIGTERM has come, or the terminal has gone */
};

/* Returns false, and does nothing, unless both input and output are a capable terminal. */
bool screen_open(void);
/* Also prints the messages that came meanwhile.  Harmless if the screen is not open. */
void screen_close(void);

/* Starts a new picture, and returns the size that it may have.  Long lines do not wrap. */
struct winsize screen_clear(void);

/* Never waits. */
int screen_key(void);

#endif

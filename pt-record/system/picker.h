/* Lets the user choose one row of a list, with fzf. It draws on the terminal and leaves standard
 * output alone. */
#pragma once

#include "common/util/buffer.h"

struct picker {
	const char *subject; /* what is chosen, such as "process" */
	const char *header; /* stands above the rows; or NULL */
	struct buffer rows;
};

void picker_free(struct picker *picker);
/* Whether a person is there to be asked: this is the foreground job of a terminal, which is also
 * its standard input and error. */
bool picker_has_user(void);
/* The user sees `label`, as plain text on one line. Both texts may hold any bytes. */
void picker_add(struct picker *picker, const char *key, const char *label);
/* Gives the chosen row's key, which the caller frees. If fzf cannot be run, `remedy` ends the
 * error's message, and its errno_value is set. */
int picker_choose(struct error *err, const struct picker *picker, const char *remedy, char **ret);

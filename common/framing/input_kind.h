/* Identifies what kind of file an input is, in order to read it or to explain why it cannot be
 * read. */
#pragma once

#include "common/io/input.h"

enum input_kind {
	INPUT_EMPTY,
	INPUT_RECORDING,
	INPUT_EVENTS,
	INPUT_PERF_DATA,
	INPUT_OTHER
};

/* Identifies the kind of input from its first bytes. */
int input_identify(struct error *err, struct input *in, enum input_kind *ret);
/* Sets an error that says what the input is, that `wanted` was expected, and what to run. */
int input_refuse(struct error *err, struct input *in, const char *wanted);

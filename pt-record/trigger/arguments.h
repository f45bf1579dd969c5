/* The values for --show-arg, and their text: arg0=41 arg1=0x7f00 arg2="GET /". A string is stored
 * as it is, with its quotes doubled, and "..." follows one that was cut. Each output escapes it. */
#pragma once

#include "common/ptrec/capture.h"
#include "pt-record/trigger/site.h"

struct argument_values {
	uint64_t values[ARGUMENT_LIMIT];
	bool is_known[ARGUMENT_LIMIT];
	bool strings_have_lengths;
};

/* Which of the process's memory is known to be as the call sees it. */
enum string_source {
	STRINGS_NONE,
	STRINGS_CONSTANT, /* read-only mappings, and the event's copy of the stack */
	STRINGS_ALL,
};

struct argument_values arguments_at(const struct site *site, const struct call_event *event);
bool arguments_include_strings(const struct settings *settings);
/* Leaves out what cannot be had. */
void arguments_describe(const struct settings *settings, const struct argument_values *arguments,
			const struct call_event *event, enum string_source source,
			struct shown_arguments *ret);

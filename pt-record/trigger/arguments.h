/* The values for --show-arg, and their text: arg0=41 arg1=0x7f00 arg2="GET /". A string is stored
 * as it is, with its quotes doubled, and "..." follows one that was cut. Each output escapes it. */
#pragma once

#include "common/ptrec/capture.h"
#include "pt-record/trigger/site.h"

/* One for each option that asks for a string, in their order. */
struct argument_strings {
	struct argument_string all[ARGUMENT_LIMIT];
};

/* Which of the process's memory is known to be as the call sees it. */
enum string_source {
	STRINGS_CONSTANT, /* read-only mappings, and the event's copy of the stack */
	STRINGS_ALL,
};

struct argument_values arguments_at(const struct site *site, const struct call_event *event);
/* False without --key, or if the argument that it names cannot be read. `site` may be NULL. */
bool arguments_read_key(const struct settings *settings, const struct site *site,
			const struct call_event *event, uint64_t *ret);
size_t arguments_count_strings(const struct settings *settings);
/* Reads the strings that have not been read yet. */
void arguments_read_strings(const struct settings *settings,
			    const struct argument_values *arguments, const struct call_event *event,
			    enum string_source source, struct argument_strings *strings);
/* Leaves out the arguments that could not be read. */
void arguments_describe(const struct settings *settings, const struct argument_values *arguments,
			const struct argument_strings *strings, struct shown_arguments *ret);

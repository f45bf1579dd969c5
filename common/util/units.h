/* Numbers as users type and read them. */
#pragma once

#include "common/util/error.h"

/* Each sets a usage error that starts with `what`. */
int parse_number(struct error *err, const char *what, const char *text, uint64_t *ret);
int parse_duration(struct error *err, const char *what, const char *text, uint64_t *ret);
int parse_size(struct error *err, const char *what, const char *text, uint64_t *ret);

/* Returned by value, so that a call can stand in an argument list: format_size(n).text */
struct short_text {
	char text[32];
};

struct short_text format_duration(uint64_t ns); /* "40.1 ms" */
struct short_text format_size(uint64_t bytes); /* "4.0 MiB" */

/* FROM..TO, where a side is a time_ns value, +DURATION, -DURATION or empty. */
struct time_range {
	struct time_bound {
		enum {
			TIME_ABSOLUTE,
			TIME_AFTER_START,
			TIME_BEFORE_END
		} origin;
		uint64_t ns;
	} from, to;
};

/* NULL gives all of time. */
int parse_time_range(struct error *err, const char *text, struct time_range *ret);
uint64_t time_bound_resolve(struct time_bound bound, uint64_t trace_start, uint64_t trace_end);

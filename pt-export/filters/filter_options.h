/* Which filters apply, and how. */
#pragma once

#include "common/cli/options.h"
#include "common/util/units.h"

#define NO_LIMIT UINT64_MAX

/* In the order in which they apply. */
struct filter_options {
	bool measures_calls; /* the view measures calls, so a call that parks must be one slice */
	bool frames_spans; /* the view is about spans that are not calls */
	bool cuts_at_renames; /* the view shows each slice under its thread's name */
	bool names_syscalls;
	string_list threads;
	uint64_t snapshot; /* or NO_LIMIT */
	bool has_time;
	struct time_range time;
	const char *between_start, *between_stop;
	bool on_cpu;
	const char *slowest_function;
	uint64_t slowest_count;
	string_list only, hidden, hidden_objects;
	bool only_jit;
	uint64_t depth; /* or NO_LIMIT */
	uint64_t min_duration;
	uint64_t max_slices; /* or NO_LIMIT */
	/* Set for a view with a time axis. There `on_cpu` cannot make a call shorter, so it cuts
	 * the call in two at each wait. */
	bool keeps_true_ends;
};

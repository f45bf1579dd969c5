/* Copies code that no file holds out of the target's memory: now and then, and at each snapshot.
 *
 * Executable memory may well hold the program's data, so as little as possible is copied. Samples
 * show which pages have run, and only those are copied. PT shows that only once it is decoded, so
 * for PT every page is copied except those of stacks and the heap. */
#pragma once

#include "pt-record/recording/engine.h"

/* Zeroed, it is ready. */
struct memory_code {
	bool is_needed_soon; /* the recording is written as it goes, so scans must be frequent */
	uint64_t rests_until; /* on the monotonic clock */
	bool has_any, has_new_mappings, has_warned;
};

/* True if a scan now would keep scanning to its small share of the time. */
bool memory_code_is_rested(const struct memory_code *code);
/* Counts a scan against that share. */
void memory_code_rest_after(struct memory_code *code, uint64_t started, uint64_t ended);
/* Stores the pages that are new or have changed. */
int memory_code_scan(struct error *err, struct memory_code *code,
		     const struct engine_context *context, uint64_t now);

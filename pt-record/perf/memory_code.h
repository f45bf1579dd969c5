/* Copies code that no file holds out of the target's memory: now and then, and at each snapshot. */
#pragma once

#include "pt-record/recording/engine.h"

/* A zeroed one is ready. */
struct memory_code {
	bool is_needed_soon; /* the recording is written as it goes, so scans must be frequent */
	struct processes processes; /* a mapping's path is "" unless its code must be copied */
	struct map page_hashes;
	struct map passed_over; /* the pids whose code the last scan did not want */
	uint64_t sequence, scanned_sequence;
	uint64_t scanned_at; /* on the perf clock */
	uint64_t rests_until; /* on the monotonic clock */
	bool has_any, has_new_mappings, has_warned;
};

int memory_code_note(struct error *err, struct memory_code *code,
		     const struct sideband_record *record, bool needs_copy);
/* True if a scan now would keep scanning to its small share of the time. */
bool memory_code_is_rested(const struct memory_code *code);
/* Stores the pages that are new or have changed. */
int memory_code_scan(struct error *err, struct memory_code *code, struct recorder *recorder,
		     uint64_t now);
void memory_code_free(struct memory_code *code);

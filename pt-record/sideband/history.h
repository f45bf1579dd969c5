/* The sideband that a later snapshot may need, in bounded memory. The oldest records are folded
 * into the state that they lead to. */
#pragma once

#include "pt-record/sideband/processes.h"

/* Set the limits with history_init. */
struct history {
	size_t log_limit; /* bytes */
	size_t switch_limit; /* records of each CPU */
	struct processes base;
	/* From folded records: the last change at each address. */
	struct record_list kernel_changes;
	struct record_list log;
	ARRAY(struct switch_queue) switches; /* by CPU + 1, so that an unknown CPU is first */
};

void history_init(struct history *history, size_t cpu_count);
int history_add(struct error *err, struct history *history, const struct sideband_record *record,
		uint64_t sequence);
/* No snapshot will begin before `time`. */
int history_forget(struct error *err, struct history *history, uint64_t time);
/* Before this time it is no longer known which thread ran on the CPU; 0 if nothing was
 * forgotten. */
uint64_t history_horizon(const struct history *history, uint32_t cpu);
/* The latest horizon of any CPU. */
uint64_t history_common_horizon(const struct history *history);
/* The time of the CPU's latest switch; 0 if there was none, or the CPU is unknown. */
uint64_t history_last_switch(const struct history *history, uint32_t cpu);
/* Adds what trace from `since` on needs, leaving out records up to the sequence `known`. */
int history_collect(struct error *err, const struct history *history, uint64_t since,
		    uint64_t known, struct record_list *records);
void history_free(struct history *history);

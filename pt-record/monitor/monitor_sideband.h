/* Acts on the target's sideband: new mappings, threads and processes. */
#pragma once

#include "pt-record/monitor/monitor_state.h"

int monitor_read_sideband(struct error *err, struct monitor *monitor);
/* Also accounts for records that were lost at the very end. */
int monitor_read_last_sideband(struct error *err, struct monitor *monitor);
/* Without perf events, these two make up the sideband for a process's code and for a fork. */
int monitor_describe_unwatched(struct error *err, struct monitor *monitor, uint32_t pid);
int monitor_note_unwatched_fork(struct error *err, struct monitor *monitor, uint32_t parent,
				uint32_t child);
int monitor_handle_records(struct error *err, struct monitor *monitor,
			   const struct record_list *records);
int monitor_note_change(struct error *err, struct monitor *monitor, uint32_t pid);
/* Lets the probes follow the processes that have changed. */
int monitor_follow_changes(struct error *err, struct monitor *monitor);

/* Makes the sideband of CPU-wide events look like that of per-thread events. */
#pragma once

#include "pt-record/perf/scope.h"
#include "pt-record/sideband/record_list.h"

/* Follows the target's processes, and rewrites context switches. Returns 1 if the record belongs in
 * the recording, 0 if not, or -1. In a scope that is not CPU-wide, every record does. */
int cpu_wide_admit(struct error *err, struct event_scope *scope, struct sideband_record *record);
/* Adds the names and mappings of the processes that exist already, except those in `known`. */
int cpu_wide_describe_others(struct error *err, const id_list *known, struct record_list *records);

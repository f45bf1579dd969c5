/* The events that report sideband. They are never disabled, and threads and children inherit them.
 * Mappings have rings of their own: they wake us at once, and switches cannot crowd them out. */
#pragma once

#include "pt-record/perf/merger.h"
#include "pt-record/perf/scope.h"

/* Zero it, then call sideband_events_init. It must not move. */
struct sideband_events {
	const struct event_scope *scope;
	ARRAY(struct ring) mapping_rings, switch_rings; /* in the order of scope->cpus */
	struct ring_merger merger;
};

int sideband_events_init(struct error *err, struct sideband_events *sideband,
			 const struct event_scope *scope);
/* A thread that has just exited is not an error. */
int sideband_events_add_thread(struct error *err, struct sideband_events *sideband, uint32_t tid);
/* For a CPU-wide scope. Context switches are many, so they are reported only after
 * sideband_events_enable_switches. `only_tasks` leaves them out, and reports the other records for
 * all cgroups. */
int sideband_events_add_cpus(struct error *err, struct sideband_events *sideband, bool only_tasks);
int sideband_events_enable_switches(struct error *err, const struct sideband_events *sideband);
/* Also reports the kernel's changes to its own code. Returns 0 if that is not permitted, else 1. */
int sideband_events_watch_kernel(struct error *err, struct sideband_events *sideband);
/* The records that the kernel has dropped, whether or not it has had room to say so. */
uint64_t sideband_events_lost_records(const struct sideband_events *sideband);
void sideband_events_free(struct sideband_events *sideband);

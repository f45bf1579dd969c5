/* The events that report sideband. They are never disabled, and threads and children inherit them.
 * Mappings have rings of their own: they wake us at once, and switches cannot crowd them out. */
#pragma once

#include "pt-record/hardware/merger.h"
#include "pt-record/hardware/scope.h"

/* Zero it, then call observer_init. It must not move. */
struct observer {
	const struct scope *scope;
	ARRAY(struct ring) mapping_rings, switch_rings; /* in the order of scope->cpus */
	struct ring_merger merger;
};

int observer_init(struct error *err, struct observer *observer, const struct scope *scope);
/* A thread that has just exited is no error. */
int observer_add_thread(struct error *err, struct observer *observer, uint32_t tid);
/* Also reports the kernel's changes to its own code. Returns 0 if that is not permitted, else 1. */
int observer_watch_kernel(struct error *err, struct observer *observer);
/* The records that the kernel has dropped, whether or not it has had room to say so. */
uint64_t observer_lost_records(const struct observer *observer);
void observer_free(struct observer *observer);

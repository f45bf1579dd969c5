/* Takes the records out of the rings, for a snapshot or as they come. */
#pragma once

#include "pt-record/engines/instrument/tenants.h"

/* Adds what each thread did up to the snapshot's time. */
int ring_copies_snapshot(struct error *err, const struct tenants *tenants,
			 struct snapshot *snapshot);
/* Hands the recorder all new records. If `end_time` is set, the threads are recorded as having run
 * until then. */
int ring_copies_drain(struct error *err, const struct tenants *tenants, uint64_t end_time);

/* In a recording of whole CPUs, stores the code of just the processes that ran in a snapshot. */
#pragma once

#include "pt-record/recording/deferred_code.h"
#include "pt-record/recording/snapshot.h"

/* The snapshot must be trimmed, and have its sideband. The waits of all other processes are dropped
 * from it. */
int snapshot_store_code(struct error *err, struct snapshot *snapshot, struct deferred_code *code);

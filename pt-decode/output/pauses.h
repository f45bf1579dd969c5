/* The times during which the recorder had stopped a ring, or all rings.
 *
 * A ring's perf events are stopped and started one by one, so trace may continue into the beginning
 * of a pause and resume before its end. Trace is certainly absent only at the middle. */
#pragma once

#include "common/ptrec/capture.h"
#include "common/util/hash.h"

typedef ARRAY(struct capture_pause) pause_list;

struct pauses {
	ARRAY(pause_list) lists; /* one list for each ring, sorted by the pauses' ends */
	struct map list_by_ring; /* the list's index + 1 */
};

/* A thread on a CPU, between two of its events. */
struct running_time {
	uint32_t cpu, tid;
	uint64_t since, until;
	bool borders_on_switch; /* if false, there is trace at both ends of the time */
};

int pauses_add(struct error *err, struct pauses *pauses, const struct capture_pause *pause);
/* Whether some of what the thread did in that time may be missing. */
bool pauses_hide(const struct pauses *pauses, struct running_time running);
/* The midpoint of the first pause whose midpoint lies in the running time, or else
 * `running.until`. */
uint64_t pauses_next_middle(const struct pauses *pauses, struct running_time running);
void pauses_free(struct pauses *pauses);

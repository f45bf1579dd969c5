/* The times for which the recorder had a ring, or all rings, stopped.
 *
 * A ring is stopped and started event by event, so trace may go on into the beginning of a pause
 * and be back before its end. Only in the middle is it surely absent. */
#pragma once

#include "common/ptrec/capture.h"
#include "common/util/hash.h"

typedef ARRAY(struct capture_pause) pause_list;

struct pauses {
	ARRAY(pause_list) lists; /* one for each ring, in the order of their ends */
	struct map list_by_ring; /* its index + 1 */
};

/* A thread on a CPU, between two of its events. */
struct running_time {
	uint32_t cpu, tid;
	uint64_t since, until;
	bool borders_on_switch; /* else trace shows that it was recorded at both ends */
};

int pauses_add(struct error *err, struct pauses *pauses, const struct capture_pause *pause);
/* Whether some of what the thread did in that time may be missing. */
bool pauses_hide(const struct pauses *pauses, struct running_time running);
/* The first middle of a pause from `running.since` on, or else `running.until`. */
uint64_t pauses_next_middle(const struct pauses *pauses, struct running_time running);
void pauses_free(struct pauses *pauses);

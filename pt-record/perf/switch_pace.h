/* Keeps the samples of context switches to a rate that costs little. When they come too fast, the
 * events that give the most are turned off, so that calm threads keep their stacks beside busy
 * ones. */
#pragma once

#include "common/util/hash.h"
#include "pt-record/system/pace.h"

struct paced_event {
	int fd; /* not owned */
	bool is_off;
	uint64_t samples; /* lately */
};

/* Zeroed, it is ready. */
struct switch_pace {
	ARRAY(struct paced_event) events;
	struct map numbers; /* by the id in an event's samples: its index in `events`, plus one */
	struct pace samples;
	uint64_t counted_at, switch_count; /* when the rate of switches was last taken */
	bool any_is_off;
};

int switch_pace_add_event(struct error *err, struct switch_pace *pace, int fd);
/* Call this for samples that were read or lost. */
void switch_pace_count(struct switch_pace *pace, uint64_t id, uint64_t time, uint64_t samples);
/* `switch_count` is how many switches there have been, sampled or not. */
void switch_pace_adjust(struct switch_pace *pace, uint64_t now, uint64_t switch_count);
void switch_pace_free(struct switch_pace *pace);

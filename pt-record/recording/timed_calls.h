/* The latest calls of the trigger function that were timed at both ends, for comparing the slow one
 * with. Samples alone could not show where a call began or ended. */
#pragma once

#include "pt-record/recording/write_batch.h"

/* In the order of their returns. A zeroed list is empty. */
struct timed_calls {
	ARRAY(struct capture_call) calls;
	uint64_t dropped; /* how many came before the first */
};

/* Drops the oldest when there are too many. */
int timed_calls_add(struct error *err, struct timed_calls *list, struct capture_call call);
/* Copies those that returned at `from` or later. */
int timed_calls_copy(struct error *err, const struct timed_calls *list, uint64_t from,
		     struct timed_calls *ret);
/* Forgets those that returned before `time`. */
void timed_calls_forget(struct timed_calls *list, uint64_t time);
/* Moves to the batch the calls that no earlier snapshot wrote. `*written` counts those that one
 * did. */
int timed_calls_pack(struct error *err, struct timed_calls *list, uint64_t *written,
		     struct write_batch *batch);

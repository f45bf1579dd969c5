/* Groups a function's unusually slow calls by their causes.
 *
 * Each call is compared with the typical ones, as --explain does. Samples need two more steps. How
 * deep a sampled call's cause lies is partly chance, so calls on one way vote on where it ends. And
 * the calls with too few samples to tell are pooled, and compared as one. */
#pragma once

#include "pt-export/analysis/slowest_call.h"

enum outlier_kind {
	OUTLIER_RUNNING,
	OUTLIER_WAITING,
	OUTLIER_PREEMPTED,
	OUTLIER_UNKNOWN, /* the samples or the trace do not tell */
};

/* What ended a wait. */
struct outlier_waker {
	uint32_t cause; /* enum wait_cause, or 0 if it is not known */
	uint32_t name; /* of a thread: a text */
};

/* What the calls of a group have in common. It has no padding, so that it can be a key. */
struct outlier_cause {
	uint32_t kind;
	uint32_t
		path; /* 0 for a preemption, which may strike anywhere, and where it is not known */
	struct outlier_waker waker;
};

struct outlier_group {
	struct outlier_cause cause;
	uint32_t name; /* of the innermost function on the path that is the program's own */
	uint64_t count, total_extra, worst_extra;
	uint64_t preempted; /* the time for which its calls were */
	uint64_t samples; /* on the path */
	bool is_sampled; /* the path is known from samples */
	struct function_call worst;
};

/* Tells what ended the wait that is this slice. */
typedef int waker_finder(struct error *err, const struct longest_slice *wait,
			 struct outlier_waker *ret, void *state);

/* Zero it to start. */
struct outliers {
	struct slowest_call slowest; /* for the census and the paths */
	uint64_t count;
	uint64_t count_of_all; /* with those that only the recorder's histogram has; approximate */
	ARRAY(struct outlier_group) groups; /* the most extra time first */
};

/* `function` is as the user names it, and "" for the trigger's. */
int outliers_find(struct error *err, struct outliers *outliers, struct timeline *timeline,
		  const char *function, waker_finder *find_waker, void *finder_state);
void outliers_free(struct outliers *outliers);

/* The one table that says what a thread with a given stack is doing, in the user's words.
 *
 * A stack is read from the outside in. The first frame that has a rule decides, since
 * pthread_cond_timedwait below take_gil is a wait for the GIL. That frame is the PLACE of the wait:
 * what lies below it is machinery, and paths are shown without it. */
#pragma once

#include "pt-export/timeline/labels.h"

enum time_kind {
	TIME_COMPUTE,
	TIME_SYSCALL,
	TIME_SPIN,
	TIME_YIELD,
	TIME_PAGE_FAULTS,
	TIME_INTERRUPT,
	TIME_SIGNAL,
	TIME_GC,
	TIME_SAFEPOINT,
	/* Waits that only the holder of something can end. */
	TIME_LOCK,
	TIME_GIL,
	TIME_MONITOR,
	TIME_DATABASE_LOCK,
	/* Other waits. */
	TIME_CONDITION,
	TIME_FUTEX,
	TIME_CHANNEL,
	TIME_SLEEP,
	TIME_IO,
	TIME_POLL,
	TIME_JOIN,
	TIME_FAULT,
	TIME_STOPPED,
	TIME_UPSTREAM, /* these two come from the frame of a span's stage */
	TIME_ASIDE,
	TIME_BLOCKED, /* for an unknown reason */
	TIME_PARKED, /* for an unknown reason */
	/* Imposed from outside, whatever the code was doing. */
	TIME_PREEMPTED,
	TIME_THROTTLED,
	TIME_RECORDER,
	/* Not known. */
	TIME_LOST,
	TIME_UNSAMPLED,
	TIME_KIND_COUNT
};

struct time_kind_words {
	const char *word; /* for scripts: "lock" */
	const char *noun; /* for a list of kinds: "lock wait" */
	const char *phrase; /* after a duration: "waiting for a lock"; "" for plain running */
};

extern const struct time_kind_words time_kinds[TIME_KIND_COUNT];

static inline bool time_kind_is_lock(enum time_kind kind)
{
	return kind >= TIME_LOCK && kind <= TIME_DATABASE_LOCK;
}

static inline bool time_kind_is_wait(enum time_kind kind)
{
	return kind >= TIME_LOCK && kind <= TIME_PARKED;
}

static inline bool time_kind_is_imposed(enum time_kind kind)
{
	return kind >= TIME_PREEMPTED && kind <= TIME_RECORDER;
}

/* What a stack's frames say so far. The empty stack is all zeros. */
struct stack_kind {
	uint8_t own; /* enum time_kind: of the innermost frame's self time */
	uint8_t waiting; /* the kind of a wait at this stack, or 0 if no rule applies */
	bool has_no_timeout : 1; /* only another thread can end that wait */
	bool is_at_place : 1, is_below_place : 1;
	bool is_in_kernel : 1, is_in_cpython : 1;
};

/* Remembers each label's rule. */
struct classifier {
	const struct labels *labels;
	ARRAY(uint8_t) rules;
};

static inline struct classifier classifier_init(const struct labels *labels)
{
	return (struct classifier){ .labels = labels };
}

void classifier_free(struct classifier *classifier);
/* Updates `kind` for one more frame on its stack. An [off-cpu] slice gets the kind of a wait at
 * that stack even if it is a preemption, because both have the same path. */
int stack_kind_extend(struct error *err, struct classifier *classifier, struct stack_kind *kind,
		      uint32_t label);

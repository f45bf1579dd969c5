/* What the recorder knew and no event shows: how the recording came out, and what it lacks.
 *
 * Recordings and event streams both carry a list of facts, and a later list replaces an earlier
 * one. Without a list, all of this is unknown. With one, a kind that is absent has the value 0. */
#pragma once

#include "common/ptrec/capture.h"

enum fact_kind {
	FACT_ENDING = 1, /* enum recording_ending */
	FACT_RECORDER_PID,
	/* How often the trigger fired. Where spans are timed, these are the slow and stuck ones. */
	FACT_HITS,
	FACT_HITS_KEPT, /* the hits that the recording has as triggers */
	FACT_SPANS_BEGUN,
	FACT_SPANS_ENDED, /* the spans that were timed, and so reached --until if that was given */
	FACT_TRIGGER_NOT_LOADED, /* 1 if no code that was loaded has the trigger */
	FACT_UNTIL_NOT_LOADED,
	FACT_QUOTA_THROTTLED, /* nanoseconds for which its cgroup's CPU quota held the target */
	/* 1 in a stream that has only a part of the recording. Its facts are still of the whole. */
	FACT_PARTIAL,
	FACT_TIMES_REQUESTS, /* 1 if the spans are requests */
	FACT_SWITCHED_OFF, /* how many functions' hooks were switched off, to fit --overhead */
	FACT_OUTCOME_END,

	/* Losses. Each value is a count, which is 1 for what cannot be counted. A kind appears once
	 * for each stretch of time in which it occurred. loss_description says what each means. */
	LOSS_FIRST = 256,
	LOSS_SAMPLES = LOSS_FIRST,
	LOSS_SAMPLING_THROTTLED,
	LOSS_KERNEL_SAMPLES,
	LOSS_WAIT_STACKS,
	LOSS_SCHEDULER_EVENTS,
	LOSS_WAKEUPS_DENIED,
	LOSS_SIDEBAND,
	LOSS_TRACE,
	LOSS_EXITED_THREADS,
	LOSS_SPAN_STARTS,
	LOSS_UNTRACED,
	LOSS_CODE,
	LOSS_NAMES,
	LOSS_KERNEL_CODE,
	LOSS_KERNEL_NAMES,
	LOSS_TRIGGER_SITES,
	LOSS_TRIGGER_SHARED,
	LOSS_SPANS_NO_UNTIL,
	LOSS_SPANS_END_UNSEEN,
	LOSS_SPANS_END_UNSEEN_QUICK,
	LOSS_SPANS_PROBE_HITS,
	LOSS_SPANS_NO_ROOM,
	LOSS_SPANS_STILL_OPEN,
	LOSS_HITS,
	LOSS_ARGUMENTS,
	LOSS_SNAPSHOTS,
	LOSS_REQUESTS_IRREGULAR,
	LOSS_REQUESTS_HELD,
	LOSS_SPANS_CROSSED,
	LOSS_QUICK_POLLS,
	LOSS_REQUESTS_UNANSWERED,
	LOSS_LATE_SENDS,
	LOSS_END
};

enum recording_ending {
	ENDING_UNKNOWN, /* the recording was cut short, and its facts are as of then */
	ENDING_LAST_SNAPSHOT,
	ENDING_REQUEST, /* Ctrl-C and the like */
	ENDING_DURATION,
	ENDING_EXIT,
	ENDING_CRASH,
	ENDING_FAILURE, /* the engine could not go on */
};

struct capture_fact {
	uint32_t kind; /* enum fact_kind; a later version may add both outcomes and losses */
	uint32_t reserved;
	uint64_t value;
	uint64_t from,
		to; /* a loss lies within these times; 0 and UINT64_MAX if they are unknown */
};
_Static_assert(sizeof(struct capture_fact) == 32, "file layout changed");

static inline bool fact_is_loss(uint32_t kind)
{
	return kind >= LOSS_FIRST;
}

/* False if the list's sizes do not add up, or a loss ends before it begins. */
bool facts_are_sound(struct capture_list facts);
/* The sum of the values of that kind. */
uint64_t facts_value(struct capture_list facts, enum fact_kind kind);

/* One word for scripts, such as "hits_kept"; "unknown" for a later version's kind. */
const char *fact_name(uint32_t kind);
const char *recording_ending_name(uint64_t ending);
/* A clause for people, without the count, such as "samples were lost". */
const char *loss_description(uint32_t kind);

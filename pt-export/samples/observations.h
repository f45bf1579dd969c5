/* What one stream shows of its threads apart from trace: samples, timed calls, context switches.
 * They are kept until the stream ends, because a later one can change what an earlier one means. */
#pragma once

#include "common/framing/causes.h"
#include "pt-export/samples/label_stacks.h"

enum observation_kind {
	/* subject: a stack */
	OBSERVED_TIMER_SAMPLE = SAMPLE_TIMER, /* length: its period */
	OBSERVED_SWITCH_SAMPLE = SAMPLE_SWITCH,
	OBSERVED_HIT_SAMPLE = SAMPLE_HIT,
	OBSERVED_PARKED_SAMPLE = SAMPLE_PARKED, /* of a goroutine. length: its period */
	/* Dated at the entry. subject: the function's label. length: the duration, or that so far
	 */
	OBSERVED_CALL,
	OBSERVED_STUCK_CALL,
	OBSERVED_BLOCKED,
	OBSERVED_PREEMPTED,
	OBSERVED_ON_CPU,
	OBSERVED_END, /* an exit or an exec */
};

struct observation {
	uint64_t time, length;
	uint32_t subject, snapshot;
	enum observation_kind kind;
	/* Which stack it is on, or 0: a goroutine's address in both, or else the addresses that a
	 * sample's frames span. A call has one address, that of its return address. */
	uint64_t stack_low, stack_high;
	/* Of a call. */
	uint32_t return_tid;
	uint32_t part; /* an index of `parts`, or 0 if no fibers share its thread */
	bool is_goroutine;
};

typedef ARRAY(struct observation) observation_list;

/* A fiber was off every thread, with this stack, until that time. */
struct park {
	uint64_t until;
	uint32_t stack;
};

/* The time for which one thread ran a fiber's call: see fiber_calls.h. */
struct call_part {
	uint32_t path; /* a stack: the call's callers, and its function */
	bool is_resumed, is_parked; /* it is not the call's beginning; its end */
	bool stays_parked; /* the call was stuck */
	uint32_t begin_switch, end_switch; /* in timeline.switches, or 0 */
	uint32_t first_park, park_count; /* those that follow it, in `parks` */
};

/* Between two times, a thread was off the CPU for `time` in waits that have no context switches. */
struct wait_sum {
	uint64_t from, to, time;
};

typedef ARRAY(struct wait_sum) wait_sum_list;

struct observed_thread {
	observation_list calls, others;
	observation_list parked; /* samples of the goroutines whose calls began here */
	wait_sum_list call_sums; /* one for each timed call or span, even if it is 0 */
	wait_sum_list thread_sums; /* which include those */
	bool has_short_waits; /* some sum is not 0 */
	bool is_sampled; /* else it has nothing to draw */
};

/* Set `stacks.labels`, and zero the rest. */
struct observations {
	struct label_stacks stacks;
	uint32_t first_track;
	ARRAY(struct observed_thread) threads; /* by track, from `first_track` */
	struct map snapshot_ends; /* by number: the latest time at which any thread is seen */
	ARRAY(struct call_part) parts; /* from 1 */
	ARRAY(struct park) parks;
	bool has_switches;
	/* A snapshot that does not overlap the one before opens with every wait that was under way.
	 * So a wait that ends with no such opening has lasted since the one before. */
	bool reopens_waits;
};

void observations_free(struct observations *observations);

int observations_thread(struct error *err, struct observations *observations, uint32_t track,
			struct observed_thread **ret);
int observations_add(struct error *err, struct observations *observations,
		     struct observed_thread *thread, struct observation observation);
/* Says that the snapshot lasts until `time` at least. */
int observations_note_time(struct error *err, struct observations *observations, uint32_t snapshot,
			   uint64_t time);

/* Moves all of a thread's observations into `ret`, in order of time. Of timed calls that overlap,
 * only the longest is kept. */
int observed_thread_take(struct error *err, struct observed_thread *thread, observation_list *ret);

static inline bool is_sample(const struct observation *observation)
{
	return observation->kind <= OBSERVED_PARKED_SAMPLE;
}

static inline bool is_timed_call(const struct observation *observation)
{
	return observation->kind == OBSERVED_CALL || observation->kind == OBSERVED_STUCK_CALL;
}

/* The furthest that a periodic sample stands for: a period, and more because the next may be late.
 */
static inline uint64_t sample_reach(const struct observation *sample)
{
	return sample->length + sample->length / 4;
}

static inline uint64_t call_end(const struct observation *call)
{
	return call->time + call->length;
}

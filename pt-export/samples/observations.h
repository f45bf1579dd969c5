/* What one stream shows of its threads apart from trace: samples, timed calls, context switches.
 * They are kept until the stream ends, because a later observation can change what an earlier one
 * means. */
#pragma once

#include "common/framing/causes.h"
#include "pt-export/timeline/timeline.h"

enum observation_kind {
	/* subject: a stack */
	OBSERVED_TIMER_SAMPLE = SAMPLE_TIMER, /* length: its period */
	OBSERVED_SWITCH_SAMPLE = SAMPLE_SWITCH,
	OBSERVED_HIT_SAMPLE = SAMPLE_HIT,
	OBSERVED_PARKED_SAMPLE = SAMPLE_PARKED, /* of a goroutine. length: its period */
	/* A run of a timed call, dated at its start. subject: the call's path */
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
	/* Of a run: CALL_RESUMED unless it begins its call, CALL_PARKED unless it ends it. */
	uint32_t flags;
	/* Which stack it is on, or 0: a goroutine's address in both, or else the addresses that a
	 * sample's frames span. */
	uint64_t stack_low, stack_high;
};

typedef ARRAY(struct observation) observation_list;

/* Between two times, a thread was off the CPU for `time` in waits that have no context switches. */
struct wait_sum {
	uint64_t from, to, time;
};

typedef ARRAY(struct wait_sum) wait_sum_list;

struct observed_thread {
	observation_list all; /* all except `runs` and `parked` */
	observation_list runs;
	observation_list parked; /* samples of the goroutines whose calls began here */
	wait_sum_list call_sums; /* one for each timed call or span, even if it is 0 */
	wait_sum_list thread_sums; /* for the whole thread; they include the waits of `call_sums` */
	bool has_short_waits; /* some sum is not 0 */
	bool is_sampled; /* if false, the thread has nothing to draw */
};

/* A stage of a span, as the stream gives it. */
struct observed_stage {
	uint64_t span_start, start, end;
	uint32_t span_track, kind, tid, text;
};

struct observations {
	struct timeline *timeline;
	uint32_t first_track, first_span; /* of this stream, in the timeline */
	ARRAY(struct observed_thread) threads; /* by track, from `first_track` */
	struct map snapshot_ends; /* by number: the latest time at which any thread is seen */
	struct intern span_starts; /* numbers the stream's spans by their thread and start */
	ARRAY(struct observed_stage) stages; /* the stages of one report of a span are adjacent */
	uint64_t timer_count, periods; /* of all timer samples */
	uint32_t counted_event; /* as in struct recording */
	bool has_switches, has_trace;
};

void observations_init(struct observations *observations, struct timeline *timeline);
void observations_free(struct observations *observations);

int observations_thread(struct error *err, struct observations *observations, uint32_t track,
			struct observed_thread **ret);
int observations_add(struct error *err, struct observations *observations,
		     struct observed_thread *thread, struct observation observation);
/* Says that the snapshot lasts until `time` at least. */
int observations_note_time(struct error *err, struct observations *observations, uint32_t snapshot,
			   uint64_t time);

/* A span may be reported several times: by its trigger, and by each snapshot that finds it stuck.
 * This merges all reports into one record. */
int observations_add_span(struct error *err, struct observations *observations,
			  struct timed_span span);
/* NULL if the stream has no such span. */
struct timed_span *observations_find_span(const struct observations *observations, uint32_t track,
					  uint64_t start);
/* Moves a thread's runs and other observations into `ret`, in order of time. */
int observed_thread_take(struct error *err, struct observed_thread *thread, observation_list *ret);

static inline bool is_sample(const struct observation *observation)
{
	return observation->kind <= OBSERVED_PARKED_SAMPLE;
}

static inline bool is_timed_call(const struct observation *observation)
{
	return observation->kind == OBSERVED_CALL || observation->kind == OBSERVED_STUCK_CALL;
}

static inline bool is_of_goroutine(const struct observation *sample)
{
	return sample->stack_low && sample->stack_low == sample->stack_high;
}

/* The mean of the timer samples' periods. */
static inline uint64_t observations_period(const struct observations *observations)
{
	return observations->periods / max_u64(observations->timer_count, 1);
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

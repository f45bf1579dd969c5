/* Every thread's calls, as entries and exits that nest. Stacks are rebuilt into a timeline, each
 * filter copies one into the next, and the views replay the last. Write errors are sticky. */
#pragma once

#include "common/ptev/events.h"
#include "common/ptrec/facts.h"
#include "pt-export/timeline/bundles.h"
#include "pt-export/timeline/label_stacks.h"
#include "pt-export/timeline/spans.h"
#include "pt-export/timeline/spool.h"
#include "pt-export/timeline/steps.h"

#define STACK_DEPTH_LIMIT (1 << 20)

/* `count` spans took about `duration`. */
struct span_bucket {
	uint64_t duration, count;
};

/* What the recorder counted of all the spans that it timed, in snapshots or not. */
struct span_histogram {
	uint64_t shortest, longest, untimed, probe_cost;
	size_t first_bucket, bucket_count; /* in timeline.buckets */
	bool is_recorded;
	bool is_whole; /* else only `probe_cost` is known */
};

struct recording {
	uint32_t flags; /* enum source_flags */
	uint32_t name, command, engine, trigger, host; /* text ids */
	uint32_t span_name; /* what views call its spans; 0 if those are calls */
	uint32_t trigger_function; /* the name of the function that the trigger fired in, or 0 */
	uint32_t counted_event; /* a text, if it has samples of the kind in event_counts.h */
	uint64_t anchor_time, anchor_realtime;
	/* How many timer samples stand behind its slices, and their mean period. */
	uint64_t sample_count, sample_period;
	uint64_t slower_than; /* the trigger's threshold for a slow call, or 0 */
	struct span_histogram spans;
	size_t first_fact, fact_count; /* in the unfiltered timeline; none if they are not known */
	bool lacks_spans; /* it has no spans of its own, so busy_spans.h finds them */
	bool hides_waits; /* it is of perf's samples alone, with no context switches */
	bool has_sampled_slices;
	bool has_names; /* it has been through pt-symbolize */
};

/* One thread of one recording, or a span that began on it. */
struct track {
	uint32_t recording;
	uint32_t pid, tid;
	uint32_t name, process_name; /* text ids of the latest names */
	struct extent_link first;
	uint64_t last_offset;
	uint32_t span; /* the span's index plus 1; 0 for a thread */
	size_t first_running, running_count; /* in the unfiltered timeline's `running` */
	bool has_short_waits; /* so it may be off the CPU between recorded context switches */
	bool runs_goroutines; /* set by goroutines_sort */
};

struct trigger_hit {
	uint32_t track;
	uint32_t label; /* of its mark */
	uint64_t time;
	uint64_t duration; /* of the slow call that returned, or was stuck, at `time`; or 0 */
};

/* A thread parks its stack and goes on with another. */
struct stack_switch {
	uint32_t resumes; /* the switch that parked the other stack, or 0 if that is not known */
	bool is_uncertain; /* it may have been a third stack */
};

/* At `time` another thread or an interrupt woke the track's thread, or a thread took its CPU. */
struct wakeup {
	uint64_t time;
	uint32_t track;
	uint32_t cause; /* enum wait_cause */
	uint32_t pid, tid; /* the other thread's, or UNKNOWN_ID */
	uint32_t name; /* a text id */
};

/* The track's wait at `time` is for this file or peer. */
struct wait_object {
	uint64_t time;
	uint32_t track, text;
};

/* Where a function was, in the stack that the recorder took at a hit. Slices of samples have no
 * call sites, since one may stand for calls from several. */
struct hit_line {
	uint64_t time;
	uint32_t track;
	uint32_t name, file; /* text ids */
	uint32_t line;
};

/* Events at the same time sort in this order. */
enum goroutine_state {
	GOROUTINE_RUNNING, /* a timer sample */
	GOROUTINE_BLOCKED, /* its thread left the CPU */
	GOROUTINE_RELEASING, /* it made another runnable, or woke a thread */
	GOROUTINE_PARKED,
	GOROUTINE_RELEASED,
};

/* See goroutines.h. */
struct goroutine_event {
	uint64_t process; /* its recording and its pid */
	uint64_t address, time;
	uint64_t period; /* of GOROUTINE_RUNNING */
	uint64_t releaser; /* of GOROUTINE_RELEASED: a goroutine's address, or 0 */
	uint32_t cause; /* of GOROUTINE_RELEASED: enum wait_cause, or 0 */
	uint32_t state, track;
	uint32_t stack; /* a label stack */
};

struct goroutine_waker {
	uint64_t time;
	const struct goroutine_event *sample; /* a GOROUTINE_RELEASING */
};

/* From `time` on, the track's thread has this name. */
struct thread_name {
	uint64_t track, time;
	uint32_t name; /* a text id */
};

/* A time in which only samples show what a track ran: see weights.h. */
struct running_time {
	uint64_t start, end;
	uint64_t before; /* the track's running time until `start` */
};

/* In a recording of whole CPUs: the track's thread runs on the CPU at that time, or leaves it. */
struct cpu_sighting {
	uint64_t time;
	uint32_t recording, snapshot, cpu, track;
	bool leaves;
};

struct timeline {
	struct labels *labels;
	ARRAY(struct recording) recordings;
	ARRAY(struct track) tracks; /* in order of recording */
	ARRAY(struct span_bucket) buckets;
	ARRAY(struct trigger_hit) triggers;
	ARRAY(struct stack_switch) switches; /* indexed from 1 */
	uint64_t start, end; /* of the input, whatever the filters left */
	uint32_t source_flags; /* of all recordings together */
	bool has_samples;
	bool is_damaged; /* some of the input was */
	bool has_chosen_calls; /* a filter may have dropped or shortened some calls */
	bool leaves_out_waits; /* it has LABEL_LEFT_OUT marks in place of waiting slices */

	/* A filtered copy points here to the timeline built from the input, which alone has the
	 * tables below. */
	struct timeline *unfiltered;
	ARRAY(struct wakeup) wakeups;
	ARRAY(struct wait_object) wait_objects;
	ARRAY(struct hit_line) hit_lines; /* each stack's innermost first */
	ARRAY(struct cpu_sighting) sightings;
	ARRAY(struct running_time) running;
	ARRAY(struct goroutine_event) goroutines;
	ARRAY(struct goroutine_waker) goroutine_wakers; /* by time */
	ARRAY(struct thread_name) names; /* by track, and then by time */
	ARRAY(struct capture_fact) facts;
	struct spans spans;
	struct label_stacks stacks;
	bundle_store_list bundle_stores;
	uint64_t event_count; /* of the input so far */

	struct spool spool;
	uint32_t open_track;
	uint32_t last_mark; /* the label of the last mark written */
	size_t open_words;
	uint64_t open_clock; /* the time of the open extent's last step */
	struct extent open;
};

int timeline_create(struct error *err, struct labels *labels, struct timeline **ret);
/* With the same recordings and tracks, and nothing on them. */
int timeline_create_like(struct error *err, struct timeline *model, struct timeline **ret);
void timeline_destroy(struct timeline *timeline);
DEFINE_CLEANUP(struct timeline *, timeline_destroy)

/* Puts `copy` in `*place`. Destroys the timeline that was there, unless it is the unfiltered one,
 * which its copies need. */
void timeline_replace(struct timeline **place, struct timeline *copy);

static inline const struct recording *timeline_recording_of(const struct timeline *timeline,
							    uint32_t track)
{
	return &timeline->recordings.items[timeline->tracks.items[track].recording];
}

/* A wait may be ended by any thread, so wakers are looked for here. */
static inline struct timeline *timeline_unfiltered(struct timeline *timeline)
{
	return timeline->unfiltered ?: timeline;
}

/* The name that the track's thread had at that time. `*until` is when it was next renamed, or
 * UINT64_MAX; it may be NULL. */
uint32_t timeline_thread_name(const struct timeline *timeline, uint32_t track, uint64_t time,
			      uint64_t *until);
/* NULL for a thread's track. */
const struct timed_span *timeline_span_of(struct timeline *timeline, uint32_t track);
/* The track of the thread that ran the track's steps at that time, or last before it. */
uint32_t timeline_thread_at(struct timeline *timeline, uint32_t track, uint64_t time);

/* Makes all that was written readable, and reports any sticky error. */
int timeline_flush(struct error *err, struct timeline *timeline);

/* Chooses where the next steps go. */
void timeline_select(struct timeline *timeline, uint32_t track, uint32_t snapshot);
/* The same for a fiber that began on `track`, and now runs on the thread of `running_on`. */
void timeline_select_fiber(struct timeline *timeline, uint32_t track, uint32_t snapshot,
			   uint32_t running_on);
void timeline_start_extent(struct timeline *timeline, uint64_t time);

/* Returns where the next step goes, with room for `extra_words` behind it. */
static inline uint32_t *timeline_reserve(struct timeline *timeline, uint64_t time,
					 size_t extra_words)
{
	if (unlikely(timeline->open_words + WIDE_STEP_WORDS + extra_words > EXTENT_WORDS))
		timeline_start_extent(timeline, time);
	return &timeline->open.words[timeline->open_words];
}

/* Commits the words written up to `end`. `time` is that of the last step among them. */
static inline void timeline_commit(struct timeline *timeline, const uint32_t *end, uint64_t time)
{
	timeline->open_words = (size_t)(end - timeline->open.words);
	timeline->open_clock = time;
}

static inline void timeline_put(struct timeline *timeline, uint64_t time, uint32_t code)
{
	uint32_t *at = timeline_reserve(timeline, time, 0);

	timeline_commit(timeline, step_write(at, timeline->open_clock, time, code), time);
}

static inline void timeline_enter(struct timeline *timeline, uint64_t time, uint32_t label)
{
	timeline_put(timeline, time, step_code(STEP_ENTER, label));
}

static inline void timeline_leave(struct timeline *timeline, uint64_t time, uint32_t flags)
{
	timeline_put(timeline, time, step_code(STEP_LEAVE, flags));
}

void timeline_mark(struct timeline *timeline, uint64_t time, uint32_t label, const uint64_t *values,
		   size_t value_count);
/* `time` is that of the bundle's first step. */
void timeline_bundle(struct timeline *timeline, uint64_t time, const struct bundle *bundle);
/* Lists the trigger that has just been marked, so that it can be found without a replay. */
int timeline_add_trigger(struct error *err, struct timeline *timeline, uint64_t time,
			 const uint64_t *values);
/* Gives the id of a new switch, which resumes nothing yet. */
int timeline_add_switch(struct error *err, struct timeline *timeline, uint32_t *ret);
bool trigger_hit_is(const struct timeline *timeline, const struct trigger_hit *hit,
		    enum trigger_cause cause);
bool label_is_trigger(const struct labels *labels, uint32_t id, enum trigger_cause cause);
/* The first hit with that cause, or NULL. */
const struct trigger_hit *timeline_find_trigger(const struct timeline *timeline,
						enum trigger_cause cause);
/* Records the thread's instruction and cycle totals, which hold for the steps that follow. */
void timeline_counts(struct timeline *timeline, uint64_t time, struct event_counts counts);

/* Keeps a place in the selected track where steps can be put later. */
uint64_t timeline_anchor(struct timeline *timeline, uint64_t time);
/* Puts a step at an anchor of the selected track, before the steps that were put there earlier. */
void timeline_insert(struct timeline *timeline, uint64_t anchor, enum step_kind kind,
		     uint32_t payload);

int refuse_deep_stack(struct error *err, uint32_t tid);

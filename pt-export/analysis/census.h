/* Goes through the outermost calls of one function: which is the slowest, which are typical, and
 * which did the recorder's trigger fire on. */
#pragma once

#include "pt-export/analysis/latency.h"
#include "pt-export/timeline/replay.h"

#define NAMESAKES_NOTE "other functions have this name too; their calls are left out"
/* The packets' own timing is no finer than this. */
#define LEAST_EXTRA_NS 50

struct function_call {
	uint64_t number, start, end;
	uint64_t seen; /* its duration as far as the trace shows it */
	uint64_t duration; /* more than `seen` if a trigger timed it and the trace holds a part */
	uint32_t track, snapshot, name, flags;
	const struct timed_span *span; /* set if the call is a span with a track of its own */
	const struct trigger_hit *hit; /* the hit that fired on it, or NULL */
	bool parks; /* it is known to have left its thread */
	bool has_moved; /* it ended on another thread, so --thread would show only a part */
	bool is_stuck; /* it was still running at that hit */
	bool is_busy; /* it is a [busy] span */
	bool is_callee; /* the function is not in the trace, and this tail call stands in for it */
};

/* Zero it to start. */
struct census {
	struct timeline *timeline;
	const struct timeline *whole; /* unfiltered, for the hits */
	struct function_call slowest; /* or the call that is stuck */
	ARRAY(uint32_t) callers; /* the names of the frames around `slowest`, the outermost first */
	struct distribution others; /* the other calls that are whole */
	uint64_t partial_count;
	uint64_t inner_count; /* the function's slices, and all slices inside them */
	struct latency latency; /* of all its calls, in the timeline or not */
	/* Only samples show the function, so each "call" is a slice that may hold many calls. */
	bool has_only_stretches;
	bool has_uncounted_calls; /* samples show calls besides those that were timed or traced */
	bool has_namesakes; /* other functions have the same name, and were left out */
	/* The longest call that the recorder timed, if no call in the trace fits it. */
	const struct trigger_hit *unmatched_hit;

	name_set names;
	bundle_search search; /* the labels with those names */
	uint32_t trigger_name; /* set if the function is the one that the trigger watched */
	uint64_t shortest_hit;
	bool has_slowest;
	bool has_slow_hits; /* the recorder timed the function, and found calls that were slow */
	/* By hit: the number, plus 1, of the callee that stands in for the hit's call. */
	struct map callees;
	struct map matched_hits;
	/* The whole calls that no trigger took for slow: all, and the exactly traced ones. */
	struct distribution ordinary, traced;
	uint64_t pool_count; /* of whichever of the two gives the typical calls */
	uint64_t typical_from, typical_to;
};

/* The least duration that stands out from a typical one. */
static inline uint64_t least_standing_out(uint64_t typical)
{
	return typical + max_u64(typical / 5, LEAST_EXTRA_NS);
}

/* `function` is as the user names it, and "" for the trigger's. */
int census_take(struct error *err, struct census *census, struct timeline *timeline,
		const char *function);
void census_free(struct census *census);

/* The middle half of the ordinary calls. Where enough of them are traced, only those count. */
bool census_is_typical(const struct census *census, const struct function_call *call);
/* Whether the call was joined across a gap, with no timing from the recorder to confirm it. */
bool census_may_be_two_calls(const struct function_call *call);
/* Whether the slice counts as a call. A sampled slice does not if there are timed or traced calls,
 * and nor does a slow call that the recorder's hits do not confirm. */
bool census_counts(const struct census *census, const struct function_call *call);

/* Describes the call that the replay has just left, and that was entered on `entry_track`. */
struct function_call census_describe(const struct census *census, const struct replay *replay,
				     uint32_t entry_track);

typedef int census_step(struct error *err, const struct replay *replay, uint32_t entry_track,
			void *state);

/* Calls `take` at the end of each outermost slice of the function, and of each slice that may stand
 * in for one. */
int census_walk(struct error *err, const struct census *census, census_step *take, void *state);

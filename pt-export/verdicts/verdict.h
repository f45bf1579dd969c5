/* Why one call was slow, in one answer. --explain and --outliers both say what this finds.
 *
 * 1. Time in which the call lacked a CPU, or was in the recorder's probes, is set aside. It is the
 *    answer only if the rest would not make the call slow.
 * 2. If one kind of time, such as a lock or a collection, has most of the rest, the answer is that
 *    kind, at the path that has most of it. Otherwise it is the cause that blame.h finds.
 * 3. A wait is followed to whoever stood at the far end of its chain. */
#pragma once

#include "pt-export/analysis/blame.h"
#include "pt-export/analysis/census.h"
#include "pt-export/waits/culprit.h"

struct verdict {
	enum time_kind kind;
	uint32_t path; /* 0 if the samples are too few to tell */
	uint32_t blamed; /* the result of blame_paths */
	uint64_t time; /* its part of the extra time */
	uint64_t preempted; /* the part of `time` in which the call lacked a CPU */
	/* Of a cause that mostly ran: its largest kind of wait, and that kind's part of `time`. */
	enum time_kind lesser_kind;
	uint64_t lesser_time;
	uint64_t samples;
	bool is_sampled; /* `time` is estimated from `samples` */
	bool is_wait;
	bool is_summed; /* the recorder only summed those waits */
	uint32_t object; /* a text id: the file or the peer of most of those waits, or 0 */
	const struct stage *stage; /* that the path is in, if the span has stages */
	struct culprit culprit;
};

/* What a verdict is based on. The wait index is built only when a wait matters. */
struct verdict_basis {
	struct timeline *timeline;
	struct comparison *comparison; /* after comparison_settle */
	struct wait_index *waits;
};

/* Reaches a verdict on the call that the comparison's tallier holds. `slow_from` is the duration
 * from which a call is slow, or UINT64_MAX if that is not known. The call becomes the comparison's
 * slow call, perhaps without the time that step 1 sets aside. */
int verdict_reach(struct error *err, const struct verdict_basis *basis,
		  const struct function_call *call, uint64_t slow_from, struct verdict *ret);
/* Adds the waits of the tallier's call to the chain: all, or else those that `verdict` is about. */
int verdict_add_waits(struct error *err, const struct verdict_basis *basis,
		      const struct function_call *call, const struct verdict *verdict,
		      struct wait_chain *chain);

/* Ends a path of the slow call where a person would: at the place of its kind, and not deep in the
 * system's code. */
uint32_t verdict_trim_path(const struct comparison *comparison, uint32_t path);

/* The longest stage that the path may be in, or NULL. `whole` is the unfiltered timeline. */
const struct stage *verdict_stage(const struct timeline *whole, const struct comparison *comparison,
				  const struct function_call *call, uint32_t path);

static inline bool verdict_is_inferred(const struct verdict *verdict)
{
	return verdict->stage && verdict->stage->kind & STAGE_INFERRED;
}

static inline bool verdict_is_unknown(const struct verdict *verdict)
{
	return !verdict->path || verdict->kind == TIME_LOST || verdict->kind == TIME_UNSAMPLED;
}

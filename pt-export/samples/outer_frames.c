#include "pt-export/samples/outer_frames.h"

/* A sample's clock and the trace's differ a little, so their innermost frames may differ too. */
#define DEPTH_SLACK 16

/* Bits that rank a fit. They count for more than the number of frames that agree. */
#define FIT_EXACT (UINT64_C(1) << 32)
#define FIT_WHOLE (UINT64_C(1) << 33)

struct aligner {
	const struct label_stacks *stacks;
	bool nests_tail_calls;
	ARRAY(uint32_t) traced; /* the labels of the real frames */
	ARRAY(size_t) sampled; /* the indexes of the real frames */
};

static void aligner_free(struct aligner *aligner)
{
	array_free(&aligner->traced);
	array_free(&aligner->sampled);
}

static int list_traced(struct error *err, struct aligner *aligner, const struct call *first,
		       const struct call *end)
{
	const struct labels *labels = aligner->stacks->labels;

	aligner->traced.count = 0;
	for (const struct call *call = first;
	     call < end && labels_get(labels, call->label)->kind == LABEL_FUNCTION; call++) {
		if (!is_real_frame(labels, call->label))
			continue;
		if (aligner->nests_tail_calls && call->flags & CALL_TAIL && aligner->traced.count)
			aligner->traced.count--;
		if (ARRAY_PUSH(err, &aligner->traced, call->label) < 0)
			return -1;
	}
	return 0;
}

static int list_sampled(struct error *err, struct aligner *aligner, struct label_stack stack)
{
	const struct labels *labels = aligner->stacks->labels;

	aligner->sampled.count = 0;
	for (size_t i = 0, count = user_frame_count(labels, stack); i < count; i++) {
		if (is_real_frame(labels, stack.labels[i]) &&
		    ARRAY_PUSH(err, &aligner->sampled, i) < 0)
			return -1;
	}
	return 0;
}

/* How well the traced frames fit the sampled ones, if `outer` of those come before them. */
static uint64_t fit_at(const struct aligner *aligner, struct label_stack stack, size_t outer)
{
	size_t agree = 0, left = aligner->sampled.count - outer;

	while (agree < aligner->traced.count && agree < left &&
	       is_same_frame(aligner->stacks->labels, aligner->traced.items[agree],
			     stack.labels[aligner->sampled.items[outer + agree]]))
		agree++;
	if (!agree)
		return 0;
	return agree | (agree == left && agree == aligner->traced.count ? FIT_EXACT : 0) |
	       (is_truncated(aligner->stacks->labels, stack) ? 0 : FIT_WHOLE);
}

static void align(const struct aligner *aligner, const struct interval *interval,
		  struct outer_frames *best)
{
	struct label_stack stack = label_stacks_get(aligner->stacks, interval->stack);
	size_t count = aligner->sampled.count;
	size_t likely_outer = count - min_u64(count, aligner->traced.count);

	for (size_t outer = likely_outer - min_u64(likely_outer, DEPTH_SLACK);
	     outer < count && outer <= likely_outer + DEPTH_SLACK; outer++) {
		uint64_t fit = fit_at(aligner, stack, outer);

		if (fit > best->fit)
			*best = (struct outer_frames){ interval, aligner->sampled.items[outer], fit,
						       0 };
	}
}

/* Whether the sample is whole, but of another stack than its timed call's, such as Go's system
 * stack. */
static bool is_grafted(const struct label_stacks *stacks, const struct interval *interval)
{
	struct label_stack drawn = label_stacks_get(stacks, interval->stack);
	size_t inside = interval->call_depth + 1;

	return interval->call && inside < drawn.count &&
	       labels_get(stacks->labels, drawn.labels[inside])->kind == LABEL_TRUNCATED &&
	       !is_truncated(stacks->labels, label_stacks_get(stacks, interval->sample->subject));
}

/* A hit is the last thing in its trace, so it has the time at which the open calls are closed. */
static bool comes_before_step(const struct interval *interval, const struct replay *replay,
			      int step)
{
	return interval->time < replay->time ||
	       (interval->time == replay->time && step == REPLAY_LEAVE &&
		replay->call->flags & CALL_UNFINISHED);
}

static bool is_perfect(const struct outer_frames *found)
{
	return found->fit >= (FIT_WHOLE | FIT_EXACT);
}

int outer_frames_find(struct error *err, struct replay *replay, const struct label_stacks *stacks,
		      const interval_list *intervals, bool nests_tail_calls, outer_frames_list *ret)
{
	AUTO(aligner_free) struct aligner aligner = { stacks, nests_tail_calls, { 0 }, { 0 } };
	size_t next = 0;
	int step;

	replay->passes_bundles = true;
	while ((step = replay_next(err, replay)) > 0 && step != REPLAY_TRACK_END) {
		if (step == REPLAY_BUNDLE && next < intervals->count &&
		    intervals->items[next].time < replay_bundle_end(replay) &&
		    !is_perfect(&ARRAY_LAST(ret)) && replay_open_bundle(err, replay) < 0)
			return -1;
		if (step != REPLAY_ENTER && step != REPLAY_LEAVE)
			continue;
		/* The calls that were open before this step. */
		const struct call *first = &replay->stack.items[1];
		const struct call *end = replay->call + (step == REPLAY_LEAVE);

		for (; next < intervals->count &&
		       comes_before_step(&intervals->items[next], replay, step);
		     next++) {
			const struct interval *interval = &intervals->items[next];

			if (!interval->sample || first == end || is_grafted(stacks, interval) ||
			    is_perfect(&ARRAY_LAST(ret)))
				continue;
			if (list_traced(err, &aligner, first, end) < 0 ||
			    list_sampled(err, &aligner, label_stacks_get(stacks, interval->stack)) <
				    0)
				return -1;
			align(&aligner, interval, &ARRAY_LAST(ret));
		}
		if (first == end && ARRAY_PUSH(err, ret, (struct outer_frames){ 0 }) < 0)
			return -1;
		ARRAY_LAST(ret).end = replay->time;
	}
	return step < 0 ? -1 : 0;
}

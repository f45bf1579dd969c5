/* Filters that go by how long a call took. */
#include <inttypes.h>

#include "common/util/notice.h"
#include "pt-export/filters/copier.h"
#include "pt-export/timeline/name_set.h"
#include "pt-export/timeline/whole_calls.h"

/* Of two equally long calls the earlier ranks higher, so a caller always outranks its callees. */
struct rank {
	uint64_t duration, number;
};

/* The highest ranks so far, as a heap with the lowest of them first. */
struct ranking {
	ARRAY(struct rank) best;
	uint64_t limit, offered;
	struct whole_calls whole; /* if empty, each slice is ranked by itself */
	bool has_real_calls; /* if set, slices that rest on samples alone are not ranked */
};

static void ranking_free(struct ranking *ranking)
{
	array_free(&ranking->best);
	whole_calls_free(&ranking->whole);
}

/* All slices of a call that parked have the rank of that call. */
static struct rank rank_of(const struct whole_calls *calls, const struct call *slice)
{
	const struct whole_call *whole = whole_call_of(calls, slice->number);

	return whole ? (struct rank){ whole->duration, whole->number }
		     : (struct rank){ slice->duration, slice->number };
}

static bool ranks_below(struct rank a, struct rank b)
{
	return a.duration != b.duration ? a.duration < b.duration : a.number > b.number;
}

static void sift_down(struct ranking *ranking, size_t at, struct rank rank)
{
	struct rank *heap = ranking->best.items;

	for (size_t child; (child = 2 * at + 1) < ranking->best.count; at = child) {
		child += child + 1 < ranking->best.count &&
			 ranks_below(heap[child + 1], heap[child]);
		if (!ranks_below(heap[child], rank))
			break;
		heap[at] = heap[child];
	}
	heap[at] = rank;
}

static int offer(struct error *err, struct ranking *ranking, struct rank rank)
{
	if (ranking->offered++ >= ranking->limit) {
		if (ranking->best.count && ranks_below(ranking->best.items[0], rank))
			sift_down(ranking, 0, rank);
		return 0;
	}
	if (ARRAY_PUSH(err, &ranking->best, rank) < 0)
		return -1;
	for (size_t i = ranking->best.count / 2; ranking->best.count == ranking->limit && i--;)
		sift_down(ranking, i, ranking->best.items[i]);
	return 0;
}

static int offer_call(struct error *err, struct ranking *ranking, const struct call *slice)
{
	struct rank rank = rank_of(&ranking->whole, slice);

	if (is_one_call(slice->flags) && !ranking->has_real_calls) {
		ranking->has_real_calls = true;
		ranking->best.count = ranking->offered = 0;
	}
	if (rank.number != slice->number || is_one_call(slice->flags) != ranking->has_real_calls)
		return 0;
	return offer(err, ranking, rank);
}

/* Ranks the outermost calls of `names`, or all slices if that is NULL. */
static int rank_calls(struct error *err, struct timeline *timeline, const name_set *names,
		      struct ranking *ranking)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	int step;

	if (replay_init(err, &replay, timeline) < 0)
		return -1;
	while ((step = replay_next(err, &replay)) > 0) {
		struct call *call = replay.call;

		if (step == REPLAY_ENTER && names)
			call->note = call[-1].note || name_set_has(names, call->name);
		if (step != REPLAY_LEAVE)
			continue;
		if (names ? call->note && !call[-1].note && offer_call(err, ranking, call) < 0
			  : offer(err, ranking, rank_of(&ranking->whole, call)) < 0)
			return -1;
	}
	return step;
}

static int compare_numbers(const void *a, const void *b)
{
	return compare_u64(((const struct rank *)a)->number, ((const struct rank *)b)->number);
}

static bool is_chosen(const struct ranking *ranking, const struct call *slice)
{
	struct rank rank = rank_of(&ranking->whole, slice);

	return ranking->best.count && bsearch(&rank, ranking->best.items, ranking->best.count,
					      sizeof(rank), compare_numbers);
}

static void visit_slowest(struct copier *copier, enum replay_step step, void *state)
{
	const struct call *call = copier->replay.call;

	copier_pass(copier, step, step != REPLAY_ENTER || call[-1].note || is_chosen(state, call));
}

int filter_slowest(struct error *err, const struct filter_options *filters,
		   struct timeline **timeline)
{
	AUTO(ranking_free) struct ranking ranking = { .limit = filters->slowest_count };
	AUTO(array_free) name_set names = { 0 };

	if (!filters->slowest_function)
		return 0;
	if (name_set_require(err, &names, (*timeline)->labels, filters->slowest_function) < 0 ||
	    whole_calls_find(err, *timeline, filters->on_cpu, &ranking.whole) < 0 ||
	    rank_calls(err, *timeline, &names, &ranking) < 0)
		return -1;
	ARRAY_SORT(&ranking.best, compare_numbers);
	return copier_run(err, timeline, visit_slowest, &ranking);
}

struct threshold {
	struct rank lowest; /* the lowest rank that is kept */
	const struct whole_calls *whole;
};

/* A call is entered only once it, or a callee, has proved long enough. The marks of branches, which
 * mean nothing without their call, are dropped. */
static void visit_ranked(struct copier *copier, enum replay_step step, void *state)
{
	const struct replay *replay = &copier->replay;
	const struct threshold *threshold = state;

	if (step == REPLAY_MARK && replay_mark_kind(replay) != LABEL_BRANCH)
		copier_hold_mark(copier);
	if (step == REPLAY_LEAVE &&
	    !ranks_below(rank_of(threshold->whole, replay->call), threshold->lowest))
		copier_catch_up(copier, replay->call);
	copier_pass(copier, step, false);
	if (copier->held.count && (replay->top == replay->stack.items || replay->top->note))
		copier_catch_up(copier, replay->top);
}

int filter_short(struct error *err, const struct filter_options *filters,
		 struct timeline **timeline)
{
	AUTO(whole_calls_free) struct whole_calls whole = { 0 };
	struct threshold threshold = { { filters->min_duration, UINT64_MAX }, &whole };

	if (!filters->min_duration)
		return 0;
	if (whole_calls_find(err, *timeline, filters->on_cpu, &whole) < 0)
		return -1;
	return copier_run(err, timeline, visit_ranked, &threshold);
}

int filter_max_slices(struct error *err, const struct filter_options *filters,
		      struct timeline **timeline)
{
	AUTO(ranking_free) struct ranking ranking = { .limit = filters->max_slices };

	if (filters->max_slices == NO_LIMIT)
		return 0;
	if (rank_calls(err, *timeline, NULL, &ranking) < 0)
		return -1;
	if (ranking.offered <= ranking.limit || !ranking.best.count)
		return 0;
	notice("kept the %" PRIu64 " longest slices; left out %" PRIu64 " of %s or less",
	       ranking.limit, ranking.offered - ranking.limit,
	       format_duration(ranking.best.items[0].duration).text);
	return copier_run(err, timeline, visit_ranked,
			  &(struct threshold){ ranking.best.items[0], &ranking.whole });
}

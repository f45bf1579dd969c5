/* Filters that go by how long a call took. */
#include <inttypes.h>

#include "common/util/notice.h"
#include "pt-export/filters/copier.h"
#include "pt-export/timeline/name_set.h"

/* Of two equally long calls the earlier ranks higher, so a caller always outranks its callees. */
struct rank {
	uint64_t duration, number;
};

/* The highest ranks so far, as a heap with the lowest of them first. */
struct ranking {
	ARRAY(struct rank) best;
	uint64_t limit, offered;
};

static void ranking_free(struct ranking *ranking)
{
	array_free(&ranking->best);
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

/* Ranks the outermost calls of `names`, or all calls if that is NULL. */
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
		else if (step == REPLAY_LEAVE && (!names || (call->note && !call[-1].note)) &&
			 offer(err, ranking, (struct rank){ call->duration, call->number }) < 0)
			return -1;
	}
	return step;
}

static int compare_numbers_falling(const void *a, const void *b)
{
	return compare_u64(((const struct rank *)b)->number, ((const struct rank *)a)->number);
}

static void visit_slowest(struct copier *copier, enum replay_step step, void *state)
{
	struct ranking *ranking = state;
	const struct call *call = copier->replay.call;
	bool chosen = step == REPLAY_ENTER && ranking->best.count &&
		      ARRAY_LAST(&ranking->best).number == call->number;

	ranking->best.count -= chosen;
	copier_pass(copier, step, step != REPLAY_ENTER || chosen || call[-1].note);
}

int filter_slowest(struct error *err, const struct filter_options *filters,
		   struct timeline **timeline)
{
	AUTO(ranking_free) struct ranking ranking = { .limit = filters->slowest_count };
	AUTO(array_free) name_set names = { 0 };

	if (!filters->slowest_function)
		return 0;
	if (name_set_require(err, &names, (*timeline)->labels, filters->slowest_function) < 0 ||
	    rank_calls(err, *timeline, &names, &ranking) < 0)
		return -1;
	ARRAY_SORT(&ranking.best, compare_numbers_falling);
	return copier_run(err, timeline, visit_slowest, &ranking);
}

/* A call is entered only once it, or a callee, has proved long enough. The marks of branches, which
 * mean nothing without their call, are dropped. */
static void visit_ranked(struct copier *copier, enum replay_step step, void *state)
{
	const struct replay *replay = &copier->replay;
	const struct rank *lowest = state;

	if (step == REPLAY_MARK && replay_mark_kind(replay) != LABEL_BRANCH)
		copier_hold_mark(copier);
	if (step == REPLAY_LEAVE &&
	    !ranks_below((struct rank){ replay->call->duration, replay->call->number }, *lowest))
		copier_catch_up(copier, replay->call);
	copier_pass(copier, step, false);
	if (copier->held.count && (replay->top == replay->stack.items || replay->top->note))
		copier_catch_up(copier, replay->top);
}

int filter_short(struct error *err, const struct filter_options *filters,
		 struct timeline **timeline)
{
	struct rank lowest = { filters->min_duration, UINT64_MAX };

	return filters->min_duration ? copier_run(err, timeline, visit_ranked, &lowest) : 0;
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
	return copier_run(err, timeline, visit_ranked, &ranking.best.items[0]);
}

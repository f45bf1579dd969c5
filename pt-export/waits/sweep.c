/* Many waits may have been behind one long piece of work, and to replay it for each would multiply
 * the cost. So what the thread ran between two checkpoints of the replay index is summed by path,
 * once, and only the ends of a long turn are replayed:
 *
 *     checkpoints     |        |        |        |        |
 *     a turn               (replay|  sums  |  sums  |replay) */
#include "pt-export/waits/sweep.h"

struct sweep {
	struct wait_chain *chain;
	struct replay_window *window;
	const struct chain_turn *next, *end;
	/* While sums are made: by path, the index of its sum plus 1. Otherwise NULL. */
	struct map *sum_by_path;
};

/* Whether the turn is a preempter's. Such a thread was running, whatever its stack says. */
static bool had_cpu(const struct wait_chain *chain, const struct chain_turn *turn)
{
	return chain->links.items[turn->link].key.kind == LINK_PREEMPTER;
}

static int credit(struct error *err, struct sweep *sweep, uint32_t link, struct waiting_path path,
		  struct weight weight)
{
	typeof(sweep->chain->index->sums) *sums = &sweep->chain->index->sums;

	if (!sweep->sum_by_path)
		return chain_credit_running(err, sweep->chain, link, path, weight);

	uint64_t number = map_get(sweep->sum_by_path, path.path);

	if (!number)
		return ARRAY_PUSH(err, sums, (struct path_sum){ path, weight }) < 0
			       ? -1
			       : map_put(err, sweep->sum_by_path, path.path, sums->count);

	struct path_sum *sum = &sums->items[number - 1];

	sum->weight.exact += weight.exact;
	sum->weight.running += weight.running;
	sum->weight.samples += weight.samples;
	sum->weight.periods += weight.periods;
	if (is_running_kind(path.kind.own))
		sum->path = path;
	return 0;
}

/* `call` was the innermost from `from` to `to`. A sample has no length, so there they are equal. */
static int credit_call(struct error *err, struct sweep *sweep, struct call *call, uint64_t from,
		       uint64_t to, uint64_t period)
{
	const struct replay *replay = &sweep->window->replay;
	struct wait_chain *chain = sweep->chain;

	while (sweep->next != sweep->end && sweep->next->to <= from)
		sweep->next++;
	if (call == replay->stack.items ||
	    labels_get(replay->timeline->labels, call->label)->kind == LABEL_OFF_CPU)
		return 0;
	for (const struct chain_turn *each = sweep->next;
	     each != sweep->end && each->from < to + !!period; each++) {
		uint64_t start = max_u64(from, each->from), end = min_u64(to, each->to);
		uint64_t running =
			running_time_between(replay->timeline, replay->track_index, start, end);
		struct waiting_path path;

		if (waiting_path_of(err, &chain->index->paths, replay,
				    had_cpu(chain, each)
					    ? call_at_moment(replay->timeline->labels, call)
					    : call,
				    &path) < 0 ||
		    credit(err, sweep, each->link, path,
			   (struct weight){ end - start - running, running, !!period, period }) < 0)
			return -1;
	}
	return 0;
}

static int replay_turns(struct error *err, struct sweep *sweep, const struct chain_turn *first,
			const struct chain_turn *end)
{
	struct replay *replay = &sweep->window->replay;
	uint64_t time = first->from;
	int step;

	sweep->next = first;
	sweep->end = end;
	if (replay_window_aim(err, sweep->window, &sweep->chain->index->replay_index, first->track,
			      time, end[-1].to) < 0)
		return -1;
	while ((step = replay_window_next(err, sweep->window)) > 0) {
		struct call *call = replay_call_before(replay, step);

		if (replay->time > time && credit_call(err, sweep, call, time, replay->time, 0) < 0)
			return -1;
		time = replay->time;
		if (step == REPLAY_MARK && replay_sample_period(replay) &&
		    credit_call(err, sweep, call, time, time, replay_sample_period(replay)) < 0)
			return -1;
	}
	return step;
}

/* Credits a turn that runs from this checkpoint to the next, from cached sums. */
static int credit_sums(struct error *err, struct sweep *sweep, size_t checkpoint,
		       struct chain_turn turn)
{
	struct wait_index *index = sweep->chain->index;
	size_t key = 2 * checkpoint + had_cpu(sweep->chain, &turn);

	if (ARRAY_EXTEND(err, &index->sum_ranges, key + 1) < 0)
		return -1;

	struct sum_range *range = &index->sum_ranges.items[key];

	if (!range->is_known) {
		AUTO(map_free) struct map sum_by_path = { 0 };
		struct sweep summing = { sweep->chain, sweep->window, .sum_by_path = &sum_by_path };

		range->first = index->sums.count;
		if (replay_turns(err, &summing, &turn, &turn + 1) < 0)
			return -1;
		range->end = index->sums.count;
		range->is_known = true;
	}
	for (size_t i = range->first; i < range->end; i++)
		if (chain_credit_running(err, sweep->chain, turn.link, index->sums.items[i].path,
					 index->sums.items[i].weight) < 0)
			return -1;
	return 0;
}

int sweep_turns(struct error *err, struct wait_chain *chain, struct replay_window *window,
		struct chain_turn *turns, size_t count)
{
	struct replay_index *index = &chain->index->replay_index;
	struct sweep sweep = { chain, window, .sum_by_path = NULL };
	const struct chain_turn *undone = turns;

	if (replay_index_build(err, index) < 0)
		return -1;
	for (struct chain_turn *turn = turns; turn != turns + count; turn++) {
		const struct checkpoint_entry *checkpoints = index->checkpoints.items;
		size_t first = replay_index_count_before(index, turn->track, turn->from + 1);
		size_t end = replay_index_count_before(index, turn->track, turn->to);
		struct chain_turn part = *turn;
		uint64_t to = turn->to;

		if (first + 1 >= end)
			continue;
		turn->to = checkpoints[first].time;
		if (replay_turns(err, &sweep, undone, turn + 1) < 0)
			return -1;
		for (size_t i = first; i + 1 < end; i++) {
			part.from = checkpoints[i].time;
			part.to = checkpoints[i + 1].time;
			if (part.from < part.to && credit_sums(err, &sweep, i, part) < 0)
				return -1;
		}
		turn->from = part.to;
		turn->to = to;
		undone = turn;
	}
	return replay_turns(err, &sweep, undone, turns + count);
}

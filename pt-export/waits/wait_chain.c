#include "pt-export/waits/wait_chain.h"

#include "pt-export/waits/thread_waits.h"

#define MOST_LEVELS 256

int wait_chain_add_waits(struct error *err, struct wait_chain *chain, uint32_t track, uint64_t from,
			 uint64_t to, uint64_t limit)
{
	return chain_credit_waits(err, chain,
				  (struct chain_turn){ from, to, limit, .track = track });
}

/* One pass over one thread's turns, which are in order and do not overlap. */
struct sweep {
	struct wait_chain *chain;
	struct replay_window window;
	const struct chain_turn *next, *end;
};

static void sweep_free(struct sweep *sweep)
{
	replay_window_free(&sweep->window);
}

/* `call` was the innermost from `from` to `to`. A sample has no length, so there they are equal. */
static int credit_call(struct error *err, struct sweep *sweep, struct call *call, uint64_t from,
		       uint64_t to, uint64_t period)
{
	const struct replay *replay = &sweep->window.replay;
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
		/* A thread that had the CPU was not waiting. */
		bool ran = chain->links.items[each->link].key.kind == LINK_PREEMPTER;
		struct waiting_path path;

		if (waiting_path_of(err, &chain->index->paths, replay,
				    ran ? call_at_moment(replay->timeline->labels, call) : call,
				    &path) < 0 ||
		    chain_credit_running(err, chain, each->link, path,
					 (struct weight){ end - start - running, running, !!period,
							  period }) < 0)
			return -1;
	}
	return 0;
}

static int sweep_thread(struct error *err, struct sweep *sweep)
{
	struct replay *replay = &sweep->window.replay;
	uint64_t time = sweep->next->from;
	int step;

	if (replay_window_aim(err, &sweep->window, &sweep->chain->index->replay_index,
			      sweep->next->track, time, sweep->end[-1].to) < 0)
		return -1;
	while ((step = replay_window_next(err, &sweep->window)) > 0) {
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

static int compare_turns(const void *left, const void *right)
{
	const struct chain_turn *a = left, *b = right;

	return compare_u64(a->track, b->track) ?: compare_u64(a->from, b->from);
}

static int follow_level(struct error *err, struct sweep *sweep)
{
	struct wait_chain *chain = sweep->chain;
	AUTO(array_free) turn_list level = chain->pending;
	size_t kept = 0;

	chain->pending = (turn_list){ 0 };
	ARRAY_SORT(&level, compare_turns);
	ARRAY_EACH(turn, &level) {
		struct link_key key = chain->links.items[turn->link].key;

		if (key.waker.goroutine) {
			if (chain_follow_goroutine(err, chain, *turn) < 0)
				return -1;
			continue;
		}
		/* The thread may have run any number of goroutines before the one that woke us. */
		if (key.kind == LINK_WAKER &&
		    chain->index->timeline->tracks.items[turn->track].runs_goroutines)
			continue;
		/* What a preempter waited for later did not delay us. */
		if (key.kind != LINK_PREEMPTER && (chain_pass_queue(err, chain, turn) < 0 ||
						   chain_credit_waits(err, chain, *turn) < 0))
			return -1;
		if (turn->from < turn->to)
			level.items[kept++] = *turn;
	}
	for (size_t first = 0, end = 0; first < kept; first = end) {
		while (end < kept && level.items[end].track == level.items[first].track)
			end++;
		sweep->next = &level.items[first];
		sweep->end = &level.items[end];
		if (sweep_thread(err, sweep) < 0)
			return -1;
	}
	return 0;
}

int wait_chain_follow(struct error *err, struct wait_chain *chain)
{
	AUTO(sweep_free) struct sweep sweep = { .chain = chain };

	for (int level = 0; level < MOST_LEVELS && chain->pending.count; level++) {
		if (follow_level(err, &sweep) < 0)
			return -1;
	}
	return chain_settle(err, chain);
}

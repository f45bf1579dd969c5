#include "pt-export/waits/wait_chain.h"

#include "pt-export/timeline/goroutines.h"
#include "pt-export/waits/inference.h"

#define MOST_LEVELS 256
/* The kernel takes a stack this long before its context switch, at most. */
#define SAME_SWITCH_NS 100000

void wait_chain_free(struct wait_chain *chain)
{
	array_free(&chain->links);
	intern_free(&chain->keys);
	array_free(&chain->pending);
	map_free(&chain->running_links);
	array_free(&chain->callers);
}

static int find_link(struct error *err, struct wait_chain *chain, struct link_key key,
		     uint32_t *ret)
{
	if (chain->has_one_top && !key.parent)
		key = (struct link_key){ .kind = LINK_WAIT };

	int is_new = intern_add(err, &chain->keys, &key, sizeof(key), ret);

	if (is_new <= 0)
		return is_new;
	if (ARRAY_EXTEND(err, &chain->links, (size_t)*ret + 1) < 0)
		return -1;
	chain->links.items[*ret].key = key;
	chain->links.items[*ret].top = key.parent ? chain->links.items[key.parent].top : *ret;
	return 0;
}

/* Gives the link the turn's time. If the link is a thread or a goroutine of the recording, the turn
 * is kept to be followed. `*ret` is 0 if the turn is empty. */
static int credit(struct error *err, struct wait_chain *chain, struct link_key key,
		  struct chain_turn turn, uint32_t *ret)
{
	*ret = 0;
	if (turn.from >= turn.to)
		return 0;
	if (find_link(err, chain, key, ret) < 0)
		return -1;
	chain->links.items[*ret].time += turn.to - turn.from;
	chain->links.items[*ret].count++;
	if (key.kind == LINK_WAIT || key.kind == LINK_RUNNABLE || !waker_is_recorded(&key.waker))
		return 0;
	turn.link = *ret;
	turn.track = key.waker.goroutine ? turn.track : key.waker.track;
	return ARRAY_PUSH(err, &chain->pending, turn);
}

/* A path's link lies below its caller's, so that time can rise. */
static int credit_running(struct error *err, struct wait_chain *chain, uint32_t thread_link,
			  struct waiting_path path, struct weight weight)
{
	uint64_t key = (uint64_t)thread_link << 32 | path.path;
	uint32_t id = (uint32_t)map_get(&chain->running_links, key);

	if (!id) {
		id = thread_link;
		if (path_tree_chain(err, &chain->index->paths.tree, path.path, &chain->callers) <
			    0 ||
		    (!path.path && ARRAY_PUSH(err, &chain->callers, 0) < 0))
			return -1;
		for (size_t i = chain->callers.count; i--;) {
			if (find_link(err, chain,
				      (struct link_key){ id, LINK_RUNNING,
							 .path = chain->callers.items[i] },
				      &id) < 0)
				return -1;
		}
		if (map_put(err, &chain->running_links, key, id) < 0)
			return -1;
	}

	struct chain_link *link = &chain->links.items[id],
			  *thread = &chain->links.items[thread_link];

	link->time += weight.exact;
	link->weight.samples += weight.samples;
	link->weight.periods += weight.periods;
	link->is_sampled |= weight.samples != 0;
	if (path.kind.own == TIME_GC || path.kind.own == TIME_SPIN)
		link->running_kind = path.kind.own;
	thread->weight.running += weight.running;
	thread->weight.samples += weight.samples;
	thread->weight.periods += weight.periods;
	return 0;
}

/* ---- Threads' waits */

static int credit_preempters(struct error *err, struct wait_chain *chain, uint32_t parent,
			     const struct wait *wait, uint64_t from, uint64_t to)
{
	for (size_t i = 0; i < wait->preemption_count; i++) {
		const struct preemption *each =
			&chain->index->preemptions.items[wait->first_preemption + i];
		struct chain_turn turn = { max_u64(each->time, from),
					   .to = min_u64(wait_preemption_end(chain->index, wait, i),
							 to) };
		uint32_t link;

		if (each->by.tid != UNKNOWN_ID &&
		    credit(err, chain,
			   (struct link_key){ parent, LINK_PREEMPTER, .waker = each->by }, turn,
			   &link) < 0)
			return -1;
	}
	return 0;
}

/* Credits the blocked part of a wait to its waker, below `link`, which is that wait's link. But if
 * the wait is one in the queue that the turn's thread stood in, its time goes to the wait above. */
static int credit_blocked(struct error *err, struct wait_chain *chain, struct chain_turn turn,
			  struct link_key wait, struct waker waker, uint32_t *link)
{
	/* A process has one GIL, wherever its threads wait for it. */
	uint32_t queue = wait.time_kind == TIME_GIL ? UINT32_MAX : wait.path;
	bool is_queued = turn.link && queue && queue == turn.queue &&
			 (waker_is_recorded(&waker) || time_kind_is_lock(wait.time_kind));
	uint32_t waker_link;

	if (is_queued) {
		*link = chain->links.items[turn.link].key.parent;
		chain->links.items[turn.link].time -= turn.to - turn.from;
	} else if (credit(err, chain, wait, turn, link) < 0) {
		return -1;
	}
	turn.queue = queue;
	return credit(err, chain, (struct link_key){ *link, LINK_WAKER, .waker = waker }, turn,
		      &waker_link);
}

/* `last_try` ended it: see wait_index_last_try. */
static int credit_wait(struct error *err, struct wait_chain *chain, struct chain_turn turn,
		       const struct wait *wait, const struct wait *last_try)
{
	struct link_key key = { turn.link, LINK_WAIT, wait->path.kind.own,
				.path = wait->path.path };
	uint64_t from = max_u64(wait->start, turn.from), to = min_u64(wait->end, turn.to);
	uint64_t woken = min_u64(max_u64(last_try->woken, from), to);
	struct chain_turn blocked = { from, woken, min_u64(last_try->woken, turn.limit),
				      .link = turn.link, turn.queue };
	struct chain_turn runnable = { woken, .to = to };
	struct waker waker = last_try->waker;
	uint32_t link = 0, below;

	if (key.time_kind == TIME_GIL && waker.cause != WAIT_THREAD)
		inference_find_gil_holder(chain->index, wait, &waker);
	if (from < woken && credit_blocked(err, chain, blocked, key, waker, &link) < 0)
		return -1;
	if (link && wait != last_try) {
		chain->links.items[link].is_retried = true;
		chain->links.items[link].count -= chain->links.items[link].count > 0;
	}
	if (woken < to) {
		if (find_link(err, chain, key, &below) < 0)
			return -1;
		chain->links.items[below].time += to - woken;
		chain->links.items[below].count += !link;
		link = below;
		if ((!(wait->flags & CALL_PREEMPTED) &&
		     credit(err, chain, (struct link_key){ link, .kind = LINK_RUNNABLE }, runnable,
			    &below) < 0) ||
		    credit_preempters(err, chain, below, wait, woken, to) < 0)
			return -1;
	}
	if (link)
		chain->links.items[link].has_ended |= !(last_try->flags & CALL_UNFINISHED);
	return 0;
}

static int credit_waits(struct error *err, struct wait_chain *chain, struct chain_turn turn)
{
	const struct wait *last_try = NULL;

	for (const struct wait *wait = wait_index_first_after(chain->index, turn.track, turn.from);
	     wait && wait->start < turn.to; wait = wait_index_next(chain->index, wait)) {
		if (!last_try || wait > last_try)
			last_try = wait_index_last_try(chain->index, wait, turn.limit);
		if (credit_wait(err, chain, turn, wait,
				wait->flags & CALL_PREEMPTED ? wait : last_try) < 0)
			return -1;
	}
	return 0;
}

int wait_chain_add_waits(struct error *err, struct wait_chain *chain, uint32_t track, uint64_t from,
			 uint64_t to, uint64_t limit)
{
	return credit_waits(err, chain, (struct chain_turn){ from, to, limit, .track = track });
}

/* ---- Goroutines' waits */

static int credit_release(struct error *err, struct wait_chain *chain, struct chain_turn turn,
			  struct waiting_path path, const struct goroutine_event *release,
			  uint32_t *ret)
{
	struct waker waker = { release ? release->cause : 0, UNKNOWN_ID, UNKNOWN_ID,
			       .track = NO_TRACK, .goroutine = release ? release->releaser : 0 };

	/* Only a timer ends time.Sleep. */
	if (!waker.cause && path.kind.own == TIME_SLEEP) {
		waker.cause = WAIT_TIMER;
		waker.is_inferred = true;
	}
	if (credit_blocked(
		    err, chain, turn,
		    (struct link_key){ turn.link, LINK_WAIT, path.kind.own, .path = path.path },
		    waker, ret) < 0)
		return -1;
	if (*ret)
		chain->links.items[*ret].is_sampled = chain->links.items[*ret].has_ended = true;
	return 0;
}

int wait_chain_add_park(struct error *err, struct wait_chain *chain, const struct chain_park *park)
{
	const struct timeline *timeline = chain->index->timeline;
	struct chain_turn turn = { park->from, park->to, park->to, .track = park->track };
	struct link_key key = { 0, LINK_WAIT, park->path.kind.own, .path = park->path.path };
	struct waker host = waker_of_track(timeline, park->track, WAIT_THREAD, park->from);
	uint32_t link;

	if (park->goroutine)
		return credit_release(err, chain, turn, park->path,
				      goroutine_find_release(timeline, park->track, park->goroutine,
							     park->from, park->limit),
				      &link);
	if (credit(err, chain, key, turn, &link) < 0)
		return -1;
	if (link)
		chain->links.items[link].is_sampled |= park->path.is_sampled;
	return credit(err, chain, (struct link_key){ link, LINK_HOST, .waker = host }, turn, &link);
}

/* `*turn` is what is left of it: the time since the goroutine was last seen. */
static int follow_event(struct error *err, struct wait_chain *chain, struct chain_turn *turn,
			const struct goroutine_event *event, uint32_t parked_stack)
{
	struct chain_turn part = *turn;
	struct waiting_path path;
	uint32_t link;

	if (waiting_path_of_stack(err, &chain->index->paths, &chain->index->timeline->stacks,
				  event->state == GOROUTINE_RELEASED ? parked_stack : event->stack,
				  event->state == GOROUTINE_RELEASED, &path) < 0)
		return -1;
	if (event->state == GOROUTINE_BLOCKED) {
		const struct wait *wait =
			wait_index_first_after(chain->index, event->track, event->time);

		if (!wait || wait->start > event->time + SAME_SWITCH_NS)
			return 0;
		part.track = event->track;
		part.from = max_u64(turn->from, wait->start);
		part.to = min_u64(turn->to, wait->end);
		turn->from = max_u64(turn->from, part.to);
		return part.from < part.to ? credit_waits(err, chain, part) : 0;
	}
	if (event->time <= turn->from || event->state == GOROUTINE_PARKED)
		return 0;
	if (event->state == GOROUTINE_RELEASING) {
		chain->links.items[turn->link].release_path = path.path;
		return 0;
	}
	part.to = turn->from = event->time;
	if (event->state == GOROUTINE_RELEASED)
		return credit_release(err, chain, part, path, event, &link);
	return credit_running(err, chain, turn->link, path,
			      (struct weight){ 0, min_u64(event->period, part.to - part.from), 1,
					       event->period });
}

static int follow_goroutine(struct error *err, struct wait_chain *chain, struct chain_turn turn)
{
	struct goroutine_history history =
		goroutine_history(chain->index->timeline, turn.track,
				  chain->links.items[turn.link].key.waker.goroutine, turn.from);

	for (const struct goroutine_event *event = history.first;
	     event != history.end && event->time <= turn.to; event++) {
		if (follow_event(err, chain, &turn, event, goroutine_parked_stack(history, event)) <
		    0)
			return -1;
	}
	return 0;
}

/* ---- What the threads ran */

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
		    credit_running(err, chain, each->link, path,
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

		/* What a preempter waited for later did not delay us. */
		if (key.waker.goroutine
			    ? follow_goroutine(err, chain, *turn) < 0
			    : key.kind != LINK_PREEMPTER && credit_waits(err, chain, *turn) < 0)
			return -1;
		if (!key.waker.goroutine)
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

/* Each thread's running time goes to its samples, and what they cannot account for to no path. */
static int share_out_running_time(struct error *err, struct wait_chain *chain)
{
	MAP_EACH(slot, &chain->running_links) {
		struct chain_link *link = &chain->links.items[slot->value];
		struct weight all = chain->links.items[slot->key >> 32].weight;

		link->time += share_of(weight_sampled_time(all), link->weight.periods, all.periods);
	}
	for (uint32_t id = 1; id < chain->links.count; id++) {
		struct weight all = chain->links.items[id].weight;
		struct weight rest = { .exact = all.running - weight_sampled_time(all) };

		if (rest.exact &&
		    credit_running(err, chain, id, (struct waiting_path){ 0 }, rest) < 0)
			return -1;
	}
	return 0;
}

static void gather_running_time(struct wait_chain *chain)
{
	for (size_t id = chain->links.count; id-- > 1;) {
		struct chain_link *link = &chain->links.items[id],
				  *parent = &chain->links.items[link->key.parent];

		if (link->key.kind != LINK_RUNNING || parent->key.kind != LINK_RUNNING ||
		    link->time > chain->links.items[link->top].time / SMALLEST_SHARE)
			continue;
		parent->time += link->time;
		parent->weight.samples += link->weight.samples;
		parent->is_sampled |= link->is_sampled;
		link->time = link->weight.samples = 0;
	}
	/* Each path that kept its time now stands directly below its thread. */
	ARRAY_EACH(link, &chain->links) {
		const struct link_key *above = &chain->links.items[link->key.parent].key;

		if (link->key.kind == LINK_RUNNING && above->kind == LINK_RUNNING)
			link->key.parent = above->parent;
	}
}

int wait_chain_follow(struct error *err, struct wait_chain *chain)
{
	AUTO(sweep_free) struct sweep sweep = { .chain = chain };

	for (int level = 0; level < MOST_LEVELS && chain->pending.count; level++) {
		if (follow_level(err, &sweep) < 0)
			return -1;
	}
	if (share_out_running_time(err, chain) < 0)
		return -1;
	gather_running_time(chain);
	return 0;
}

#include "pt-export/waits/wait_chain.h"

#define MOST_LEVELS 16

void wait_chain_free(struct wait_chain *chain)
{
	array_free(&chain->links);
	intern_free(&chain->keys);
	array_free(&chain->pending);
}

static int find_link(struct error *err, struct wait_chain *chain, struct link_key key,
		     uint32_t *ret)
{
	int is_new = intern_add(err, &chain->keys, &key, sizeof(key), ret);

	if (is_new <= 0)
		return is_new;
	if (ARRAY_EXTEND(err, &chain->links, (size_t)*ret + 1) < 0)
		return -1;
	chain->links.items[*ret].key = key;
	chain->links.items[*ret].top = key.parent ? chain->links.items[key.parent].top : *ret;
	return 0;
}

/* Credits a link with the time, and hands that time to the link's thread if it is in the trace. */
static int credit(struct error *err, struct wait_chain *chain, struct link_key key, uint64_t from,
		  uint64_t to, uint32_t *ret)
{
	*ret = 0;
	if (from >= to)
		return 0;
	if (find_link(err, chain, key, ret) < 0)
		return -1;
	chain->links.items[*ret].time += to - from;
	chain->links.items[*ret].count++;
	if (key.kind == LINK_WAIT || key.kind == LINK_RUNNABLE || key.waker.track == NO_TRACK)
		return 0;
	return ARRAY_PUSH(err, &chain->pending,
			  (struct chain_stretch){ from, to, key.waker.track, *ret });
}

static int credit_preempters(struct error *err, struct wait_chain *chain, uint32_t parent,
			     const struct wait *wait, uint64_t from, uint64_t to)
{
	for (size_t i = 0; i < wait->preemption_count; i++) {
		const struct preemption *each =
			&chain->index->preemptions.items[wait->first_preemption + i];
		uint32_t link;

		if (each->by.tid != UNKNOWN_ID &&
		    credit(err, chain,
			   (struct link_key){ parent, LINK_PREEMPTER, .waker = each->by },
			   max_u64(each->time, from),
			   min_u64(wait_preemption_end(chain->index, wait, i), to), &link) < 0)
			return -1;
	}
	return 0;
}

static int credit_wait(struct error *err, struct wait_chain *chain, uint32_t parent,
		       const struct wait *wait, uint64_t from, uint64_t to)
{
	uint64_t woken = min_u64(max_u64(wait->woken, from), to);
	uint32_t link, waker, runnable;

	if (credit(err, chain,
		   (struct link_key){ parent, LINK_WAIT, wait->path.kind, .path = wait->path.path },
		   from, to, &link) < 0)
		return -1;
	if (!link)
		return 0;
	chain->links.items[link].has_ended |= !(wait->flags & CALL_UNFINISHED);
	if (wait->flags & CALL_PREEMPTED)
		return credit_preempters(err, chain, link, wait, from, to);
	if (credit(err, chain, (struct link_key){ link, LINK_WAKER, .waker = wait->waker }, from,
		   woken, &waker) < 0 ||
	    credit(err, chain, (struct link_key){ link, .kind = LINK_RUNNABLE }, woken, to,
		   &runnable) < 0)
		return -1;
	return credit_preempters(err, chain, runnable, wait, woken, to);
}

static int credit_waits(struct error *err, struct wait_chain *chain, struct chain_stretch stretch)
{
	for (const struct wait *wait =
		     wait_index_first_after(chain->index, stretch.track, stretch.from);
	     wait && wait->start < stretch.to; wait = wait_index_next(chain->index, wait)) {
		if (credit_wait(err, chain, stretch.link, wait, max_u64(wait->start, stretch.from),
				min_u64(wait->end, stretch.to)) < 0)
			return -1;
	}
	return 0;
}

int wait_chain_add_waits(struct error *err, struct wait_chain *chain, uint32_t track, uint64_t from,
			 uint64_t to)
{
	return credit_waits(err, chain, (struct chain_stretch){ from, to, track, 0 });
}

int wait_chain_add_park(struct error *err, struct wait_chain *chain, uint32_t path, uint32_t track,
			uint64_t from, uint64_t to, bool is_sampled)
{
	struct waker host = waker_of_track(chain->index->timeline, track, WAIT_THREAD);
	uint32_t link;

	if (credit(err, chain, (struct link_key){ 0, LINK_WAIT, WAIT_KIND_PARKED, .path = path },
		   from, to, &link) < 0)
		return -1;
	if (link)
		chain->links.items[link].is_sampled |= is_sampled;
	return credit(err, chain, (struct link_key){ link, LINK_HOST, .waker = host }, from, to,
		      &link);
}

/* ---- What the threads ran */

/* One pass over one thread's stretches, which are in order and do not overlap. */
struct sweep {
	struct wait_chain *chain;
	struct replay_index replay_index;
	struct replay_window window;
	path_chain callers;
	struct map link_by_path; /* by a thread's link and a path */
	const struct chain_stretch *next, *end;
};

static void sweep_free(struct sweep *sweep)
{
	replay_window_free(&sweep->window);
	replay_index_free(&sweep->replay_index);
	array_free(&sweep->callers);
	map_free(&sweep->link_by_path);
}

/* A path's link lies below its caller's, so that time can rise. */
static int find_running_link(struct error *err, struct sweep *sweep, uint32_t thread_link,
			     struct call *call, struct chain_link **ret)
{
	struct wait_chain *chain = sweep->chain;
	struct waiting_path path;

	if (waiting_path_of(err, &chain->index->paths, &sweep->window.replay, call, &path) < 0)
		return -1;
	uint64_t key = (uint64_t)thread_link << 32 | path.path;
	uint32_t link = (uint32_t)map_get(&sweep->link_by_path, key);

	if (!link) {
		link = thread_link;
		if (path_tree_chain(err, &chain->index->paths.tree, path.path, &sweep->callers) <
			    0 ||
		    (!path.path && ARRAY_PUSH(err, &sweep->callers, 0) < 0))
			return -1;
		for (size_t i = sweep->callers.count; i--;) {
			if (find_link(err, chain,
				      (struct link_key){ link, LINK_RUNNING,
							 .path = sweep->callers.items[i] },
				      &link) < 0)
				return -1;
		}
		if (map_put(err, &sweep->link_by_path, key, link) < 0)
			return -1;
	}
	*ret = &chain->links.items[link];
	return 0;
}

/* `call` was the innermost from `from` to `to`. A sample has no length, so there they are equal. */
static int credit_running(struct error *err, struct sweep *sweep, struct call *call, uint64_t from,
			  uint64_t to, bool is_sample)
{
	const struct replay *replay = &sweep->window.replay;
	struct chain_link *link;

	while (sweep->next != sweep->end && sweep->next->to <= from)
		sweep->next++;
	if (call == replay->stack.items ||
	    labels_get(replay->timeline->labels, call->label)->kind == LABEL_OFF_CPU)
		return 0;
	for (const struct chain_stretch *each = sweep->next;
	     each != sweep->end && each->from < to + is_sample; each++) {
		/* A thread that had the CPU was not waiting. */
		bool ran = sweep->chain->links.items[each->link].key.kind == LINK_PREEMPTER;

		if (find_running_link(err, sweep, each->link,
				      ran ? call_at_moment(replay->timeline->labels, call) : call,
				      &link) < 0)
			return -1;
		link->time += min_u64(to, each->to) - max_u64(from, each->from);
		link->samples += is_sample;
		link->is_sampled |= !is_one_call(call->flags);
	}
	return 0;
}

static int sweep_thread(struct error *err, struct sweep *sweep)
{
	struct replay *replay = &sweep->window.replay;
	uint64_t time = sweep->next->from;
	int step;

	if (replay_window_aim(err, &sweep->window, &sweep->replay_index, sweep->next->track, time,
			      sweep->end[-1].to) < 0)
		return -1;
	while ((step = replay_window_next(err, &sweep->window)) > 0) {
		struct call *call = step == REPLAY_ENTER   ? replay->call - 1
				    : step == REPLAY_LEAVE ? replay->call
							   : replay->top;

		if (replay->time > time &&
		    credit_running(err, sweep, call, time, replay->time, false) < 0)
			return -1;
		time = replay->time;
		if (step == REPLAY_MARK && replay_sample_period(replay) &&
		    credit_running(err, sweep, call, time, time, true) < 0)
			return -1;
	}
	return step;
}

static int compare_stretches(const void *left, const void *right)
{
	const struct chain_stretch *a = left, *b = right;

	return compare_u64(a->track, b->track) ?: compare_u64(a->from, b->from);
}

static int follow_level(struct error *err, struct sweep *sweep)
{
	struct wait_chain *chain = sweep->chain;
	AUTO(array_free) stretch_list level = chain->pending;

	chain->pending = (stretch_list){ 0 };
	ARRAY_SORT(&level, compare_stretches);
	for (size_t first = 0, end = 0; first < level.count; first = end) {
		for (; end < level.count && level.items[end].track == level.items[first].track;
		     end++) {
			/* What a preempter waited for later did not delay us. */
			if (chain->links.items[level.items[end].link].key.kind != LINK_PREEMPTER &&
			    credit_waits(err, chain, level.items[end]) < 0)
				return -1;
		}
		sweep->next = &level.items[first];
		sweep->end = &level.items[end];
		if (sweep_thread(err, sweep) < 0)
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
		parent->samples += link->samples;
		parent->is_sampled |= link->is_sampled;
		link->time = link->samples = 0;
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
	AUTO(sweep_free)
	struct sweep sweep = { .chain = chain, .replay_index.timeline = chain->index->timeline };

	for (int level = 0; level < MOST_LEVELS && chain->pending.count; level++) {
		if (follow_level(err, &sweep) < 0)
			return -1;
	}
	gather_running_time(chain);
	return 0;
}

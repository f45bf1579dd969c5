#include "pt-export/waits/chain_links.h"

#include "pt-export/timeline/goroutines.h"

void wait_chain_free(struct wait_chain *chain)
{
	array_free(&chain->links);
	intern_free(&chain->keys);
	array_free(&chain->pending);
	map_free(&chain->running_links);
	array_free(&chain->callers);
}

int chain_find_link(struct error *err, struct wait_chain *chain, struct link_key key, uint32_t *ret)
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

int chain_credit(struct error *err, struct wait_chain *chain, struct link_key key,
		 struct chain_turn turn, uint32_t *ret)
{
	*ret = 0;
	if (turn.from >= turn.to)
		return 0;
	if (chain_find_link(err, chain, key, ret) < 0)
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
int chain_credit_running(struct error *err, struct wait_chain *chain, uint32_t thread_link,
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
			if (chain_find_link(err, chain,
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
	if (is_running_kind(path.kind.own))
		link->running_kind = path.kind.own;
	thread->weight.running += weight.running;
	thread->weight.samples += weight.samples;
	thread->weight.periods += weight.periods;
	return 0;
}

int chain_credit_blocked(struct error *err, struct wait_chain *chain, struct chain_turn turn,
			 struct link_key wait, struct waker waker, uint32_t *link)
{
	uint32_t queue = wait.time_kind == TIME_GIL ? GIL_QUEUE : wait.path;
	bool is_queued = turn.link && queue && queue == turn.queue &&
			 (waker_is_recorded(&waker) || time_kind_is_lock(wait.time_kind));
	uint32_t waker_link;

	if (is_queued) {
		*link = chain->links.items[turn.link].key.parent;
		chain->links.items[turn.link].time -= turn.to - turn.from;
	} else if (chain_credit(err, chain, wait, turn, link) < 0) {
		return -1;
	}
	turn.queue = queue;
	return chain_credit(err, chain, (struct link_key){ *link, LINK_WAKER, .waker = waker },
			    turn, &waker_link);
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
		    chain_credit_running(err, chain, id, (struct waiting_path){ 0 }, rest) < 0)
			return -1;
	}
	return 0;
}

/* How a runtime or a library divides its time is of no interest, unless one part has most of it. */
static uint64_t least_time(const struct wait_chain *chain, const struct chain_link *link)
{
	const struct waiting_paths *paths = &chain->index->paths;
	uint32_t path = link->key.path;
	bool is_inner = waiting_path_is_system(paths, path) &&
			waiting_path_is_system(paths, paths->tree.by_id.items[path].parent);

	return chain->links.items[link->top].time /
	       (is_inner && !link->running_kind ? 2 : SMALLEST_SHARE);
}

static void gather_running_time(struct wait_chain *chain)
{
	for (size_t id = chain->links.count; id-- > 1;) {
		struct chain_link *link = &chain->links.items[id],
				  *parent = &chain->links.items[link->key.parent];

		if (link->key.kind != LINK_RUNNING || parent->key.kind != LINK_RUNNING ||
		    link->time > least_time(chain, link))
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

int chain_settle(struct error *err, struct wait_chain *chain)
{
	if (share_out_running_time(err, chain) < 0)
		return -1;
	gather_running_time(chain);
	return 0;
}

void waker_find_goroutine(const struct wait_index *index, uint64_t time, struct waker *waker,
			  uint32_t *track)
{
	const struct goroutine_event *sample =
		waker->cause == WAIT_THREAD && waker->track != NO_TRACK
			? goroutine_find_waker(index->timeline, waker->track, time)
			: NULL;

	if (!sample)
		return;
	*track = waker->track;
	*waker = (struct waker){ WAIT_THREAD,
				 waker->pid,
				 UNKNOWN_ID,
				 .track = NO_TRACK,
				 .is_inferred = waker->is_inferred,
				 .goroutine = sample->address };
}

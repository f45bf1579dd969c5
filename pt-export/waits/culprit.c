#include "pt-export/waits/culprit.h"

/* Time of a link that is not handed on to any link below it. */
struct leaf {
	uint64_t time;
	const struct chain_link
		*holder; /* a LINK_WAKER; NULL if the link is no part of the answer */
	uint32_t path;
	enum time_kind kind;
};

typedef ARRAY(struct leaf) leaf_list;

static bool is_same_waker(const struct waker *a, const struct waker *b)
{
	return a->cause == b->cause && a->tid == b->tid && a->goroutine == b->goroutine;
}

/* Whether to follow the wait to this waker. A garbage collector's threads wait for each other, and
 * which of them was last is of no interest. */
static bool leads_on(const struct chain_link *wait, const struct chain_link *link)
{
	return link->key.kind == LINK_WAKER &&
	       (!wait->key.parent ||
		(waker_is_recorded(&link->key.waker) && wait->key.time_kind != TIME_GC));
}

/* Each link keeps the time that those below it do not account for. */
static void find_leaves(const struct wait_chain *chain, struct leaf *leaves)
{
	for (size_t id = 2; id < chain->links.count; id++) {
		const struct chain_link *link = &chain->links.items[id];
		const struct chain_link *parent = &chain->links.items[link->key.parent];
		struct leaf *above = &leaves[link->key.parent];
		enum time_kind kind =
			link->key.kind == LINK_WAIT ? link->key.time_kind : link->running_kind;

		if (parent->key.kind == LINK_WAIT
			    ? !leads_on(parent, link) || (parent->key.parent && !above->holder)
			    : !above->holder)
			continue;
		leaves[id] = (struct leaf){ link->time,
					    link->key.kind == LINK_WAKER ? link : above->holder,
					    link->key.path, kind };
		above->time -= min_u64(link->time, above->time);
	}
}

/* Sums the leaves of `holder` at or below `path`. NULL and 0 match any. */
static uint64_t time_of(const struct wait_chain *chain, const leaf_list *leaves,
			const struct waker *holder, uint32_t path, uint64_t *by_kind)
{
	uint64_t time = 0;

	ARRAY_EACH(leaf, leaves) {
		if ((holder && !is_same_waker(&leaf->holder->key.waker, holder)) ||
		    !path_tree_leads_through(&chain->index->paths.tree, leaf->path, path))
			continue;
		time += leaf->time;
		if (by_kind)
			by_kind[leaf->kind] += leaf->time;
	}
	return time;
}

/* A holder that runs for long gets preempted for that reason. So preemption counts as running,
 * unless it is nearly all of the holder's time. */
static enum time_kind main_kind(const uint64_t by_kind[TIME_KIND_COUNT], uint64_t whole)
{
	for (enum time_kind kind = 0; kind < TIME_KIND_COUNT; kind++) {
		if (by_kind[kind] >
		    (time_kind_is_imposed(kind) ? whole - whole / OWN_TIME_DIVISOR : whole / 2))
			return kind;
	}
	return TIME_COMPUTE;
}

/* The innermost path that has more than half of the holder's time. */
static void find_place(const struct wait_chain *chain, const leaf_list *leaves,
		       const struct waker *holder, struct culprit *ret)
{
	const struct waiting_paths *paths = &chain->index->paths;
	uint64_t overall[TIME_KIND_COUNT] = { 0 }, by_kind[TIME_KIND_COUNT] = { 0 };
	uint64_t whole = time_of(chain, leaves, holder, 0, overall), half = whole / 2;

	ARRAY_EACH(leaf, leaves) {
		uint32_t path = leaf->path;

		while (path > ret->path && time_of(chain, leaves, holder, path, NULL) <= half)
			path = paths->tree.by_id.items[path].parent;
		ret->path = max_u64(ret->path, path);
	}
	ret->kind = main_kind(overall, whole);
	if (ret->path && !time_kind_is_imposed(ret->kind)) {
		ret->kind = main_kind(by_kind, time_of(chain, leaves, holder, ret->path, by_kind));
		ret->kind = time_kind_is_imposed(ret->kind) ? TIME_COMPUTE : ret->kind;
	}
	ret->path = waiting_path_trim(paths, ret->path);
}

/* Finds the waker with the most time in links of that kind, and returns that time. */
static uint64_t find_heaviest(const struct wait_chain *chain, enum link_kind kind, uint32_t parent,
			      struct waker *ret)
{
	uint64_t most = 0;

	ARRAY_EACH(link, &chain->links) {
		uint64_t time = 0;

		if (link->key.kind != kind || (parent && link->key.parent != parent))
			continue;
		ARRAY_EACH(same, &chain->links) {
			if (same->key.kind == kind && (!parent || same->key.parent == parent) &&
			    is_same_waker(&same->key.waker, &link->key.waker))
				time += same->time;
		}
		if (time > most)
			*ret = link->key.waker;
		most = max_u64(most, time);
	}
	return most;
}

int culprit_find_holder(struct error *err, const struct wait_chain *chain, struct culprit *ret)
{
	AUTO(array_free) leaf_list leaves = { 0 };
	const struct chain_link *holder = NULL;
	uint64_t most = 0;
	size_t kept = 0;

	if (ARRAY_EXTEND(err, &leaves, chain->links.count) < 0)
		return -1;
	find_leaves(chain, leaves.items);
	ARRAY_EACH(leaf, &leaves) {
		if (leaf->holder && leaf->time)
			leaves.items[kept++] = *leaf;
	}
	leaves.count = kept;
	ARRAY_EACH(leaf, &leaves) {
		uint64_t time = time_of(chain, &leaves, &leaf->holder->key.waker, 0, NULL);

		holder = time > most ? leaf->holder : holder;
		most = max_u64(most, time);
	}
	if (!holder)
		return 0;
	find_heaviest(chain, LINK_WAKER, 1, &ret->waker);
	ret->holder = holder->key.waker;
	ret->is_indirect = holder->key.parent != 1;
	ret->is_one_of_several = 3 * most < 2 * time_of(chain, &leaves, NULL, 0, NULL);
	find_place(chain, &leaves, &ret->holder, ret);
	/* Several holders have a place only if that is where the time of them all went. */
	if (ret->is_one_of_several && 2 * time_of(chain, &leaves, NULL, ret->path, NULL) <
					      time_of(chain, &leaves, NULL, 0, NULL))
		*ret = (struct culprit){ ret->waker, ret->holder, .is_one_of_several = true };
	ret->is_at_release = !ret->path && !ret->is_one_of_several && holder->release_path;
	if (ret->is_at_release)
		ret->path = waiting_path_trim(&chain->index->paths, holder->release_path);
	return 0;
}

void culprit_find_preempter(const struct wait_chain *chain, uint64_t runnable, struct culprit *ret)
{
	struct waker heaviest;

	/* If many threads took turns, even the heaviest is no answer. */
	if (find_heaviest(chain, LINK_PREEMPTER, 0, &heaviest) > runnable / 3)
		ret->holder = ret->waker = heaviest;
}

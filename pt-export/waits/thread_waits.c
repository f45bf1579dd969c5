#include "pt-export/waits/thread_waits.h"

#include "pt-export/waits/inference.h"

int chain_credit_preempters(struct error *err, struct wait_chain *chain, uint32_t parent,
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
		    chain_credit(err, chain,
				 (struct link_key){ parent, LINK_PREEMPTER, .waker = each->by },
				 turn, &link) < 0)
			return -1;
	}
	return 0;
}

/* The waker's last wait in that path's queue, if it was in it between the two times; or NULL. */
static const struct wait *find_in_queue(const struct wait_index *index, uint32_t track,
					uint32_t path, uint64_t from, uint64_t to)
{
	const struct wait *found = NULL;

	for (const struct wait *wait =
		     track == NO_TRACK ? NULL : wait_index_first_after(index, track, from);
	     wait && wait->start < to; wait = wait_index_next(index, wait)) {
		if (time_kind_is_lock(wait->path.kind.own) &&
		    is_same_queue(index, wait->path.path, path))
			found = wait;
	}
	return found;
}

/* A wait with all its tries. */
struct whole_wait {
	const struct wait *last_try;
	struct waker waker;
};

/* A waker that did not queue for a lock may have held it all along, or have just slipped in. */
static struct waker find_waker(const struct wait_index *index, const struct wait *last)
{
	struct waker waker = last->waker;

	if (time_kind_is_lock(last->path.kind.own) &&
	    !find_in_queue(index, waker.track, last->path.path, last->first_try, last->woken))
		inference_find_lock_holder(index, last, &waker);
	return waker;
}

static void vote_for_object(struct chain_link *link, uint32_t object, uint64_t time)
{
	if (link->object == object) {
		link->object_lead += time;
	} else if (link->object_lead >= time) {
		link->object_lead -= time;
	} else {
		link->object = object;
		link->object_lead = time - link->object_lead;
	}
}

static int credit_wait(struct error *err, struct wait_chain *chain, struct chain_turn turn,
		       const struct wait *wait, struct whole_wait whole)
{
	const struct wait *last_try = whole.last_try;
	struct link_key key = { turn.link, LINK_WAIT, wait->path.kind.own,
				.path = wait->path.path };
	uint64_t from = max_u64(wait->start, turn.from), to = min_u64(wait->end, turn.to);
	uint64_t woken = min_u64(max_u64(last_try->woken, from), to);
	struct chain_turn blocked = { from, woken, min_u64(last_try->woken, turn.limit),
				      .link = turn.link, turn.queue };
	struct chain_turn runnable = { woken, .to = to };
	struct waker waker = whole.waker;
	uint32_t link = 0, below;

	if (key.time_kind == TIME_GIL)
		inference_find_gil_holder(chain->index, wait, &waker);
	waker_find_goroutine(chain->index, last_try->woken, &waker, &blocked.track);
	if (from < woken && chain_credit_blocked(err, chain, blocked, key, waker, &link) < 0)
		return -1;
	if (link)
		vote_for_object(&chain->links.items[link], wait->object, to - from);
	if (link && wait != last_try) {
		chain->links.items[link].is_retried = true;
		chain->links.items[link].count -= chain->links.items[link].count > 0;
	}
	if (woken < to) {
		if (chain_find_link(err, chain, key, &below) < 0)
			return -1;
		chain->links.items[below].time += to - woken;
		chain->links.items[below].count += !link;
		link = below;
		if ((!(wait->flags & CALL_PREEMPTED) &&
		     chain_credit(err, chain, (struct link_key){ link, .kind = LINK_RUNNABLE },
				  runnable, &below) < 0) ||
		    chain_credit_preempters(err, chain, below, wait, woken, to) < 0)
			return -1;
	}
	if (link)
		chain->links.items[link].has_ended |= !(last_try->flags & CALL_UNFINISHED);
	return 0;
}

int chain_credit_waits(struct error *err, struct wait_chain *chain, struct chain_turn turn)
{
	struct whole_wait whole = { 0 };

	for (const struct wait *wait = wait_index_first_after(chain->index, turn.track, turn.from);
	     wait && wait->start < turn.to; wait = wait_index_next(chain->index, wait)) {
		if (!wait->is_between_tries && (!whole.last_try || wait > whole.last_try)) {
			whole.last_try = wait_last_try(wait, turn.limit);
			whole.waker = find_waker(chain->index, whole.last_try);
		}
		if (credit_wait(err, chain, turn, wait,
				wait->is_between_tries ? (struct whole_wait){ wait, wait->waker }
						       : whole) < 0)
			return -1;
	}
	return 0;
}

int chain_pass_queue(struct error *err, struct wait_chain *chain, struct chain_turn *turn)
{
	const struct wait *wait = turn->queue && turn->queue != GIL_QUEUE
					  ? find_in_queue(chain->index, turn->track, turn->queue,
							  turn->from, turn->limit)
					  : NULL;
	struct chain_turn before = *turn;
	uint32_t link;

	if (!wait || wait->woken <= turn->from)
		return 0;
	before.to = turn->from = min_u64(wait->woken, turn->to);
	before.limit = wait->woken;
	return chain_credit_blocked(err, chain, before,
				    (struct link_key){ turn->link, LINK_WAIT, wait->path.kind.own,
						       .path = turn->queue },
				    find_waker(chain->index, wait), &link);
}

#include "pt-export/waits/goroutine_waits.h"

#include "pt-export/timeline/goroutines.h"
#include "pt-export/waits/thread_waits.h"

/* The kernel takes a stack this long before its context switch, at most. */
#define SAME_SWITCH_NS 100000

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
	if (chain_credit_blocked(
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
	if (chain_credit(err, chain, key, turn, &link) < 0)
		return -1;
	if (link)
		chain->links.items[link].is_sampled |= park->path.is_sampled;
	return chain_credit(err, chain, (struct link_key){ link, LINK_HOST, .waker = host }, turn,
			    &link);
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
		return part.from < part.to ? chain_credit_waits(err, chain, part) : 0;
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
	return chain_credit_running(err, chain, turn->link, path,
				    (struct weight){ 0, min_u64(event->period, part.to - part.from),
						     1, event->period });
}

int chain_follow_goroutine(struct error *err, struct wait_chain *chain, struct chain_turn turn)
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

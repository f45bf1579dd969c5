#include "pt-export/waits/goroutine_waits.h"

#include "pt-export/timeline/goroutines.h"
#include "pt-export/waits/thread_waits.h"

/* The kernel takes a stack this long before its context switch, at most. */
#define SAME_SWITCH_NS 100000
/* The rest of a park after a release is credited to that release if it is under 1/N of the park. */
#define LEFTOVER_DIVISOR 8
/* One thread's modelled clock may lead another's by this much, so a release may follow its effect.
 */
#define MODELLED_LEAD_NS 25000

static const struct waker nobody = { 0, UNKNOWN_ID, UNKNOWN_ID, .track = NO_TRACK };

/* ---- Who ended a wait */

/* Go's poller watches pipes and terminals too. */
static bool is_on_socket(const struct wait_index *index, uint32_t stack)
{
	const struct label_stacks *stacks = &index->timeline->stacks;
	struct label_stack frames = label_stacks_get(stacks, stack);

	for (size_t i = 0; i < frames.count; i++) {
		if (starts_with(labels_name(stacks->labels, frames.labels[i]), "net."))
			return true;
	}
	return false;
}

/* Whoever made the descriptor ready woke the poller, if the poller was asleep. Go's own threads
 * also wake the poller to set timers, so a Go thread counts only if it ran a goroutine then. */
static struct waker find_poller_waker(const struct wait_index *index,
				      const struct goroutine_event *release, uint32_t stack,
				      uint32_t *track)
{
	const struct wait *poll = wait_before_release(index, release);
	struct waker waker = nobody;

	if (poll && poll->path.kind.own == TIME_POLL && poll->waker.cause == WAIT_THREAD) {
		waker = poll->waker;
		waker_find_goroutine(index, poll->woken, &waker, track);
		if (waker.track == NO_TRACK ||
		    !index->timeline->tracks.items[waker.track].runs_goroutines)
			return waker;
	}
	waker = nobody;
	waker.cause = is_on_socket(index, stack) ? WAIT_NETWORK : 0;
	return waker;
}

/* `release` is that of the try that the turn is in, or NULL. */
static int credit_release(struct error *err, struct wait_chain *chain, struct chain_turn turn,
			  struct waiting_path path, struct goroutine_history history,
			  const struct goroutine_event *release)
{
	const struct goroutine_event *last = release;
	struct link_key key = { turn.link, LINK_WAIT, path.kind.own, .path = path.path };
	struct waker waker = nobody;
	uint32_t link;

	if (release && path.kind.own != TIME_SLEEP)
		last = goroutine_last_try(history, release, turn.from, turn.limit);
	if (last && last->cause == WAIT_NETWORK) {
		waker = find_poller_waker(chain->index, last, goroutine_parked_stack(history, last),
					  &turn.track);
	} else if (last) {
		waker.cause = last->cause;
		waker.goroutine = last->releaser;
		waker.pid = last->releaser ? chain->index->timeline->tracks.items[last->track].pid
					   : UNKNOWN_ID;
	}
	/* Only a timer ends time.Sleep. */
	if (!waker.cause && path.kind.own == TIME_SLEEP) {
		waker.cause = WAIT_TIMER;
		waker.is_inferred = true;
	}
	turn.limit = last ? min_u64(last->time, turn.limit) : turn.to;
	if (chain_credit_blocked(err, chain, turn, key, waker, &link) < 0)
		return -1;
	if (link) {
		chain->links.items[link].is_sampled = chain->links.items[link].has_ended = true;
		chain->links.items[link].is_retried |= last && last != release;
	}
	return 0;
}

/* ---- The call's own parks */

/* What a fiber's thread ran meanwhile may be why the fiber stayed parked. That does not hold for a
 * goroutine, which can resume on any thread. */
static int add_fiber_park(struct error *err, struct wait_chain *chain, const struct call_park *park,
			  struct waiting_path path)
{
	struct chain_turn turn = { park->from, park->to, park->to, .track = park->track };
	struct link_key key = { 0, LINK_WAIT, path.kind.own, .path = path.path };
	struct waker host = waker_of_track(chain->index->timeline, park->track, park->from);
	uint32_t link;

	if (chain_credit(err, chain, key, turn, &link) < 0)
		return -1;
	if (link)
		chain->links.items[link].is_sampled |= park->is_sampled;
	return chain_credit(err, chain, (struct link_key){ link, LINK_HOST, .waker = host }, turn,
			    &link);
}

/* The time for which a thread that the goroutine needed lacked a CPU. */
static int add_delay(struct error *err, struct wait_chain *chain, struct park_delay delay,
		     struct waiting_path path)
{
	struct link_key key = { 0, LINK_WAIT, TIME_PREEMPTED, .path = path.path };
	uint32_t link;

	for (const struct wait *wait =
		     wait_index_first_after(chain->index, delay.track, delay.from);
	     wait && wait->start < delay.to; wait = wait_index_next(chain->index, wait)) {
		struct chain_turn turn = { max_u64(wait->woken, delay.from),
					   .to = min_u64(wait->end, delay.to) };

		if (chain_credit(err, chain, key, turn, &link) < 0 ||
		    (link &&
		     chain_credit_preempters(err, chain, link, wait, turn.from, turn.to) < 0))
			return -1;
		if (link)
			chain->links.items[link].has_ended = true;
	}
	return 0;
}

/* Samples merge several waits at one place into one park, and may date its start in the previous
 * wait. */
int wait_chain_add_park(struct error *err, struct wait_chain *chain, const struct call_park *park,
			struct waiting_path path)
{
	const struct timeline *timeline = chain->index->timeline;
	uint64_t lead = wait_recording(chain->index, park->track)->flags & SOURCE_MODELLED_TIME
				? MODELLED_LEAD_NS
				: 0;
	struct chain_turn turn = { park->from, .limit = park->limit + lead, .track = park->track };

	if (!park->goroutine && !timeline->tracks.items[park->track].runs_goroutines)
		return add_fiber_park(err, chain, park, path);
	if (path.kind.own == TIME_STOPPED) {
		turn.to = park->to;
		return credit_release(err, chain, turn, path, (struct goroutine_history){ 0 },
				      NULL);
	}

	struct park_delay delay = park_find_delay(chain->index, park, path.kind.own);

	if (2 * delay.time > park->to - park->from)
		return add_delay(err, chain, delay, path);
	for (; turn.from < park->to; turn.from = turn.to) {
		struct goroutine_history history =
			goroutine_history(timeline, park->track, park->goroutine, turn.from);
		const struct goroutine_event *release = goroutine_find_release(
			history, turn.from, park->is_sampled ? turn.limit : park->to + lead);

		turn.to = release && release->time + (park->to - park->from) / LEFTOVER_DIVISOR <
						  park->to
				  ? release->time
				  : park->to;
		if (credit_release(err, chain, turn, path, history, release) < 0)
			return -1;
	}
	return 0;
}

/* ---- What a releaser did meanwhile */

static int path_of_event(struct error *err, struct wait_chain *chain,
			 struct goroutine_history history, const struct goroutine_event *event,
			 struct waiting_path *ret)
{
	bool is_release = event->state == GOROUTINE_RELEASED;

	return waiting_path_of_stack(err, &chain->index->paths, &chain->index->timeline->stacks,
				     is_release ? goroutine_parked_stack(history, event)
						: event->stack,
				     is_release, ret);
}

/* As chain_pass_queue does for a thread. Go programs seldom wrap their locks, so one frame of their
 * own tells the queue. */
static int pass_queue(struct error *err, struct wait_chain *chain, struct chain_turn *turn,
		      struct goroutine_history history)
{
	const struct goroutine_event *last = NULL;
	struct waiting_path path, queue = { .path = turn->queue };
	struct chain_turn before = *turn;

	if (turn->queue == GIL_QUEUE)
		return 0;
	for (const struct goroutine_event *event = history.first;
	     event != history.end && event->time <= turn->limit; event++) {
		if (event->state != GOROUTINE_RELEASED || event->time <= turn->from)
			continue;
		if (path_of_event(err, chain, history, event, &path) < 0)
			return -1;
		if ((path.kind.own != TIME_LOCK && path.kind.own != TIME_CHANNEL) ||
		    !waiting_paths_end_alike(&chain->index->paths, path.path, turn->queue, 1))
			continue;
		last = event;
		queue.kind = path.kind;
	}
	if (!last)
		return 0;
	before.to = turn->from = min_u64(last->time, turn->to);
	return credit_release(err, chain, before, queue, history, last);
}

struct follower {
	struct wait_chain *chain;
	struct goroutine_history history;
	/* The rest of the turn: the time since the goroutine was last seen. */
	struct chain_turn turn;
	uint64_t unclaimed; /* earlier time that went to no wait and no sample */
};

static int follow_blocking(struct error *err, struct follower *follower,
			   const struct goroutine_event *event)
{
	const struct wait *wait =
		wait_index_first_after(follower->chain->index, event->track, event->time);
	struct chain_turn part = follower->turn;

	if (!wait || wait->start > event->time + SAME_SWITCH_NS)
		return 0;
	part.track = event->track;
	part.from = max_u64(part.from, wait->start);
	part.to = min_u64(part.to, wait->end);
	if (part.from >= part.to)
		return 0;
	follower->unclaimed += part.from - follower->turn.from;
	follower->turn.from = part.to;
	return chain_credit_waits(err, follower->chain, part);
}

static int follow_event(struct error *err, struct follower *follower,
			const struct goroutine_event *event)
{
	struct wait_chain *chain = follower->chain;
	struct chain_turn part = follower->turn;
	struct waiting_path path;

	if (event->state == GOROUTINE_BLOCKED)
		return follow_blocking(err, follower, event);
	if (event->time <= part.from || event->state == GOROUTINE_PARKED)
		return 0;
	if (path_of_event(err, chain, follower->history, event, &path) < 0)
		return -1;
	if (event->state == GOROUTINE_RELEASING) {
		chain->links.items[part.link].release_path = path.path;
		return 0;
	}
	part.to = follower->turn.from = min_u64(event->time, part.to);
	if (event->state == GOROUTINE_RELEASED)
		return credit_release(err, chain, part, path, follower->history, event);
	follower->unclaimed += part.to - part.from;

	uint64_t running = min_u64(event->period, follower->unclaimed);

	follower->unclaimed -= running;
	/* A sample after the turn is counted in the turn of the next try. */
	return chain_credit_running(err, chain, part.link, path,
				    event->time > part.to
					    ? (struct weight){ .running = running }
					    : (struct weight){ 0, running, 1, event->period });
}

/* A goroutine's wait is known only by its release, which may come after the turn if the turn is one
 * try of several. So events are read up to the turn's limit. */
int chain_follow_goroutine(struct error *err, struct wait_chain *chain, struct chain_turn turn)
{
	struct goroutine_history history =
		goroutine_history(chain->index->timeline, turn.track,
				  chain->links.items[turn.link].key.waker.goroutine, turn.from);
	struct follower follower = { chain, history, .turn = turn };

	if (pass_queue(err, chain, &follower.turn, history) < 0)
		return -1;
	for (const struct goroutine_event *event = history.first;
	     event != history.end && event->time <= max_u64(turn.to, turn.limit) &&
	     follower.turn.from < turn.to;
	     event++) {
		if (follow_event(err, &follower, event) < 0)
			return -1;
	}
	return 0;
}

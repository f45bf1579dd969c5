#include "pt-export/waits/wait_chain.h"

#include "pt-export/waits/sweep.h"
#include "pt-export/waits/thread_waits.h"

#define MOST_LEVELS 256

int wait_chain_add_waits(struct error *err, struct wait_chain *chain, uint32_t track, uint64_t from,
			 uint64_t to, uint64_t limit)
{
	return chain_credit_waits(err, chain,
				  (struct chain_turn){ from, to, limit, .track = track });
}

static int compare_turns(const void *left, const void *right)
{
	const struct chain_turn *a = left, *b = right;

	return compare_u64(a->track, b->track) ?: compare_u64(a->from, b->from);
}

static int follow_level(struct error *err, struct wait_chain *chain, struct replay_window *window)
{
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
		if (key.kind == LINK_WAKER &&
		    waker_hides_goroutine(chain->index->timeline, &key.waker))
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
		if (sweep_turns(err, chain, window, &level.items[first], end - first) < 0)
			return -1;
	}
	return 0;
}

int wait_chain_follow(struct error *err, struct wait_chain *chain)
{
	AUTO(replay_window_free) struct replay_window window = { 0 };

	for (int level = 0; level < MOST_LEVELS && chain->pending.count; level++) {
		if (follow_level(err, chain, &window) < 0)
			return -1;
	}
	return chain_settle(err, chain);
}

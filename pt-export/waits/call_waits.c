#include "pt-export/waits/call_waits.h"

/* Every goroutine parks in the same few frames of Go's runtime. The first of them says why. */
static uint32_t without_scheduler(const struct waiting_paths *paths, uint32_t path)
{
	const struct call_path *all = paths->tree.by_id.items;

	while (path && all[path].parent &&
	       starts_with(labels_text(paths->labels, all[path].name), "runtime.") &&
	       starts_with(labels_text(paths->labels, all[all[path].parent].name), "runtime."))
		path = all[path].parent;
	return path;
}

static int add_park(struct error *err, struct wait_chain *chain, struct replay *replay,
		    uint32_t host)
{
	struct waiting_paths *paths = &chain->index->paths;
	struct waiting_path path;

	if (waiting_path_of(err, paths, replay, replay->top, &path) < 0)
		return -1;
	return wait_chain_add_park(err, chain, without_scheduler(paths, path.path), host,
				   replay->call->start, replay->time,
				   replay->call->flags & CALL_SAMPLED);
}

static int add_across_parks(struct error *err, struct wait_chain *chain, struct timeline *timeline,
			    uint64_t number)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	uint32_t entered_on = 0;
	int step;

	if (replay_init(err, &replay, timeline) < 0)
		return -1;
	while ((step = replay_next(err, &replay)) > 0) {
		if (step == REPLAY_ENTER)
			entered_on = replay.running_on;
		if (step != REPLAY_LEAVE || replay.call->number < number)
			continue;
		uint32_t kind = labels_get(timeline->labels, replay.call->label)->kind;

		if (replay.call->number == number)
			return 0;
		if ((kind == LABEL_PARKED && add_park(err, chain, &replay, entered_on) < 0) ||
		    (kind == LABEL_OFF_CPU &&
		     wait_chain_add_waits(err, chain, entered_on, replay.call->start, replay.time) <
			     0))
			return -1;
	}
	return step;
}

int call_waits_add(struct error *err, struct wait_chain *chain, struct timeline *timeline,
		   uint32_t track, uint64_t number, uint64_t start, uint64_t end)
{
	if (timeline->switches.count > 1)
		return add_across_parks(err, chain, timeline, number);
	return wait_chain_add_waits(err, chain, track, start, end);
}

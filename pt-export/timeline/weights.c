#include "pt-export/timeline/weights.h"

#include <math.h>

#include "common/util/sort.h"

void weigher_free(struct weigher *weigher)
{
	array_free(&weigher->open);
}

int running_time_add(struct error *err, struct timeline *timeline, uint32_t track, uint64_t from,
		     uint64_t to)
{
	typeof(timeline->running) *all = &timeline_unfiltered(timeline)->running;
	struct track *own = &timeline->tracks.items[track];
	struct running_time *last = own->running_count ? &ARRAY_LAST(all) : NULL;

	if (from >= to)
		return 0;
	if (last && last->end == from) {
		last->end = to;
		return 0;
	}
	if (!own->running_count++)
		own->first_running = all->count;
	return ARRAY_PUSH(err, all,
			  (struct running_time){
				  from, to, last ? last->before + last->end - last->start : 0 });
}

static uint64_t running_time_until(const struct timeline *timeline, const struct track *track,
				   uint64_t time)
{
	const struct running_time *own =
		&(timeline->unfiltered ?: timeline)->running.items[track->first_running];
	size_t count = count_up_to(own, track->running_count, sizeof(*own), time);

	if (!count--)
		return 0;
	return own[count].before + min_u64(time, own[count].end) - own[count].start;
}

uint64_t running_time_between(const struct timeline *timeline, uint32_t track, uint64_t from,
			      uint64_t to)
{
	const struct track *own = &timeline->tracks.items[track];

	if (!own->running_count || from >= to)
		return 0;
	return running_time_until(timeline, own, to) - running_time_until(timeline, own, from);
}

/* Chance seldom gives n samples to a time of more than n + 3 sqrt(n) + 2 periods. */
uint64_t weight_sampled_time(struct weight weight)
{
	double n = (double)weight.samples;

	if (!weight.samples)
		return 0;

	double most = (double)weight.periods * (n + 3 * sqrt(n) + 2) / n;

	return most < (double)weight.running ? (uint64_t)most : weight.running;
}

int weigher_follow_samples(struct error *err, struct weigher *weigher, const struct replay *replay,
			   int step)
{
	if (step != REPLAY_ENTER && step != REPLAY_LEAVE && step != REPLAY_MARK)
		return 0;

	const struct call *call = replay_call_before(replay, step);
	size_t depth = (size_t)(call - replay->stack.items);

	if (ARRAY_EXTEND(err, &weigher->open, depth + 1) < 0)
		return -1;
	if (step == REPLAY_ENTER)
		weigher->open.items[depth] = (struct weight){ 0 };
	if (depth && !label_is_wait(labels_get(replay->timeline->labels, call->label)))
		weigher->open.items[depth - 1].running += running_time_between(
			replay->timeline, weigher->running_on, weigher->time, replay->time);
	if (depth && step == REPLAY_MARK && replay_sample_period(replay)) {
		weigher->open.items[depth - 1].samples++;
		weigher->open.items[depth - 1].periods += replay_sample_period(replay);
	}
	weigher->time = replay->time;
	weigher->running_on = replay->running_on;
	return 0;
}

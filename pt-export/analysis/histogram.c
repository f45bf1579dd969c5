#include "pt-export/analysis/histogram.h"

#include "pt-export/timeline/name_set.h"
#include "pt-export/timeline/namesakes.h"
#include "pt-export/timeline/replay.h"

#define FINEST_SPLIT 4

/* Each power of two is split into 2^split bins. */
static struct histogram_bin bin_around(const struct distribution *durations, uint64_t duration,
				       unsigned split)
{
	uint64_t width = max_u64((UINT64_C(1) << (63 - __builtin_clzll(duration | 1))) >> split, 1);
	struct histogram_bin bin = { .from = duration - duration % width };

	bin.to = bin.from + width;
	bin.count = distribution_count_below(durations, bin.to) -
		    distribution_count_below(durations, bin.from);
	return bin;
}

int histogram_build(struct error *err, histogram *bins, const struct distribution *durations,
		    unsigned most_bins)
{
	unsigned octaves =
		1 + __builtin_clzll(durations->min | 1) - __builtin_clzll(durations->max | 1);
	unsigned split = 0;

	while (split < FINEST_SPLIT && octaves << (split + 1) <= most_bins)
		split++;
	for (uint64_t from = durations->min; from <= durations->max; from = ARRAY_LAST(bins).to)
		if (ARRAY_PUSH(err, bins, bin_around(durations, from, split)) < 0)
			return -1;
	return 0;
}

void call_durations_free(struct call_durations *durations)
{
	distribution_free(&durations->calls);
	distribution_free(&durations->cut);
	distribution_free(&durations->stretches);
	latency_free(&durations->latency);
}

int call_durations_gather(struct error *err, struct call_durations *durations,
			  struct timeline *timeline, const char *function)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	AUTO(array_free) name_set names = { 0 };
	uint32_t previous = 0;
	int step;

	if (name_set_require(err, &names, timeline->labels, function) < 0 ||
	    latency_find(err, &durations->latency, timeline, &names) < 0 ||
	    replay_init(err, &replay, timeline) < 0)
		return -1;
	while ((step = replay_next(err, &replay)) > 0) {
		if (step != REPLAY_LEAVE || !name_set_has(&names, replay.call->name))
			continue;
		durations->mixes_namesakes |=
			previous != replay.call->name &&
			namesakes_first(timeline->labels, previous) ==
				namesakes_first(timeline->labels, replay.call->name);
		previous = replay.call->name;

		struct distribution *kind = !is_one_call(replay.call->flags) ? &durations->stretches
					    : replay.call->flags & CALL_CUT  ? &durations->cut
									     : &durations->calls;

		if (distribution_add(err, kind, replay.call->duration) < 0)
			return -1;
	}
	if (step == REPLAY_DONE && !durations->calls.count && !durations->cut.count &&
	    !durations->stretches.count)
		return error_set(err, "the filters leave no call of '%s'", function);
	return step;
}

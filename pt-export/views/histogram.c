#include "pt-export/formats/histogram.h"

#include <inttypes.h>

#include "common/util/units.h"
#include "pt-export/timeline/name_set.h"
#include "pt-export/timeline/replay.h"
#include "pt-export/views/view.h"

#define BAR_WIDTH 40
#define HISTOGRAM_ROWS 24
#define FINEST_SPLIT 4

struct bucket {
	uint64_t from, to, count;
	unsigned split; /* there are 2^split buckets for each power of two */
};

static struct bucket bucket_around(const struct distribution *durations, uint64_t duration,
				   unsigned split)
{
	uint64_t width = max_u64((UINT64_C(1) << (63 - __builtin_clzll(duration | 1))) >> split, 1);
	struct bucket bucket = { .from = duration - duration % width, .split = split };

	bucket.to = bucket.from + width;
	bucket.count = distribution_count_below(durations, bucket.to) -
		       distribution_count_below(durations, bucket.from);
	return bucket;
}

static struct bucket next_bucket(const struct distribution *durations, struct bucket bucket)
{
	return bucket_around(durations, bucket.to, bucket.split);
}

static struct bucket first_bucket(const struct distribution *durations, unsigned rows)
{
	unsigned octaves =
		1 + __builtin_clzll(durations->min | 1) - __builtin_clzll(durations->max | 1);
	unsigned split = 0;

	while (split < FINEST_SPLIT && octaves << (split + 1) <= rows)
		split++;
	return bucket_around(durations, durations->min, split);
}

void histogram_draw(struct output *out, const struct distribution *durations, unsigned rows)
{
	static const char bar[BAR_WIDTH + 1] = "########################################";
	struct bucket first = first_bucket(durations, rows);
	uint64_t tallest = 1;
	bool was_empty = false;

	for (struct bucket at = first; at.from <= durations->max; at = next_bucket(durations, at))
		tallest = max_u64(tallest, at.count);
	for (struct bucket at = first; at.from <= durations->max; at = next_bucket(durations, at)) {
		if (at.count)
			output_printf(out, "  %9s .. %-9s %9" PRIu64 "  %.*s\n",
				      format_duration(at.from).text, format_duration(at.to).text,
				      at.count,
				      (int)((at.count * BAR_WIDTH + tallest - 1) / tallest), bar);
		else if (!was_empty)
			output_printf(out, "  %12s\n", ":");
		was_empty = !at.count;
	}
}

static int gather(struct error *err, const struct view_request *request, struct distribution *durations)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	AUTO(array_free) name_set names = { 0 };
	int step;

	if (name_set_require(err, &names, request->timeline->labels, request->function) < 0 ||
	    replay_init(err, &replay, request->timeline) < 0)
		return -1;
	while ((step = replay_next(err, &replay)) > 0)
		if (step == REPLAY_LEAVE && name_set_has(&names, replay.call->name) &&
		    distribution_add(err, durations, replay.call->duration) < 0)
			return -1;
	return step;
}

int write_histogram(struct error *err, const struct view_request *request)
{
	AUTO(distribution_free) struct distribution durations = { 0 };

	if (gather(err, request, &durations) < 0)
		return -1;
	if (!durations.count)
		return error_set(err, "the filters leave no call of '%s'", request->function);
	if (request->out->is_terminal) {
		output_escaped(request->out, request->function);
		output_printf(request->out, ": %" PRIu64 " calls, min %s, p50 %s, p99 %s, max %s\n",
			      durations.count, format_duration(durations.min).text,
			      format_duration(distribution_percentile(&durations, 50)).text,
			      format_duration(distribution_percentile(&durations, 99)).text,
			      format_duration(durations.max).text);
		histogram_draw(request->out, &durations, HISTOGRAM_ROWS);
		return 0;
	}
	output_text(request->out, "from_ns\tto_ns\tcalls\n");
	for (struct bucket at = first_bucket(&durations, HISTOGRAM_ROWS); at.from <= durations.max;
	     at = next_bucket(&durations, at))
		output_printf(request->out, "%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\n", at.from, at.to,
			      at.count);
	return 0;
}

#include "pt-export/verdicts/outliers.h"

/* A path wins the vote if it is the cause of at least 1/N of the calls that pass through it. */
#define VOTE_DIVISOR 4
/* A call keeps its own cause if it has this many samples there, and the elected caller adds
 * none. */
#define SAMPLES_TO_RESIST 8

struct path_samples {
	uint32_t path;
	uint64_t count, periods;
};

struct path_votes {
	uint32_t stops, passes;
};

struct finder {
	struct outliers *result;
	struct slowest_call *slowest;
	struct comparison *comparison;
	const struct path_tree *tree;
	ARRAY(struct path_samples) leaves;
	ARRAY(struct path_votes) by_path;
};

static void finder_free(struct finder *finder)
{
	array_free(&finder->leaves);
	array_free(&finder->by_path);
}

void outliers_free(struct outliers *outliers)
{
	slowest_call_free(&outliers->slowest);
	array_free(&outliers->calls);
	array_free(&outliers->groups);
}

/* ---- Each call by itself */

static int note_samples(struct error *err, struct finder *finder, struct outlier *outlier)
{
	outlier->first_leaf = finder->leaves.count;
	ARRAY_EACH(path, &finder->comparison->slow_paths) {
		const struct tally *sum = &comparison_facts(finder->comparison, *path)->slow.sum;

		if (sum->samples &&
		    ARRAY_PUSH(err, &finder->leaves,
			       (struct path_samples){ *path, sum->samples, sum->periods }) < 0)
			return -1;
	}
	outlier->leaf_count = finder->leaves.count - outlier->first_leaf;
	return 0;
}

static uint64_t threshold_of(struct slowest_call *slowest, const struct function_call *call)
{
	return slowest_call_threshold(
		slowest, slowest->census.timeline->tracks.items[call->track].recording);
}

static bool is_outlier(const struct function_call *call, void *state)
{
	struct slowest_call *slowest = ((struct finder *)state)->slowest;
	bool has_fired = call->hit && (call->hit->duration || call->is_busy) &&
			 !slowest->census.timeline->leaves_out_waits;

	/* A busy span is slow only if the program said so with a hit. */
	return census_counts(&slowest->census, call) && (!call->is_busy || call->hit) &&
	       call->duration >= (has_fired ? slowest_call_least_standing_out(slowest)
					    : threshold_of(slowest, call));
}

static int add_call(struct error *err, const struct function_call *call, void *state)
{
	struct finder *finder = state;
	struct slowest_call *slowest = finder->slowest;
	const struct tallier *tallier = &finder->comparison->tallier;
	struct outlier outlier = { *call, .extra = call->duration -
						   (uint64_t)comparison_facts(finder->comparison,
									      ROOT_PATH)
							   ->total.typical_time };
	struct verdict *verdict = &outlier.verdict;

	if (verdict_reach(err, &slowest->basis, call, threshold_of(slowest, call), verdict) < 0)
		return -1;
	ARRAY_EACH(path, &tallier->touched)
		outlier.preempted += tallier->by_path.items[*path].sum.preempted;
	/* If most of the call's time has no samples, its few samples do not show where the time
	 * went. */
	if (verdict->kind != TIME_UNSAMPLED && note_samples(err, finder, &outlier) < 0)
		return -1;
	if (verdict_is_unknown(verdict) || (verdict->is_sampled && verdict->samples == 1))
		*verdict = (struct verdict){ 0 };
	return ARRAY_PUSH(err, &finder->result->calls, outlier);
}

/* ---- Sampled calls together */

static uint64_t samples_in(const struct finder *finder, const struct outlier *outlier,
			   uint32_t path)
{
	uint64_t count = 0;

	for (size_t i = 0; i < outlier->leaf_count; i++) {
		const struct path_samples *leaf = &finder->leaves.items[outlier->first_leaf + i];

		count += path_tree_leads_through(finder->tree, leaf->path, path) ? leaf->count : 0;
	}
	return count;
}

static bool votes(const struct outlier *outlier)
{
	return outlier->verdict.kind == TIME_COMPUTE && outlier->verdict.is_sampled;
}

static bool may_move_to(const struct finder *finder, const struct outlier *outlier, uint32_t path)
{
	uint64_t own = samples_in(finder, outlier, outlier->verdict.path);

	return path >= outlier->verdict.path || own < SAMPLES_TO_RESIST ||
	       samples_in(finder, outlier, path) > own;
}

static bool is_elected(const struct path_votes *path)
{
	return path->stops && path->stops * VOTE_DIVISOR >= path->passes;
}

/* Moves each call's cause to the outermost elected path between the root and its blamed path. */
static void hold_vote(struct finder *finder)
{
	const struct call_path *paths = finder->tree->by_id.items;
	struct path_votes *by_path = finder->by_path.items;

	ARRAY_EACH(outlier, &finder->result->calls) {
		by_path[outlier->verdict.path].stops += votes(outlier);
		for (uint32_t path = outlier->verdict.blamed; path && votes(outlier);
		     path = paths[path].parent)
			by_path[path].passes++;
	}
	ARRAY_EACH(outlier, &finder->result->calls) {
		uint32_t chosen = outlier->verdict.path;

		for (uint32_t path = outlier->verdict.blamed; path > ROOT_PATH && votes(outlier);
		     path = paths[path].parent)
			if (is_elected(&by_path[path]) && may_move_to(finder, outlier, path))
				chosen = path;
		outlier->verdict.path = chosen;
	}
}

static bool can_be_pooled(const struct outlier *outlier)
{
	return !outlier->verdict.path && outlier->leaf_count;
}

/* Gives the cause to each call that lacks one and has half of its samples there. Returns how many.
 */
static size_t adopt_calls(struct finder *finder, enum time_kind kind, uint32_t cause)
{
	size_t count = 0;

	ARRAY_EACH(outlier, &finder->result->calls) {
		if (!can_be_pooled(outlier) ||
		    2 * samples_in(finder, outlier, cause) < samples_in(finder, outlier, ROOT_PATH))
			continue;
		outlier->verdict =
			(struct verdict){ kind, cause, .is_sampled = true,
					  .stage = verdict_stage(finder->slowest->census.whole,
								 finder->comparison, &outlier->call,
								 cause) };
		count++;
	}
	return count;
}

/* Reaches a verdict on a mean of the calls that lack one, with all their samples. */
static int judge_pool(struct error *err, struct finder *finder, struct verdict *ret)
{
	struct tallier *tallier = &finder->comparison->tallier;
	struct function_call mean = { 0 };
	uint64_t calls = 0;

	tallier_clear(tallier);
	ARRAY_EACH(outlier, &finder->result->calls) {
		if (!can_be_pooled(outlier))
			continue;
		calls++;
		mean.seen += outlier->call.seen - min_u64(outlier->preempted, outlier->call.seen);
		for (size_t i = 0; i < outlier->leaf_count; i++) {
			const struct path_samples *leaf =
				&finder->leaves.items[outlier->first_leaf + i];

			tallier->by_path.items[leaf->path].sum.samples += leaf->count;
			tallier->by_path.items[leaf->path].sum.periods += leaf->periods;
			if (tallier_touch(err, tallier, leaf->path) < 0)
				return -1;
		}
	}
	tallier->running = mean.duration = mean.seen /= max_u64(calls, 1);
	*ret = (struct verdict){ 0 };
	return calls ? verdict_reach(err, &finder->slowest->basis, &mean, 0, ret) : 0;
}

static int explain_together(struct error *err, struct finder *finder)
{
	struct verdict pooled;

	if (ARRAY_EXTEND(err, &finder->by_path, finder->tree->by_id.count) < 0)
		return -1;
	hold_vote(finder);
	for (size_t path = finder->by_path.count; path-- > ROOT_PATH + 1;)
		if (is_elected(&finder->by_path.items[path]))
			adopt_calls(finder, TIME_COMPUTE, path);
	do {
		if (judge_pool(err, finder, &pooled) < 0)
			return -1;
	} while (!verdict_is_unknown(&pooled) && pooled.samples > 1 &&
		 adopt_calls(finder, pooled.kind, pooled.path));
	return 0;
}

int outliers_find(struct error *err, struct outliers *outliers, struct question question)
{
	struct slowest_call *slowest = &outliers->slowest;
	struct tallier *tallier = &slowest->comparison.tallier;
	const struct timeline *timeline = question.timeline;
	uint64_t in_histograms = 0;
	AUTO(finder_free)
	struct finder finder = { outliers, slowest, &slowest->comparison, .tree = &tallier->paths };

	if (slowest_call_prepare(err, slowest, question) < 0 ||
	    census_tally_if(err, &slowest->census, tallier, is_outlier, add_call, &finder) < 0 ||
	    explain_together(err, &finder) < 0)
		return -1;
	for (uint32_t i = 0; slowest->census.latency.basis == LATENCY_OF_HISTOGRAM &&
			     i < timeline->recordings.count;
	     i++)
		in_histograms += latency_count_from(timeline, &timeline->recordings.items[i],
						    slowest_call_threshold(slowest, i));
	outliers->count_of_all = max_u64(outliers->calls.count, in_histograms);
	ARRAY_EACH(outlier, &outliers->calls)
		outlier->samples = samples_in(&finder, outlier, outlier->verdict.path);
	return outliers_form_groups(err, outliers);
}

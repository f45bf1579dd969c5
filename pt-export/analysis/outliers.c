#include "pt-export/analysis/outliers.h"

#include "pt-export/analysis/system_code.h"

/* An outlier is this many times as far above the median as the lower quartile is below it. */
#define FENCE_SPREADS 10
/* A path ends the way for all calls through it if it is the cause of this part of them. */
#define VOTE_DIVISOR 4
/* A call with this many samples, all below a path, shows that the path itself is not its cause. */
#define SAMPLES_TO_RESIST 8
/* Preemption is no cause of its own where the call's other extra time is this part of the whole. */
#define OWN_TIME_DIVISOR 8

struct path_samples {
	uint32_t path;
	uint64_t count;
};

struct outlier {
	struct function_call call;
	uint64_t extra, preempted;
	struct outlier_cause cause;
	uint32_t blamed; /* the path at the end of the heaviest way */
	bool is_sampled;
	size_t first_leaf, leaf_count; /* where its samples fell, in `leaves` */
};

struct path_votes {
	uint32_t label;
	uint32_t stops, passes;
};

struct finder {
	struct outliers *result;
	struct comparison *comparison;
	const struct path_tree *tree;
	waker_finder *find_waker;
	void *waker_state;
	uint64_t fence, typical_time;
	ARRAY(struct outlier) calls;
	ARRAY(struct path_samples) leaves;
	ARRAY(struct path_votes) by_path;
	path_chain way;
	struct intern causes;
};

static void finder_free(struct finder *finder)
{
	array_free(&finder->calls);
	array_free(&finder->leaves);
	array_free(&finder->by_path);
	array_free(&finder->way);
	intern_free(&finder->causes);
}

void outliers_free(struct outliers *outliers)
{
	slowest_call_free(&outliers->slowest);
	array_free(&outliers->groups);
}

/* ---- Each call by itself */

/* The lower half of the calls sets the spread, so that even many slow ones do not hide each other.
 */
static uint64_t find_fence(struct distribution *ordinary)
{
	uint64_t median = distribution_percentile(ordinary, 50);
	uint64_t spread = median - distribution_percentile(ordinary, 25);

	return ordinary->count ? median + max_u64(median, FENCE_SPREADS * spread) : UINT64_MAX;
}

/* Where the user told the recorder what is slow, that holds. */
static bool is_outlier(const struct finder *finder, const struct function_call *call)
{
	const struct census *census = &finder->result->slowest.census;
	const struct timeline *timeline = census->timeline;
	uint64_t slower_than =
		timeline->recordings.items[timeline->tracks.items[call->track].recording]
			.slower_than;

	if (!census_counts(census, call) ||
	    !duration_stands_out(call->duration, finder->typical_time))
		return false;
	if (call->hit && call->hit->duration && !timeline->leaves_out_waits)
		return true;
	return call->duration >=
	       (census->trigger_name && slower_than ? slower_than : finder->fence);
}

static int note_paths(struct error *err, struct finder *finder, struct outlier *outlier)
{
	const struct comparison *comparison = finder->comparison;

	if (ARRAY_EXTEND(err, &finder->by_path, comparison->facts.count) < 0)
		return -1;
	outlier->first_leaf = finder->leaves.count;
	ARRAY_EACH(path, &comparison->slow_paths) {
		const struct path_tally *tally = &comparison_facts(comparison, *path)->slow;

		finder->by_path.items[*path].label = tally->longest.label;
		if (tally->sum.samples &&
		    ARRAY_PUSH(err, &finder->leaves,
			       (struct path_samples){ *path, tally->sum.samples }) < 0)
			return -1;
	}
	outlier->leaf_count = finder->leaves.count - outlier->first_leaf;
	return 0;
}

static int find_cause(struct error *err, struct finder *finder, struct outlier *outlier)
{
	const struct comparison *comparison = finder->comparison;
	const struct label *label = comparison_label(comparison, outlier->blamed);
	struct outlier_cause *cause = &outlier->cause;

	if (blame_find_cause(err, comparison, outlier->blamed, &finder->way, &cause->path) < 0)
		return -1;

	const struct evidence *evidence = &comparison_facts(comparison, cause->path)->total;
	bool is_most = 2 * comparison_extra(comparison, outlier->blamed) > evidence_extra(evidence);

	outlier->is_sampled = evidence_is_sampled(evidence);
	if (is_most && label->flags & CALL_PREEMPTED) {
		*cause = (struct outlier_cause){ .kind = OUTLIER_PREEMPTED };
	} else if (is_most && label_is_wait(label)) {
		cause->kind = OUTLIER_WAITING;
		if (label->kind == LABEL_SHORT_WAITS)
			cause->waker.cause = WAIT_SUMMED;
		if (label->kind == LABEL_OFF_CPU)
			return finder->find_waker(
				err, &comparison_facts(comparison, outlier->blamed)->slow.longest,
				&cause->waker, finder->waker_state);
	} else if ((is_most && label->kind == LABEL_UNSAMPLED) ||
		   (outlier->is_sampled && evidence->slow_samples == 1)) {
		*cause = (struct outlier_cause){ .kind = OUTLIER_UNKNOWN };
		/* Its few samples are not where its time went. */
		if (label->kind == LABEL_UNSAMPLED)
			outlier->leaf_count = 0;
	}
	return 0;
}

/* On a busy machine, a call that runs long is preempted for that reason. So one that would be an
 * outlier without its preemptions is judged without them. */
static void excuse_preemption(struct finder *finder, const struct outlier *outlier)
{
	struct tallier *tallier = &finder->comparison->tallier;
	struct function_call own = outlier->call;

	own.duration -= min_u64(outlier->preempted, own.duration);
	own.hit = NULL;
	if (!is_outlier(finder, &own) ||
	    own.duration - finder->typical_time < outlier->extra / OWN_TIME_DIVISOR)
		return;
	ARRAY_EACH(path, &tallier->touched) {
		struct path_tally *tally = &tallier->by_path.items[*path];

		if (labels_get(tallier->labels, tally->longest.label)->flags & CALL_PREEMPTED)
			tally->sum.self_time = 0;
	}
}

static int add_call(struct error *err, const struct function_call *call, void *state)
{
	struct finder *finder = state;
	struct comparison *comparison = finder->comparison;
	struct outlier outlier = { *call, .extra = call->duration - finder->typical_time };

	if (!is_outlier(finder, call))
		return 0;
	outlier.preempted = comparison->tallier.by_kind[TIME_PREEMPTED].self_time;
	excuse_preemption(finder, &outlier);
	if (comparison_set_slow(err, comparison) < 0 || note_paths(err, finder, &outlier) < 0)
		return -1;
	outlier.blamed = blame_paths(comparison, comparison_extra(comparison, ROOT_PATH));
	if (!outlier.blamed)
		outlier.cause.kind = OUTLIER_UNKNOWN;
	else if (find_cause(err, finder, &outlier) < 0)
		return -1;
	return ARRAY_PUSH(err, &finder->calls, outlier);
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
	return outlier->cause.kind == OUTLIER_RUNNING && outlier->is_sampled;
}

static bool may_move_to(const struct finder *finder, const struct outlier *outlier, uint32_t path)
{
	uint64_t own = samples_in(finder, outlier, outlier->cause.path);

	return path >= outlier->cause.path || own < SAMPLES_TO_RESIST ||
	       samples_in(finder, outlier, path) > own;
}

/* Moves each cause to the outermost path on its way that enough calls chose. */
static void hold_vote(struct finder *finder)
{
	const struct call_path *paths = finder->tree->by_id.items;
	struct path_votes *by_path = finder->by_path.items;

	ARRAY_EACH(outlier, &finder->calls) {
		by_path[outlier->cause.path].stops += votes(outlier);
		for (uint32_t path = outlier->blamed; path && votes(outlier);
		     path = paths[path].parent)
			by_path[path].passes++;
	}
	ARRAY_EACH(outlier, &finder->calls) {
		uint32_t chosen = outlier->cause.path;

		for (uint32_t path = outlier->blamed; path > ROOT_PATH && votes(outlier);
		     path = paths[path].parent)
			if (by_path[path].stops * VOTE_DIVISOR >= by_path[path].passes &&
			    may_move_to(finder, outlier, path))
				chosen = path;
		outlier->cause.path = chosen;
	}
}

/* Gives the cause to each call that lacks one and has half of its samples there. Returns how many.
 */
static size_t adopt_calls(struct finder *finder, uint32_t cause)
{
	size_t count = 0;

	ARRAY_EACH(outlier, &finder->calls) {
		if (outlier->cause.kind != OUTLIER_UNKNOWN || !outlier->leaf_count ||
		    2 * samples_in(finder, outlier, cause) < samples_in(finder, outlier, ROOT_PATH))
			continue;
		outlier->cause = (struct outlier_cause){ .kind = OUTLIER_RUNNING, .path = cause };
		outlier->is_sampled = true;
		count++;
	}
	return count;
}

static int pool_leaf(struct error *err, struct finder *finder, const struct path_samples *leaf)
{
	struct tallier *tallier = &finder->comparison->tallier;

	tallier->by_path.items[leaf->path].sum.samples += leaf->count;
	for (uint32_t path = leaf->path; path && !tallier->by_path.items[path].sum.calls;
	     path = finder->tree->by_id.items[path].parent) {
		tallier->by_path.items[path].sum.calls = 1;
		tallier->by_path.items[path].longest.label = finder->by_path.items[path].label;
		if (ARRAY_PUSH(err, &tallier->touched, path) < 0)
			return -1;
	}
	return 0;
}

/* Makes the slow call of the comparison a mean of those that lack a cause, with all their samples.
 */
static int pool_calls(struct error *err, struct finder *finder)
{
	struct tallier *tallier = &finder->comparison->tallier;
	uint64_t calls = 0, time = 0, samples = 0;

	tallier_clear(tallier);
	ARRAY_EACH(outlier, &finder->calls) {
		if (outlier->cause.kind != OUTLIER_UNKNOWN || !outlier->leaf_count)
			continue;
		calls++;
		time += outlier->call.seen - min_u64(outlier->preempted, outlier->call.seen);
		samples += samples_in(finder, outlier, ROOT_PATH);
		for (size_t i = 0; i < outlier->leaf_count; i++)
			if (pool_leaf(err, finder, &finder->leaves.items[outlier->first_leaf + i]) <
			    0)
				return -1;
	}
	ARRAY_EACH(path, &tallier->touched) {
		struct tally *sum = &tallier->by_path.items[*path].sum;

		sum->self_time = time / max_u64(calls, 1) * sum->samples / max_u64(samples, 1);
		sum->unmeasured = sum->sampled_time = sum->self_time;
	}
	return comparison_set_slow(err, finder->comparison);
}

static int explain_together(struct error *err, struct finder *finder)
{
	struct comparison *comparison = finder->comparison;
	uint32_t cause;

	hold_vote(finder);
	for (size_t path = finder->by_path.count; path-- > ROOT_PATH + 1;)
		if (finder->by_path.items[path].stops &&
		    finder->by_path.items[path].stops * VOTE_DIVISOR >=
			    finder->by_path.items[path].passes)
			adopt_calls(finder, path);
	do {
		if (pool_calls(err, finder) < 0)
			return -1;

		uint32_t blamed = blame_paths(comparison, comparison_extra(comparison, ROOT_PATH));

		if (!blamed)
			return 0;
		if (blame_find_cause(err, comparison, blamed, &finder->way, &cause) < 0)
			return -1;
	} while (comparison_facts(comparison, cause)->total.slow_samples > 1 &&
		 adopt_calls(finder, cause));
	return 0;
}

/* ---- Groups */

static uint32_t own_function(const struct finder *finder, uint32_t path)
{
	const struct labels *labels = finder->comparison->tallier.labels;

	while (path > ROOT_PATH &&
	       is_system_code(labels, labels_get(labels, finder->by_path.items[path].label)))
		path = finder->tree->by_id.items[path].parent;
	return finder->tree->by_id.items[path].name;
}

static int add_to_group(struct error *err, struct finder *finder, const struct outlier *outlier)
{
	struct outliers *result = finder->result;
	uint32_t id;

	if (intern_add(err, &finder->causes, &outlier->cause, sizeof(outlier->cause), &id) < 0 ||
	    ARRAY_EXTEND(err, &result->groups, id) < 0)
		return -1;

	struct outlier_group *group = &result->groups.items[id - 1];

	group->cause = outlier->cause;
	group->name = own_function(finder, outlier->cause.path);
	group->count++;
	group->total_extra += outlier->extra;
	group->preempted += outlier->preempted;
	group->is_sampled |= outlier->is_sampled && outlier->cause.kind == OUTLIER_RUNNING;
	group->samples += samples_in(finder, outlier, outlier->cause.path);
	if (outlier->extra > group->worst_extra) {
		group->worst_extra = outlier->extra;
		group->worst = outlier->call;
	}
	return 0;
}

static int compare_groups(const void *left, const void *right)
{
	const struct outlier_group *a = left, *b = right;

	return a->total_extra != b->total_extra ? compare_u64(b->total_extra, a->total_extra)
						: compare_u64(a->worst.number, b->worst.number);
}

/* The calls that is_outlier would take, if the snapshots held all. */
static uint64_t count_in_histograms(const struct finder *finder, const struct timeline *timeline)
{
	uint64_t count = 0;

	ARRAY_EACH(recording, &timeline->recordings)
		count += latency_count_from(timeline, recording,
					    max_u64(recording->slower_than ?: finder->fence,
						    least_standing_out(finder->typical_time)));
	return count;
}

int outliers_find(struct error *err, struct outliers *outliers, struct timeline *timeline,
		  const char *function, waker_finder *find_waker, void *finder_state)
{
	struct comparison *comparison = &outliers->slowest.comparison;
	struct census *census = &outliers->slowest.census;
	AUTO(finder_free)
	struct finder finder = { outliers, comparison, &comparison->tallier.paths, find_waker,
				 .waker_state = finder_state };

	if (slowest_call_compare(err, &outliers->slowest, timeline, function) < 0)
		return -1;
	finder.fence = find_fence(&census->ordinary);
	finder.typical_time = (uint64_t)comparison_facts(comparison, ROOT_PATH)->total.typical_time;
	if (census_tally(err, census, &comparison->tallier, add_call, &finder) < 0 ||
	    explain_together(err, &finder) < 0)
		return -1;
	ARRAY_EACH(outlier, &finder.calls)
		if (add_to_group(err, &finder, outlier) < 0)
			return -1;
	outliers->count = outliers->count_of_all = finder.calls.count;
	if (census->latency.basis == LATENCY_OF_HISTOGRAM)
		outliers->count_of_all =
			max_u64(outliers->count, count_in_histograms(&finder, timeline));
	ARRAY_SORT(&outliers->groups, compare_groups);
	return 0;
}

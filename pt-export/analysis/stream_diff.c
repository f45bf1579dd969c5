#include "pt-export/analysis/stream_diff.h"

#include "pt-export/timeline/system_code.h"

void stream_diff_free(struct stream_diff *diff)
{
	array_free(&diff->changes);
	comparison_free(&diff->growth);
	comparison_free(&diff->shrinkage);
}

static int tally_stream(struct error *err, struct tallier *tallier, struct timeline *timeline)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	int step;

	tallier_clear(tallier);
	if (replay_init(err, &replay, timeline) < 0 ||
	    tallier_enter_root(err, tallier, replay.top) < 0)
		return -1;
	while ((step = replay_next(err, &replay)) > 0) {
		if (step == REPLAY_TRACK)
			replay.top->note = ROOT_PATH;
		if (tallier_follow(err, tallier, &replay, step) < 0)
			return -1;
	}
	/* A stream is a profile: no measured duration needs to add up. */
	tallier->running = 0;
	ARRAY_EACH(path, &tallier->by_path)
		tallier->running += path->sum.periods;
	return step;
}

/* Growth in one place counts even if shrinkage elsewhere hides it from the total. */
static int64_t size_of_change(const struct comparison *comparison)
{
	int64_t net = llabs(comparison_extra(comparison, ROOT_PATH)), gross = 0;

	ARRAY_EACH(facts, &comparison->facts)
		gross += llabs((int64_t)facts->slow.sum.self_time - facts->typical_self_time);
	return net > gross / 4 ? net : gross / 4;
}

/* Figures include callees, so a path and its ancestor would show the same change twice. */
static bool is_listed(const struct stream_diff *diff, const struct path_tree *paths, uint32_t path)
{
	ARRAY_EACH(change, &diff->changes)
		if (change->paths == paths && (path_tree_leads_through(paths, path, change->path) ||
					       path_tree_leads_through(paths, change->path, path)))
			return true;
	return false;
}

static struct path_change describe_change(const struct stream_diff *diff,
					  const struct comparison *comparison, uint32_t path,
					  uint32_t blamed)
{
	const struct evidence *total = &comparison_facts(comparison, path)->total;
	bool grew = comparison == &diff->growth;

	return (struct path_change){
		.paths = &comparison->tallier.paths,
		.path = path,
		.name = comparison_path(comparison, comparison_function(comparison, path))->name,
		.blamed_name =
			comparison_path(comparison, comparison_function(comparison, blamed))->name,
		.cost = (uint64_t)(grew ? total->slow_time : total->typical_time),
		.other_cost = (uint64_t)(grew ? total->typical_time : total->slow_time),
	};
}

static int list_causes(struct error *err, struct stream_diff *diff, struct comparison *comparison)
{
	AUTO(array_free) path_ranking blamed = { 0 };
	AUTO(array_free) path_chain way = { 0 };
	uint32_t cause;

	blame_paths(comparison, size_of_change(comparison));
	if (blame_rank(err, comparison, &blamed) < 0)
		return -1;
	ARRAY_EACH(path, &blamed) {
		if (blame_find_cause(err, comparison, path->id, &way, &cause) < 0)
			return -1;
		if (cause != ROOT_PATH && !is_listed(diff, &comparison->tallier.paths, cause) &&
		    ARRAY_PUSH(err, &diff->changes,
			       describe_change(diff, comparison, cause, path->id)) < 0)
			return -1;
	}
	return 0;
}

static int compare_streams(struct error *err, struct stream_diff *diff,
			   struct comparison *comparison, struct timeline *slow,
			   struct timeline *typical)
{
	struct tallier *tallier = &comparison->tallier;

	tallier->counts_instructions = diff->counts_instructions;
	if (tallier_init(err, tallier, slow->labels, 0) < 0 ||
	    tally_stream(err, tallier, typical) < 0 ||
	    comparison_add_typical(err, comparison) < 0 || tally_stream(err, tallier, slow) < 0 ||
	    comparison_settle(err, comparison) < 0 ||
	    comparison_set_slow(err, comparison, ALL_TIME) < 0)
		return -1;
	return list_causes(err, diff, comparison);
}

static bool has_counts(const struct timeline *timeline)
{
	ARRAY_EACH(recording, &timeline->recordings)
		if (!(recording->flags & SOURCE_COUNTS))
			return false;
	return timeline->recordings.count;
}

static uint64_t size_of(const struct path_change *change)
{
	return max_u64(change->cost, change->other_cost) -
	       min_u64(change->cost, change->other_cost);
}

static int compare_changes(const void *left, const void *right)
{
	const struct path_change *a = left, *b = right;

	return size_of(a) != size_of(b) ? compare_u64(size_of(b), size_of(a))
					: compare_u64(b->cost, a->cost);
}

int stream_diff_build(struct error *err, struct stream_diff *diff, struct timeline *timeline,
		      struct timeline *other)
{
	diff->counts_instructions = has_counts(timeline) && has_counts(other);
	if (compare_streams(err, diff, &diff->growth, timeline, other) < 0 ||
	    compare_streams(err, diff, &diff->shrinkage, other, timeline) < 0)
		return -1;
	diff->cost = (uint64_t)comparison_facts(&diff->growth, ROOT_PATH)->total.slow_time;
	diff->other_cost = (uint64_t)comparison_facts(&diff->growth, ROOT_PATH)->total.typical_time;
	ARRAY_SORT(&diff->changes, compare_changes);
	return 0;
}

int stream_lacks_start(struct error *err, struct timeline *timeline)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	int step;

	if (replay_init(err, &replay, timeline_unfiltered(timeline)) < 0)
		return -1;
	while ((step = replay_next(err, &replay)) > 0) {
		if (step == REPLAY_LEAVE && replay.snapshot &&
		    (replay.call->flags & (CALL_INFERRED | CALL_UNFINISHED)) == CALL_INFERRED)
			return 1;
	}
	return step;
}

static bool names_system_code(const struct labels *labels, uint32_t name)
{
	ARRAY_EACH(label, &labels->by_id)
		if (label->name == name)
			return is_system_code(labels, label);
	return false;
}

static bool follows_its_calls(const struct function_figures *now,
			      const struct function_figures *before)
{
	if (!figure_is_known(now, FIGURE_CALLS) || !figure_is_known(before, FIGURE_CALLS))
		return false;
	if (!before->values[FIGURE_CALLS] || !before->values[FIGURE_SELF])
		return true;

	double calls = (double)now->values[FIGURE_CALLS] / (double)before->values[FIGURE_CALLS] - 1;
	double self = (double)now->values[FIGURE_SELF] / (double)before->values[FIGURE_SELF] - 1;

	return calls * self >= EXPLAINED_SHARE * self * self;
}

void stream_diff_promote(const struct stream_diff *diff, const function_stats *stats,
			 const function_stats *other, function_ranking *ranking)
{
	struct ranked_function *lines = ranking->items;
	size_t place = 0;

	while (place < ranking->count &&
	       !follows_its_calls(&stats->items[lines[place].name],
				  &other->items[lines[place].name]) &&
	       !names_system_code(diff->growth.tallier.labels, lines[place].name))
		place++;
	ARRAY_EACH(change, &diff->changes)
		for (size_t i = place; i < ranking->count; i++) {
			struct ranked_function line = lines[i];

			if (line.name != change->name)
				continue;
			memmove(lines + place + 1, lines + place, (i - place) * sizeof(*lines));
			lines[place++] = line;
			break;
		}
}

/* A profile's root is path 0, so each path's id there is one less. */
int stream_diff_profile(struct error *err, const struct stream_diff *diff, struct profile *profile,
			path_totals *other_totals)
{
	const struct comparison *comparison = &diff->growth;

	for (uint32_t id = ROOT_PATH; id < comparison->facts.count; id++) {
		const struct path_facts *facts = comparison_facts(comparison, id);
		const struct call_path *path = comparison_path(comparison, id);
		uint32_t added;

		if ((id != ROOT_PATH &&
		     path_tree_add(err, &profile->paths, path->parent - ROOT_PATH, path->name,
				   &added) < 0) ||
		    ARRAY_PUSH(err, &profile->weights, facts->slow.sum.self_time) < 0 ||
		    ARRAY_PUSH(err, other_totals, (uint64_t)facts->total.typical_time) < 0)
			return -1;
	}
	return 0;
}

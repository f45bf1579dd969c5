/* Decides which paths account for a slow call's extra time. */
#include "pt-export/analysis/comparison.h"

/* A path is blamed for at least this fraction of the extra time, or not at all. */
#define BLAME_DIVISOR 10

static void sum_times(struct comparison *comparison)
{
	struct path_facts *facts = comparison->facts.items;

	for (size_t id = comparison->facts.count; --id;) {
		struct path_facts *parent = &facts[comparison->paths.by_id.items[id].parent];

		facts[id].slow_time += (int64_t)facts[id].slow.self_time;
		facts[id].typical_time += comparison_mean(comparison, facts[id].typical.self_time);
		parent->slow_time += facts[id].slow_time;
		parent->typical_time += facts[id].typical_time;
	}
}

/* Extra time rises from the leaves until enough of it has gathered in one path. */
static void assign_blame(struct comparison *comparison)
{
	struct path_facts *facts = comparison->facts.items;
	int64_t threshold = path_extra_time(&facts[COMPARED_ROOT]) / BLAME_DIVISOR;

	for (size_t id = comparison->facts.count; --id;) {
		facts[id].blamed += (int64_t)facts[id].slow.self_time -
				    comparison_mean(comparison, facts[id].typical.self_time);
		if (facts[id].blamed > 0 && threshold >= 0 && facts[id].blamed >= threshold) {
			if (!comparison->cause ||
			    facts[id].blamed > facts[comparison->cause].blamed)
				comparison->cause = id;
			continue;
		}
		facts[comparison->paths.by_id.items[id].parent].blamed += facts[id].blamed;
		facts[id].blamed = 0;
	}
}

/* An outcome that no typical call had beats one that was only more frequent. Of the first sort the
 * earliest counts, and of the second the outermost: a longer loop repeats all that is inside it. */
static bool is_better_branch(const struct comparison *comparison, uint32_t id, uint32_t best_id)
{
	const struct path_facts *branch = &comparison->facts.items[id];
	const struct path_facts *best = &comparison->facts.items[best_id];
	const struct call_path *paths = comparison->paths.by_id.items;

	if (!branch->typical.calls != !best->typical.calls)
		return !branch->typical.calls;
	if (branch->typical.calls && paths[id].parent != paths[best_id].parent)
		return paths[id].parent < paths[best_id].parent;
	return branch->first_seen < best->first_seen;
}

static void find_first_branch(struct comparison *comparison)
{
	const struct path_facts *facts = comparison->facts.items;

	for (size_t id = 1; id < comparison->facts.count; id++) {
		uint32_t parent = comparison->paths.by_id.items[id].parent;

		if (facts[id].is_branch &&
		    facts[id].slow.calls > 2 * facts[id].most_typical_calls &&
		    facts[parent].typical.calls &&
		    path_tree_leads_through(&comparison->paths, comparison->cause, parent) &&
		    (!comparison->first_branch ||
		     is_better_branch(comparison, id, comparison->first_branch)))
			comparison->first_branch = id;
	}
}

void comparison_blame(struct comparison *comparison)
{
	sum_times(comparison);
	assign_blame(comparison);
	find_first_branch(comparison);
}

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked_path *a = left, *b = right;

	return a->extra != b->extra ? (a->extra < b->extra ? 1 : -1) : compare_u64(a->id, b->id);
}

int comparison_rank_blamed(struct error *err, const struct comparison *comparison,
			   path_ranking *ranking)
{
	for (uint32_t id = 1; id < comparison->facts.count; id++) {
		struct ranked_path path = { comparison->facts.items[id].blamed, id };

		if (path.extra && ARRAY_PUSH(err, ranking, path) < 0)
			return -1;
	}
	ARRAY_SORT(ranking, compare_ranked);
	return 0;
}

int comparison_rank_all(struct error *err, const struct comparison *comparison,
			path_ranking *ranking)
{
	for (uint32_t id = 1; id < comparison->facts.count; id++) {
		const struct path_facts *facts = &comparison->facts.items[id];
		struct ranked_path path = { (int64_t)facts->slow.self_time -
						    comparison_mean(comparison,
								    facts->typical.self_time),
					    id };

		if (!facts->is_branch && (facts->slow.calls || facts->typical.calls) &&
		    ARRAY_PUSH(err, ranking, path) < 0)
			return -1;
	}
	ARRAY_SORT(ranking, compare_ranked);
	return 0;
}

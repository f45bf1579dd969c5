#include "pt-export/analysis/comparison.h"

void comparison_free(struct comparison *comparison)
{
	tallier_free(&comparison->tallier);
	array_free(&comparison->facts);
	array_free(&comparison->slow_paths);
}

static int grow_facts(struct error *err, struct comparison *comparison)
{
	const struct tallier *tallier = &comparison->tallier;
	size_t known = comparison->facts.count;

	if (ARRAY_EXTEND(err, &comparison->facts, tallier->by_path.count) < 0)
		return -1;
	for (size_t id = known; id < comparison->facts.count; id++)
		comparison->facts.items[id].is_branch = tallier->by_path.items[id].is_branch;
	return 0;
}

int comparison_add_other(struct error *err, struct comparison *comparison)
{
	if (grow_facts(err, comparison) < 0)
		return -1;
	ARRAY_EACH(path, &comparison->tallier.touched)
		comparison->facts.items[*path].in_other_calls = true;
	return 0;
}

/* A call that no sample hit may lie outside the time that samples cover. All its [unsampled] time
 * is then running time, and the samples of the other calls must tell where that went. */
static void count_unsampled_as_running(struct tallier *tallier)
{
	ARRAY_EACH(path, &tallier->touched) {
		if (tallier->by_path.items[*path].sum.samples)
			return;
	}
	ARRAY_EACH(path, &tallier->touched) {
		struct tally *sum = &tallier->by_path.items[*path].sum;

		if (sum->is_unsampled) {
			tallier->running += sum->self_time;
			sum->self_time = 0;
		}
	}
}

static int add_to_typical(struct error *err, struct comparison *comparison, bool only_samples)
{
	const struct tallier *tallier = &comparison->tallier;

	if (comparison_add_other(err, comparison) < 0)
		return -1;
	ARRAY_EACH(path, &tallier->touched) {
		struct path_facts *facts = &comparison->facts.items[*path];
		struct tally part = tallier->by_path.items[*path].sum;

		if (only_samples)
			part = (struct tally){ .samples = part.samples, .periods = part.periods };
		tally_add(&facts->typical, &part);
		tally_add(&comparison->typical_sum, &part);
		facts->most_typical_calls = max_u64(facts->most_typical_calls, part.calls);
	}
	return 0;
}

int comparison_add_typical(struct error *err, struct comparison *comparison)
{
	count_unsampled_as_running(&comparison->tallier);
	comparison->typical_count++;
	comparison->typical_sum.sampled_time += comparison->tallier.running;
	return add_to_typical(err, comparison, false);
}

int comparison_add_samples(struct error *err, struct comparison *comparison)
{
	return add_to_typical(err, comparison, true);
}

int64_t comparison_mean(const struct comparison *comparison, uint64_t sum)
{
	uint64_t count = comparison->typical_count;

	return count ? (int64_t)((sum + count / 2) / count) : 0;
}

static int share_out_running_time(struct error *err, struct comparison *comparison)
{
	const struct tally *sum = &comparison->typical_sum;
	uint32_t unsampled;

	ARRAY_EACH(facts, &comparison->facts)
		facts->typical.self_time +=
			share_of(sum->sampled_time, facts->typical.periods, sum->periods);
	if (sum->periods || !sum->sampled_time)
		return 0;
	if (tallier_unsampled_path(err, &comparison->tallier, &unsampled) < 0 ||
	    grow_facts(err, comparison) < 0)
		return -1;
	comparison->facts.items[unsampled].typical.self_time += sum->sampled_time;
	return 0;
}

/* The recorder samples only some parks of typical calls. Parked time with no stack lies directly
 * under the root. This divides it among the parks that have stacks, in proportion. */
static void share_out_unplaced_parks(struct comparison *comparison)
{
	struct tally *unplaced = NULL;
	uint64_t placed = 0;

	for (size_t id = ROOT_PATH; id < comparison->facts.count; id++) {
		struct tally *typical = &comparison->facts.items[id].typical;

		if (typical->sampled_parks && comparison_path(comparison, id)->parent == ROOT_PATH)
			unplaced = typical;
		else if (typical->sampled_parks)
			placed += typical->self_time;
	}
	if (!unplaced || !placed)
		return;
	ARRAY_EACH(facts, &comparison->facts) {
		if (facts->typical.sampled_parks && &facts->typical != unplaced)
			facts->typical.self_time +=
				share_of(unplaced->self_time, facts->typical.self_time, placed);
	}
	unplaced->self_time = 0;
}

int comparison_settle(struct error *err, struct comparison *comparison)
{
	if (grow_facts(err, comparison) < 0 || share_out_running_time(err, comparison) < 0)
		return -1;
	share_out_unplaced_parks(comparison);

	struct path_facts *facts = comparison->facts.items;

	for (size_t id = comparison->facts.count; id-- > ROOT_PATH;) {
		struct evidence *total = &facts[id].total;
		struct evidence *outer = &facts[comparison_path(comparison, id)->parent].total;

		int64_t preempted = comparison_mean(comparison, facts[id].typical.preempted);

		facts[id].typical_self_time =
			comparison_mean(comparison, facts[id].typical.self_time);
		comparison->typical_by_kind[comparison->tallier.by_path.items[id].kind.own] +=
			facts[id].typical_self_time - preempted;
		comparison->typical_by_kind[TIME_PREEMPTED] += preempted;
		total->typical_time += facts[id].typical_self_time;
		total->typical_samples += (int64_t)facts[id].typical.samples;
		outer->typical_time += total->typical_time;
		outer->typical_samples += total->typical_samples;
	}
	return 0;
}

static void forget_slow(struct comparison *comparison)
{
	ARRAY_EACH(path, &comparison->slow_paths) {
		struct path_facts *facts = &comparison->facts.items[*path];

		facts->slow = (struct path_tally){ 0 };
		facts->total.slow_time = facts->total.slow_sampled_time =
			facts->total.slow_samples = 0;
		facts->total.slow_sampled_parks = 0;
		facts->claimed = (struct evidence){ 0 };
		facts->blamed = facts->heaviest = facts->is_doubted = 0;
	}
	comparison->slow_paths.count = 0;
	comparison->slow_sum = (struct tally){ 0 };
	memset(comparison->slow_by_kind, 0, sizeof(comparison->slow_by_kind));
}

static void sum_slow_paths(struct comparison *comparison)
{
	for (size_t i = comparison->slow_paths.count; i--;) {
		uint32_t id = comparison->slow_paths.items[i];
		struct path_facts *facts = &comparison->facts.items[id];
		struct evidence *outer =
			&comparison->facts.items[comparison_path(comparison, id)->parent].total;

		facts->total.slow_time += (int64_t)facts->slow.sum.self_time;
		facts->total.slow_sampled_time += (int64_t)facts->slow.sum.sampled_time;
		facts->total.slow_samples += (int64_t)facts->slow.sum.samples;
		facts->total.slow_sampled_parks += (int64_t)facts->slow.sum.sampled_parks;
		if (id == ROOT_PATH)
			continue;
		outer->slow_sampled_parks += facts->total.slow_sampled_parks;
		outer->slow_time += facts->total.slow_time;
		outer->slow_sampled_time += facts->total.slow_sampled_time;
		outer->slow_samples += facts->total.slow_samples;
	}
}

static int compare_ids(const void *a, const void *b)
{
	return compare_u64(*(const uint32_t *)a, *(const uint32_t *)b);
}

int comparison_set_slow(struct error *err, struct comparison *comparison, enum slow_time which)
{
	struct tallier *tallier = &comparison->tallier;

	if (tallier_share_out(err, tallier) < 0 || grow_facts(err, comparison) < 0)
		return -1;
	forget_slow(comparison);
	ARRAY_EACH(path, &tallier->touched) {
		struct path_facts *facts = &comparison->facts.items[*path];

		if (ARRAY_PUSH(err, &comparison->slow_paths, *path) < 0)
			return -1;
		facts->slow = tallier->by_path.items[*path];
		if (which == OWN_TIME) {
			struct tally *sum = &facts->slow.sum;

			sum->self_time -= min_u64(sum->preempted, sum->self_time);
			sum->preempted = 0;
			if (facts->slow.kind.own == TIME_RECORDER)
				*sum = (struct tally){ .calls = sum->calls };
		}
		facts->first_seen = comparison->slow_paths.count;
		tally_add(&comparison->slow_sum, &facts->slow.sum);
		tally_add(&comparison->slow_by_kind[facts->slow.kind.own], &facts->slow.sum);
		comparison->slow_by_kind[facts->slow.kind.own].self_time -=
			facts->slow.sum.preempted;
		comparison->slow_by_kind[TIME_PREEMPTED].self_time += facts->slow.sum.preempted;
	}
	ARRAY_SORT(&comparison->slow_paths, compare_ids);
	sum_slow_paths(comparison);
	comparison->trace_begins = tallier->trace_begins;
	comparison->last_path = tallier->last_path;
	return 0;
}

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked_path *a = left, *b = right;

	return a->extra != b->extra ? (a->extra < b->extra ? 1 : -1) : compare_u64(a->id, b->id);
}

void path_ranking_sort(path_ranking *ranking)
{
	ARRAY_SORT(ranking, compare_ranked);
}

/* Moves the figures of each path to the first that has the same names. */
static int merge_namesakes(struct error *err, struct comparison *comparison)
{
	AUTO(map_free) struct map first_by_names = { 0 };
	AUTO(array_free) path_chain first = { 0 };

	if (ARRAY_EXTEND(err, &first, comparison->facts.count) < 0)
		return -1;
	for (uint32_t id = ROOT_PATH; id < comparison->facts.count; id++) {
		const struct call_path *path = comparison_path(comparison, id);
		uint64_t key = (uint64_t)first.items[path->parent] << 32 | path->name;

		first.items[id] = (uint32_t)map_get(&first_by_names, key) ?: id;
		if (map_put(err, &first_by_names, key, first.items[id]) < 0)
			return -1;
		if (first.items[id] == id)
			continue;

		struct path_facts *facts = &comparison->facts.items[id],
				  *kept = &comparison->facts.items[first.items[id]];

		tally_add(&kept->slow.sum, &facts->slow.sum);
		tally_add(&kept->typical, &facts->typical);
		kept->typical_self_time += facts->typical_self_time;
		*facts = (struct path_facts){ 0 };
	}
	return 0;
}

int comparison_rank(struct error *err, struct comparison *comparison, path_ranking *ranking)
{
	if (merge_namesakes(err, comparison) < 0)
		return -1;
	for (uint32_t id = ROOT_PATH; id < comparison->facts.count; id++) {
		const struct path_facts *facts = &comparison->facts.items[id];
		struct ranked_path path = {
			(int64_t)facts->slow.sum.self_time - facts->typical_self_time, id
		};

		bool is_taken = facts->slow.sum.is_unsampled || facts->typical.is_unsampled
					? facts->slow.sum.self_time || facts->typical_self_time
					: facts->slow.sum.calls || facts->typical.calls ||
						  facts->typical.samples ||
						  facts->typical_self_time;

		if (!facts->is_branch && is_taken && ARRAY_PUSH(err, ranking, path) < 0)
			return -1;
	}
	path_ranking_sort(ranking);
	return 0;
}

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

/* A call that no sample hit may lie outside the time that samples cover. Its running time is then
 * unknown however long it is, and the samples of the other calls must tell where it went. */
static void forget_unsampled(struct tallier *tallier)
{
	struct tally *unsampled = &tallier->by_kind[TIME_UNSAMPLED];

	for (size_t kind = 0; kind < TIME_KIND_COUNT; kind++)
		if (tallier->by_kind[kind].samples || unsampled->unmeasured == unsampled->self_time)
			return;
	unsampled->unmeasured = unsampled->self_time;
	ARRAY_EACH(path, &tallier->touched) {
		struct path_tally *tally = &tallier->by_path.items[*path];

		if (labels_get(tallier->labels, tally->longest.label)->kind == LABEL_UNSAMPLED)
			tally->sum.unmeasured = tally->sum.self_time;
	}
}

static struct tally part_to_add(const struct tally *tally, bool only_samples)
{
	if (!only_samples)
		return *tally;
	return (struct tally){ .samples = tally->samples, .sampled_time = tally->sampled_time };
}

static int add_to_typical(struct error *err, struct comparison *comparison, bool only_samples)
{
	const struct tallier *tallier = &comparison->tallier;

	if (comparison_add_other(err, comparison) < 0)
		return -1;
	ARRAY_EACH(path, &tallier->touched) {
		struct path_facts *facts = &comparison->facts.items[*path];
		struct tally part = part_to_add(&tallier->by_path.items[*path].sum, only_samples);

		tally_add(&facts->typical, &part);
		tally_add(&comparison->typical_sum, &part);
		facts->most_typical_calls = max_u64(facts->most_typical_calls, part.calls);
	}
	for (size_t kind = 0; kind < TIME_KIND_COUNT; kind++) {
		struct tally part = part_to_add(&tallier->by_kind[kind], only_samples);

		tally_add(&comparison->typical_by_kind[kind], &part);
	}
	return 0;
}

int comparison_add_typical(struct error *err, struct comparison *comparison)
{
	forget_unsampled(&comparison->tallier);
	comparison->typical_count++;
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

int64_t comparison_typical_time(const struct comparison *comparison, const struct tally *tally)
{
	const struct tally *sum = &comparison->typical_sum;

	if (!sum->sampled_time)
		return comparison_mean(comparison, tally->self_time);

	uint64_t share =
		(unsigned __int128)sum->unmeasured * tally->sampled_time / sum->sampled_time;

	return comparison_mean(comparison, tally->self_time -
						   min_u64(tally->unmeasured, tally->self_time) +
						   share);
}

/* The recorder has time to sample only some of the goroutines of typical calls as they park. What
 * it missed lies directly under the call, and is shared out as the rest is. */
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
			facts->typical.self_time += (unsigned __int128)unplaced->self_time *
						    facts->typical.self_time / placed;
	}
	unplaced->self_time = 0;
}

void comparison_settle(struct comparison *comparison)
{
	struct path_facts *facts = comparison->facts.items;

	share_out_unplaced_parks(comparison);
	for (size_t id = comparison->facts.count; id-- > ROOT_PATH;) {
		struct evidence *total = &facts[id].total;
		struct evidence *outer = &facts[comparison_path(comparison, id)->parent].total;

		facts[id].typical_self_time =
			comparison_typical_time(comparison, &facts[id].typical);
		total->typical_time += facts[id].typical_self_time;
		total->typical_samples += (int64_t)facts[id].typical.samples;
		outer->typical_time += total->typical_time;
		outer->typical_samples += total->typical_samples;
	}
}

static void forget_slow(struct comparison *comparison)
{
	ARRAY_EACH(path, &comparison->slow_paths) {
		struct path_facts *facts = &comparison->facts.items[*path];

		facts->slow = (struct path_tally){ 0 };
		facts->total.slow_time = facts->total.slow_unmeasured = facts->total.slow_samples =
			0;
		facts->total.slow_sampled_parks = 0;
		facts->claimed = (struct evidence){ 0 };
		facts->blamed = facts->heaviest = facts->is_doubted = 0;
	}
	comparison->slow_paths.count = 0;
	comparison->slow_sum = (struct tally){ 0 };
}

static void sum_slow_paths(struct comparison *comparison)
{
	for (size_t i = comparison->slow_paths.count; i--;) {
		uint32_t id = comparison->slow_paths.items[i];
		struct path_facts *facts = &comparison->facts.items[id];
		struct evidence *outer =
			&comparison->facts.items[comparison_path(comparison, id)->parent].total;

		facts->total.slow_time += (int64_t)facts->slow.sum.self_time;
		facts->total.slow_unmeasured += (int64_t)facts->slow.sum.unmeasured;
		facts->total.slow_samples += (int64_t)facts->slow.sum.samples;
		facts->total.slow_sampled_parks += (int64_t)facts->slow.sum.sampled_parks;
		outer->slow_sampled_parks += facts->total.slow_sampled_parks;
		outer->slow_time += facts->total.slow_time;
		outer->slow_unmeasured += facts->total.slow_unmeasured;
		outer->slow_samples += facts->total.slow_samples;
	}
}

static int compare_ids(const void *a, const void *b)
{
	return compare_u64(*(const uint32_t *)a, *(const uint32_t *)b);
}

int comparison_set_slow(struct error *err, struct comparison *comparison)
{
	const struct tallier *tallier = &comparison->tallier;

	if (grow_facts(err, comparison) < 0)
		return -1;
	forget_slow(comparison);
	ARRAY_EACH(path, &tallier->touched) {
		struct path_facts *facts = &comparison->facts.items[*path];

		if (ARRAY_PUSH(err, &comparison->slow_paths, *path) < 0)
			return -1;
		facts->slow = tallier->by_path.items[*path];
		facts->first_seen = comparison->slow_paths.count;
		tally_add(&comparison->slow_sum, &facts->slow.sum);
	}
	ARRAY_SORT(&comparison->slow_paths, compare_ids);
	sum_slow_paths(comparison);
	memcpy(comparison->slow_by_kind, tallier->by_kind, sizeof(tallier->by_kind));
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

int comparison_rank(struct error *err, const struct comparison *comparison, path_ranking *ranking)
{
	for (uint32_t id = ROOT_PATH; id < comparison->facts.count; id++) {
		const struct path_facts *facts = &comparison->facts.items[id];
		struct ranked_path path = {
			(int64_t)facts->slow.sum.self_time - facts->typical_self_time, id
		};

		if (!facts->is_branch &&
		    (facts->slow.sum.calls || facts->typical.calls || facts->typical.samples) &&
		    ARRAY_PUSH(err, ranking, path) < 0)
			return -1;
	}
	path_ranking_sort(ranking);
	return 0;
}

#include "pt-export/analysis/blame.h"

#include <math.h>

#include "pt-export/timeline/stages.h"
#include "pt-export/timeline/system_code.h"

#define BLAME_DIVISOR 10
/* In a call with this many samples, a single sample is no evidence. */
#define SAMPLES_TO_IGNORE_ONE 4
/* A callee is not the whole cause if its siblings have this fraction (1/N) of the blame. */
#define SPLIT_DIVISOR 5
#define NEARLY_ALL 0.9

/* ---- Blame */

static void evidence_add(struct evidence *sum, const struct evidence *part, int64_t sign)
{
	sum->slow_time += sign * part->slow_time;
	sum->typical_time += sign * part->typical_time;
	sum->slow_sampled_time += sign * part->slow_sampled_time;
	sum->slow_samples += sign * part->slow_samples;
	sum->typical_samples += sign * part->typical_samples;
}

/* How much more of a typical call's running time may have been here than its samples show. Of n
 * samples, k were here; k + 2 sqrt(k) + 3 bounds what chance hides, even where k is 0. */
static double running_doubt(const struct comparison *comparison, const struct evidence *evidence)
{
	double unmeasured =
		(double)comparison_mean(comparison, comparison->typical_sum.sampled_time);
	double n = (double)comparison->typical_sum.samples, k = (double)evidence->typical_samples;

	return n > 0 ? unmeasured * fmin(n - k, 2 * sqrt(k) + 3) / n : unmeasured;
}

int64_t blame_waiting_doubt(const struct comparison *comparison)
{
	int64_t unplaced = comparison->typical_by_kind[TIME_BLOCKED] -
			   (int64_t)comparison->slow_by_kind[TIME_BLOCKED].self_time;

	return unplaced > 0 ? unplaced : 0;
}

/* Whether the path would rarely look so slow if it had only taken its typical time. */
static bool beats_chance(const struct comparison *comparison, uint32_t path,
			 const struct evidence *evidence)
{
	const struct tally *slow = &comparison->slow_sum;
	bool is_wait = label_is_wait(comparison_label(comparison, path));
	double doubt = is_wait ? 0 : running_doubt(comparison, evidence);

	if (!evidence_is_sampled(evidence))
		return path == ROOT_PATH ||
		       (double)evidence_extra(evidence) >
			       1.5 * (doubt + (double)blame_waiting_doubt(comparison));
	if (evidence->slow_samples < 1 + (slow->samples >= SAMPLES_TO_IGNORE_ONE))
		return false;

	/* The samples that it would get are binomial at worst. Allow three standard deviations. */
	double all = (double)slow->samples;
	double expected = ((double)evidence->typical_time + doubt) * all / (double)slow->periods;

	return (double)evidence->slow_samples >
	       expected + 3 * sqrt(expected * fmax(1 - expected / all, 0));
}

static int64_t blame_in_and_below(const struct comparison *comparison, uint32_t path)
{
	return path ? evidence_extra(&comparison_facts(comparison, path)->claimed) : 0;
}

static void weigh_path(struct comparison *comparison, uint32_t path, int64_t threshold)
{
	struct path_facts *facts = &comparison->facts.items[path];
	uint32_t parent = comparison_path(comparison, path)->parent;
	struct path_facts *outer = &comparison->facts.items[parent];
	struct evidence gathered = facts->total;

	evidence_add(&gathered, &facts->claimed, -1);
	if (evidence_extra(&gathered) > 0 && evidence_extra(&gathered) >= threshold) {
		facts->is_doubted = !beats_chance(comparison, path, &gathered);
		if (!facts->is_doubted) {
			facts->blamed = evidence_extra(&gathered);
			facts->claimed = facts->total;
		}
	}
	if (!parent)
		return;
	evidence_add(&outer->claimed, &facts->claimed, 1);
	if (blame_in_and_below(comparison, path) > blame_in_and_below(comparison, outer->heaviest))
		outer->heaviest = path;
}

/* Whether the root is blamed mainly for time that rose from doubted paths. */
static bool root_answers_for_doubts(const struct comparison *comparison)
{
	const struct path_facts *root = comparison_facts(comparison, ROOT_PATH);
	int64_t own = (int64_t)root->slow.sum.self_time - root->typical_self_time;

	ARRAY_EACH(path, &comparison->slow_paths)
		if (comparison_facts(comparison, *path)->is_doubted)
			return 2 * own < root->blamed;
	return false;
}

uint32_t blame_paths(struct comparison *comparison, int64_t whole)
{
	uint32_t path = ROOT_PATH;

	for (size_t i = comparison->slow_paths.count; whole > 0 && i--;)
		weigh_path(comparison, comparison->slow_paths.items[i], whole / BLAME_DIVISOR);
	for (;;) {
		const struct path_facts *facts = comparison_facts(comparison, path);

		if (!facts->heaviest ||
		    facts->blamed > blame_in_and_below(comparison, facts->heaviest))
			break;
		path = facts->heaviest;
	}
	if (path == ROOT_PATH && root_answers_for_doubts(comparison))
		comparison->facts.items[ROOT_PATH].blamed = 0;
	return comparison_facts(comparison, path)->blamed ? path : 0;
}

int blame_rank(struct error *err, const struct comparison *comparison, path_ranking *ranking)
{
	ARRAY_EACH(id, &comparison->slow_paths) {
		struct ranked_path path = { comparison_facts(comparison, *id)->blamed, *id };

		if (path.extra && ARRAY_PUSH(err, ranking, path) < 0)
			return -1;
	}
	path_ranking_sort(ranking);
	return 0;
}

/* ---- The cause */

/* The library that the compared function is in counts as the program. */
bool blame_is_beneath_program(const struct comparison *comparison, uint32_t path)
{
	const struct labels *labels = comparison->tallier.labels;
	const struct label *label = comparison_label(comparison, path);
	const struct label *root = comparison_label(comparison, ROOT_PATH);

	return is_system_code(labels, label) &&
	       (label->kind != LABEL_FUNCTION || label->object != root->object ||
		!is_system_code(labels, root));
}

/* Whether the path is slow because it ran more often than in a typical call, or ran at all, and not
 * because each call took longer. Samples cannot count calls, so they show only "at all". */
static bool is_unusual(const struct comparison *comparison, uint32_t path)
{
	const struct path_facts *facts = comparison_facts(comparison, path);

	if (path == ROOT_PATH)
		return false;
	if (!facts->typical.calls)
		return !facts->total.typical_samples;
	if (facts->total.slow_samples || facts->total.typical_samples)
		return false;

	double more_calls = (double)facts->slow.sum.calls * (double)comparison->typical_count /
				    (double)facts->typical.calls -
			    1;

	return more_calls > 0 && more_calls * (double)facts->total.typical_time >=
					 EXPLAINED_SHARE * (double)evidence_extra(&facts->total);
}

/* Whether one call has most of the path's time. A sampled slice may be many calls, and counts as
 * many if the path also has traced calls. A few small slices beside it do not show a loop. */
static bool is_mostly_one_call(const struct path_facts *facts)
{
	const struct longest_slice *longest = &facts->slow.longest;

	if (longest->is_one_call)
		return 2 * longest->duration >= (uint64_t)facts->total.slow_time;
	return !facts->slow.has_traced_call &&
	       (double)longest->duration >= NEARLY_ALL * (double)facts->total.slow_time;
}

static bool is_stage(const struct comparison *comparison, uint32_t path)
{
	return is_stage_frame(
		labels_text(comparison->tallier.labels, comparison_path(comparison, path)->name));
}

/* Nothing calls such a frame in a loop. It has several slices only because other stacks came
 * between its samples. */
static bool is_base_of_stack(const struct comparison *comparison, uint32_t path)
{
	const struct label *label = comparison_label(comparison, path);

	return label->kind == LABEL_TRUNCATED ||
	       is_start_up_frame(labels_text(comparison->tallier.labels, label->name));
}

/* Whether the path's caller runs it in a loop, and no single call has most of the time. */
static bool is_repeated(const struct comparison *comparison, uint32_t path)
{
	const struct path_facts *facts = comparison_facts(comparison, path);
	uint32_t caller = comparison_path(comparison, path)->parent;

	return facts->slow.sum.calls >= 3 * comparison_facts(comparison, caller)->slow.sum.calls &&
	       !is_stage(comparison, caller) && !is_base_of_stack(comparison, path) &&
	       !is_mostly_one_call(facts);
}

/* Whether much of the blame in the path's caller lies outside the path. */
static bool is_only_a_part(const struct comparison *comparison, uint32_t path)
{
	int64_t whole = blame_in_and_below(comparison, comparison_path(comparison, path)->parent);

	return whole - blame_in_and_below(comparison, path) >= whole / SPLIT_DIVISOR;
}

/* Whether `path` explains more than its callee does. */
static bool is_cause(const struct comparison *comparison, uint32_t path, uint32_t callee)
{
	if (is_unusual(comparison, path))
		return comparison_facts(comparison, path)->typical.calls ||
		       is_repeated(comparison, path) || is_repeated(comparison, callee) ||
		       is_only_a_part(comparison, callee);
	/* A loop that ran longer, and so called what it always calls more often. */
	return path != ROOT_PATH && is_unusual(comparison, callee) &&
	       ((blame_is_beneath_program(comparison, callee) && is_repeated(comparison, callee)) ||
		(is_only_a_part(comparison, callee) &&
		 comparison_facts(comparison, callee)->typical.calls));
}

/* Where the search for the cause begins. A span that is not a call has whole stacks below it, and
 * nobody can act on the runtime that leads from their base to the program's first function. So
 * that is passed over, unless the blame divides in it. */
static size_t find_outermost_candidate(const struct comparison *comparison, const path_chain *way,
				       size_t innermost)
{
	size_t root = way->count - 1, at = root;

	while (at > innermost && (at == root || is_stage(comparison, way->items[at])))
		at--;
	if (!is_base_of_stack(comparison, way->items[at]))
		return root;
	for (; is_base_of_stack(comparison, way->items[at]) ||
	       blame_is_beneath_program(comparison, way->items[at]);
	     at--) {
		if (at == innermost || is_only_a_part(comparison, way->items[at - 1]))
			return root;
	}
	return at;
}

int blame_find_cause(struct error *err, const struct comparison *comparison, uint32_t blamed,
		     path_chain *way, uint32_t *ret)
{
	size_t innermost = 0, at;

	if (path_tree_chain(err, &comparison->tallier.paths, blamed, way) < 0)
		return -1;
	while (innermost + 2 < way->count &&
	       blame_is_beneath_program(comparison, way->items[innermost]) &&
	       blame_is_beneath_program(comparison, way->items[innermost + 1]))
		innermost++;
	for (at = find_outermost_candidate(comparison, way, innermost); at > innermost; at--)
		if (is_cause(comparison, way->items[at], way->items[at - 1]))
			break;
	*ret = way->items[at];
	return 0;
}

uint32_t blame_find_departure(const struct comparison *comparison, uint32_t cause)
{
	while (cause != ROOT_PATH &&
	       is_unusual(comparison, comparison_path(comparison, cause)->parent))
		cause = comparison_path(comparison, cause)->parent;
	return cause;
}

/* ---- The first branch */

/* An outcome that no typical call had beats one that was only more frequent. Among new outcomes the
 * earliest wins. Among more frequent ones the outermost wins, since a longer loop repeats all that
 * is inside it. */
static bool is_better_branch(const struct comparison *comparison, uint32_t id, uint32_t best_id)
{
	const struct path_facts *branch = comparison_facts(comparison, id);
	const struct path_facts *best = comparison_facts(comparison, best_id);
	uint32_t parent = comparison_path(comparison, id)->parent;
	uint32_t best_parent = comparison_path(comparison, best_id)->parent;

	if (!branch->typical.calls != !best->typical.calls)
		return !branch->typical.calls;
	if (branch->typical.calls && parent != best_parent)
		return parent < best_parent;
	return branch->first_seen < best->first_seen;
}

uint32_t blame_first_branch(const struct comparison *comparison, uint32_t blamed)
{
	uint32_t best = 0;

	/* Samples show no branches, so the first may be missing, and any may be typical. */
	if (tally_is_sampled(&comparison->slow_sum) || tally_is_sampled(&comparison->typical_sum))
		return 0;
	ARRAY_EACH(id, &comparison->slow_paths) {
		const struct path_facts *facts = comparison_facts(comparison, *id);
		uint32_t parent = comparison_path(comparison, *id)->parent;

		if (facts->is_branch && facts->slow.sum.calls > 2 * facts->most_typical_calls &&
		    comparison_facts(comparison, parent)->typical.calls &&
		    path_tree_leads_through(&comparison->tallier.paths, blamed, parent) &&
		    (!best || is_better_branch(comparison, *id, best)))
			best = *id;
	}
	return best;
}

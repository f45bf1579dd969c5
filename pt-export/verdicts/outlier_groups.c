#include "pt-export/verdicts/outlier_groups.h"

#include "pt-export/timeline/stages.h"
#include "pt-export/timeline/system_code.h"

static enum stage_kind stage_of(const struct outlier *outlier)
{
	return outlier->verdict.stage ? stage_kind_of(outlier->verdict.stage->kind) : STAGE_SERVED;
}

/* ---- The program's own functions */

/* The name of the innermost function on the path that is the program's own. For a wait, that is a
 * caller of the function that waits. */
static uint32_t own_function(const struct slowest_call *slowest, uint32_t path)
{
	const struct tallier *tallier = &slowest->comparison.tallier;

	for (; path > ROOT_PATH; path = tallier->paths.by_id.items[path].parent) {
		const struct path_tally *tally = &tallier->by_path.items[path];
		const struct label *label = labels_get(tallier->labels, tally->longest.label);

		if (!tally->kind.is_at_place && !tally->kind.is_below_place &&
		    !is_system_code(tallier->labels, label) &&
		    !is_interpreter(tallier->labels, label) &&
		    (tally->kind.own == TIME_SIGNAL || !is_nameless(tallier->labels, label)))
			break;
	}
	return tallier->paths.by_id.items[path].name;
}

/* The same for the place where the holder spent the wait, or 0 if that has none. */
static uint32_t holder_function(const struct slowest_call *slowest, const struct verdict *verdict)
{
	const struct waiting_paths *paths = &slowest->waits.paths;
	const struct labels *labels = paths->classifier.labels;

	if (verdict->culprit.holder.cause != WAIT_THREAD || verdict->culprit.is_at_release)
		return 0;
	for (uint32_t at = verdict->culprit.path; at; at = paths->tree.by_id.items[at].parent) {
		const struct label *label = labels_get(labels, paths->labels.items[at]);

		if (!is_system_code(labels, label) && !is_interpreter(labels, label) &&
		    !is_nameless(labels, label))
			return label->name;
	}
	return 0;
}

/* ---- Calls that met one incident by different ways */

static int compare_starts(const void *left, const void *right)
{
	const struct outlier *a = left, *b = right;

	return compare_u64(a->call.start, b->call.start)
		       ?: compare_u64(a->call.number, b->call.number);
}

/* One thread waits for the collector, and another for the thread that asked for the collection.
 * So calls that wait for a collection together all get the holder of the first. */
static int share_collections(struct error *err, struct outliers *result)
{
	AUTO(map_free) struct map first_by_process = { 0 };

	ARRAY_SORT(&result->calls, compare_starts);
	for (size_t i = 0; i < result->calls.count; i++) {
		struct outlier *each = &result->calls.items[i];
		const struct track *track =
			&result->slowest.census.timeline->tracks.items[each->call.track];
		uint64_t process = (uint64_t)(track->recording + 1) << 32 | track->pid;
		uint64_t first = map_get(&first_by_process, process);

		if (each->verdict.kind != TIME_GC || each->verdict.culprit.kind != TIME_GC)
			continue;
		if (first && outliers_overlap(&result->calls.items[first - 1], each))
			each->verdict.culprit = result->calls.items[first - 1].verdict.culprit;
		else if (map_put(err, &first_by_process, process, i + 1) < 0)
			return -1;
	}
	return 0;
}

static uint64_t stall_key(const struct outlier *outlier, enum time_kind kind, uint32_t function)
{
	return (uint64_t)function << 32 | (uint64_t)kind << 16 | stage_of(outlier);
}

/* Of the requests that pile up behind a stalled thread, some go to an idle thread that it wakes
 * afterwards. They get the verdict of those that the stalled thread took itself. */
static int share_stalls(struct error *err, struct outliers *result)
{
	const struct slowest_call *slowest = &result->slowest;
	AUTO(map_free) struct map direct = { 0 };

	for (size_t i = 0; i < result->calls.count; i++) {
		const struct outlier *each = &result->calls.items[i];
		const struct verdict *verdict = &each->verdict;

		if (stage_is_on_its_way(verdict->stage) &&
		    verdict->culprit.holder.cause != WAIT_THREAD &&
		    map_put(err, &direct,
			    stall_key(each, verdict->kind, own_function(slowest, verdict->path)),
			    i + 1) < 0)
			return -1;
	}
	ARRAY_EACH(each, &result->calls) {
		uint32_t function = holder_function(slowest, &each->verdict);
		uint64_t found =
			map_get(&direct, stall_key(each, each->verdict.culprit.kind, function));
		const struct stage *stage = each->verdict.stage;

		/* A wait for a lock is a part of the cause. */
		if (!function || !found || time_kind_is_lock(each->verdict.kind))
			continue;
		each->verdict = result->calls.items[found - 1].verdict;
		each->verdict.stage = stage;
	}
	return 0;
}

/* ---- Groups */

/* Whether the cause strikes a call wherever the call happens to be. */
static bool is_placeless(const struct verdict *verdict)
{
	return time_kind_is_imposed(verdict->kind) || verdict->kind == TIME_STOPPED;
}

static bool is_one_incident(const struct outlier *a, const struct outlier *b)
{
	const struct culprit *first = &a->verdict.culprit, *second = &b->verdict.culprit;

	if (first->holder.cause != WAIT_THREAD || second->holder.cause != WAIT_THREAD ||
	    stage_of(a) != stage_of(b))
		return false;
	return (first->path && first->path == second->path && a->verdict.kind == b->verdict.kind) ||
	       (first->holder.track == second->holder.track &&
		first->holder.tid == second->holder.tid &&
		first->holder.goroutine == second->holder.goroutine && outliers_overlap(a, b));
}

/* Whether both calls queued behind one piece of work, even if the samples point a frame deeper for
 * one of them. */
static bool stood_together(const struct path_tree *tree, const struct outlier *a,
			   const struct outlier *b)
{
	const struct verdict *first = &a->verdict, *second = &b->verdict;

	return stage_of(a) != STAGE_SERVED && first->kind == second->kind &&
	       outliers_overlap(a, b) && first->path > ROOT_PATH && second->path > ROOT_PATH &&
	       !first->is_wait &&
	       (path_tree_leads_through(tree, first->path, second->path) ||
		path_tree_leads_through(tree, second->path, first->path));
}

static bool waits_for_collection(const struct verdict *verdict)
{
	return verdict->kind == TIME_GC && verdict->is_wait;
}

static bool has_same_cause(const struct path_tree *tree, const struct outlier *a,
			   const struct outlier *b)
{
	const struct verdict *first = &a->verdict, *second = &b->verdict;

	if (is_one_incident(a, b) || stood_together(tree, a, b))
		return true;
	if (first->kind == TIME_UPSTREAM && second->kind == TIME_UPSTREAM)
		return first->object == second->object;
	/* Which function met a collection is chance. */
	if (waits_for_collection(first) && waits_for_collection(second))
		return stage_of(a) == stage_of(b) && first->culprit.path == second->culprit.path;
	if (first->kind != second->kind || is_placeless(first))
		return first->kind == second->kind;
	return first->path == second->path && first->culprit.path == second->culprit.path &&
	       first->culprit.waker.cause == second->culprit.waker.cause &&
	       first->culprit.holder.name == second->culprit.holder.name;
}

static int compare_calls(const void *left, const void *right)
{
	const struct outlier *a = left, *b = right;

	if (a->group != b->group || a->place != b->place)
		return compare_u64(a->group, b->group) ?: compare_u64(a->place, b->place);
	return compare_u64(b->extra, a->extra) ?: compare_u64(a->call.number, b->call.number);
}

/* Each call joins the group of the worst earlier call with the same cause, or else starts a
 * group. */
static int sort_into_groups(struct error *err, struct outliers *result)
{
	AUTO(array_free) ARRAY(size_t) leaders = { 0 };
	AUTO(map_free) struct map places = { 0 };

	ARRAY_SORT(&result->calls, compare_calls);
	for (size_t i = 0; i < result->calls.count; i++) {
		struct outlier *outlier = &result->calls.items[i];
		size_t leader = 0;

		while (leader < leaders.count &&
		       !has_same_cause(&result->slowest.comparison.tallier.paths,
				       &result->calls.items[leaders.items[leader]], outlier))
			leader++;
		if (leader == leaders.count && ARRAY_PUSH(err, &leaders, i) < 0)
			return -1;

		uint64_t key = (uint64_t)leader << 32 |
			       (is_placeless(&outlier->verdict) ? 0 : outlier->verdict.path);

		outlier->group = leader;
		outlier->place = map_get(&places, key) ?: i + 1;
		if (map_put(err, &places, key, outlier->place) < 0)
			return -1;
	}
	ARRAY_SORT(&result->calls, compare_calls);
	return 0;
}

static struct outlier_group sum_group(const struct slowest_call *slowest,
				      const struct outlier *first, size_t count)
{
	const struct path_tree *tree = &slowest->comparison.tallier.paths;
	struct outlier_group group = {
		first, count, .path = is_placeless(&first->verdict) ? 0 : first->verdict.path
	};
	bool has_one_name = true;

	for (const struct outlier *each = first; each < first + count; each++) {
		while (!path_tree_leads_through(tree, each->verdict.path, group.path))
			group.path = tree->by_id.items[group.path].parent;
		has_one_name &= own_function(slowest, each->verdict.path) ==
				own_function(slowest, first->verdict.path);
		group.total_extra += each->extra;
		group.preempted += each->preempted;
		group.is_sampled |= each->verdict.is_sampled && !is_placeless(&each->verdict);
		group.samples += each->samples;
	}
	if (has_one_name && group.path)
		group.path = first->verdict.path;
	group.name = own_function(slowest, group.path);
	/* A thread that only waited for work has none of the program's functions on its stack. */
	if (is_stage_frame(labels_text(slowest->comparison.tallier.labels, group.name)) &&
	    holder_function(slowest, &first->verdict)) {
		group.name = holder_function(slowest, &first->verdict);
		group.is_named_by_holder = true;
	}
	return group;
}

static int compare_groups(const void *left, const void *right)
{
	const struct outlier_group *a = left, *b = right;

	return compare_u64(b->total_extra, a->total_extra)
		       ?: compare_u64(a->calls->call.number, b->calls->call.number);
}

int outliers_form_groups(struct error *err, struct outliers *result)
{
	if (share_collections(err, result) < 0 || share_stalls(err, result) < 0 ||
	    sort_into_groups(err, result) < 0)
		return -1;
	for (size_t first = 0, end = 0; first < result->calls.count; first = end) {
		while (end < result->calls.count &&
		       result->calls.items[end].group == result->calls.items[first].group)
			end++;
		if (ARRAY_PUSH(err, &result->groups,
			       sum_group(&result->slowest, &result->calls.items[first],
					 end - first)) < 0)
			return -1;
	}
	ARRAY_SORT(&result->groups, compare_groups);
	return 0;
}

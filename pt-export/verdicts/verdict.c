#include "pt-export/verdicts/verdict.h"

#include "pt-export/timeline/goroutines.h"
#include "pt-export/timeline/stages.h"
#include "pt-export/timeline/system_code.h"
#include "pt-export/waits/wait_indexing.h"

/* Time on each path and those below it. */
typedef ARRAY(int64_t) path_times;

static bool is_parked(const struct tallier *tallier, const struct tallied_wait *wait)
{
	return labels_get(tallier->labels, wait->label)->kind == LABEL_PARKED;
}

/* The fields that all parks of the call share. A traced call's span has no track, so its goroutine
 * is found by the call's times. */
static struct call_park parks_of(const struct verdict_basis *basis,
				 const struct function_call *call)
{
	const struct timed_span *span = timeline_span_of(basis->timeline, call->track);
	struct call_park park = { .limit = call->end };

	if (span)
		park.goroutine = span->is_goroutine ? span->stack_address : 0;
	else if (basis->waits->timeline->goroutines.count)
		park.goroutine = goroutine_of_call(basis->waits->timeline, call->track,
						   call->end - call->duration, call->end);
	return park;
}

static struct call_park park_at(const struct verdict_basis *basis, struct call_park park,
				const struct tallied_wait *slice)
{
	park.from = slice->start;
	park.to = slice->end;
	park.is_sampled = labels_get(basis->timeline->labels, slice->label)->flags & CALL_SAMPLED;
	park_find_threads(basis->timeline, slice->track, &park);
	return park;
}

static void consult_for_park(const struct verdict_basis *basis, struct call_park park,
			     uint32_t path)
{
	struct tallier *tallier = &basis->comparison->tallier;
	struct path_tally *tally = &tallier->by_path.items[path];
	uint32_t caller = tallier->paths.by_id.items[tallier->paths.by_id.items[path].parent].name;

	if (2 * park_stopped_time(basis->waits, &park) > tally->sum.self_time) {
		tally->kind.own = TIME_STOPPED;
		return;
	}
	if (tally->kind.own == TIME_PARKED &&
	    park_is_yield(basis->waits, &park, labels_text(tallier->labels, caller)))
		tally->kind.own = TIME_YIELD;
	tally->sum.preempted += park_find_delay(basis->waits, &park, tally->kind.own).time;
}

/* Corrects the tallied waits from the wait index, which knows how long each stayed runnable, and
 * has its whole stack whatever the filters hid. */
static int consult_index(struct error *err, const struct verdict_basis *basis,
			 const struct function_call *call)
{
	struct tallier *tallier = &basis->comparison->tallier;
	uint64_t time = 0;

	ARRAY_EACH(slice, &tallier->waits)
		time += slice->end - slice->start;
	if (time <= call->seen / SMALLEST_SHARE)
		return 0;
	if (wait_index_build(err, basis->waits) < 0)
		return -1;

	struct call_park parks = parks_of(basis, call);

	ARRAY_EACH(slice, &tallier->waits) {
		const struct wait *wait = wait_index_first_after(
			basis->waits,
			timeline_thread_at(basis->timeline, slice->track, slice->start),
			slice->start);
		struct path_tally *tally = &tallier->by_path.items[slice->path];

		if (is_parked(tallier, slice))
			consult_for_park(basis, park_at(basis, parks, slice), slice->path);
		if (is_parked(tallier, slice) || !wait || wait->start > slice->start ||
		    wait->flags & CALL_PREEMPTED)
			continue;
		if (tally->kind.own != TIME_UPSTREAM || wait->path.kind.own == TIME_STOPPED)
			tally->kind.own = wait->path.kind.own;
		tally->sum.preempted +=
			slice->end - min_u64(max_u64(wait->woken, slice->start), slice->end);
	}
	return 0;
}

/* ---- Kinds and places */

static enum time_kind kind_at(const struct comparison *comparison, uint32_t path)
{
	enum time_kind kind = comparison_facts(comparison, path)->slow.kind.own;

	return *time_kinds[kind].phrase || kind >= TIME_LOST ? kind : TIME_COMPUTE;
}

static int64_t extra_at(const struct comparison *comparison, uint32_t path)
{
	const struct path_facts *facts = comparison_facts(comparison, path);

	return (int64_t)facts->slow.sum.self_time - facts->typical_self_time;
}

static bool is_under(const struct comparison *comparison, uint32_t path, uint32_t outer)
{
	return path_tree_leads_through(&comparison->tallier.paths, path, outer);
}

static void sum_extra_by_kind(const struct comparison *comparison, uint32_t outer,
			      int64_t by_kind[TIME_KIND_COUNT])
{
	ARRAY_EACH(path, &comparison->slow_paths) {
		if (is_under(comparison, *path, outer))
			by_kind[kind_at(comparison, *path)] += extra_at(comparison, *path);
	}
}

/* The kind that has more than half of the path's extra time, or else TIME_COMPUTE. */
static enum time_kind main_kind(const struct comparison *comparison, uint32_t outer)
{
	int64_t by_kind[TIME_KIND_COUNT] = { 0 };

	sum_extra_by_kind(comparison, outer, by_kind);
	for (enum time_kind kind = 0; kind < TIME_KIND_COUNT; kind++) {
		int64_t doubt = time_kind_is_wait(kind) ? blame_waiting_doubt(comparison) : 0;

		if (by_kind[kind] - doubt > comparison_extra(comparison, outer) / 2)
			return kind;
	}
	return TIME_COMPUTE;
}

uint32_t verdict_trim_path(const struct comparison *comparison, uint32_t path)
{
	while (path != ROOT_PATH && (comparison_facts(comparison, path)->slow.kind.is_below_place ||
				     comparison_label(comparison, path)->kind != LABEL_FUNCTION))
		path = comparison_path(comparison, path)->parent;

	uint32_t end = path;

	for (; blame_is_beneath_program(comparison, path) && path != ROOT_PATH;
	     path = comparison_path(comparison, path)->parent) {
		if (!is_runtime_glue(comparison->tallier.labels,
				     comparison_label(comparison, path)))
			end = path;
	}
	return end;
}

/* How much of a verdict's time is of each sort. */
struct time_parts {
	uint64_t waiting, summed, sampled;
};

static void count_path(const struct comparison *comparison, uint32_t path, uint64_t time,
		       struct verdict *verdict, struct time_parts *parts)
{
	const struct label *label = comparison_label(comparison, path);
	const struct tally *sum = &comparison_facts(comparison, path)->slow.sum;

	verdict->time += time;
	verdict->samples += sum->samples;
	parts->waiting += label_is_wait(label) || verdict->kind == TIME_UPSTREAM ||
					  verdict->kind == TIME_ASIDE
				  ? time
				  : 0;
	parts->summed += label->kind == LABEL_SHORT_WAITS ? time : 0;
	parts->sampled += min_u64(sum->sampled_time, time);
}

/* Sums the verdict's kind below `outer`, and finds the innermost path with two thirds of that. A
 * signal's time is its handler's, wherever it struck. */
static int locate_kind(struct error *err, const struct comparison *comparison, uint32_t outer,
		       struct verdict *verdict)
{
	AUTO(array_free) path_times all_times = { 0 };
	AUTO(array_free) path_chain all_heaviest = { 0 };
	struct time_parts parts = { 0 };

	if (ARRAY_EXTEND(err, &all_times, comparison->facts.count) < 0 ||
	    ARRAY_EXTEND(err, &all_heaviest, comparison->facts.count) < 0)
		return -1;

	int64_t *times = ARRAY_ITEMS(&all_times);
	uint32_t *heaviest = ARRAY_ITEMS(&all_heaviest);

	for (size_t i = comparison->slow_paths.count; i--;) {
		uint32_t path = comparison->slow_paths.items[i];
		uint32_t parent = comparison_path(comparison, path)->parent;
		const struct path_facts *facts = comparison_facts(comparison, path);
		int64_t time = verdict->kind == TIME_PREEMPTED ? (int64_t)facts->slow.sum.preempted
			       : kind_at(comparison, path) == verdict->kind
				       ? extra_at(comparison, path)
				       : 0;

		if (time > 0 && is_under(comparison, path, outer)) {
			times[path] += time;
			count_path(comparison, path, (uint64_t)time, verdict, &parts);
		}
		times[parent] += times[path];
		if (times[path] > (heaviest[parent] ? times[heaviest[parent]] : 0))
			heaviest[parent] = path;
	}
	for (int64_t whole = times[outer]; heaviest[outer]; outer = heaviest[outer]) {
		if (verdict->kind == TIME_SIGNAL && kind_at(comparison, outer) != TIME_SIGNAL)
			whole = times[heaviest[outer]];
		if (times[heaviest[outer]] < whole - whole / 3)
			break;
	}
	verdict->path = verdict_trim_path(comparison, outer);
	verdict->is_wait = 2 * parts.waiting > verdict->time;
	verdict->is_summed = 2 * parts.summed > verdict->time;
	verdict->is_sampled = 2 * parts.sampled > verdict->time && verdict->samples;
	verdict->samples = verdict->is_sampled ? verdict->samples : 0;
	return 0;
}

/* ---- The call's own time */

/* An address tells a person nothing. So go on to a function with a name, if that has most of the
 * time. */
static uint32_t prefer_named(const struct comparison *comparison, uint32_t cause)
{
	for (uint32_t path = cause;
	     path && 2 * comparison_extra(comparison, path) > comparison_extra(comparison, cause);
	     path = comparison_facts(comparison, path)->heaviest) {
		if (!is_nameless(comparison->tallier.labels, comparison_label(comparison, path)))
			return comparison_label(comparison, path)->kind == LABEL_FUNCTION ? path
											  : cause;
	}
	return cause;
}

/* A cause that is spread over several paths, as in a recursion, may be blamed on a path that is
 * smaller than an unrelated one. So move up to the first caller that no unrelated path exceeds. */
static uint32_t widen_to_largest(const struct comparison *comparison, uint32_t cause)
{
	ARRAY_EACH(rival, &comparison->slow_paths) {
		while (comparison_extra(comparison, *rival) > comparison_extra(comparison, cause) &&
		       comparison_label(comparison, *rival)->kind == LABEL_FUNCTION &&
		       !is_under(comparison, cause, *rival) && !is_under(comparison, *rival, cause))
			cause = comparison_path(comparison, cause)->parent;
	}
	return cause;
}

static void find_lesser_wait(const struct comparison *comparison, struct verdict *verdict)
{
	int64_t by_kind[TIME_KIND_COUNT] = { 0 };

	sum_extra_by_kind(comparison, verdict->path, by_kind);
	for (enum time_kind kind = 0; kind < TIME_KIND_COUNT; kind++) {
		if (time_kind_is_wait(kind) && by_kind[kind] > (int64_t)verdict->lesser_time) {
			verdict->lesser_kind = kind;
			verdict->lesser_time = (uint64_t)by_kind[kind];
		}
	}
}

static int find_own_cause(struct error *err, struct comparison *comparison, struct verdict *verdict)
{
	AUTO(array_free) path_chain way = { 0 };
	uint32_t cause = ROOT_PATH;

	verdict->blamed = blame_paths(comparison, comparison_extra(comparison, ROOT_PATH));
	verdict->kind = main_kind(comparison, ROOT_PATH);
	if (!verdict->blamed && verdict->kind != TIME_UNSAMPLED)
		return 0;
	if (!verdict->kind) {
		if (blame_find_cause(err, comparison, verdict->blamed, &way, &cause) < 0)
			return -1;
		cause = prefer_named(comparison,
				     cause ? widen_to_largest(comparison, cause) : cause);
		verdict->kind = main_kind(comparison, cause);
	}
	if (verdict->kind)
		return locate_kind(err, comparison, cause, verdict);

	const struct evidence *evidence = &comparison_facts(comparison, cause)->total;

	verdict->path = cause;
	verdict->time = (uint64_t)evidence_extra(evidence);
	verdict->samples = (uint64_t)evidence->slow_samples;
	verdict->is_sampled = evidence_is_sampled(evidence);
	find_lesser_wait(comparison, verdict);
	return 0;
}

/* Makes the verdict "unknown" if lost and unsampled time together exceed the cause's time. */
static int yield_to_unknown(struct error *err, const struct comparison *comparison,
			    struct verdict *verdict)
{
	int64_t lost = comparison_kind_extra(comparison, TIME_LOST);
	int64_t unsampled = comparison_kind_extra(comparison, TIME_UNSAMPLED);

	if (verdict_is_unknown(verdict) || lost + unsampled <= (int64_t)verdict->time)
		return 0;
	*verdict = (struct verdict){ lost > unsampled ? TIME_LOST : TIME_UNSAMPLED,
				     .blamed = verdict->blamed };
	return locate_kind(err, comparison, ROOT_PATH, verdict);
}

/* A cause that runs for long gets preempted, so those preemptions are part of its cost. */
static void add_preemptions(const struct comparison *comparison, struct verdict *verdict)
{
	const struct tallier *tallier = &comparison->tallier;

	ARRAY_EACH(path, &tallier->touched) {
		if (is_under(comparison, *path, verdict->path))
			verdict->preempted += tallier->by_path.items[*path].sum.preempted;
	}
	verdict->time += verdict->preempted;
}

/* ---- Who it waited for */

static int add_park(struct error *err, const struct verdict_basis *basis, struct call_park parks,
		    const struct tallied_wait *slice, struct wait_chain *chain)
{
	const struct tallier *tallier = &basis->comparison->tallier;
	struct call_park park = park_at(basis, parks, slice);
	struct waiting_path path = { 0 };
	AUTO(array_free) path_chain way = { 0 };

	if (path_tree_chain(err, &tallier->paths, slice->path, &way) < 0)
		return -1;
	for (size_t i = way.count; i--;) {
		if (waiting_path_extend(err, &basis->waits->paths, &path,
					tallier->by_path.items[way.items[i]].longest.label) < 0)
			return -1;
	}
	path.path = waiting_path_trim(&basis->waits->paths, path.path);
	path.kind.own = tallier->by_path.items[slice->path].kind.own;
	return wait_chain_add_park(err, chain, &park, path);
}

int verdict_add_waits(struct error *err, const struct verdict_basis *basis,
		      const struct function_call *call, const struct verdict *verdict,
		      struct wait_chain *chain)
{
	const struct comparison *comparison = basis->comparison;
	struct call_park parks = parks_of(basis, call);
	bool takes_all = !verdict || verdict->kind == TIME_PREEMPTED;

	if (wait_index_build(err, basis->waits) < 0)
		return -1;
	ARRAY_EACH(slice, &comparison->tallier.waits) {
		uint32_t flags = labels_get(comparison->tallier.labels, slice->label)->flags;

		if (!takes_all &&
		    (flags & CALL_PREEMPTED || kind_at(comparison, slice->path) != verdict->kind ||
		     !is_under(comparison, slice->path, verdict->path)))
			continue;
		if (is_parked(&comparison->tallier, slice)
			    ? add_park(err, basis, parks, slice, chain) < 0
			    : wait_chain_add_waits(err, chain,
						   timeline_thread_at(basis->timeline, slice->track,
								      slice->start),
						   slice->start, slice->end, call->end) < 0)
			return -1;
	}
	return 0;
}

static bool is_throttled(const struct verdict_basis *basis, const struct verdict *verdict)
{
	uint64_t time = 0;

	ARRAY_EACH(slice, &basis->comparison->tallier.waits) {
		const struct wait *wait = wait_index_first_after(
			basis->waits,
			timeline_thread_at(basis->timeline, slice->track, slice->start),
			slice->start);

		if (wait && wait->start <= slice->start && wait->path.kind.own == TIME_THROTTLED)
			time += slice->end - slice->start;
	}
	return 2 * time > verdict->time;
}

const struct stage *verdict_stage(const struct timeline *whole, const struct comparison *comparison,
				  const struct function_call *call, uint32_t path)
{
	const struct stage *named = NULL, *served = NULL;

	path = comparison_top(comparison, path);
	for (uint32_t i = 0; call->span && path && i < call->span->stage_count; i++) {
		const struct stage *stage = &whole->spans.stages.items[call->span->first_stage + i];
		uint32_t name = stage_name(whole->labels, stage);
		const struct stage **longest = name ? &named : &served;

		if ((!name || name == comparison_path(comparison, path)->name) &&
		    (!*longest || stage->end - stage->start > (*longest)->end - (*longest)->start))
			*longest = stage;
	}
	return named ?: served;
}

static int find_culprit(struct error *err, const struct verdict_basis *basis,
			const struct function_call *call, struct verdict *verdict)
{
	AUTO(wait_chain_free) struct wait_chain chain = wait_chain_init(basis->waits, true);
	struct culprit *culprit = &verdict->culprit;

	verdict->stage = verdict_stage(timeline_unfiltered(basis->timeline), basis->comparison,
				       call, verdict->path);
	if (verdict->is_summed)
		culprit->waker.cause = WAIT_SUMMED;
	/* The thread that continues a stopped process need not be the one that stopped it. */
	if (!verdict->is_wait || verdict->is_summed || verdict->kind == TIME_STOPPED)
		return 0;
	if (verdict_add_waits(err, basis, call, verdict, &chain) < 0)
		return -1;
	if (verdict->kind == TIME_PREEMPTED) {
		culprit_find_preempter(&chain, verdict->time, culprit);
		verdict->kind = is_throttled(basis, verdict) ? TIME_THROTTLED : TIME_PREEMPTED;
		return 0;
	}
	if (chain.links.count > 1)
		verdict->object = link_object(&chain.links.items[1]);
	/* The other server may be a recorded process too, but its address says more. */
	if (verdict->kind == TIME_UPSTREAM) {
		verdict->object = verdict->stage ? verdict->stage->text : verdict->object;
		return 0;
	}
	if (wait_chain_follow(err, &chain) < 0 || culprit_find_holder(err, &chain, culprit) < 0)
		return -1;
	/* A timer ends a try, but it is not why a lock was unavailable or a collection went on. */
	bool is_tried = time_kind_is_lock(verdict->kind) || verdict->kind == TIME_GC ||
			verdict->kind == TIME_SAFEPOINT;

	if (is_tried && culprit->holder.cause != WAIT_THREAD)
		culprit->holder.cause = 0;
	if (is_tried && culprit->waker.cause != WAIT_THREAD)
		culprit->waker.cause = 0;
	/* The chain ends at a thread that waited for a lock too, and whose own holder is not known.
	 * It may have stood in the same queue, so it is not known to have held anything. */
	if (time_kind_is_lock(verdict->kind) && culprit->kind == verdict->kind)
		*culprit = (struct culprit){ 0 };
	/* A request that has not reached its thread yet is delayed by the collection, wherever that
	 * thread waited for it. */
	if (culprit->kind == TIME_GC &&
	    (verdict->kind == TIME_SAFEPOINT || stage_is_on_its_way(verdict->stage)))
		verdict->kind = TIME_GC;
	return 0;
}

/* The call's samples may stand for less than its running time, as when a hypervisor took the CPU.
 */
static uint64_t time_without_evidence(const struct comparison *comparison)
{
	const struct tally *sum = &comparison->slow_sum;
	int64_t unsampled = comparison_kind_extra(comparison, TIME_UNSAMPLED);

	return (uint64_t)(unsampled > 0 ? unsampled : 0) + sum->sampled_time -
	       min_u64(sum->sampled_time, sum->periods);
}

int verdict_reach(struct error *err, const struct verdict_basis *basis,
		  const struct function_call *call, uint64_t slow_from, struct verdict *ret)
{
	struct comparison *comparison = basis->comparison;

	*ret = (struct verdict){ 0 };
	if (consult_index(err, basis, call) < 0 ||
	    comparison_set_slow(err, comparison, ALL_TIME) < 0)
		return -1;

	int64_t extra = comparison_extra(comparison, ROOT_PATH);
	int64_t preempted = comparison_kind_extra(comparison, TIME_PREEMPTED);
	int64_t probes = comparison_kind_extra(comparison, TIME_RECORDER);
	int64_t imposed = (preempted > 0 ? preempted : 0) + (probes > 0 ? probes : 0);
	uint64_t not_own = (uint64_t)imposed + time_without_evidence(comparison);

	if (extra <= 0)
		return 0;
	if (imposed > extra / 2 &&
	    (extra - imposed < extra / OWN_TIME_DIVISOR ||
	     (slow_from != UINT64_MAX &&
	      call->duration - min_u64(not_own, call->duration) < slow_from))) {
		ret->kind = preempted > probes ? TIME_PREEMPTED : TIME_RECORDER;
		if (locate_kind(err, comparison, ROOT_PATH, ret) < 0)
			return -1;
	} else {
		if (comparison_set_slow(err, comparison, OWN_TIME) < 0 ||
		    find_own_cause(err, comparison, ret) < 0 ||
		    yield_to_unknown(err, comparison, ret) < 0)
			return -1;
		if (!verdict_is_unknown(ret) && !ret->is_wait)
			add_preemptions(comparison, ret);
	}
	ret->time = min_u64(ret->time, (uint64_t)extra);
	return find_culprit(err, basis, call, ret);
}

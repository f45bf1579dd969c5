#include "pt-export/analysis/comparison.h"

#include "common/elf/demangle.h"
#include "pt-export/timeline/name_set.h"
#include "pt-export/timeline/replay.h"

struct comparer {
	struct error *err;
	struct comparison *result;
	struct timeline *timeline;
	name_set names, lock_names;
	uint32_t trigger_name; /* set if the function is the one that slow-call triggers timed */
	bool has_slow;
	uint64_t typical_from, typical_to;
	path_chain touched; /* by the call being replayed */
	uint64_t current_by_kind[TIME_KIND_COUNT];
};

void comparison_free(struct comparison *comparison)
{
	distribution_free(&comparison->others);
	path_tree_free(&comparison->paths);
	array_free(&comparison->facts);
}

static void comparer_free(struct comparer *comparer)
{
	array_free(&comparer->names);
	array_free(&comparer->lock_names);
	array_free(&comparer->touched);
}

/* ---- Choosing the calls */

/* For a call that began before the trace: the slow-call trigger that fired as it ended, or NULL. */
static const struct trigger_hit *trigger_around(const struct comparer *comparer,
						const struct replay *replay)
{
	const struct call *call = replay->call;

	if (!comparer->trigger_name || !(call->flags & CALL_INFERRED))
		return NULL;
	ARRAY_EACH(hit, &comparer->timeline->triggers) {
		/* The trigger's clock and the trace's differ a little. */
		uint64_t slack = hit->duration / 16;

		if (hit->track == replay->track_index && hit->duration &&
		    call->start + hit->duration >= hit->time && call->start <= hit->time &&
		    replay->time + slack >= hit->time && replay->time <= hit->time + slack)
			return hit;
	}
	return NULL;
}

static int count_other(struct comparer *comparer, const struct slow_call *call)
{
	if (call->is_callee)
		return 0;
	if (!(call->flags & CALL_PARTIAL))
		return distribution_add(comparer->err, &comparer->result->others, call->seen);
	comparer->result->partial_count++;
	return 0;
}

static int offer_call(struct comparer *comparer, const struct replay *replay, bool is_function)
{
	const struct call *call = replay->call;
	const struct trigger_hit *hit = trigger_around(comparer, replay);
	struct slow_call *slow = &comparer->result->slow;
	struct slow_call offered = {
		.number = call->number,
		.start = call->start,
		.seen = call->duration,
		.duration = max_u64(call->duration, hit ? hit->duration : 0),
		.track = replay->track_index,
		.snapshot = call->snapshot,
		.name = is_function ? call->name : comparer->trigger_name,
		.flags = call->flags,
		.is_callee = !is_function,
	};

	/* A function that ends in a tail call leaves no sign in a trace that begins later. What
	 * returned in its place is the outermost call that ended by the time of the trigger. */
	if (!is_function && (!hit || call->flags & CALL_UNFINISHED || replay->time > hit->time))
		return 0;
	if (comparer->has_slow && (offered.duration < slow->duration ||
				   (offered.duration == slow->duration && !slow->is_callee)))
		return count_other(comparer, &offered);
	if (comparer->has_slow && count_other(comparer, slow) < 0)
		return -1;
	*slow = offered;
	comparer->has_slow = true;
	return 0;
}

static int choose_calls(struct comparer *comparer)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	int step;

	if (replay_init(comparer->err, &replay, comparer->timeline) < 0)
		return -1;
	while ((step = replay_next(comparer->err, &replay)) > 0) {
		struct call *call = replay.call;

		if (step == REPLAY_ENTER)
			call->note = call[-1].note || name_set_has(&comparer->names, call->name);
		else if (step == REPLAY_LEAVE && !call[-1].note &&
			 (call->note || call->flags & CALL_INFERRED) &&
			 offer_call(comparer, &replay, call->note) < 0)
			return -1;
	}

	/* The middle half, with room for the error of a percentile. */
	uint64_t from = distribution_percentile(&comparer->result->others, 25);
	uint64_t to = distribution_percentile(&comparer->result->others,
					      comparer->result->others.count < 4 ? 50 : 75);

	comparer->typical_from = from - from / 100;
	comparer->typical_to = to + to / 100;
	return step;
}

/* ---- Tallying their paths. A call's note is its path and the kind of its time, or 0. */

static uint32_t path_of(const struct call *call)
{
	return (uint32_t)call->note;
}

static enum time_kind kind_of(const struct call *call)
{
	return call->note >> 32;
}

static enum time_kind classify(const struct comparer *comparer, const struct call *call)
{
	const struct labels *labels = comparer->timeline->labels;
	const struct label *label = labels_get(labels, call->label);
	enum time_kind outer = kind_of(call - 1);

	if (label->kind == LABEL_GAP || label->kind == LABEL_UNTRACED)
		return TIME_LOST;
	if (call->flags & CALL_PREEMPTED)
		return TIME_PREEMPTED;
	if (label->kind == LABEL_INTERRUPT || call->flags & CALL_SIGNAL)
		return TIME_INTERRUPT;
	if (outer != TIME_COMPUTE)
		return outer;
	if (name_set_has(&comparer->lock_names, call->name) ||
	    starts_with(labels_text(labels, label->detail), "futex"))
		return TIME_LOCK;
	return label->kind == LABEL_FUNCTION ? TIME_COMPUTE : TIME_SYSCALL;
}

static int count_path(struct comparer *comparer, uint32_t parent, uint32_t name, uint32_t *ret)
{
	struct comparison *result = comparer->result;

	if (path_tree_child(comparer->err, &result->paths, parent, name, ret) < 0 ||
	    ARRAY_EXTEND(comparer->err, &result->facts, result->paths.by_id.count) < 0)
		return -1;
	if (result->facts.items[*ret].current.calls++)
		return 0;
	return ARRAY_PUSH(comparer->err, &comparer->touched, *ret);
}

static int tally_entry(struct comparer *comparer, struct call *call)
{
	const struct slow_call *slow = &comparer->result->slow;
	bool is_callee = call->number == slow->number && slow->is_callee;
	uint32_t path = path_of(call - 1);

	if (!path) {
		if (!is_callee && !name_set_has(&comparer->names, call->name))
			return 0;
		if (count_path(comparer, 0, slow->name, &path) < 0)
			return -1;
	}
	if ((path_of(call - 1) || is_callee) && count_path(comparer, path, call->name, &path) < 0)
		return -1;
	call->note = (uint64_t)classify(comparer, call) << 32 | path;
	return 0;
}

static int tally_branch(struct comparer *comparer, const struct replay *replay)
{
	const struct label *label = labels_get(comparer->timeline->labels, replay->mark.label);
	uint32_t path;

	if (label->kind != LABEL_BRANCH || !path_of(replay->top))
		return 0;
	if (count_path(comparer, path_of(replay->top), label->name, &path) < 0)
		return -1;
	comparer->result->facts.items[path].is_branch = true;
	return 0;
}

/* Only now that the call has ended is it known whether it is typical. */
static void commit_call(struct comparer *comparer, const struct call *call)
{
	struct comparison *result = comparer->result;
	bool is_slow = call->number == result->slow.number;
	bool is_typical = !is_slow && !(call->flags & CALL_PARTIAL) &&
			  call->duration >= comparer->typical_from &&
			  call->duration <= comparer->typical_to;

	for (size_t i = 0; i < comparer->touched.count; i++) {
		struct path_facts *facts = &result->facts.items[comparer->touched.items[i]];

		if (is_slow) {
			facts->slow = facts->current;
			facts->first_seen = i + 1;
		} else if (is_typical) {
			facts->typical.calls += facts->current.calls;
			facts->typical.self_time += facts->current.self_time;
			facts->most_typical_calls =
				max_u64(facts->most_typical_calls, facts->current.calls);
		}
		facts->in_other_calls |= !is_slow;
		facts->current = (struct tally){ 0 };
	}
	for (size_t kind = 0; kind < TIME_KIND_COUNT; kind++) {
		result->slow_by_kind[kind] += is_slow ? comparer->current_by_kind[kind] : 0;
		result->typical_by_kind[kind] += is_typical ? comparer->current_by_kind[kind] : 0;
		comparer->current_by_kind[kind] = 0;
	}
	result->typical_count += is_typical;
	comparer->touched.count = 0;
}

static void tally_exit(struct comparer *comparer, const struct replay *replay, bool in_slow_call)
{
	const struct call *call = replay->call;
	struct path_facts *facts = &comparer->result->facts.items[path_of(call)];

	facts->current.self_time += call_self_time(call);
	comparer->current_by_kind[kind_of(call)] += call_self_time(call);
	if (in_slow_call && call->duration >= facts->longest) {
		facts->longest = call->duration;
		facts->label = call->label;
	}
	if (!path_of(call - 1))
		commit_call(comparer, call);
}

static int tally_paths(struct comparer *comparer)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	bool in_slow_call = false;
	int step;

	if (replay_init(comparer->err, &replay, comparer->timeline) < 0)
		return -1;
	while ((step = replay_next(comparer->err, &replay)) > 0) {
		if (step == REPLAY_ENTER && !path_of(replay.call - 1))
			in_slow_call = replay.call->number == comparer->result->slow.number;
		if ((step == REPLAY_ENTER && tally_entry(comparer, replay.call) < 0) ||
		    (step == REPLAY_MARK && tally_branch(comparer, &replay) < 0))
			return -1;
		if (step == REPLAY_LEAVE && path_of(replay.call))
			tally_exit(comparer, &replay, in_slow_call);
	}
	return step;
}

/* ---- Names */

/* A lock wait is told by these names where the lock spins, or the futex call's number is unknown.
 */
static int find_lock_names(struct comparer *comparer)
{
	static const char *const patterns[] = {
		"*pthread_mutex_*lock", "*pthread_rwlock_*lock", "*pthread_spin_lock",
		"*lll_lock_wait*",	"*futex_wait*",		 "*::lock_contended*",
	};

	for (size_t i = 0; i < COUNT_OF(patterns); i++)
		if (name_set_add_functions(comparer->err, &comparer->lock_names,
					   comparer->timeline->labels, patterns[i]) < 0)
			return -1;
	return 0;
}

/* Appends nothing if there is no trigger. One that is given as an address, a line or an alias names
 * no frame, and stands for the function that it fired in. */
static int find_trigger_function(struct error *err, const struct timeline *timeline,
				 struct buffer *name)
{
	ARRAY_EACH(recording, &timeline->recordings) {
		AUTO(array_free) name_set names = { 0 };
		const char *trigger = labels_text(timeline->labels, recording->trigger);

		if (!*trigger)
			continue;

		int found = name_set_add_functions(err, &names, timeline->labels, trigger);

		if (!found && recording->trigger_function)
			trigger = labels_text(timeline->labels, recording->trigger_function);
		buffer_printf(name, "%s", trigger);
		return found < 0 ? -1 : buffer_check(err, name);
	}
	return 0;
}

static int find_names(struct comparer *comparer, const char *function, const char *trigger)
{
	AUTO(array_free) name_set trigger_names = { 0 };
	AUTO(buffer_free) struct buffer name = { 0 };
	struct labels *labels = comparer->timeline->labels;
	bool is_trigger = strcmp(function, trigger) == 0;

	if (name_set_add_functions(comparer->err, &comparer->names, labels, function) < 0 ||
	    name_set_add_functions(comparer->err, &trigger_names, labels, trigger) < 0)
		return -1;
	for (size_t i = 0; i < trigger_names.count; i++)
		is_trigger |= trigger_names.items[i] && name_set_has(&comparer->names, i);
	demangle(&name, trigger, DEMANGLE_FULL);
	if (is_trigger)
		comparer->trigger_name = labels_add_text(labels, buffer_text(&name));
	return find_lock_names(comparer);
}

int comparison_build(struct error *err, struct comparison *comparison, struct timeline *timeline,
		     const char *function)
{
	AUTO(comparer_free)
	struct comparer comparer = { .err = err, .result = comparison, .timeline = timeline };
	AUTO(buffer_free) struct buffer trigger = { 0 };

	if (find_trigger_function(err, timeline, &trigger) < 0)
		return -1;
	if (!*function && !*(function = buffer_text(&trigger)))
		return error_usage(
			err,
			"the recording was made with no trigger, so --explain needs a function");
	if (find_names(&comparer, function, buffer_text(&trigger)) < 0 ||
	    choose_calls(&comparer) < 0)
		return -1;
	if (!comparer.has_slow) {
		if (name_set_require(err, &comparer.names, timeline->labels, function) < 0)
			return -1;
		return error_set(err, "the filters leave no call of '%s'", function);
	}
	if (tally_paths(&comparer) < 0)
		return -1;
	comparison_blame(comparison);
	return 0;
}

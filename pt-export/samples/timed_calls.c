#include "pt-export/samples/timed_calls.h"

/* The stack at a return may be dated a little after it. */
#define RETURN_STACK_DELAY_NS 100000

void call_placer_free(struct call_placer *placer)
{
	map_free(&placer->usual_callers);
}

/* False if the sample does not have the function. In a recursion, the outermost call counts. */
static bool callers_in(const struct label_stacks *stacks, const struct observation *sample,
		       uint32_t function, struct label_stack *ret)
{
	if (!is_sample(sample))
		return false;
	*ret = label_stacks_get(stacks, sample->subject);
	ret->count = find_frame(stacks->labels, *ret, 0, function);
	return ret->count != NOT_IN_STACK;
}

/* Those that all the thread's whole stacks agree on, and [truncated] for any that they do not. */
static uint32_t find_usual_callers(const struct call_placer *placer, uint32_t function)
{
	struct label_stacks *stacks = placer->stacks;
	struct label_stack usual = { 0 }, callers;
	bool is_seen = false, is_disputed = false;

	ARRAY_EACH(sample, placer->all) {
		if (!callers_in(stacks, sample, function, &callers) ||
		    is_truncated(stacks->labels, callers))
			continue;
		if (!is_seen)
			usual = callers;
		size_t common = common_frame_count(stacks->labels, usual, callers);

		is_disputed |= common < usual.count || common < callers.count;
		usual.count = common;
		is_seen = true;
	}
	label_stacks_push_part(stacks, usual, 0, usual.count);
	if (!is_seen || is_disputed)
		label_stacks_push_special(stacks, LABEL_TRUNCATED, "[truncated]", 0);
	return label_stacks_finish(stacks);
}

/* The best that the call's own samples show; false if they show none. */
static bool find_own_callers(const struct call_placer *placer, const struct observation *call,
			     struct label_stack *ret)
{
	const struct label_stacks *stacks = placer->stacks;
	const struct observation *last = &ARRAY_LAST(placer->all);
	bool is_found = false;

	for (const struct observation *at = call + 1;
	     at <= last && !is_timed_call(at) && at->time <= call_end(call) + RETURN_STACK_DELAY_NS;
	     at++) {
		bool is_at_return = at->time >= call_end(call);
		struct label_stack callers;

		if (is_at_return && at->kind != OBSERVED_HIT_SAMPLE)
			continue;
		if (!callers_in(stacks, at, call->subject, &callers)) {
			if (!is_at_return || call->kind == OBSERVED_STUCK_CALL)
				continue;
			callers = label_stacks_get(stacks, at->subject);
		}
		if (!is_truncated(stacks->labels, callers)) {
			*ret = callers;
			return true;
		}
		if (!is_found || callers.count > ret->count)
			*ret = callers;
		is_found = true;
	}
	return is_found;
}

int call_placer_find_path(struct error *err, struct call_placer *placer,
			  const struct observation *call, uint32_t *ret)
{
	struct label_stacks *stacks = placer->stacks;
	struct label_stack callers;

	if (!find_own_callers(placer, call, &callers)) {
		uint64_t usual = map_get(&placer->usual_callers, call->subject)
					 ?: (uint64_t)find_usual_callers(placer, call->subject) + 1;

		if (map_put(err, &placer->usual_callers, call->subject, usual) < 0)
			return -1;
		callers = label_stacks_get(stacks, (uint32_t)(usual - 1));
	}
	label_stacks_push_part(stacks, callers, 0, callers.count);
	label_stacks_push(stacks, call->subject);
	*ret = label_stacks_finish(stacks);
	return *ret ? 0 : error_memory(err);
}

static size_t skip_inlined(const struct labels *labels, struct label_stack stack, size_t index)
{
	while (index < stack.count && labels_get(labels, stack.labels[index])->flags & CALL_INLINED)
		index++;
	return index;
}

bool push_inside_call(struct label_stacks *stacks, struct label_stack path, struct label_stack seen)
{
	const struct labels *labels = stacks->labels;
	size_t function = path.count - 1,
	       found = find_frame(labels, seen, 0, path.labels[function]);
	size_t caller = 0, inside = 0;

	label_stacks_push_part(stacks, path, 0, path.count);
	if (found != NOT_IN_STACK || is_truncated(labels, seen) ||
	    !user_frame_count(labels, seen)) {
		label_stacks_push_part(stacks, seen, found == NOT_IN_STACK ? 0 : found + 1,
				       seen.count);
		return true;
	}
	/* The function has left by a tail call, if the stack has the same callers. */
	while (caller < function && inside < seen.count &&
	       is_same_frame(labels, path.labels[caller], seen.labels[inside])) {
		caller = skip_inlined(labels, path, caller + 1);
		inside = skip_inlined(labels, seen, inside + 1);
	}
	if (caller < function) {
		if (labels_get(labels, path.labels[caller])->kind != LABEL_TRUNCATED)
			return false;
		label_stacks_push(stacks, path.labels[caller]);
	}
	label_stacks_push_part(stacks, seen, inside, seen.count);
	return true;
}

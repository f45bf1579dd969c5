#include "pt-export/stacks/fibers.h"

#include "pt-export/stacks/frames.h"
#include "pt-export/stacks/gaps.h"
#include "pt-export/stacks/parked.h"
#include "pt-export/stacks/slow_calls.h"

/* Returns the new switch's id, or 0 if nobody will join the slices. */
static uint32_t add_switch(struct rebuild *rebuild)
{
	uint32_t id = 0;

	if (rebuild->options.marks_switches &&
	    timeline_add_switch(rebuild->err, rebuild->timeline, &id) < 0)
		rebuild->failed = true;
	return id;
}

/* An empty slice, which joining makes last until the stack is resumed. */
static void mark_parked_time(struct rebuild *rebuild)
{
	timeline_enter(
		rebuild->timeline, rebuild->stack->time,
		edge_actions_special_label(&rebuild->actions, LABEL_PARKED, "[parked]", NULL, 0));
	timeline_leave(rebuild->timeline, rebuild->stack->time, CALL_PARKED);
}

void fibers_park(struct rebuild *rebuild, struct fiber_links links)
{
	struct stack *stack = rebuild->stack;
	struct parking parking = { .links = links,
				   .time = stack->time,
				   .names = { stack->name, stack->switching.left },
				   .pid = stack->pid,
				   .snapshot = stack->snapshot,
				   .due = slow_calls_due(rebuild),
				   .switch_id = add_switch(rebuild) };

	gap_settle(rebuild);
	parked_drop_guess(rebuild);

	bool finished = stack->frames.items[0].flags & FRAME_NEVER_RESUMED;

	if (!finished)
		parked_add(rebuild,
			   parked_create(rebuild, parking, stack->frames.items, stack->frames.count,
					 NULL, 0),
			   false);
	/* The switching function itself ends here: resuming returns from it. */
	frames_pop_to(rebuild, chain_root(stack->frames.items, stack->frames.count - 1), 0);
	if (!finished && rebuild->options.marks_parked_time)
		mark_parked_time(rebuild);
	gap_end_stack(rebuild, finished ? CALL_UNWOUND : CALL_PARKED);
	if (parking.switch_id)
		timeline_mark(rebuild->timeline, stack->time,
			      edge_actions_special_label(&rebuild->actions, LABEL_STACK_SWITCH,
							 "switch", NULL, 0),
			      (uint64_t[]){ parking.switch_id }, 1);
	stack->name = stack->switching.entered;
	stack->switch_id = parking.switch_id;
	stack->switch_time = stack->time;
	stack->anchor = timeline_anchor(rebuild->timeline, stack->time);
}

void fibers_take_up(struct rebuild *rebuild, struct parked_stack *parked, size_t count)
{
	rebuild->stack->frames.count = 0;
	parked_set_guess(rebuild, parked, count);
	if (!parked || !frames_reserve(rebuild, count)) {
		frames_push_base(rebuild);
		return;
	}
	for (size_t i = 0; i < count; i++) {
		struct frame frame = parked->frames[i];

		frame.label =
			labels_add_flags(rebuild->timeline->labels, frame.label, CALL_RESUMED);
		frame.flags |= FRAME_PENDING;
		frame.inlined_at_anchor = frame.inlined;
		frames_push(rebuild, frame);
	}
}

struct resumption {
	struct endpoint target;
	enum parked_match match;
};

/* How many frames of a parked stack live on if it resumes at the target; or NO_FRAME. */
static size_t frames_resumed(const struct rebuild *rebuild, const struct parked_stack *parked,
			     const void *wanted)
{
	struct endpoint target = ((const struct resumption *)wanted)->target;
	enum parked_match match = ((const struct resumption *)wanted)->match;

	/* Only an effect resumes an OCaml fiber, so a match here can only correct a guess. */
	if (parked->parking.links.id &&
	    !(parked->parking.links.is_continuation && rebuild->stack->links.is_guessed))
		return NO_FRAME;
	if (match == PARKED_LANDING_PAD)
		return find_landing_pad(rebuild->catalog, parked->frames, 0, parked->count,
					target.address);
	if (match == PARKED_ANY_FUNCTION) {
		size_t found = find_function(parked->frames, 0, parked->count, target.function);

		return found == NO_FRAME ? NO_FRAME : found + 1;
	}
	return parked_find_return(parked, match == PARKED_TOP_RETURNS ? parked->count - 1 : 0,
				  parked->count, target.address);
}

/* Takes a parked stack that matches, and sets `count` to how many of its frames live on. */
static struct parked_stack *take_match(struct rebuild *rebuild, struct endpoint target,
				       enum parked_match match, size_t *count)
{
	/* Go recovers from a panic by parking the stack, and jumping back into it. And of two
	 * stacks with one name, the older was abandoned. */
	bool newest_first = match == PARKED_ANY_FUNCTION || rebuild->stack->switching.entered;

	if (rebuild->stack->kernel_entry || is_kernel_address(target.address) ||
	    (match == PARKED_ANY_FUNCTION && target.flags & CODE_ENTRY))
		return NULL;
	return parked_take_match(rebuild, frames_resumed, &(struct resumption){ target, match },
				 newest_first, count);
}

bool fibers_resume(struct rebuild *rebuild, struct endpoint target, enum parked_match match)
{
	size_t count;
	struct parked_stack *parked = take_match(rebuild, target, match, &count);

	if (!parked)
		return false;
	fibers_park(rebuild, parked->parking.links);
	fibers_take_up(rebuild, parked, count);
	return true;
}

static size_t frames_if_named(const struct rebuild *rebuild, const struct parked_stack *parked,
			      const void *name)
{
	(void)rebuild;
	return parked->parking.names[1] == *(const uint64_t *)name ? parked->count - 1 : NO_FRAME;
}

void fibers_switch_by_name(struct rebuild *rebuild)
{
	size_t count = 0;
	struct parked_stack *parked = parked_take_match(
		rebuild, frames_if_named, &rebuild->stack->switching.entered, true, &count);

	/* This frame stands for the switching function, which was not seen. */
	frames_push(rebuild, (struct frame){ 0 });
	fibers_park(rebuild, (struct fiber_links){ 0 });
	fibers_take_up(rebuild, parked, count);
}

bool fibers_resume_below(struct rebuild *rebuild, struct endpoint target, enum parked_match match)
{
	struct stack *stack = rebuild->stack;
	size_t count;

	if (stack->floor || stack->frames.items[0].flags != (FRAME_BASE | FRAME_NEW_STACK))
		return false;
	stack->switching.entered = stack->name;

	struct parked_stack *parked = take_match(rebuild, target, match, &count);

	stack->switching.entered = 0;
	if (!parked)
		return false;
	frames_pop_to(rebuild, 0, CALL_UNWOUND);
	fibers_take_up(rebuild, parked, count);
	return true;
}

static void start_at_entry(struct rebuild *rebuild, struct endpoint target, uint32_t flags)
{
	frames_push(rebuild, (struct frame){ .flags = FRAME_BASE | FRAME_NEW_STACK | flags });
	frames_push_unseen_call(rebuild, target, 0);
}

void fibers_start(struct rebuild *rebuild, struct endpoint target)
{
	fibers_park(rebuild, (struct fiber_links){ 0 });
	if (target.flags & CODE_ENTRY) {
		start_at_entry(rebuild, target, 0);
	} else {
		frames_push_base(rebuild);
		frames_identify_base(rebuild, target, CALL_INFERRED);
	}
}

void fibers_start_scheduler(struct rebuild *rebuild, struct endpoint entry)
{
	fibers_park(rebuild, (struct fiber_links){ 0 });
	start_at_entry(rebuild, entry, FRAME_NEVER_RESUMED);
}

/* Whether the frames above `at` in the parked stack are those that the guessed stack has already
 * returned through. */
static bool resumes_alike(const struct stack *stack, size_t root, const struct parked_stack *parked,
			  size_t at)
{
	for (; root < stack->guess_resumed_at; root++, at++)
		if (at + 1 == parked->count || root + 1 == stack->guess->count ||
		    parked->frames[at + 1].return_address !=
			    stack->guess->frames[root + 1].return_address)
			return false;
	return true;
}

struct correction {
	size_t root; /* the frame of the guess whose return does not fit */
	uint64_t target;
	bool must_resume_alike;
};

/* The frame of a parked stack that could be the one at `root`, and returns to the target. */
static size_t better_frame(const struct rebuild *rebuild, const struct parked_stack *parked,
			   const void *wanted)
{
	const struct correction *correction = wanted;
	const struct stack *stack = rebuild->stack;
	size_t at = parked->count;

	while ((at = parked_find_return(parked, 0, at, correction->target)) != NO_FRAME)
		if (correction->must_resume_alike
			    ? resumes_alike(stack, correction->root, parked, at)
			    : parked->frames[at].function ==
				      stack->frames.items[correction->root].function)
			break;
	return at;
}

static struct parked_stack *take_better(struct rebuild *rebuild, struct correction correction,
					size_t *at)
{
	return parked_take_match(rebuild, better_frame, &correction, false, at);
}

bool fibers_correct_guess(struct rebuild *rebuild, struct endpoint target)
{
	struct stack *stack = rebuild->stack;
	size_t root = chain_root(stack->frames.items, stack->frames.count - 1), at = 0;

	if (!stack->guess || root >= stack->guess_resumed_at ||
	    !(stack->frames.items[root].flags & FRAME_PENDING))
		return false;

	AUTO(free_memory)
	struct parked_stack *better =
		take_better(rebuild, (struct correction){ root, target.address, true }, &at);

	/* If no stack resumes in the same way, two stacks were confused at an earlier switch. */
	if (!better && (better = take_better(
				rebuild, (struct correction){ root, target.address, false }, &at)))
		better->parking.is_uncertain = stack->guess->parking.is_uncertain = true;

	AUTO(free_memory) struct parked_stack *wrong = TAKE(stack->guess);
	size_t passed = stack->guess_resumed_at - root;

	/* The thread keeps its fiber links, so the stack that was taken by mistake needs new
	 * ones. */
	if (better)
		wrong->parking.links = better->parking.links;
	else if (wrong->parking.links.id)
		wrong->parking.links =
			(struct fiber_links){ ++rebuild->last_fiber_id, .is_continuation = true };
	frames_pop_to(rebuild, root, 0);
	stack->frames.count = stack->kernel_entry = stack->transaction.count = 0;
	if (!better) {
		parked_add(rebuild, TAKE(wrong), true);
		parked_set_guess(rebuild, NULL, 0);
		frames_push_base(rebuild);
		frames_identify_base(rebuild, target, CALL_INFERRED);
		return true;
	}
	/* The frames above the one that tells the two stacks apart are already written, so the
	 * stacks exchange those frames. */
	struct parked_stack *resumed =
		parked_create(rebuild, better->parking, better->frames, at + 1,
			      wrong->frames + root + 1, wrong->count - root - 1);

	parked_add(rebuild,
		   parked_create(rebuild, wrong->parking, wrong->frames, root + 1,
				 better->frames + at + 1, better->count - at - 1),
		   true);
	fibers_take_up(rebuild, resumed, at);
	stack->guess_resumed_at = at + passed;
	return true;
}

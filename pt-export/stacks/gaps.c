#include "pt-export/stacks/gaps.h"

#include "pt-export/stacks/frames.h"
#include "pt-export/stacks/parked.h"

/* The search is quadratic in a recursion, so it tries only so many places. */
#define ALIGNMENT_TRIES 64
/* Exceptions can be frequent, so a recursion is looked for only this many frames below the
 * innermost frame that could have caught the exception. */
#define RECURSION_REACH 256

/* One way to line up the frames since the gap with those in doubt. */
struct alignment {
	size_t base; /* the doubted frame that the fresh base is, or NO_FRAME */
	size_t survivors; /* doubted frames that lived through the gap */
	size_t returns; /* how many of the last returned bases are among them */
	bool has_rival; /* another alignment explains as many returns */
};

/* Tests whether the chain at `first`, which is in doubt, is the call that `base` returned from.
 * Returns the index after that function's frame, or NO_FRAME. */
static size_t match_call(const struct stack *stack, size_t first, const struct returned_base *base)
{
	const struct frame *frames = stack->frames.items;
	size_t end = first + 1;

	if (first >= stack->floor || frames[first].return_address != base->return_address ||
	    !base->label || frames[first].flags & FRAME_TAIL)
		return NO_FRAME;
	while (end < stack->floor && frames[end].flags & FRAME_TAIL)
		end++;
	if (base->cold || frames[first].flags & FRAME_KERNEL_ENTRY)
		return end;

	size_t found = find_function(frames, first, end, base->function);

	return found == NO_FRAME ? NO_FRAME : found + 1;
}

static struct alignment align_at(const struct stack *stack, size_t base)
{
	const struct doubt *doubt = &stack->doubt;
	struct alignment alignment = { .base = base, .survivors = base + 1 };

	while (alignment.returns < doubt->returned.count) {
		size_t end = match_call(
			stack, alignment.survivors,
			&doubt->returned.items[doubt->returned.count - 1 - alignment.returns]);

		if (end == NO_FRAME)
			break;
		alignment.survivors = end;
		alignment.returns++;
	}
	return alignment;
}

/* The alignment that explains the most returns; of those that tie, the innermost. */
static struct alignment best_alignment(const struct stack *stack)
{
	const struct frame *base = &stack->frames.items[stack->floor];
	struct alignment best = { .base = NO_FRAME };
	size_t at = stack->floor;

	for (unsigned tries = 0; base->flags & FRAME_PENDING; tries++) {
		at = find_function(stack->frames.items, 0, at, base->function);
		if (at == NO_FRAME)
			break;
		if (tries >= ALIGNMENT_TRIES &&
		    stack->floor - at - 1 != stack->doubt.returned.count)
			continue;

		struct alignment alignment = align_at(stack, at);

		if (best.base == NO_FRAME || alignment.returns > best.returns)
			best = alignment;
		else if (alignment.returns == best.returns)
			best.has_rival = true;
	}
	return best;
}

static void insert_leaves(struct rebuild *rebuild, uint64_t anchor, size_t count, uint32_t flags)
{
	while (count--)
		timeline_insert(rebuild->timeline, anchor, STEP_LEAVE, flags);
}

/* Closes the doubted frames from `keep` up to `count` at an anchor, and the inlined calls that
 * they were called from. */
static void close_doubted(struct rebuild *rebuild, size_t keep, size_t count, uint64_t anchor,
			  uint32_t flags)
{
	struct stack *stack = rebuild->stack;
	size_t leaves = 0;

	while (count > keep) {
		const struct frame *frame = &stack->frames.items[--count];

		if (frame->flags & FRAME_PENDING)
			frames_write_entry(rebuild, frame, stack->anchor);
		leaves += inlined_depth(rebuild, frame->inlined) + (frame->label != 0);
	}
	if (keep) {
		leaves += inlined_depth(rebuild, stack->frames.items[keep - 1].inlined);
		stack->frames.items[keep - 1].inlined = 0;
	}
	insert_leaves(rebuild, anchor, leaves, flags);
}

/* Writes the first `count` returned bases as calls that began in the gap. */
static void write_inferred_bases(struct rebuild *rebuild, size_t count)
{
	const struct doubt *doubt = &rebuild->stack->doubt;

	for (size_t i = 0; i < count; i++) {
		const struct returned_base *base = &doubt->returned.items[i];

		frames_write_entry(rebuild, &(struct frame){ .label = base->label },
				   doubt->after_gap);
		insert_leaves(rebuild, base->anchor, base->label != 0, base->flags);
	}
}

/* Merges the fresh base into the old frame at `base_index`, and moves its callees down to it. */
static void join_frames(struct stack *stack, size_t base_index)
{
	struct frame *frames = stack->frames.items, *old = &frames[base_index];
	size_t above = stack->frames.count - stack->floor - 1;

	old->inlined = frames[stack->floor].inlined;
	old->call_sites |= frames[stack->floor].call_sites;
	memmove(old + 1, &frames[stack->floor + 1], above * sizeof(*frames));
	stack->frames.count = base_index + 1 + above;
	for (size_t i = base_index + 1; i < stack->frames.count && frames[i].flags & FRAME_TAIL;
	     i++)
		frames[i].return_address = old->return_address;
}

static void settle_as(struct rebuild *rebuild, struct alignment alignment)
{
	struct stack *stack = rebuild->stack;
	struct doubt *doubt = &stack->doubt;
	size_t inferred = doubt->returned.count - alignment.returns, open = alignment.survivors;
	bool has_kernel_entry = doubt->has_kernel_entry || stack->kernel_entry;
	uint32_t ending = CALL_UNFINISHED;

	if (doubt->is_unwinding && alignment.base == NO_FRAME) {
		ending |= CALL_UNCERTAIN;
	} else if (doubt->is_unwinding) {
		bool is_sure = !alignment.has_rival && !doubt->in_shared_code;

		ending = CALL_UNWOUND | (is_sure ? 0 : CALL_UNCERTAIN);
		stack->frames.items[alignment.base].flags |= is_sure ? 0 : FRAME_UNCERTAIN;
	}
	close_doubted(rebuild, open, stack->floor, doubt->before_gap, ending);
	write_inferred_bases(rebuild, inferred);
	for (size_t i = inferred; i < doubt->returned.count; i++) {
		size_t root = chain_root(stack->frames.items, open - 1);

		close_doubted(rebuild, root, open, doubt->returned.items[i].anchor,
			      doubt->returned.items[i].flags);
		open = root;
	}
	if (alignment.base != NO_FRAME) {
		join_frames(stack, alignment.base);
	} else {
		ARRAY_REMOVE(&stack->frames, 0, stack->floor);
		stack->anchor = doubt->after_gap;
	}
	stack->floor = stack->kernel_entry = stack->transaction.count = doubt->returned.count = 0;
	for (size_t i = stack->frames.count; has_kernel_entry && --i;)
		if (stack->frames.items[i].flags & FRAME_KERNEL_ENTRY)
			stack->kernel_entry = i;
}

void gap_settle(struct rebuild *rebuild)
{
	if (rebuild->stack->floor)
		settle_as(rebuild, best_alignment(rebuild->stack));
}

/* Whether the frame that returns is the outermost of those in doubt. Its caller is not among them,
 * so later returns could not be lined up, and the doubt must be settled now. */
static bool doubted_base_returns(const struct stack *stack, uint64_t return_address)
{
	const struct frame *frames = stack->frames.items;
	size_t chain_end = 1;

	while (chain_end < stack->floor && frames[chain_end].flags & FRAME_TAIL)
		chain_end++;
	return stack_top(stack)->flags & FRAME_PENDING &&
	       find_function(frames, 0, chain_end, stack_top(stack)->function) != NO_FRAME &&
	       find_return(frames, 0, stack->floor, return_address) == NO_FRAME;
}

/* Lists the base, which is about to return, for settling later. False if nothing is in doubt. */
static bool defer_return(struct rebuild *rebuild, uint64_t return_address, uint32_t call_flags)
{
	struct stack *stack = rebuild->stack;
	const struct frame *top = stack_top(stack);

	if (!stack->floor)
		return false;
	if (doubted_base_returns(stack, return_address)) {
		gap_settle(rebuild);
		return false;
	}
	frames_narrow_inlined(rebuild, 0);

	struct returned_base base = {
		.return_address = return_address,
		.anchor = timeline_anchor(rebuild->timeline, stack->time),
		.function = top->function,
		.label = top->label,
		.flags = call_flags,
		.cold = top->function < rebuild->catalog->functions.count &&
			rebuild->catalog->functions.items[top->function].flags & FUNCTION_COLD,
	};

	stack->frames.count--;
	if (frames_reserve(rebuild, stack->doubt.returned.count) &&
	    ARRAY_PUSH(rebuild->err, &stack->doubt.returned, base) < 0)
		rebuild->failed = true;
	return true;
}

/* After an exception, settles the doubt as soon as exactly one frame fits the base. */
static void settle_if_caught(struct rebuild *rebuild)
{
	const struct stack *stack = rebuild->stack;
	const struct frame *frames = stack->frames.items;
	uint32_t function = frames[stack->floor].function;

	if (!stack->floor || !stack->doubt.is_unwinding)
		return;

	size_t at = find_function(frames, 0, stack->floor, function);

	if (at != NO_FRAME &&
	    find_function(frames, at - min_u64(at, RECURSION_REACH), at, function) == NO_FRAME)
		settle_as(rebuild, align_at(stack, at));
}

void gap_infer_caller(struct rebuild *rebuild, struct endpoint caller, uint64_t return_address,
		      uint32_t call_flags)
{
	frames_pop_to(rebuild, rebuild->stack->floor + 1, call_flags);
	if (!defer_return(rebuild, return_address, call_flags))
		frames_pop_to(rebuild, 0, call_flags);
	frames_push_base(rebuild);
	frames_identify_base(rebuild, caller, CALL_INFERRED);
	settle_if_caught(rebuild);
}

void gap_replace_top(struct rebuild *rebuild, uint32_t function, uint32_t label, uint32_t flags)
{
	const uint32_t inherited = FRAME_TAIL | FRAME_BASE | FRAME_UNSEEN_CALL |
				   FRAME_NEVER_RESUMED | FRAME_CONTINUATION;
	struct stack *stack = rebuild->stack;

	if (stack->frames.count == stack->floor + 1)
		gap_settle(rebuild);

	const struct frame *top = stack_top(stack);
	struct frame next = { .return_address = top->return_address,
			      .function = function,
			      .label = label,
			      .edge = top->edge,
			      .flags = (top->flags & inherited) | flags };

	frames_pop_to(rebuild, stack->frames.count - 1, 0);
	frames_push(rebuild, next);
}

void gap_end_stack(struct rebuild *rebuild, uint32_t call_flags)
{
	struct stack *stack = rebuild->stack;

	gap_settle(rebuild);
	parked_drop_guess(rebuild);
	frames_pop_to(rebuild, 0, call_flags);
	stack->transaction.count = 0;
}

/* For a second gap. If nothing links the frames since the first gap to the frames in doubt, the
 * newer frames are closed and the older stay in doubt. */
static void settle_or_drop_fresh_frames(struct rebuild *rebuild)
{
	struct stack *stack = rebuild->stack;
	struct alignment alignment = best_alignment(stack);

	if (alignment.base != NO_FRAME || stack->frames.count > 2 * stack->floor + 1) {
		settle_as(rebuild, alignment);
		return;
	}
	write_inferred_bases(rebuild, stack->doubt.returned.count);
	stack->doubt.returned.count = 0;
	frames_pop_to(rebuild, stack->floor,
		      stack->doubt.is_unwinding ? CALL_UNWOUND : CALL_UNFINISHED);
}

static void raise_floor(struct rebuild *rebuild, bool is_unwinding)
{
	struct stack *stack = rebuild->stack;
	struct doubt *doubt = &stack->doubt;

	parked_drop_guess(rebuild);
	if (stack->floor)
		settle_or_drop_fresh_frames(rebuild);
	if (!stack->floor) {
		doubt->before_gap = timeline_anchor(rebuild->timeline, stack->time);
		doubt->since = stack->time;
		doubt->is_unwinding = is_unwinding;
		doubt->in_shared_code = false;
		doubt->has_kernel_entry = stack->kernel_entry;
	}
	doubt->is_unwinding &= is_unwinding;
	stack->floor = stack->frames.count;
	stack->kernel_entry = stack->transaction.count = 0;
}

void gap_doubt_unwound(struct rebuild *rebuild)
{
	raise_floor(rebuild, true);
	rebuild->stack->doubt.after_gap = timeline_anchor(rebuild->timeline, rebuild->stack->time);
	frames_push_base(rebuild);
}

bool gap_resume_in_doubted(struct rebuild *rebuild, struct endpoint target)
{
	const struct stack *stack = rebuild->stack;

	if (stack->floor &&
	    find_function(stack->frames.items, 0, stack->floor, target.function) == NO_FRAME &&
	    !(target.flags & CODE_GENERATED && !(target.flags & CODE_UNBOUNDED)))
		return false;
	frames_identify_base(rebuild, target, CALL_INFERRED);
	settle_if_caught(rebuild);
	rebuild->stack->doubt.in_shared_code |= !(target.flags & CODE_GENERATED);
	return true;
}

void gap_begin(struct rebuild *rebuild, enum gap_cause cause, uint64_t length)
{
	struct stack *stack = rebuild->stack;
	struct timeline *timeline = rebuild->timeline;

	raise_floor(rebuild, false);
	timeline_enter(timeline, stack->time,
		       edge_actions_special_label(&rebuild->actions, LABEL_GAP, "[gap]",
						  gap_cause_name(cause), CALL_GAP));
	stack->time += length;
	rebuild->last_gap_end = max_u64(rebuild->last_gap_end, stack->time);
	timeline_leave(timeline, stack->time, 0);
	stack->doubt.after_gap = timeline_anchor(timeline, stack->time);
	frames_push_base(rebuild);
}

void gap_note_entry(struct rebuild *rebuild, uint32_t function, uint64_t time)
{
	struct stack *stack = rebuild->stack;
	const struct frame *frames = stack->frames.items;
	size_t keep = stack->floor;

	if (!stack->floor || !(stack_top(stack)->flags & FRAME_UNIDENTIFIED) ||
	    stack->doubt.is_unwinding || stack->doubt.returned.count || time <= stack->doubt.since)
		return;
	for (size_t at; (at = find_function(frames, 0, keep, function)) != NO_FRAME;)
		keep = chain_root(frames, at);
	if (!keep) {
		settle_as(rebuild, (struct alignment){ .base = NO_FRAME });
	} else if (keep < stack->floor) {
		close_doubted(rebuild, keep, stack->floor, stack->doubt.before_gap,
			      CALL_UNFINISHED);
		ARRAY_REMOVE(&stack->frames, keep, stack->floor - keep);
		stack->floor = keep;
	}
}

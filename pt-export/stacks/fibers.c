#include "pt-export/stacks/fibers.h"

#include "pt-export/stacks/frames.h"
#include "pt-export/stacks/gaps.h"

#define PARKED_STACK_LIMIT 4096
#define PARKED_FRAME_LIMIT (1 << 19)

static uint64_t filter_bit(uint64_t address)
{
	return UINT64_C(1) << hash_u64(address) % 64;
}

static struct parked_stack *take_parked(struct rebuild *rebuild, size_t index)
{
	struct parked_stack *taken = rebuild->parked.items[index];

	ARRAY_REMOVE(&rebuild->parked, index, 1);
	rebuild->parked_frames -= taken->count;
	return taken;
}

static void add_parked(struct rebuild *rebuild, struct parked_stack *parked, bool as_oldest)
{
	if (!parked || ARRAY_PUSH(rebuild->err, &rebuild->parked, parked) < 0) {
		rebuild->failed = true;
		free(parked);
		return;
	}
	rebuild->parked_frames += parked->count;
	if (as_oldest) {
		struct parked_stack **items = rebuild->parked.items;

		memmove(&items[1], &items[0], (rebuild->parked.count - 1) * sizeof(*items));
		items[0] = parked;
	}
	while (rebuild->parked.count > PARKED_STACK_LIMIT ||
	       rebuild->parked_frames > PARKED_FRAME_LIMIT)
		free(take_parked(rebuild, 0));
}

void fibers_free(struct rebuild *rebuild)
{
	ARRAY_EACH(parked, &rebuild->parked)
		free(*parked);
	array_free(&rebuild->parked);
}

/* A new parked stack with the frames `outer`, then `inner`; NULL after a failure. */
static struct parked_stack *join_runs(struct rebuild *rebuild, const struct frame *outer,
				      size_t outer_count, const struct frame *inner,
				      size_t inner_count)
{
	size_t count = outer_count + inner_count;
	struct parked_stack *parked = malloc(sizeof(*parked) + count * sizeof(*outer));

	if (!parked) {
		error_memory(rebuild->err);
		rebuild->failed = true;
		return NULL;
	}
	*parked = (struct parked_stack){ .pid = rebuild->stack->pid, .count = count };
	for (size_t i = 0; i < count; i++) {
		parked->frames[i] = i < outer_count ? outer[i] : inner[i - outer_count];
		parked->return_filter |= filter_bit(parked->frames[i].return_address);
	}
	return parked;
}

/* Leaves the stack empty, with a new anchor. */
static void park(struct rebuild *rebuild)
{
	struct stack *stack = rebuild->stack;

	gap_settle(rebuild);

	bool finished = stack->frames.items[0].flags & FRAME_NEVER_RESUMED;

	if (!finished)
		add_parked(rebuild,
			   join_runs(rebuild, stack->frames.items, stack->frames.count, NULL, 0),
			   false);
	/* The switching function itself ends here: resuming returns from it. */
	frames_pop_to(rebuild, chain_root(stack->frames.items, stack->frames.count - 1), 0);
	gap_end_stack(rebuild, finished ? CALL_UNWOUND : CALL_PARKED);
	stack->anchor = timeline_anchor(rebuild->timeline, stack->time);
}

/* Takes over `parked`, and makes its first `count` frames the stack. */
static void resume_parked(struct rebuild *rebuild, struct parked_stack *parked, size_t count)
{
	struct stack *stack = rebuild->stack;

	stack->frames.count = 0;
	stack->guess = parked;
	stack->guess_resumed_at = count;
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

/* How many frames of a parked stack live on if it resumes at the target; or NO_FRAME. */
static size_t frames_resumed(const struct parked_stack *parked, struct code_address target,
			     enum parked_match match)
{
	if (match == PARKED_ANY_FUNCTION) {
		size_t found = find_function(parked->frames, 0, parked->count, target.function);

		return found == NO_FRAME ? NO_FRAME : found + 1;
	}
	if (!(parked->return_filter & filter_bit(target.address)))
		return NO_FRAME;
	return find_return(parked->frames, match == PARKED_TOP_RETURNS ? parked->count - 1 : 0,
			   parked->count, target.address);
}

bool fibers_resume(struct rebuild *rebuild, struct code_address target, enum parked_match match)
{
	if (rebuild->stack->kernel_entry || is_kernel_address(target.address) ||
	    (match == PARKED_ANY_FUNCTION && target.flags & CODE_ENTRY))
		return false;
	for (size_t tried = 0; tried < rebuild->parked.count; tried++) {
		/* Go recovers from a panic by parking the stack, and jumping back into it. */
		size_t i = match == PARKED_ANY_FUNCTION ? rebuild->parked.count - 1 - tried : tried;
		struct parked_stack *parked = rebuild->parked.items[i];
		size_t count = parked->pid == rebuild->stack->pid
				       ? frames_resumed(parked, target, match)
				       : NO_FRAME;

		if (count == NO_FRAME)
			continue;
		take_parked(rebuild, i);
		park(rebuild);
		resume_parked(rebuild, parked, count);
		return true;
	}
	return false;
}

static void start_at_entry(struct rebuild *rebuild, struct code_address target, uint32_t flags)
{
	frames_push(rebuild, (struct frame){ .flags = FRAME_BASE | FRAME_NEW_STACK | flags });
	frames_push_unseen_call(rebuild, target, 0);
}

void fibers_start(struct rebuild *rebuild, struct code_address target)
{
	park(rebuild);
	if (target.flags & CODE_ENTRY) {
		start_at_entry(rebuild, target, 0);
	} else {
		frames_push_base(rebuild);
		frames_identify_base(rebuild, target, CALL_INFERRED);
	}
}

void fibers_start_scheduler(struct rebuild *rebuild, struct code_address entry)
{
	park(rebuild);
	start_at_entry(rebuild, entry, FRAME_NEVER_RESUMED);
}

/* Whether the calls above a parked frame are those that the guess has returned through. */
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

/* Takes the oldest parked stack with a frame that could be the one at `root`, and that returns to
 * `target`. Sets `at` to that frame. */
static struct parked_stack *take_better(struct rebuild *rebuild, size_t root, uint64_t target,
					bool must_resume_alike, size_t *at)
{
	const struct stack *stack = rebuild->stack;

	for (size_t i = 0; i < rebuild->parked.count; i++) {
		const struct parked_stack *parked = rebuild->parked.items[i];

		if (parked->pid != stack->pid || !(parked->return_filter & filter_bit(target)))
			continue;
		*at = parked->count;
		while ((*at = find_return(parked->frames, 0, *at, target)) != NO_FRAME)
			if (must_resume_alike ? resumes_alike(stack, root, parked, *at)
					      : parked->frames[*at].function ==
							stack->frames.items[root].function)
				return take_parked(rebuild, i);
	}
	return NULL;
}

bool fibers_correct_guess(struct rebuild *rebuild, struct code_address target)
{
	struct stack *stack = rebuild->stack;
	size_t root = chain_root(stack->frames.items, stack->frames.count - 1), at = 0;

	if (!stack->guess || root >= stack->guess_resumed_at ||
	    !(stack->frames.items[root].flags & FRAME_PENDING))
		return false;

	/* If none resumes alike, two stacks were confused at an earlier switch. */
	AUTO(free_memory)
	struct parked_stack *better =
		take_better(rebuild, root, target.address, true, &at)
			?: take_better(rebuild, root, target.address, false, &at);
	AUTO(free_memory) struct parked_stack *wrong = TAKE(stack->guess);
	size_t passed = stack->guess_resumed_at - root;

	frames_pop_to(rebuild, root, 0);
	stack->frames.count = stack->kernel_entry = stack->transaction.count = 0;
	if (!better) {
		add_parked(rebuild, TAKE(wrong), true);
		frames_push_base(rebuild);
		frames_identify_base(rebuild, target, CALL_INFERRED);
		return true;
	}
	/* The frames above the one that tells the two stacks apart are already written, so the
	 * stacks exchange those. */
	struct parked_stack *resumed = join_runs(rebuild, better->frames, at + 1,
						 wrong->frames + root + 1, wrong->count - root - 1);

	add_parked(rebuild,
		   join_runs(rebuild, wrong->frames, root + 1, better->frames + at + 1,
			     better->count - at - 1),
		   true);
	resume_parked(rebuild, resumed, at);
	stack->guess_resumed_at = at + passed;
	return true;
}

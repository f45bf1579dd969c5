#include "pt-export/stacks/effects.h"

#include "pt-export/stacks/fibers.h"
#include "pt-export/stacks/frames.h"
#include "pt-export/stacks/gaps.h"
#include "pt-export/stacks/parked.h"
#include "pt-export/stacks/runtimes.h"

/* The return address of the frame that tops each parked fiber. No code returns there. */
#define SWITCH_ADDRESS UINT64_MAX

static uint64_t running_id(struct rebuild *rebuild)
{
	struct fiber_links *links = &rebuild->stack->links;

	links->id = links->id ?: ++rebuild->last_fiber_id;
	return links->id;
}

/* The runtime's function ends, but a frame stays in its place for the tail call that resumes the
 * stack. The functions that reached it by tail calls are not over, so they are parked too. */
static void park(struct rebuild *rebuild, uint64_t parent, bool is_continuation)
{
	struct fiber_links links = { running_id(rebuild), parent, rebuild->stack->links.handled,
				     .is_continuation = is_continuation };

	gap_replace_top(rebuild, 0, 0, FRAME_HIDDEN);
	frames_push(rebuild,
		    (struct frame){ .return_address = SWITCH_ADDRESS, .flags = FRAME_HIDDEN });
	fibers_park(rebuild, links);
}

/* Resumes the fiber. False if it is not known, as when it was parked before the trace began. */
static bool take_up(struct rebuild *rebuild, struct parked_stack *fiber, bool is_guessed)
{
	rebuild->stack->links = fiber ? fiber->parking.links : (struct fiber_links){ 0 };
	rebuild->stack->links.is_guessed = is_guessed;
	fibers_take_up(rebuild, fiber, fiber ? fiber->count - 1 : 0);
	return fiber;
}

/* Makes the running fiber the parent of the continuation's outermost fiber. */
static void adopt(struct rebuild *rebuild, struct fiber_links *continuation)
{
	struct fiber_links *outermost = continuation, *next;

	/* Lost trace can leave links that go round in a circle. */
	for (size_t left = rebuild->parked.count;
	     left && (next = parked_fiber_links(rebuild, outermost->parent)); left--)
		outermost = next;
	outermost->parent = running_id(rebuild);
}

static void start(struct rebuild *rebuild, uint32_t function)
{
	struct stack *stack = rebuild->stack;
	uint64_t parent = running_id(rebuild);

	park(rebuild, stack->links.parent, false);
	stack->links = (struct fiber_links){ .parent = parent };
	/* An exception that leaves the fiber lands in the function that started it. */
	frames_push(rebuild,
		    (struct frame){ .function = function, .flags = FRAME_BASE | FRAME_HIDDEN });
}

static void perform(struct rebuild *rebuild)
{
	struct stack *stack = rebuild->stack;
	struct fiber_links was = stack->links;
	uint64_t continuation = was.passes_on ? was.handled : running_id(rebuild);
	struct parked_stack *parent = parked_take_fiber(rebuild, was.parent);

	park(rebuild, 0, !was.passes_on);
	take_up(rebuild, parent, false);
	stack->links.handled = continuation;
}

static void pass_on(struct rebuild *rebuild)
{
	struct fiber_links *links = &rebuild->stack->links;
	struct fiber_links *continuation = parked_fiber_links(rebuild, links->handled);

	links->passes_on = true;
	if (continuation)
		adopt(rebuild, continuation);
}

/* Parks the running fiber and resumes the continuation, which is NULL if it is not known. */
static bool enter(struct rebuild *rebuild, struct parked_stack *continuation, bool is_guessed)
{
	struct stack *stack = rebuild->stack;
	uint64_t parent = running_id(rebuild);

	park(rebuild, stack->links.parent, false);
	if (take_up(rebuild, continuation, is_guessed))
		return true;
	stack->links.parent = parent;
	return false;
}

/* A fiber is entered with the very stack pointer that it was left with. */
static size_t test_continuation(const struct rebuild *rebuild, const struct parked_stack *parked,
				const void *unused)
{
	uint64_t name = rebuild->stack->switching.entered;

	(void)unused;
	return parked->parking.links.is_continuation && (!name || name == parked->parking.names[1])
		       ? 0
		       : NO_FRAME;
}

static bool resume(struct rebuild *rebuild)
{
	bool is_named = rebuild->stack->switching.entered;
	size_t unused;
	/* Of two stacks with the same name, the older was abandoned. */
	struct parked_stack *continuation =
		parked_take_match(rebuild, test_continuation, NULL, is_named, &unused);

	if (continuation)
		adopt(rebuild, &continuation->parking.links);
	return enter(rebuild, continuation, !is_named);
}

static bool finish(struct rebuild *rebuild)
{
	struct stack *stack = rebuild->stack;
	struct parked_stack *parent = parked_take_fiber(rebuild, stack->links.parent);

	gap_settle(rebuild);
	stack->frames.items[0].flags |= FRAME_NEVER_RESUMED;
	fibers_park(rebuild, stack->links);
	return take_up(rebuild, parent, false);
}

bool effects_follow(struct rebuild *rebuild, uint32_t edge_id)
{
	const struct edge_action *action = &rebuild->actions.by_edge.items[edge_id];
	const struct fiber_links *links = &rebuild->stack->links;

	switch (action->effect) {
	case EFFECT_START:
		start(rebuild, action->from_function);
		return true;
	case EFFECT_PERFORM:
		/* The target only jumps on to the handler. Many functions are entered through it,
		 * so as a frame it would look like a loop of tail calls, and end them. */
		perform(rebuild);
		return false;
	case EFFECT_PASS_ON:
		pass_on(rebuild);
		return false;
	case EFFECT_UNHANDLED:
		return !links->passes_on ||
		       enter(rebuild, parked_take_fiber(rebuild, links->handled), false);
	case EFFECT_RESUME:
		return resume(rebuild);
	default:
		return finish(rebuild);
	}
}

#include "pt-decode/hooks/hook_stacks.h"

#define STACK_LIMIT 4096
#define DEPTH_LIMIT (1 << 20)
/* Two slots that are closer than this are on one stack. */
#define SMALLEST_FIBER_STACK 8192
/* The most stack that is assumed for functions without hooks, or for a longjmp beyond the known
 * frames. */
#define UNSEEN_FRAMES_SIZE 32768
#define FAR UINT64_MAX

/* A chain of tail calls is one frame. */
struct hook_frame {
	uint64_t slot, return_address;
	uint64_t first_function, function;
	struct hook_facts *tail_call; /* the tail call by which it has left its function, or NULL */
	/* The return address of a call that was seen during that tail call. */
	uint64_t callback_caller;
	bool names_caller;
};

/* The frames rest on a BASE: the function that was already running when the records began. */
struct hook_stack {
	ARRAY(struct hook_frame) frames;
	uint64_t root_slot; /* the slot of the base's latest callee */
	uint64_t base, base_slot; /* the base's function and slot, or 0 */
	uint64_t name, parked_at;
	uint32_t pid;
	struct hook_thread *runner; /* NULL while it is parked */
};

struct step {
	struct error *err;
	struct hook_stacks *stacks;
	struct hook_thread *thread;
};

static void remove_stack(struct hook_stacks *stacks, const struct hook_stack *stack)
{
	for (size_t i = stacks->all.count; i-- > 0;) {
		if (stacks->all.items[i] == stack)
			ARRAY_REMOVE(&stacks->all, i, 1);
	}
}

static void destroy_stack(struct hook_stack *stack)
{
	if (stack->runner)
		stack->runner->stack = NULL;
	array_free(&stack->frames);
	free(stack);
}

void hook_stacks_free(struct hook_stacks *stacks)
{
	ARRAY_EACH(stack, &stacks->all)
		destroy_stack(*stack);
	array_free(&stacks->all);
}

void hook_stacks_forget(struct hook_stacks *stacks, struct hook_thread *thread)
{
	if (!thread->stack)
		return;
	remove_stack(stacks, thread->stack);
	destroy_stack(thread->stack);
}

/* ---- Events */

static int emit_key(const struct step *step, struct edge_key key, const uint64_t *value)
{
	uint32_t edge;

	key.mode = MODE_64_BIT;
	key.value_count = value != NULL;
	return definitions_add(step->err, step->stacks->code->definitions, &key, &edge) < 0
		       ? -1
		       : step->stacks->emit(step->err, step->stacks->context, step->thread, edge,
					    value);
}

static int emit_facts(const struct step *step, struct hook_facts *facts, bool names_caller)
{
	uint32_t edge;

	return hook_code_edge(step->err, step->stacks->code, facts, names_caller, &edge) < 0
		       ? -1
		       : step->stacks->emit(step->err, step->stacks->context, step->thread, edge,
					    NULL);
}

static int emit_unwinding(const struct step *step)
{
	return emit_key(step, (struct edge_key){ .kind = EVENT_JUMP, .flags = EDGE_UNWINDS }, NULL);
}

/* Ends frames, whose returns were not seen, until `count` are left. */
static int close_to(const struct step *step, size_t count)
{
	struct hook_stack *stack = step->thread->stack;

	while (stack->frames.count > count) {
		const struct hook_frame *frame = &stack->frames.items[--stack->frames.count];

		if ((frame->tail_call ? emit_facts(step, frame->tail_call, frame->names_caller)
				      : emit_unwinding(step)) < 0)
			return -1;
	}
	return 0;
}

/* ---- Finding the record's stack */

struct fit {
	struct hook_stack *stack;
	size_t count; /* how many of its frames have a slot at or above the record's */
	uint64_t distance; /* 0 if the fit is certain; FAR if the record is not on this stack */
};

static uint64_t distance_to_frame(const struct hook_frame *frame, const struct hook_record *record,
				  const struct hook_facts *facts)
{
	uint64_t distance = frame->slot - record->slot;
	bool is_entry = facts->kind == HOOKED_ENTRY;

	if (is_entry && facts->caller_kind == CALLER_SHOWN && facts->caller == frame->function &&
	    (!facts->caller_frame || distance == facts->caller_frame))
		return facts->caller_frame ? 0 : distance;
	return distance < (is_entry && facts->caller_kind != CALLER_SHOWN ? UNSEEN_FRAMES_SIZE
									  : SMALLEST_FIBER_STACK)
		       ? distance
		       : FAR;
}

static uint64_t distance_to_base(const struct hook_stack *stack, const struct hook_record *record,
				 const struct hook_facts *facts)
{
	uint64_t distance =
		max_u64(record->slot, stack->root_slot) - min_u64(record->slot, stack->root_slot);

	if (facts->kind != HOOKED_ENTRY && stack->base && stack->base == facts->function &&
	    (stack->base_slot ? record->slot == stack->base_slot : record->slot > stack->root_slot))
		return stack->base_slot ? 0 : distance;
	return distance < UNSEEN_FRAMES_SIZE ? distance : FAR;
}

/* Looks at every frame, because the slots need not fall steadily: a signal handler may run on
 * another stack. */
static struct fit fit_to(struct hook_stack *stack, const struct hook_record *record,
			 const struct hook_facts *facts)
{
	struct fit fit = { stack, 0, FAR };
	uint64_t nearest = UINT64_MAX;

	if (!stack->frames.count || record->slot > stack->frames.items[0].slot)
		fit.distance = distance_to_base(stack, record, facts);
	for (size_t count = stack->frames.count; count && nearest != record->slot; count--) {
		const struct hook_frame *frame = &stack->frames.items[count - 1];

		if (frame->slot < record->slot || frame->slot >= nearest)
			continue;
		nearest = frame->slot;

		uint64_t distance = distance_to_frame(frame, record, facts);

		if (distance != FAR && (fit.count || distance <= fit.distance))
			fit = (struct fit){ stack, count, distance };
	}
	return fit;
}

/* The common cases: the record is at or just below the top frame's slot, or at the slot of the
 * base's last callee. Returns the count of struct fit, or SIZE_MAX in any other case. */
static size_t plain_count(const struct hook_stack *stack, const struct hook_record *record,
			  const struct hook_facts *facts)
{
	size_t count = stack->frames.count;

	if (facts->kind == HOOKED_ENTRY && facts->caller_kind == CALLER_SIGNAL)
		return count;
	while (count && stack->frames.items[count - 1].tail_call &&
	       record->slot - stack->frames.items[count - 1].slot - 1 < SMALLEST_FIBER_STACK)
		count--;
	if (!count)
		return record->slot == stack->root_slot ? 0 : SIZE_MAX;

	const struct hook_frame *top = &stack->frames.items[count - 1];

	return top->slot - record->slot < SMALLEST_FIBER_STACK ? count : SIZE_MAX;
}

bool hook_stacks_is_plain(const struct hook_thread *thread, const struct hook_record *record,
			  const struct hook_facts *facts)
{
	return thread->stack && plain_count(thread->stack, record, facts) != SIZE_MAX;
}

/* Drops the stacks of threads that have ended, because a later thread is often given the same
 * memory. */
static void forget_ended_threads(struct hook_stacks *stacks, uint64_t time)
{
	for (size_t i = stacks->all.count; i-- > 0;) {
		const struct hook_thread *runner = stacks->all.items[i]->runner;

		if (runner && runner->thread->exit_time && runner->thread->exit_time < time) {
			destroy_stack(stacks->all.items[i]);
			ARRAY_REMOVE(&stacks->all, i, 1);
		}
	}
}

/* A stack that another thread is running is chosen only if the fit is certain. It never is for a
 * call from code without hooks, which may be a new thread's first call. */
static struct fit find_stack(const struct step *step, const struct hook_record *record,
			     const struct hook_facts *facts)
{
	struct fit best = { .distance = FAR };

	for (size_t i = step->stacks->all.count; best.distance && i-- > 0;) {
		struct hook_stack *stack = step->stacks->all.items[i];
		bool is_foreign = stack->runner && stack->runner != step->thread;

		if (stack->pid != step->thread->thread->pid ||
		    (is_foreign && facts->kind == HOOKED_ENTRY &&
		     facts->caller_kind != CALLER_SHOWN))
			continue;

		struct fit fit = fit_to(stack, record, facts);

		if (fit.distance < (is_foreign ? 1 : best.distance))
			best = fit;
	}
	/* A new fiber may reuse an old fiber's memory, but has none of its frames. */
	if (facts->kind == HOOKED_ENTRY && facts->caller_kind == CALLER_NONE &&
	    best.distance >= SMALLEST_FIBER_STACK)
		return (struct fit){ .distance = FAR };
	return best;
}

/* ---- Switching */

static int create_stack(const struct step *step, uint64_t slot, struct hook_stack **ret)
{
	struct hook_stacks *stacks = step->stacks;

	for (size_t i = 0; stacks->all.count >= STACK_LIMIT && i < stacks->all.count; i++) {
		if (stacks->all.items[i]->runner)
			continue;
		destroy_stack(stacks->all.items[i]);
		ARRAY_REMOVE(&stacks->all, i, 1);
	}
	if (ARRAY_RESERVE(step->err, &stacks->all, stacks->all.count + 1) < 0)
		return -1;
	*ret = calloc(1, sizeof(**ret));
	if (!*ret)
		return error_memory(step->err);
	**ret = (struct hook_stack){ .root_slot = slot,
				     .name = ++stacks->last_name,
				     .pid = step->thread->thread->pid };
	return ARRAY_PUSH(step->err, &stacks->all, *ret);
}

static int switch_to(const struct step *step, struct hook_stack *stack)
{
	struct hook_thread *thread = step->thread;
	struct hook_stack *left = thread->stack;
	size_t count = left ? left->frames.count : 0;

	/* A pending tail call has either returned or led to the function that switches, so its
	 * frame ends. */
	while (count && left->frames.items[count - 1].tail_call)
		count--;
	remove_stack(step->stacks, stack);
	if ((left && close_to(step, count) < 0) ||
	    ARRAY_PUSH(step->err, &step->stacks->all, stack) < 0)
		return -1;
	thread->stack = stack;
	stack->runner = thread;
	if (!left)
		return 0;
	thread->time = max_u64(thread->time, stack->parked_at);
	left->runner = NULL;
	left->parked_at = thread->time + 1;
	if (emit_key(step, (struct edge_key){ .kind = EVENT_STACK, .detail = STACK_LEFT },
		     &left->name) < 0 ||
	    emit_key(step, (struct edge_key){ .kind = EVENT_STACK, .detail = STACK_ENTERED },
		     &stack->name) < 0)
		return -1;
	return emit_key(step, (struct edge_key){ .kind = EVENT_JUMP, .flags = EDGE_SWITCHES },
			NULL);
}

static int switch_to_new(const struct step *step, uint64_t slot)
{
	struct hook_stack *stack;

	return create_stack(step, slot, &stack) < 0 ? -1 : switch_to(step, stack);
}

/* Makes the record's stack the running one. `ret` gets the count of struct fit. */
static int enter_stack(const struct step *step, const struct hook_record *record,
		       const struct hook_facts *facts, uint64_t time, size_t *ret)
{
	struct hook_thread *thread = step->thread;

	*ret = thread->stack ? plain_count(thread->stack, record, facts) : SIZE_MAX;
	if (*ret != SIZE_MAX)
		return 0;
	if (!thread->stack)
		forget_ended_threads(step->stacks, time);

	struct fit fit = find_stack(step, record, facts);

	*ret = fit.count;
	if (!thread->stack)
		thread->time = time;
	if (!fit.stack)
		return switch_to_new(step, record->slot);
	if (fit.stack == thread->stack)
		return 0;
	/* The thread that ran the fiber has left it for code without hooks. */
	if (fit.stack->runner &&
	    switch_to_new(&(struct step){ step->err, step->stacks, fit.stack->runner }, 0) < 0)
		return -1;
	return !thread->stack && switch_to_new(step, 0) < 0 ? -1 : switch_to(step, fit.stack);
}

/* ---- Frames */

/* If the stream has named a base and another function runs in its place now, the base was
 * unwound. */
static int pass_base(const struct step *step, uint64_t function)
{
	const struct hook_stack *stack = step->thread->stack;

	return function && stack->base && stack->base != function ? emit_unwinding(step) : 0;
}

static void note_base(struct hook_stack *stack, const struct hook_record *record,
		      const struct hook_facts *facts)
{
	stack->root_slot = record->slot;
	if (facts->kind == HOOKED_ENTRY && !facts->caller)
		return;
	stack->base = facts->caller;
	stack->base_slot = facts->caller_frame ? record->slot + facts->caller_frame : 0;
}

/* Whether an entry at the frame's slot is the target of the frame's tail call. It may not be: if
 * the jump led to code without hooks, that code may have returned and the same call been made
 * again. A direct call then reaches the chain's first function, and an indirect call any
 * function. */
static bool is_tail_call_target(const struct hook_frame *frame, const struct hook_record *record,
				const struct hook_facts *facts)
{
	if (!frame->tail_call || frame->return_address != record->return_address)
		return false;
	return frame->tail_call->tail_callee == facts->function ||
	       (facts->function != frame->first_function &&
		(facts->is_direct_call || !frame->tail_call->tail_callee));
}

/* Whether an entry is a call made by the frame's tail callee, which has no hooks. The runtime flags
 * this only for the thread's last tail call. For older ones the return address decides. */
static bool is_called_back(const struct hook_thread *thread, const struct hook_frame *frame,
			   const struct hook_record *record)
{
	return thread->tail_slot == frame->slot
		       ? record->place >> HOOKED_KIND_SHIFT & HOOKED_IN_TAIL_CALL
		       : record->return_address == frame->callback_caller;
}

static int push_frame(const struct step *step, const struct hook_record *record,
		      const struct hook_facts *facts)
{
	return ARRAY_PUSH(
		step->err, &step->thread->stack->frames,
		(struct hook_frame){ record->slot, record->return_address, facts->function,
				     facts->function,
				     .names_caller = facts->caller_kind == CALLER_SHOWN });
}

static int follow_tail_call(const struct step *step, struct hook_frame *frame,
			    const struct hook_facts *facts)
{
	struct edge_key jump = { frame->tail_call->at,
				 facts->at,
				 .flags = frame->tail_call->tail_callee ? 0 : EDGE_INDIRECT,
				 .kind = EVENT_JUMP,
				 .has_from = true,
				 .has_to = true };

	frame->function = facts->function;
	frame->tail_call = NULL;
	return emit_key(step, jump, NULL);
}

static int follow_entry(const struct step *step, const struct hook_record *record,
			struct hook_facts *facts, uint64_t time, size_t count)
{
	struct hook_thread *thread = step->thread;
	struct hook_stack *stack = thread->stack;
	struct hook_frame *frames = stack->frames.items;

	if (count && frames[count - 1].slot == record->slot) {
		if (!is_tail_call_target(&frames[--count], record, facts))
			return follow_entry(step, record, facts, time, count);
		if (close_to(step, count + 1) < 0)
			return -1;
		thread->time = time;
		return follow_tail_call(step, &frames[count], facts);
	}
	while (count && frames[count - 1].tail_call &&
	       !is_called_back(thread, &frames[count - 1], record))
		count--;
	if (count && frames[count - 1].tail_call)
		frames[count - 1].callback_caller = record->return_address;
	if (close_to(step, count) < 0 || (!count && pass_base(step, facts->caller) < 0))
		return -1;
	if (!count)
		note_base(stack, record, facts);
	if (count == DEPTH_LIMIT)
		return error_damaged(step->err, "a stack is more than %d calls deep", DEPTH_LIMIT);
	thread->time = time;
	if (push_frame(step, record, facts) < 0)
		return -1;
	return emit_facts(step, facts, facts->caller_kind == CALLER_SHOWN);
}

static int follow_exit(const struct step *step, const struct hook_record *record,
		       struct hook_facts *facts, uint64_t time, size_t count)
{
	struct hook_thread *thread = step->thread;
	struct hook_stack *stack = thread->stack;
	struct hook_frame *frame = count ? &stack->frames.items[count - 1] : NULL;
	bool is_own = frame && frame->slot == record->slot &&
		      frame->return_address == record->return_address;

	/* Ignore an exit with no entry inside a known frame: its call began before its hooks were
	 * on. */
	if (!is_own && (frame || facts->is_off))
		return 0;
	if (close_to(step, count) < 0 || (!is_own && pass_base(step, facts->function) < 0))
		return -1;
	thread->time = time;
	if (!is_own) {
		note_base(stack, record, facts);
		if (push_frame(step, record, facts) < 0)
			return -1;
		frame = &ARRAY_LAST(&stack->frames);
	}
	if (facts->kind == HOOKED_TAIL_CALL) {
		frame->tail_call = facts;
		frame->callback_caller = 0;
		return 0;
	}
	stack->frames.count--;
	return emit_facts(step, facts, frame->names_caller);
}

int hook_stacks_follow(struct error *err, struct hook_stacks *stacks, struct hook_thread *thread,
		       const struct hook_record *record, struct hook_facts *facts, uint64_t time)
{
	const struct step step = { err, stacks, thread };
	size_t count;

	if (facts->kind == HOOKED_TAIL_CALL)
		thread->tail_slot = record->slot;
	if (facts->is_off &&
	    (facts->kind == HOOKED_ENTRY || !hook_stacks_is_plain(thread, record, facts)))
		return 0;
	if (enter_stack(&step, record, facts, time, &count) < 0)
		return -1;
	return (facts->kind == HOOKED_ENTRY ? follow_entry : follow_exit)(
		&step, record, facts, max_u64(time, thread->time), count);
}

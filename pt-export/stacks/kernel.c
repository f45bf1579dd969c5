/* Control that moves without a branch: kernel entries and exits, signals, aborted transactions. */
#include <sys/syscall.h>

#include "pt-export/stacks/stack.h"

#define SYSCALL_SIZE 2
#define SYSRET_SIZE 3 /* iretq has 2 bytes */

size_t kernel_innermost_entry(const struct stack *stack)
{
	size_t index = stack->frames.count - 1;

	if (!stack->kernel_entry)
		return stack->floor;
	while (!(stack->frames.items[index].flags & FRAME_KERNEL_ENTRY))
		index--;
	return index;
}

void kernel_enter(struct rebuild *rebuild, uint32_t edge_id)
{
	const struct edge *edge = &rebuild->catalog->edges.items[edge_id];
	struct frame entry = { .return_address = moves_spot(&rebuild->moves, edge->from).address,
			       .label = rebuild->moves.by_edge.items[edge_id].label,
			       .edge = edge_id,
			       .flags = FRAME_KERNEL_ENTRY };
	bool traced = edge->to && !(edge->flags & EDGE_NO_KERNEL_TEXT);

	if (edge->from && edge->kind == EVENT_SYSCALL)
		entry.return_address += edge->size;
	if (!traced)
		entry.flags |= FRAME_OUTSIDE;
	frames_push(rebuild, entry);
	if (traced)
		frames_push_unseen_call(rebuild, moves_spot(&rebuild->moves, edge->to), 0);
}

/* The kernel restarts a system call by going back to it. */
static bool continues_at(uint64_t left_at, struct spot target)
{
	return target.address == left_at || target.address + SYSCALL_SIZE == left_at;
}

static void enter_handler(struct rebuild *rebuild, uint64_t left_at, struct spot target)
{
	frames_push(rebuild, (struct frame){ .return_address = left_at, .flags = FRAME_SIGNAL });
	frames_push_unseen_call(rebuild, target, CALL_SIGNAL);
}

/* The thread goes on in the middle of a function, and not where it left off. */
static void resume_elsewhere(struct rebuild *rebuild, struct spot target)
{
	const struct frame *top = stack_top(rebuild->stack);

	if (top->return_address == target.address ||
	    (target.function && top->function != target.function && !(target.flags & SPOT_COLD)))
		branch_return(rebuild, target);
}

static bool is_sigreturn(const struct edge *entry)
{
	return entry->kind == EVENT_SYSCALL && entry->detail == SYS_rt_sigreturn + 1;
}

static void resume_user(struct rebuild *rebuild, struct frame entry, struct spot target)
{
	struct stack *stack = rebuild->stack;
	const struct edge *entry_edge = &rebuild->catalog->edges.items[entry.edge];
	const struct frame *top = stack_top(stack);
	uint64_t left_at = entry.return_address;

	if (top->flags & FRAME_SIGNAL && entry_edge->kind == EVENT_SYSCALL) {
		left_at = top->return_address;
		frames_pop_to(rebuild, stack->frames.count - 1, 0);
	} else if (top->flags & FRAME_BASE && top->flags & FRAME_UNANNOUNCED &&
		   is_sigreturn(entry_edge)) {
		/* The trace began in a handler, and the trampoline was taken for its caller. */
		frames_bind_base(rebuild, target, CALL_INFERRED);
		return;
	}
	if (continues_at(left_at, target) ||
	    (!left_at && stack_top(stack)->function == target.function))
		return;
	if (target.flags & (SPOT_ENTRY | SPOT_UNBOUNDED))
		enter_handler(rebuild, left_at, target);
	else
		resume_elsewhere(rebuild, target);
}

/* The trace began inside the kernel, and now shows how the thread got there. */
static void infer_kernel_entry(struct rebuild *rebuild, const struct edge *edge, struct spot target)
{
	bool syscall = edge->size == SYSRET_SIZE;

	frames_infer_caller(rebuild, (struct spot){ 0 }, 0, 0);
	stack_top(rebuild->stack)->label =
		moves_special_label(&rebuild->moves, syscall ? LABEL_SYSCALL : LABEL_INTERRUPT,
				    syscall ? "[syscall]" : "[interrupt]", NULL, CALL_INFERRED);
	frames_infer_caller(rebuild, target, target.address, 0);
}

static void resume_after_untraced(struct rebuild *rebuild, struct spot target)
{
	if (target.flags & SPOT_ENTRY &&
	    stack_top(rebuild->stack)->return_address != target.address)
		frames_push_unseen_call(rebuild, target, 0);
	else
		resume_elsewhere(rebuild, target);
}

/* The kernel entry that a resume ends, or 0. */
static size_t entry_ended_by(const struct stack *stack, struct spot target)
{
	if (!stack->kernel_entry || !is_kernel_address(target.address))
		return stack->kernel_entry;

	size_t innermost = kernel_innermost_entry(stack);
	const struct frame *entry = &stack->frames.items[innermost];

	return is_kernel_address(entry->return_address) ? innermost : 0;
}

void kernel_resume(struct rebuild *rebuild, const struct edge *edge)
{
	struct stack *stack = rebuild->stack;
	struct spot from = moves_spot(&rebuild->moves, edge->from);
	struct spot target = moves_spot(&rebuild->moves, edge->to);
	size_t entry_index = entry_ended_by(stack, target);
	struct frame entry = stack->frames.items[entry_index];
	bool was_untraced = false;

	/* The kernel returns to itself to serialize the CPU. */
	if (edge->from && target.address == from.address + edge->size)
		return;
	if (entry_index)
		frames_pop_to(rebuild, entry_index, 0);
	for (; stack_top(stack)->flags & FRAME_OUTSIDE; was_untraced = true)
		frames_pop_to(rebuild, stack->frames.count - 1, 0);

	if (!entry_index && !stack->kernel_entry && is_kernel_address(from.address))
		infer_kernel_entry(rebuild, edge, target);
	else if (stack_top(stack)->flags & FRAME_UNBOUND)
		frames_bind_base(rebuild, target,
				 target.flags & SPOT_ENTRY && !entry_index ? 0 : CALL_INFERRED);
	else if (edge->to && entry_index && !is_kernel_address(target.address))
		resume_user(rebuild, entry, target);
	else if (edge->to && was_untraced)
		resume_after_untraced(rebuild, target);
	else if (edge->to && !entry_index)
		resume_elsewhere(rebuild, target);
}

static bool same_call(const struct frame *a, const struct frame *b)
{
	return a->function == b->function && a->return_address == b->return_address;
}

/* Calls that returned inside the transaction are open again. */
static void abort_transaction(struct rebuild *rebuild, struct spot target)
{
	struct stack *stack = rebuild->stack;
	const frame_list *saved = &stack->transaction;
	size_t kept = 0;

	while (kept < saved->count && kept < stack->frames.count &&
	       same_call(&saved->items[kept], &stack->frames.items[kept]))
		kept++;
	if (!saved->count || (stack->floor && kept <= stack->floor)) {
		resume_elsewhere(rebuild, target);
		return;
	}
	frames_pop_to(rebuild, kept, CALL_ABORTED);
	if (!kept)
		stack->anchor = timeline_anchor(rebuild->timeline, stack->time);
	for (size_t i = kept; i < saved->count; i++) {
		struct frame frame = saved->items[i];

		frame.label =
			labels_add_flags(rebuild->timeline->labels, frame.label, CALL_RESUMED);
		frame.flags &= ~(FRAME_UNANNOUNCED | FRAME_UNBOUND);
		frame.inlined = frame.inlined_at_anchor = 0;
		frames_push(rebuild, frame);
	}
}

void transaction_follow(struct rebuild *rebuild, const struct edge *edge)
{
	struct stack *stack = rebuild->stack;

	if (edge->detail == TRANSACTION_ABORT)
		abort_transaction(rebuild, moves_spot(&rebuild->moves, edge->to));
	stack->transaction.count = 0;
	if (edge->detail != TRANSACTION_BEGIN)
		return;
	ARRAY_EACH(frame, &stack->frames)
		if (ARRAY_PUSH(rebuild->err, &stack->transaction, *frame) < 0)
			rebuild->failed = true;
}

#include "pt-export/stacks/kernel.h"

#include <sys/syscall.h>

#include "pt-export/stacks/branches.h"
#include "pt-export/stacks/frames.h"
#include "pt-export/stacks/gaps.h"

#define SYSCALL_SIZE 2
#define SYSRET_SIZE 3 /* iretq has 2 bytes */

void kernel_enter(struct rebuild *rebuild, uint32_t edge_id)
{
	const struct edge *edge = &rebuild->catalog->edges.items[edge_id];
	struct frame entry = { .return_address =
				       edge_actions_address(&rebuild->actions, edge->from).address,
			       .label = rebuild->actions.by_edge.items[edge_id].label,
			       .edge = edge_id,
			       .flags = FRAME_KERNEL_ENTRY };
	bool traced = edge->to && !(edge->flags & EDGE_NO_KERNEL_TEXT);

	if (edge->from && edge->kind == EVENT_SYSCALL)
		entry.return_address += edge->size;
	if (!traced)
		entry.flags |= FRAME_OUTSIDE;
	frames_push(rebuild, entry);
	if (traced)
		frames_push_unseen_call(rebuild, edge_actions_address(&rebuild->actions, edge->to),
					0);
}

/* The kernel restarts a system call by going back to it. */
static bool continues_at(uint64_t left_at, struct endpoint target)
{
	return target.address == left_at || target.address + SYSCALL_SIZE == left_at;
}

static void enter_handler(struct rebuild *rebuild, uint64_t left_at, struct endpoint target)
{
	frames_push(rebuild, (struct frame){ .return_address = left_at, .flags = FRAME_SIGNAL });
	frames_push_unseen_call(rebuild, target, CALL_SIGNAL);
}

static bool is_sigreturn(const struct edge *entry)
{
	return entry->kind == EVENT_SYSCALL && entry->detail == SYS_rt_sigreturn + 1;
}

static void resume_user(struct rebuild *rebuild, struct frame entry, struct endpoint target)
{
	struct stack *stack = rebuild->stack;
	const struct edge *entry_edge = &rebuild->catalog->edges.items[entry.edge];
	const struct frame *top = stack_top(stack);
	uint64_t left_at = entry.return_address;

	if (top->flags & FRAME_SIGNAL && entry_edge->kind == EVENT_SYSCALL) {
		left_at = top->return_address;
		frames_pop_to(rebuild, stack->frames.count - 1, 0);
	} else if (top->flags & FRAME_BASE && top->flags & FRAME_PENDING &&
		   is_sigreturn(entry_edge)) {
		/* The trace began in a handler, and the trampoline was taken for its caller. */
		frames_identify_base(rebuild, target, CALL_INFERRED);
		return;
	}
	if (continues_at(left_at, target) ||
	    (!left_at && stack_top(stack)->function == target.function))
		return;
	if (target.flags & (CODE_ENTRY | CODE_UNBOUNDED))
		enter_handler(rebuild, left_at, target);
	else
		branch_unseen(rebuild, target);
}

/* The trace began inside the kernel, and now shows how the thread got there. */
static void infer_kernel_entry(struct rebuild *rebuild, const struct edge *edge,
			       struct endpoint target)
{
	bool syscall = edge->size == SYSRET_SIZE;

	gap_infer_caller(rebuild, (struct endpoint){ 0 }, 0, 0);
	stack_top(rebuild->stack)->label = edge_actions_special_label(
		&rebuild->actions, syscall ? LABEL_SYSCALL : LABEL_INTERRUPT,
		syscall ? "[syscall]" : "[interrupt]", NULL, CALL_INFERRED);
	gap_infer_caller(rebuild, target, target.address, 0);
}

static void resume_after_untraced(struct rebuild *rebuild, struct endpoint target)
{
	if (target.flags & CODE_ENTRY &&
	    stack_top(rebuild->stack)->return_address != target.address)
		frames_push_unseen_call(rebuild, target, 0);
	else
		branch_unseen(rebuild, target);
}

/* The index of the [syscall] or [interrupt] frame that a resume at `target` closes, or 0. */
static size_t entry_ended_by(const struct stack *stack, struct endpoint target)
{
	if (!stack->kernel_entry || !is_kernel_address(target.address))
		return stack->kernel_entry;

	size_t innermost = stack_unwind_limit(stack);
	const struct frame *entry = &stack->frames.items[innermost];

	return is_kernel_address(entry->return_address) ? innermost : 0;
}

void kernel_resume(struct rebuild *rebuild, const struct edge *edge)
{
	struct stack *stack = rebuild->stack;
	struct endpoint from = edge_actions_address(&rebuild->actions, edge->from);
	struct endpoint target = edge_actions_address(&rebuild->actions, edge->to);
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
	else if (stack_top(stack)->flags & FRAME_UNIDENTIFIED)
		frames_identify_base(rebuild, target,
				     target.flags & CODE_ENTRY && !entry_index ? 0 : CALL_INFERRED);
	else if (edge->to && entry_index && !is_kernel_address(target.address))
		resume_user(rebuild, entry, target);
	else if (edge->to && was_untraced)
		resume_after_untraced(rebuild, target);
	else if (edge->to && !entry_index)
		branch_unseen(rebuild, target);
}

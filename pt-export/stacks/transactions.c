#include "pt-export/stacks/transactions.h"

#include "pt-export/stacks/branches.h"
#include "pt-export/stacks/frames.h"

static bool same_call(const struct frame *a, const struct frame *b)
{
	return a->function == b->function && a->return_address == b->return_address;
}

/* Calls that returned inside the transaction are open again. */
static void abort_transaction(struct rebuild *rebuild, struct endpoint target)
{
	struct stack *stack = rebuild->stack;
	const frame_list *saved = &stack->transaction;
	size_t kept = 0;

	while (kept < saved->count && kept < stack->frames.count &&
	       same_call(&saved->items[kept], &stack->frames.items[kept]))
		kept++;
	if (!saved->count || (stack->floor && kept <= stack->floor)) {
		branch_unseen(rebuild, target);
		return;
	}
	frames_pop_to(rebuild, kept, CALL_ABORTED);
	if (!kept)
		stack->anchor = timeline_anchor(rebuild->timeline, stack->time);
	for (size_t i = kept; i < saved->count; i++) {
		struct frame frame = saved->items[i];

		frame.label =
			labels_add_flags(rebuild->timeline->labels, frame.label, CALL_RESUMED);
		frame.flags &= ~(FRAME_PENDING | FRAME_UNIDENTIFIED);
		frame.inlined = frame.inlined_at_anchor = 0;
		frames_push(rebuild, frame);
	}
}

void transaction_follow(struct rebuild *rebuild, const struct edge *edge)
{
	struct stack *stack = rebuild->stack;

	if (edge->detail == TRANSACTION_ABORT)
		abort_transaction(rebuild, edge_actions_address(&rebuild->actions, edge->to));
	stack->transaction.count = 0;
	if (edge->detail != TRANSACTION_BEGIN)
		return;
	ARRAY_EACH(frame, &stack->frames)
		if (ARRAY_PUSH(rebuild->err, &stack->transaction, *frame) < 0)
			rebuild->failed = true;
}

/* The hot loop. */
#include "pt-decode/flow/graph.h"

enum {
	EVENTS_PER_ROUND = 4096
};

struct runner {
	const uint32_t *list;
	uint32_t position, node;
	uint32_t *top; /* of the return stack */
	struct raw_event *event;
};

/* Traced branches are as hard to predict here as they were where they ran, so a step has no branch
 * of its own: it always writes an event and a stack entry, and only then decides if they count. */
static inline void step(struct runner *at, const struct node *node, uint32_t next,
			unsigned is_event, unsigned tokens_used)
{
	*at->event = (struct raw_event){ 2 * at->position + tokens_used - 1, at->node, next };
	at->event += is_event;
	at->top[1] = node->pushed;
	at->top += node->depth_change;
	at->position += tokens_used;
	at->node = next;
}

static inline void step_by_bit(struct runner *at, const struct node *node, unsigned bit)
{
	uint32_t next = node->next[bit], returned_to = *at->top;

	step(at, node, next + (returned_to & -(uint32_t)(next == NODE_FROM_STACK)),
	     node->is_event[bit], node->step);
}

/* Returns false where the slow walk must take over. */
static inline bool step_unusual(struct graph *graph, struct runner *at, const uint64_t **target)
{
	struct node node = graph->nodes.items[at->node];
	enum token_type token = at->list[at->position] & TOKEN_TYPE_MASK;

	if (token == TOKEN_TARGET && ((node.step & NODE_INDIRECT) || node.depth_change < 0)) {
		const struct cached_target *found = graph_target(graph, *(*target)++);

		/* A return with nothing to pop leaves the stack as it is. */
		at->top += node.depth_change < 0 && *at->top == NODE_BAD_RETURN;
		step(at, &node, found->node,
		     node.is_event[0] | (found->function_key != node.function_key), 1);
	} else if (token == TOKEN_TARGET && !node.step) {
		step_by_bit(at, &node, 0);
	} else if (token != TOKEN_ITEM && (node.step & NODE_UNBUILT)) {
		graph_build(graph, at->node);
	} else {
		return false;
	}
	return true;
}

/* Returns true if it stopped only because the room for events ran out. */
static bool run_round(struct graph *graph, struct track *track, uint32_t *node)
{
	struct runner at = { track->tokens.list.items, (uint32_t)track->position, *node,
			     &ARRAY_LAST(&track->returns),
			     track->events.items + track->events.count };
	const uint64_t *target = track->tokens.targets.items + track->next_target;
	const struct raw_event *events_end = at.event + EVENTS_PER_ROUND;
	const struct node *nodes = graph->nodes.items;

	while (at.event < events_end) {
		uint32_t token = at.list[at.position];

		if (likely(!((token | nodes[at.node].step) & NODE_UNUSUAL))) {
			step_by_bit(&at, &nodes[at.node], token & 1);
			continue;
		}
		if (!step_unusual(graph, &at, &target))
			break;
		nodes = graph->nodes.items;
	}
	/* A return had the wrong bit or an empty stack. Undo it, so that the slow walk finds out.
	 */
	if (at.node == NODE_BAD_RETURN && !graph->view->failed) {
		at.node = (--at.event)->from;
		at.position--;
		at.top++;
	}
	/* Direct calls that use no trace may go round in a circle, which the slow walk can tell. */
	bool goes_on = at.event == events_end && at.position > track->position;

	*node = at.node;
	track->position = at.position;
	track->next_target = (size_t)(target - track->tokens.targets.items);
	track->returns.count = (size_t)(at.top - track->returns.items) + 1;
	track->events.count = (size_t)(at.event - track->events.items);
	return goes_on;
}

void graph_run(struct graph *graph, struct track *track, size_t limit)
{
	struct code_view *view = graph->view;
	uint32_t node = graph_target(graph, track->address)->node;
	uint32_t *stop = &track->tokens.list.items[limit], hidden = *stop;

	/* A stand-in item spares the loop a test of its position. */
	*stop |= TOKEN_ITEM;
	while (!view->failed &&
	       code_view_check(view, ARRAY_RESERVE(view->err, &track->events,
						   track->events.count + EVENTS_PER_ROUND + 1)) &&
	       code_view_check(view, ARRAY_RESERVE(view->err, &track->returns,
						   track->returns.count + EVENTS_PER_ROUND + 1)) &&
	       run_round(graph, track, &node))
		continue;
	*stop = hidden;
	if (!view->failed)
		track->address = graph->details.items[node].address;
}

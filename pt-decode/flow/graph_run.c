/* The hot loop. */
#include "pt-decode/flow/graph.h"

enum {
	EVENTS_PER_ROUND = 4096
};

/* The loop calls nothing, so that all of this stays in registers. */
struct runner {
	const uint32_t *tokens;
	size_t position;
	size_t node;
	uint32_t *top; /* of the return stack */
	struct raw_event *event;
};

/* What comes next is as hard to predict here as it was where it ran, so a step has no branch of its
 * own: it always writes an event and a stack entry, and only then decides if they count. */
static inline void step(struct runner *at, const struct node *node, uint32_t next, size_t is_event,
			size_t tokens_used)
{
	uint32_t pushed = node->pushed;
	ptrdiff_t depth_change = (ptrdiff_t)node->depth_change;

	*at->event = (struct raw_event){ (uint32_t)(2 * at->position + tokens_used - 1),
					 (uint32_t)at->node, next };
	at->event += is_event;
	at->top[1] = pushed;
	at->top += depth_change;
	at->position += tokens_used;
	at->node = next;
}

static inline void step_by_bit(struct runner *at, const struct node *node, size_t bit)
{
	uint32_t next = node->next[bit];

	step(at, node, next + (*at->top & -(uint32_t)(next == NODE_FROM_STACK)),
	     node->is_event[bit], node->step);
}

/* Runs until the room for events is used up, or until something is unusual or not yet known. */
static __attribute__((noinline)) void run_known(const struct graph *graph, struct runner *state,
						const uint64_t **next_target,
						const struct raw_event *events_end)
{
	const struct node *nodes = graph->nodes.items;
	const uint32_t view_key = graph->view->key;
	const uint64_t *target = *next_target;
	struct runner at = *state;

	while (at.event < events_end) {
		const struct node *node = &nodes[at.node];
		uint32_t token = at.tokens[at.position];

		/* Most branches are conditional ones that are no event. */
		while (node->step == NODE_SILENT && !(token & TOKEN_TARGET)) {
			at.node = node->next[token & 1];
			node = &nodes[at.node];
			token = at.tokens[++at.position];
		}
		if (!((token | node->step) & NODE_UNUSUAL)) {
			step_by_bit(&at, node, token & 1);
			continue;
		}
		if ((token & TOKEN_TYPE_MASK) != TOKEN_TARGET)
			break;
		if (!node->step) {
			step_by_bit(&at, node, 0);
			continue;
		}
		const struct cached_target *found = &graph->targets[graph_target_slot(*target)];

		if (!node_takes_target(node) || found->address != *target ||
		    found->view_key != view_key)
			break;
		target++;
		/* A return with nothing to pop leaves the stack as it is. */
		at.top += (node->depth_change < 0) & (*at.top == NODE_BAD_RETURN);
		step(&at, node, found->node,
		     node->is_event[0] | (found->function_key != node->function_key), 1);
	}
	*state = at;
	*next_target = target;
}

/* Returns true if the run can go on. */
static bool learn(struct graph *graph, const struct runner *at, const uint64_t *target)
{
	const struct node *node = &graph->nodes.items[at->node];
	enum token_type token = at->tokens[at->position] & TOKEN_TYPE_MASK;

	if (token != TOKEN_ITEM && (node->step & NODE_UNBUILT))
		graph_build(graph, (uint32_t)at->node);
	else if (token == TOKEN_TARGET && node_takes_target(node))
		graph_target(graph, *target);
	else
		return false;
	return !graph->view->failed;
}

/* Returns true if it stopped only because the room for events ran out. */
static bool run_round(struct graph *graph, struct track *track, uint32_t *node)
{
	struct runner at = { track->tokens.list.items, track->position, *node,
			     &ARRAY_LAST(&track->returns),
			     track->events.items + track->events.count };
	const uint64_t *target = track->tokens.targets.items + track->next_target;
	const struct raw_event *events_end = at.event + EVENTS_PER_ROUND;

	do
		run_known(graph, &at, &target, events_end);
	while (at.event < events_end && learn(graph, &at, target));
	/* A return had the wrong bit or an empty stack. Undo it, so that the slow walk finds out.
	 */
	if (at.node == NODE_BAD_RETURN && !graph->view->failed) {
		at.node = (--at.event)->from;
		at.position--;
		at.top++;
	}
	/* Direct calls that use no trace may go round in a circle, which the slow walk can tell. */
	bool goes_on = at.event == events_end && at.position > track->position;

	*node = (uint32_t)at.node;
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

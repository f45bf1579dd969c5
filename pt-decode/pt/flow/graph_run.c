#include "pt-decode/pt/flow/graph_run.h"

enum {
	STEPS_PER_ROUND = 1024,
	TARGETS_PER_ROUND = 512
};

/* A track, in the form that the hot loop works on. */
struct runner {
	const uint8_t *tokens;
	size_t last_token; /* the position of the last that is used up */
	const struct path *path;
	const struct landing *landing;
	uint32_t *top; /* of the return stack */
	const uint32_t *floor;
	struct raw_event *event;
};

/* The hot loop's step along one path. What comes next is as hard to predict here as it was where it
 * ran, so a step branches only to give up: it always writes an event and a stack entry, and then
 * decides if they count. */
static inline bool take_path(const struct path *paths, struct runner *at)
{
	const struct path *path = at->path;
	size_t difference = path_compare(path, at->tokens + at->last_token + 1);

	if (unlikely(!(difference & 1)))
		return false;
	const struct path_exit *exit = &path->exits[path_exit_number(difference)];
	ptrdiff_t from_target = (ptrdiff_t)exit->from_target;
	size_t next = exit->next | (*at->top & (size_t)exit->from_stack) |
		      (at->landing->node & (size_t)from_target);
	uint32_t *top = at->top + exit->depth_change;

	if (unlikely(!next) || unlikely(top < at->floor))
		return false;
	/* That of the path's last token, or for a direct branch the one just before the next. */
	size_t moment = (8 * at->last_token + difference + 6) / 4;
	uint32_t other_function = (at->landing->function ^ path->function) & (uint32_t)from_target;

	at->top[1] = path->pushed;
	at->top = top;
	at->event->moment = (uint32_t)moment;
	at->last_token = moment / 2;
	at->event->from = path->last;
	at->path = &paths[next];
	at->event->to = (uint32_t)next;
	at->event += (exit->is_event | other_function) != 0;
	at->landing -= from_target;
	return true;
}

/* Returns the index of a runner that cannot go on, or `count` at the end of the round. */
static __attribute__((noinline)) size_t run_round(const struct path *paths, struct runner *runners,
						  size_t count)
{
	for (size_t steps = 0; steps < STEPS_PER_ROUND; steps++) {
#pragma GCC unroll 4
		for (size_t i = 0; i < TRACKS_AT_ONCE; i++) {
			if (i == count)
				break;
			if (!take_path(paths, &runners[i]))
				return i;
		}
	}
	return count;
}

static struct runner runner_of(const struct graph *graph, struct track *track)
{
	return (struct runner){ track->tokens.list.items,
				track->position - 1,
				&graph->paths.items[track->node],
				track->landings.items + track->next_target,
				&ARRAY_LAST(&track->returns),
				track->returns.items + RETURN_STACK_FLOOR - 1,
				track->events.items + track->events.count };
}

static void take_from_runner(const struct graph *graph, struct track *track,
			     const struct runner *at)
{
	track->position = at->last_token + 1;
	track->node = (uint32_t)(at->path - graph->paths.items);
	track->next_target = (size_t)(at->landing - track->landings.items);
	track->returns.count = (size_t)(at->top - track->returns.items) + 1;
	track->events.count = (size_t)(at->event - track->events.items);
}

/* Looks the next targets up, apart from the hot loop, where it would delay each step. */
static void find_landings(struct graph *graph, struct track *track)
{
	const uint64_t *targets = track->tokens.targets.items;
	struct landing *landings = track->landings.items;
	size_t end = min_u64(track->next_target + TARGETS_PER_ROUND, track->tokens.targets.count);

	for (size_t i = track->next_target; i < end; i++)
		landings[i] = graph_target(graph, track->view, targets[i]);
	landings[end] = (struct landing){ 0 };
	track->landings.count = end;
	track->landings_view_key = track->view->key;
}

/* The slow twin of a path: takes one node. Returns false if the token does not fit it. */
static bool take_node(struct graph *graph, struct track *track)
{
	enum token_type token = track_token(track);

	if (token == TOKEN_ITEM)
		return false;
	const struct node node = *graph_built_node(graph, track->view, track->node);
	bool has_calls = track->returns.count > RETURN_STACK_FLOOR;
	bool is_taken = node.kind != NODE_CONDITIONAL || token == TOKEN_TAKEN;
	bool is_event = node.is_event[is_taken], uses_token = node.kind != NODE_DIRECT;
	uint32_t next;

	if (node.kind == NODE_DIRECT || (node.kind == NODE_CONDITIONAL && token != TOKEN_TARGET)) {
		next = graph_next(graph, track->view, track->node, is_taken);
	} else if (node.kind == NODE_RETURN && token == TOKEN_TAKEN && has_calls) {
		next = ARRAY_LAST(&track->returns);
	} else if (node.kind >= NODE_RETURN && token == TOKEN_TARGET) {
		struct landing landing = track->landings.items[track->next_target++];

		next = landing.node;
		is_event |= landing.function != node.function;
	} else {
		return false;
	}
	if (node.pushes)
		track->returns.items[track->returns.count++] =
			graph_next(graph, track->view, track->node, false);
	track->returns.count -= node.kind == NODE_RETURN && has_calls;
	if (is_event)
		track->events.items[track->events.count++] =
			(struct raw_event){ (uint32_t)(2 * track->position + uses_token - 1),
					    track->node, next };
	track->position += uses_token;
	track->node = next;
	return true;
}

/* Returns false if the graph can take the track no further. */
static bool help_along(struct graph *graph, struct track *track)
{
	size_t next_target = track->next_target, event_count = track->events.count;

	if (next_target == track->landings.count && next_target < track->tokens.targets.count) {
		find_landings(graph, track);
		return true;
	}
	if (path_learn(graph, track->view, track->node, track->tokens.list.items + track->position,
		       track->returns.count > RETURN_STACK_FLOOR))
		return true;
	/* To the path's end, so that the nodes on the way need no paths of their own. */
	for (size_t i = 0; i < PATH_EXITS && track->events.count == event_count &&
			   track->next_target == next_target;
	     i++) {
		if (!take_node(graph, track))
			return false;
	}
	return true;
}

/* Direct calls that use no trace may go round in a circle, which the slow walk can tell. */
static bool may_be_circling(const struct track *track)
{
	return track->events.count >= STEPS_PER_ROUND &&
	       track->events.items[track->events.count - STEPS_PER_ROUND].moment ==
		       2 * track->position - 1;
}

/* Returns false if the track must leave the graph instead. */
static bool prepare_round(struct track *track)
{
	struct code_view *view = track->view;
	const size_t room = STEPS_PER_ROUND + 2;

	return !view->failed && !may_be_circling(track) &&
	       track->events.count <= SLICE_EVENT_LIMIT &&
	       code_view_check(view, ARRAY_RESERVE(view->err, &track->events,
						   track->events.count + room)) &&
	       code_view_check(view, ARRAY_RESERVE(view->err, &track->returns,
						   track->returns.count + room));
}

void graph_enter(struct graph *graph, struct track *track, size_t limit)
{
	struct code_view *view = track->view;

	track->node = graph_target(graph, view, track->address).node;
	/* A stand-in item spares the hot loop a test of its position. */
	track->limit = limit;
	track->token_at_limit = track->tokens.list.items[limit];
	track->tokens.list.items[limit] = TOKEN_ITEM;
	if (code_view_check(view, ARRAY_RESERVE(view->err, &track->landings,
						track->tokens.targets.count + 1)) &&
	    (track->next_target >= track->landings.count || track->landings_view_key != view->key))
		find_landings(graph, track);
}

static void leave_graph(const struct graph *graph, struct track *track)
{
	track->tokens.list.items[track->limit] = track->token_at_limit;
	if (!track->view->failed)
		track->address = graph->nodes.items[track->node].address;
}

size_t graph_run(struct graph *graph, struct track *const *tracks, size_t count)
{
	for (;;) {
		struct runner runners[TRACKS_AT_ONCE];

		for (size_t i = 0; i < count; i++) {
			if (!prepare_round(tracks[i])) {
				leave_graph(graph, tracks[i]);
				return i;
			}
			runners[i] = runner_of(graph, tracks[i]);
		}
		size_t stuck = run_round(graph->paths.items, runners, count);

		for (size_t i = 0; i < count; i++)
			take_from_runner(graph, tracks[i], &runners[i]);
		if (stuck < count && !help_along(graph, tracks[stuck])) {
			leave_graph(graph, tracks[stuck]);
			return stuck;
		}
	}
}

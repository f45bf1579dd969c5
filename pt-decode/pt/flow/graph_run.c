#include "pt-decode/pt/flow/graph_run.h"

#include "pt-decode/pt/flow/path_learning.h"

enum {
	STEPS_PER_ROUND = 1024,
	TARGETS_PER_ROUND = 512
};

/* A decode cursor as bare pointers, for the hot loop. */
struct hot_cursor {
	const uint8_t *tokens;
	size_t last_token; /* the index of the last token that has been consumed */
	const struct block_path *path;
	const struct tip_target *tip_target;
	uint32_t *top; /* of the return stack */
	const uint32_t *floor;
	struct raw_event *event;
	uint64_t instruction_count, *event_count; /* with --counts */
};

/* The hot loop's step along one path. The traced program's branches are as hard to predict here as
 * they were when it ran. So a step branches only to give up: it always writes an event and a stack
 * entry, and then decides by arithmetic whether to keep them. */
static inline __attribute__((always_inline)) bool
take_path(const struct block_path *paths, const struct path_counts *counts, struct hot_cursor *at)
{
	const struct block_path *path = at->path;
	size_t difference = path_compare(path, at->tokens + at->last_token + 1);

	if (unlikely(!(difference & 1)))
		return false;
	const struct path_exit *exit = &path->exits[path_exit_number(difference)];
	ptrdiff_t from_target = (ptrdiff_t)exit->from_target;
	size_t next = exit->next | (*at->top & (size_t)exit->from_stack) |
		      (at->tip_target->node & (size_t)from_target);
	uint32_t *top = at->top + exit->depth_change;

	if (unlikely(!next) || unlikely(top < at->floor))
		return false;
	/* The token position of the path's last branch (see token_clock.h), without a test of
	 * whether that branch used a token. */
	size_t position = (8 * at->last_token + difference + 6) / 4;
	uint32_t other_function =
		(at->tip_target->function ^ path->function) & (uint32_t)from_target;
	bool is_event = (exit->is_event | other_function) != 0;

	at->top[1] = path->pushed;
	at->top = top;
	at->event->position = (uint32_t)position;
	at->last_token = position / 2;
	at->event->from = path->last;
	at->path = &paths[next];
	at->event->to = (uint32_t)next;
	at->event += is_event;
	if (counts) {
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is set with `counts` */
		*at->event_count = at->instruction_count +=
			counts[path - paths].instructions[path_exit_number(difference)];
		at->event_count += is_event;
	}
	at->tip_target -= from_target;
	return true;
}

/* Returns the index of a cursor that cannot go on, or `count` after STEPS_PER_ROUND steps. */
static inline __attribute__((always_inline)) size_t run_round(const struct block_path *paths,
							      const struct path_counts *counts,
							      struct hot_cursor *hot_cursors,
							      size_t count)
{
	for (size_t steps = 0; steps < STEPS_PER_ROUND; steps++) {
#pragma GCC unroll 4
		for (size_t i = 0; i < CURSORS_AT_ONCE; i++) {
			if (i == count)
				break;
			if (!take_path(paths, counts, &hot_cursors[i]))
				return i;
		}
	}
	return count;
}

static __attribute__((noinline)) size_t
run_plain_round(const struct graph *graph, struct hot_cursor *hot_cursors, size_t count)
{
	return run_round(graph->paths.items, NULL, hot_cursors, count);
}

static __attribute__((noinline)) size_t
run_counting_round(const struct graph *graph, struct hot_cursor *hot_cursors, size_t count)
{
	return run_round(graph->paths.items, graph->path_counts.items, hot_cursors, count);
}

static struct hot_cursor hot_cursor_of(const struct graph *graph, struct decode_cursor *cursor)
{
	return (struct hot_cursor){
		cursor->tokens.list.items,
		cursor->next_token - 1,
		&graph->paths.items[cursor->node],
		cursor->tip_targets.items + cursor->next_target,
		&ARRAY_LAST(&cursor->returns),
		cursor->returns.items + RETURN_STACK_FLOOR - 1,
		cursor->events.items + cursor->events.count,
		cursor->instruction_count,
		cursor->has_counts ? cursor->instruction_counts.items + cursor->events.count : NULL
	};
}

static void take_from_hot_cursor(const struct graph *graph, struct decode_cursor *cursor,
				 const struct hot_cursor *at)
{
	cursor->instruction_count = at->instruction_count;
	cursor->next_token = at->last_token + 1;
	cursor->node = (uint32_t)(at->path - graph->paths.items);
	cursor->next_target = (size_t)(at->tip_target - cursor->tip_targets.items);
	cursor->returns.count = (size_t)(at->top - cursor->returns.items) + 1;
	cursor->events.count = (size_t)(at->event - cursor->events.items);
}

/* Looks up the nodes of the next TIP targets. Doing that inside the hot loop would delay each
 * step. */
static void find_tip_targets(struct graph *graph, struct decode_cursor *cursor)
{
	const uint64_t *targets = cursor->tokens.targets.items;
	struct tip_target *tip_targets = cursor->tip_targets.items;
	size_t end = min_u64(cursor->next_target + TARGETS_PER_ROUND, cursor->tokens.targets.count);

	for (size_t i = cursor->next_target; i < end; i++)
		tip_targets[i] = graph_target(graph, cursor->view, targets[i]);
	tip_targets[end] = (struct tip_target){ 0 };
	cursor->tip_targets.count = end;
	cursor->tip_targets_view_key = cursor->view->key;
}

/* The slow version of take_path: advances by one node. Returns false if the token does not fit the
 * node. */
static bool take_node(struct graph *graph, struct decode_cursor *cursor)
{
	enum token_type token = peek_token(cursor);

	if (token == TOKEN_ASYNC)
		return false;
	const struct node node = *graph_built_node(graph, cursor->view, cursor->node);
	bool has_calls = cursor->returns.count > RETURN_STACK_FLOOR;
	bool is_taken = node.kind != NODE_CONDITIONAL || token == TOKEN_TAKEN;
	bool is_event = node.is_event[is_taken], uses_token = node.kind != NODE_DIRECT;
	uint32_t next;

	if (node.kind == NODE_DIRECT || (node.kind == NODE_CONDITIONAL && token != TOKEN_TARGET)) {
		next = graph_next(graph, cursor->view, cursor->node, is_taken);
	} else if (node.kind == NODE_RETURN && token == TOKEN_TAKEN && has_calls) {
		next = ARRAY_LAST(&cursor->returns);
	} else if (node.kind >= NODE_RETURN && token == TOKEN_TARGET) {
		struct tip_target tip_target = cursor->tip_targets.items[cursor->next_target++];

		next = tip_target.node;
		is_event |= tip_target.function != node.function;
	} else {
		return false;
	}
	if (node.pushes)
		cursor->returns.items[cursor->returns.count++] =
			graph_next(graph, cursor->view, cursor->node, false);
	cursor->returns.count -= node.kind == NODE_RETURN && has_calls;
	cursor->instruction_count += node.instruction_count;
	if (cursor->has_counts)
		cursor->instruction_counts.items[cursor->events.count] = cursor->instruction_count;
	if (is_event)
		cursor->events.items[cursor->events.count++] =
			(struct raw_event){ (uint32_t)(2 * cursor->next_token + uses_token - 1),
					    cursor->node, next };
	cursor->next_token += uses_token;
	cursor->node = next;
	return true;
}

/* Supplies what stopped the hot loop: more TIP targets, a path, or a few steps node by node.
 * Returns false if the graph can take the cursor no further. */
static bool unblock_cursor(struct graph *graph, struct decode_cursor *cursor)
{
	size_t next_target = cursor->next_target, event_count = cursor->events.count;

	if (next_target == cursor->tip_targets.count &&
	    next_target < cursor->tokens.targets.count) {
		find_tip_targets(graph, cursor);
		return true;
	}
	if (path_learn(graph, cursor->view, cursor->node,
		       cursor->tokens.list.items + cursor->next_token,
		       cursor->returns.count > RETURN_STACK_FLOOR))
		return true;
	/* Steps on to where a path would end, so that the nodes on the way need no paths of their
	 * own. */
	for (size_t i = 0; i < PATH_EXITS && cursor->events.count == event_count &&
			   cursor->next_target == next_target;
	     i++) {
		if (!take_node(graph, cursor))
			return false;
	}
	return true;
}

/* Endless direct recursion uses no trace, so it is left to the slow walk, which detects it. */
static bool may_be_circling(const struct decode_cursor *cursor)
{
	return cursor->events.count >= STEPS_PER_ROUND &&
	       cursor->events.items[cursor->events.count - STEPS_PER_ROUND].position ==
		       2 * cursor->next_token - 1;
}

/* Returns false if the cursor must leave the graph instead. */
static bool prepare_round(struct decode_cursor *cursor)
{
	struct code_view *view = cursor->view;
	const size_t room = STEPS_PER_ROUND + 2;

	return !view->failed && !may_be_circling(cursor) &&
	       cursor->events.count <= SEGMENT_EVENT_LIMIT &&
	       code_view_check(view, ARRAY_RESERVE(view->err, &cursor->events,
						   cursor->events.count + room)) &&
	       (!cursor->has_counts ||
		code_view_check(view, ARRAY_RESERVE(view->err, &cursor->instruction_counts,
						    cursor->events.count + room))) &&
	       code_view_check(view, ARRAY_RESERVE(view->err, &cursor->returns,
						   cursor->returns.count + room));
}

void graph_enter(struct graph *graph, struct decode_cursor *cursor, size_t limit)
{
	struct code_view *view = cursor->view;

	cursor->node = graph_target(graph, view, cursor->address).node;
	/* A sentinel TOKEN_ASYNC at the limit saves the hot loop a bounds test. */
	cursor->limit = limit;
	cursor->token_at_limit = cursor->tokens.list.items[limit];
	cursor->tokens.list.items[limit] = TOKEN_ASYNC;
	if (code_view_check(view, ARRAY_RESERVE(view->err, &cursor->tip_targets,
						cursor->tokens.targets.count + 1)) &&
	    (cursor->next_target >= cursor->tip_targets.count ||
	     cursor->tip_targets_view_key != view->key))
		find_tip_targets(graph, cursor);
}

static void leave_graph(const struct graph *graph, struct decode_cursor *cursor)
{
	cursor->tokens.list.items[cursor->limit] = cursor->token_at_limit;
	if (!cursor->view->failed)
		cursor->address = graph->nodes.items[cursor->node].address;
}

size_t graph_run(struct graph *graph, struct decode_cursor *const *cursors, size_t count)
{
	for (;;) {
		struct hot_cursor hot_cursors[CURSORS_AT_ONCE];

		for (size_t i = 0; i < count; i++) {
			if (!prepare_round(cursors[i])) {
				leave_graph(graph, cursors[i]);
				return i;
			}
			hot_cursors[i] = hot_cursor_of(graph, cursors[i]);
		}
		size_t stuck = (graph->has_counts ? run_counting_round
						  : run_plain_round)(graph, hot_cursors, count);

		for (size_t i = 0; i < count; i++)
			take_from_hot_cursor(graph, cursors[i], &hot_cursors[i]);
		if (stuck < count && !unblock_cursor(graph, cursors[stuck])) {
			leave_graph(graph, cursors[stuck]);
			return stuck;
		}
	}
}

#include "pt-decode/pt/flow/path_learning.h"

static uint64_t in_byte(size_t index, unsigned bits)
{
	return (uint64_t)bits << 8 * index;
}

/* A raw event names the path's last node as its source. So if an earlier branch is an event, its
 * exit stays unknown, and the slow walk handles it. */
static struct path_exit exit_by_outcome(const struct node *node, bool is_taken, bool is_last)
{
	if (node->is_event[is_taken] && !is_last)
		return (struct path_exit){ 0 };
	return (struct path_exit){ node->next[is_taken], .is_event = node->is_event[is_taken] };
}

/* Ends the path with a branch that is not conditional. Returns false if the token does not fit the
 * branch. */
static bool end_path(struct graph *graph, struct code_view *view, struct block_path *path,
		     size_t length, enum token_type token)
{
	const struct node node = graph->nodes.items[path->last];
	struct path_exit exit = { .depth_change = node.pushes, .is_event = node.is_event[1] };

	path->pushed = node.pushes ? graph_next(graph, view, path->last, false) : node.function;
	if (node.kind == NODE_DIRECT) {
		exit.next = graph_next(graph, view, path->last, true);
		path->tokens |= in_byte(length, 1 << STOP_ENDS_BEFORE_TOKEN);
		path->exits[length] = exit;
		return true;
	}
	if (token != TOKEN_TARGET && (node.kind != NODE_RETURN || token != TOKEN_TAKEN))
		return false;
	exit.from_target = token == TOKEN_TARGET ? -1 : 0;
	exit.from_stack = token == TOKEN_TARGET ? 0 : -1;
	if (node.kind == NODE_RETURN)
		exit.depth_change = -1;
	path->tokens |= in_byte(length, token | 1 << STOP_ENDS_WITH_TOKEN);
	path->exits[length + 1] = exit;
	return true;
}

/* Returns false if something unusual comes before the path's end. */
static bool find_path(struct graph *graph, struct code_view *view, uint32_t number,
		      const uint8_t *tokens, bool has_calls, struct block_path *path,
		      struct path_counts *counts)
{
	uint16_t instructions = 0;

	for (size_t length = 0; tokens[length] != TOKEN_ASYNC; length++) {
		enum node_kind kind = graph_built_node(graph, view, number)->kind;
		enum token_type token = tokens[length];
		bool is_taken = token == TOKEN_TAKEN;

		path->last = number;
		instructions += graph->nodes.items[number].instruction_count;
		counts->instructions[length] = counts->instructions[length + 1] = instructions;
		/* A return from a call that was made before the PSB has a TIP. Later returns may be
		 * compressed, so learn that form. */
		if (kind == NODE_RETURN && !has_calls)
			token = TOKEN_TAKEN;
		if (kind != NODE_CONDITIONAL)
			return kind != NODE_UNUSUAL && end_path(graph, view, path, length, token);
		if (token == TOKEN_TARGET)
			return false;
		number = graph_next(graph, view, number, is_taken);
		const struct node *node = &graph->nodes.items[path->last];
		bool is_last = node->is_event[is_taken] || length + 2 == PATH_EXITS;

		path->tokens |= in_byte(length, token | is_last << STOP_ENDS_WITH_TOKEN);
		path->exits[length] = exit_by_outcome(node, !is_taken, is_last);
		if (is_last) {
			path->exits[length + 1] = exit_by_outcome(node, is_taken, true);
			return true;
		}
	}
	return false;
}

/* Fills in the exit at `index`, where the trace has left the path for the first time. */
static bool learn_exit(struct graph *graph, struct code_view *view, uint32_t first,
		       const uint8_t *tokens, size_t index)
{
	bool is_taken = tokens[index] == TOKEN_TAKEN;
	uint32_t number = first;

	for (size_t i = 0; i < index; i++)
		number = graph->nodes.items[number].next[tokens[i] == TOKEN_TAKEN];
	if (graph->nodes.items[number].kind != NODE_CONDITIONAL)
		return false;
	graph_next(graph, view, number, is_taken);
	struct block_path *path = &graph->paths.items[first];

	path->exits[index] =
		exit_by_outcome(&graph->nodes.items[number], is_taken, number == path->last);
	return path->exits[index].next;
}

bool path_learn(struct graph *graph, struct code_view *view, uint32_t node, const uint8_t *tokens,
		bool has_calls)
{
	const struct block_path *known = &graph->paths.items[node];
	size_t difference = path_compare(known, tokens), index = difference / 8;
	struct block_path path = { 0 };
	struct path_counts counts = { 0 };

	if (difference % 8 == STOP_TURNS_OFF)
		return learn_exit(graph, view, node, tokens, index);
	/* Whether returns are compressed is a setting of the CPU's, which only the trace shows. */
	bool return_form_differs = difference % 8 == STOP_AT_OTHER_TYPE && has_calls &&
				   known->exits[index + 1].depth_change < 0;

	if ((known->last && !return_form_differs) ||
	    !find_path(graph, view, node, tokens, has_calls, &path, &counts) || view->failed)
		return false;
	graph->paths.items[node] = path;
	if (graph->has_counts)
		graph->path_counts.items[node] = counts;
	return true;
}

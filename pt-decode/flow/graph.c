#include "pt-decode/flow/graph.h"

enum {
	LONGEST_NODE = 4096
}; /* instructions; this also ends a loop of silent jumps */

void graph_clear(struct graph *graph)
{
	array_free(&graph->nodes);
	array_free(&graph->details);
	array_free(&graph->mappings);
	map_free(&graph->mapping_numbers);
	map_free(&graph->by_code);
	map_free(&graph->by_bare_address);
	memset(graph->targets, 0, sizeof(graph->targets));
}

static uint32_t add_node(struct graph *graph, struct node_detail detail)
{
	struct code_view *view = graph->view;
	struct node node = { .step = detail.mapping ? NODE_UNUSUAL | NODE_UNBUILT : NODE_UNUSUAL };

	if (!code_view_check(view,
			     ARRAY_RESERVE(view->err, &graph->details, graph->nodes.count + 1)) ||
	    !code_view_check(view, ARRAY_PUSH(view->err, &graph->nodes, node)))
		return NODE_BAD_RETURN;
	graph->details.items[graph->details.count++] = detail;
	return (uint32_t)graph->nodes.count - 1;
}

/* A copy is kept, because nodes outlive the address space in which they were first seen. */
static uint32_t number_mapping(struct graph *graph, const struct mapping *mapping)
{
	struct code_view *view = graph->view;
	uint64_t number = map_get(&graph->mapping_numbers, mapping->id);

	if (!number && code_view_check(view, ARRAY_PUSH(view->err, &graph->mappings, *mapping))) {
		number = graph->mappings.count;
		code_view_check(view,
				map_put(view->err, &graph->mapping_numbers, mapping->id, number));
	}
	return (uint32_t)number;
}

uint32_t graph_node_at(struct graph *graph, uint64_t address)
{
	struct code_view *view = graph->view;
	const struct mapping *mapping = code_view_mapping(view, address);
	struct node_detail detail = { .address = address, .mode = code_view_mode(view, address) };
	struct map *index = &graph->by_bare_address;
	uint64_t key = address;

	while (graph->nodes.count < FIRST_NODE && !view->failed)
		add_node(graph, (struct node_detail){ 0 });
	if (mapping && address - mapping->start < UINT64_C(1) << 38) {
		detail.mapping = number_mapping(graph, mapping);
		index = &graph->by_code;
		key = ((uint64_t)detail.mapping << 2 | detail.mode) << 38 |
		      (address - mapping->start);
	}
	uint32_t node = (uint32_t)map_get(index, key);

	if (!node) {
		node = add_node(graph, detail);
		code_view_check(view, map_put(view->err, index, key, node));
	}
	return node;
}

void graph_fill_target(struct graph *graph, struct cached_target *cached, uint64_t address)
{
	struct site site = code_view_site(graph->view, address);

	*cached = (struct cached_target){ address, site_function_key(&site), graph->view->key,
					  graph_node_at(graph, address) };
}

static bool contains(const struct mapping *mapping, uint64_t address)
{
	return address >= mapping->start && address < mapping->end;
}

static bool shows_jump(struct graph *graph, const struct mapping *mapping, uint64_t from,
		       uint64_t to)
{
	struct known_function *known = &graph->last_function;

	if (graph->level == LEVEL_CALLS && known->mapping_id == mapping->id &&
	    from - known->start < known->size && to - known->start < known->size)
		return false;
	struct site from_site = mapping_site(mapping, from), to_site = mapping_site(mapping, to);
	const struct code_function *function = from_site.function;

	if (function && !(function->flags & FUNCTION_UNBOUNDED))
		*known = (struct known_function){ mapping->id, site_function_key(&from_site),
						  function->size };
	return level_shows_jump(graph->level, &from_site, &to_site);
}

/* Runs over plain instructions and jumps that are no event. Links must stay inside one mapping,
 * since another may be replaced while this one lives on. */
static bool find_branch(struct graph *graph, const struct mapping *mapping,
			struct node_detail *detail)
{
	uint64_t address = detail->address;

	for (int steps = 0; steps < LONGEST_NODE; steps++) {
		struct instruction found = code_view_decode(graph->view, address);
		bool is_direct = found.class >= CLASS_JUMP && found.class <= CLASS_CONDITIONAL;

		if (!found.size || !contains(mapping, address + found.size) ||
		    (is_direct && !contains(mapping, found.target)))
			return false;
		if (found.class < CLASS_JUMP) {
			address += found.size;
		} else if (found.class == CLASS_JUMP &&
			   !shows_jump(graph, mapping, address, found.target)) {
			address = found.target;
		} else {
			detail->branch_address = address;
			detail->branch = found;
			return true;
		}
	}
	return false;
}

static struct node node_for_branch(struct graph *graph, const struct mapping *mapping,
				   uint64_t address, struct instruction branch)
{
	struct node node = { .is_event = { true, true } };
	uint64_t after = address + branch.size;
	struct site site;

	switch (branch.class) {
	case CLASS_JUMP:
	case CLASS_CALL:
		node.next[0] = node.next[1] = graph_node_at(graph, branch.target);
		/* The CPU does not push a call to the next instruction (SDM, RET compression). */
		node.depth_change = branch.class == CLASS_CALL && branch.target != after;
		break;
	case CLASS_CONDITIONAL:
		/* An event tells the outcome by its target, so the two must differ. */
		node.step = branch.target == after ? NODE_UNUSUAL : NODE_TAKES_BIT;
		node.next[0] = graph_node_at(graph, after);
		node.next[1] = graph_node_at(graph, branch.target);
		node.is_event[0] = graph->level >= LEVEL_BRANCHES;
		node.is_event[1] = shows_jump(graph, mapping, address, branch.target);
		if (node.step == NODE_TAKES_BIT && !node.is_event[1])
			node.step = NODE_SILENT;
		break;
	case CLASS_RETURN:
		node.step = NODE_TAKES_BIT;
		node.next[0] = NODE_BAD_RETURN;
		node.next[1] = NODE_FROM_STACK;
		node.depth_change = -1;
		break;
	case CLASS_INDIRECT_CALL:
	case CLASS_INDIRECT_JUMP:
		site = mapping_site(mapping, address);
		node.step = NODE_UNUSUAL | NODE_INDIRECT;
		node.depth_change = branch.class == CLASS_INDIRECT_CALL;
		node.is_event[0] = node.depth_change || graph->level >= LEVEL_BRANCHES;
		node.function_key = site_function_key(&site);
		break;
	default:
		node.step = NODE_UNUSUAL;
	}
	if (node.depth_change > 0)
		node.pushed = graph_node_at(graph, after);
	return node;
}

void graph_build(struct graph *graph, uint32_t node)
{
	struct node_detail detail = graph->details.items[node];
	const struct mapping *mapping = code_view_mapping(graph->view, detail.address);
	struct node built = { .step = NODE_UNUSUAL };

	if (mapping && find_branch(graph, mapping, &detail))
		built = node_for_branch(graph, mapping, detail.branch_address, detail.branch);
	graph->nodes.items[node] =
		graph->view->failed ? (struct node){ .step = NODE_UNUSUAL } : built;
	graph->details.items[node] = detail;
}

static struct site site_in_node(const struct graph *graph, const struct node_detail *detail,
				uint64_t address)
{
	return mapping_site(detail->mapping ? &graph->mappings.items[detail->mapping - 1] : NULL,
			    address);
}

struct edge_key graph_edge(const struct graph *graph, uint32_t from, uint32_t to)
{
	const struct node_detail *source = &graph->details.items[from],
				 *target = &graph->details.items[to];
	struct site from_site = site_in_node(graph, source, source->branch_address);
	struct site to_site = site_in_node(graph, target, target->address);
	bool is_taken = source->branch.class != CLASS_CONDITIONAL ||
			target->address == source->branch.target;

	return edge_of_branch(graph->level, &from_site, source->branch, source->mode, &to_site,
			      is_taken);
}

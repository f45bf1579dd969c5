#include "pt-decode/pt/flow/graph.h"

#include "common/util/pages.h"
#include "pt-decode/code/frame_jumps.h"

/* The most instructions in a node. This also ends a loop of jumps that are not events. */
enum {
	LONGEST_NODE = 4096
};

void graph_end_recording(struct graph *graph)
{
	map_free(&graph->mapping_numbers);
	graph->last_function = (struct known_function){ 0 };
	memset(graph->targets, 0, sizeof(graph->targets));
}

void graph_clear(struct graph *graph)
{
	graph_end_recording(graph);
	array_free(&graph->nodes);
	PAGED_ARRAY_FREE(&graph->paths);
	array_free(&graph->path_counts);
	array_free(&graph->instructions);
	array_free(&graph->mappings);
	intern_free(&graph->lasting_mappings);
	array_free(&graph->lasting_numbers);
	map_free(&graph->function_numbers);
	node_index_free(&graph->by_code);
	node_index_free(&graph->by_bare_address);
}

static uint32_t add_node(struct graph *graph, struct code_view *view, struct node node)
{
	node.kind = node.mapping ? NODE_UNBUILT : NODE_UNUSUAL;
	if (!code_view_check(
		    view, PAGED_ARRAY_RESERVE(view->err, &graph->paths, graph->nodes.count + 1)) ||
	    (graph->has_counts &&
	     !code_view_check(view, ARRAY_RESERVE(view->err, &graph->path_counts,
						  graph->nodes.count + 1))) ||
	    !code_view_check(view, ARRAY_PUSH(view->err, &graph->nodes, node)))
		return 0;
	graph->paths.items[graph->paths.count++] = PATH_UNLEARNT;
	return (uint32_t)graph->nodes.count - 1;
}

/* Returns where the mapping's number is kept for later recordings, or NULL if they could not
 * recognise the mapping. */
static uint32_t *lasting_number(struct graph *graph, struct code_view *view,
				const struct mapping *mapping)
{
	uint64_t key[] = { mapping->image->content, mapping->start, mapping->end, mapping->offset };
	uint32_t id;

	if (!mapping->image->content || mapping->patches ||
	    !code_view_check(
		    view, intern_add(view->err, &graph->lasting_mappings, key, sizeof(key), &id)) ||
	    !code_view_check(view, ARRAY_EXTEND(view->err, &graph->lasting_numbers, id)))
		return NULL;
	return &graph->lasting_numbers.items[id - 1];
}

/* Keeps a copy of the mapping, because nodes outlive the address space in which they were first
 * seen. */
static uint32_t number_mapping(struct graph *graph, struct code_view *view,
			       const struct mapping *mapping)
{
	uint32_t number = (uint32_t)map_get(&graph->mapping_numbers, mapping->id);

	if (number)
		return number;
	uint32_t *lasting = lasting_number(graph, view, mapping);

	number = lasting && *lasting ? *lasting : (uint32_t)graph->mappings.count + 1;
	if (!code_view_check(view, ARRAY_EXTEND(view->err, &graph->mappings, number)) ||
	    !code_view_check(view,
			     map_put(view->err, &graph->mapping_numbers, mapping->id, number)))
		return 0;
	graph->mappings.items[number - 1] = *mapping;
	if (lasting)
		*lasting = number;
	return number;
}

static uint32_t number_function(struct graph *graph, struct code_view *view, struct code_address at)
{
	uint64_t key = code_address_function_key(&at),
		 number = map_get(&graph->function_numbers, key);

	if (!number) {
		number = graph->function_numbers.count + 1;
		code_view_check(view, map_put(view->err, &graph->function_numbers, key, number));
	}
	return (uint32_t)number;
}

uint32_t graph_node_at(struct graph *graph, struct code_view *view, uint64_t address)
{
	const struct mapping *mapping = code_view_mapping(view, address);
	struct node node = { .address = address, .mode = code_view_mode(view, address) };
	struct node_index *index = &graph->by_bare_address;
	uint64_t key = address;

	if (!graph->nodes.count)
		add_node(graph, view, (struct node){ 0 });
	if (mapping && address - mapping->start < UINT64_C(1) << 38) {
		node.mapping = number_mapping(graph, view, mapping);
		index = &graph->by_code;
		key = ((uint64_t)node.mapping << 2 | node.mode) << 38 | (address - mapping->start);
	}
	uint32_t number;

	if (view->failed ||
	    !code_view_check(view, node_index_find(view->err, index, key,
						   (uint32_t)graph->nodes.count, &number)))
		return 0;
	return number < graph->nodes.count ? number : add_node(graph, view, node);
}

uint32_t graph_next(struct graph *graph, struct code_view *view, uint32_t number, bool is_taken)
{
	const struct node *node = &graph->nodes.items[number];
	uint32_t next = node->next[is_taken];

	if (next)
		return next;
	next = graph_node_at(graph, view,
			     is_taken ? node->branch.target
				      : node->branch_address + node->branch.size);
	graph->nodes.items[number].next[is_taken] = next;
	return next;
}

void graph_fill_target(struct graph *graph, struct code_view *view, struct cached_target *cached,
		       uint64_t address)
{
	uint32_t node = graph_node_at(graph, view, address);
	struct code_address target = code_view_locate(view, address);
	struct tip_target tip_target = { node, is_function_entry(&target)
						       ? 0
						       : number_function(graph, view, target) };

	*cached = (struct cached_target){ address, tip_target, view->key };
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
	struct code_address from_code = mapping_locate(mapping, from),
			    to_code = mapping_locate(mapping, to);
	const struct code_function *function = from_code.function;

	if (function && !(function->flags & FUNCTION_UNBOUNDED))
		*known =
			(struct known_function){ mapping->id, code_address_function_key(&from_code),
						 function->size };
	return level_shows_jump(graph->level, &from_code, &to_code);
}

/* Finds the node's branch, passing over plain instructions and jumps that are not events. A node
 * may link only to nodes of its own mapping, since another mapping may be replaced while this one
 * lives on. */
static bool find_branch(struct graph *graph, struct code_view *view, const struct mapping *mapping,
			struct node *node)
{
	uint64_t address = node->address;

	node->first_instruction = (uint32_t)graph->instructions.count;
	while (node->instruction_count++ < LONGEST_NODE) {
		struct instruction found = code_view_decode(view, address);

		if (!found.size || !contains(mapping, address + found.size) ||
		    (instruction_is_direct(found) && !contains(mapping, found.target)))
			return false;
		if (graph->level == LEVEL_INSNS &&
		    !code_view_check(view,
				     ARRAY_PUSH(view->err, &graph->instructions,
						INSTRUCTION_BIT |
							(uint32_t)(address - node->address) << 4 |
							found.size)))
			return false;
		if (found.class < CLASS_JUMP) {
			address += found.size;
		} else if (found.class == CLASS_JUMP &&
			   !shows_jump(graph, mapping, address, found.target)) {
			address = found.target;
		} else {
			node->branch_address = address;
			node->branch = found;
			return true;
		}
	}
	return false;
}

static void describe_branch(struct graph *graph, struct code_view *view,
			    const struct mapping *mapping, struct node *node)
{
	bool leads_on = node->branch.target == node->branch_address + node->branch.size;

	node->is_event[1] = true;
	switch (node->branch.class) {
	case CLASS_JUMP:
	case CLASS_CALL:
		node->kind = NODE_DIRECT;
		/* The CPU does not push a call to the next instruction (SDM, RET compression). */
		node->pushes = node->branch.class == CLASS_CALL && !leads_on;
		break;
	case CLASS_CONDITIONAL:
		/* An event shows the outcome only by its target, so the two targets must differ. */
		node->kind = leads_on ? NODE_UNUSUAL : NODE_CONDITIONAL;
		node->is_event[0] = graph->level >= LEVEL_BRANCHES;
		node->is_event[1] =
			shows_jump(graph, mapping, node->branch_address, node->branch.target);
		break;
	case CLASS_RETURN:
		node->kind = NODE_RETURN;
		break;
	case CLASS_INDIRECT_CALL:
		node->kind = NODE_INDIRECT;
		node->pushes = true;
		break;
	case CLASS_INDIRECT_JUMP: {
		struct code_address from = mapping_locate(mapping, node->branch_address);

		node->kind = NODE_INDIRECT;
		node->is_event[1] = graph->level >= LEVEL_BRANCHES || frame_jump_flags(&from);
		node->function = number_function(graph, view, from);
		break;
	}
	default:
		break;
	}
}

const struct node *graph_built_node(struct graph *graph, struct code_view *view, uint32_t number)
{
	struct node *node = &graph->nodes.items[number];

	if (node->kind != NODE_UNBUILT)
		return node;
	const struct mapping *mapping = code_view_mapping(view, node->address);

	node->kind = NODE_UNUSUAL;
	if (mapping && find_branch(graph, view, mapping, node))
		describe_branch(graph, view, mapping, node);
	return node;
}

static struct code_address locate_in_node(const struct graph *graph, const struct node *node,
					  uint64_t address)
{
	return mapping_locate(node->mapping ? &graph->mappings.items[node->mapping - 1] : NULL,
			      address);
}

static struct edge_key instruction_edge(const struct graph *graph, const struct node *node,
					uint32_t entry)
{
	return (struct edge_key){ .from = locate_in_node(graph, node,
							 node->address +
								 ((entry & ~INSTRUCTION_BIT) >> 4)),
				  .kind = EVENT_INSN,
				  .size = entry & 0xf,
				  .has_from = true,
				  .mode = node->mode };
}

struct edge_key graph_edge(const struct graph *graph, uint32_t from, uint32_t to)
{
	if (to & INSTRUCTION_BIT)
		return instruction_edge(graph, &graph->nodes.items[from], to);
	const struct node *source = &graph->nodes.items[from], *target = &graph->nodes.items[to];
	struct code_address from_code = locate_in_node(graph, source, source->branch_address);
	struct code_address to_code = locate_in_node(graph, target, target->address);
	bool is_taken = source->branch.class != CLASS_CONDITIONAL ||
			target->address == source->branch.target;

	return edge_of_branch(graph->level, &from_code, source->branch, source->mode, &to_code,
			      is_taken);
}

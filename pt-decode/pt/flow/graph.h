/* The fast engine's graph of the code that ran, built on demand. A node stands for a branch target,
 * and describes the first branch after it that needs trace or is an event. */
#pragma once

#include "pt-decode/pt/flow/block_path.h"
#include "pt-decode/pt/flow/branch_edge.h"
#include "pt-decode/pt/flow/code_view.h"
#include "pt-decode/pt/flow/node_index.h"

enum node_kind {
	NODE_UNBUILT,
	NODE_UNUSUAL, /* the graph leaves it to the slow walk */
	NODE_DIRECT,
	NODE_CONDITIONAL,
	NODE_RETURN,
	NODE_INDIRECT,
};

/* Node 0 stands for none. */
struct node {
	uint64_t address, branch_address;
	struct instruction branch;
	/* The nodes for falling through and for the branch's target. Each is 0 until it is
	 * needed. */
	uint32_t next[2];
	uint32_t mapping; /* 0 where there is no code */
	uint32_t function; /* the function that an indirect jump is in; leaving it is an event */
	uint32_t first_instruction; /* with --insns, an index in graph.instructions */
	uint16_t instruction_count; /* including the branch */
	uint8_t mode, kind;
	bool is_event[2]; /* indexed by whether the branch is taken */
	bool pushes;
};

/* The node at a TIP's address, and the number of the function that it is in. The number is 0 at a
 * function's entry, so that every indirect jump there is an event. */
struct tip_target {
	uint32_t node, function;
};

enum {
	TARGET_CACHE_BITS = 13
};

/* Marks an entry of graph.instructions. No node's number has this bit. */
#define INSTRUCTION_BIT (UINT32_C(1) << 31)

struct graph {
	enum detail_level level;
	bool has_counts;
	ARRAY(struct node) nodes;
	ARRAY(struct block_path) paths; /* one from each node */
	ARRAY(struct path_counts) path_counts; /* one for each path, with --counts */
	/* Each entry is INSTRUCTION_BIT | the offset in its node << 4 | its size. */
	ARRAY(uint32_t) instructions;
	ARRAY(struct mapping) mappings;
	struct map mapping_numbers, function_numbers;
	/* The numbers of ELF files' mappings again, keyed by content and address, which stay the
	 * same in the next recording. */
	struct intern lasting_mappings;
	ARRAY(uint32_t) lasting_numbers;
	struct node_index by_code, by_bare_address;
	/* Most jumps are within the same function as the previous jump, so remembering it saves two
	 * searches. */
	struct known_function {
		uint64_t mapping_id, start, size;
	} last_function;
	struct cached_target {
		uint64_t address;
		struct tip_target tip_target;
		uint32_t view_key;
	} targets[1 << TARGET_CACHE_BITS];
};

/* Leaves it empty and usable. */
void graph_clear(struct graph *graph);
/* Forgets the recording's mappings. The nodes are reused where a later recording maps the same
 * content at the same address. */
void graph_end_recording(struct graph *graph);

/* These three may move the nodes and paths. They give node 0 if memory runs out. */
uint32_t graph_node_at(struct graph *graph, struct code_view *view, uint64_t address);
uint32_t graph_next(struct graph *graph, struct code_view *view, uint32_t number, bool is_taken);
void graph_fill_target(struct graph *graph, struct code_view *view, struct cached_target *cached,
		       uint64_t address);

/* Decodes the node's instructions if need be. Call it only for code that the trace shows to run. */
const struct node *graph_built_node(struct graph *graph, struct code_view *view, uint32_t number);

static inline struct tip_target graph_target(struct graph *graph, struct code_view *view,
					     uint64_t address)
{
	struct cached_target *cached =
		&graph->targets[address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - TARGET_CACHE_BITS)];

	if (unlikely(cached->address != address || cached->view_key != view->key))
		graph_fill_target(graph, view, cached, address);
	return cached->tip_target;
}

/* `to` is a node, or an entry of graph.instructions. */
struct edge_key graph_edge(const struct graph *graph, uint32_t from, uint32_t to);

/* The fast engine: a graph of the code that ran, built on demand. A node stands for an address that
 * a branch lands on, and says in 16 bytes what happens from there to the next branch that matters.
 */
#pragma once

#include "pt-decode/flow/code_view.h"
#include "pt-decode/flow/edge_key.h"
#include "pt-decode/flow/track.h"

/* Bits of node.step. NODE_UNUSUAL shares its place with the bit that marks an unusual token. */
enum {
	NODE_TAKES_BIT = 1,
	NODE_UNUSUAL = 2, /* alone: the graph leaves this one to the slow walk */
	NODE_UNBUILT = 4,
	NODE_INDIRECT = 8,
	NODE_SILENT = 16, /* alone: a conditional branch that is no event either way */
};
_Static_assert(NODE_UNUSUAL == (int)TOKEN_TARGET, "the hot loop tests both at once");

/* Two node numbers that stand for no code. */
enum {
	NODE_FROM_STACK,
	NODE_BAD_RETURN,
	FIRST_NODE
};

struct node {
	union {
		uint32_t next[2]; /* by the branch's outcome */
		uint64_t
			function_key; /* of an indirect branch, which is an event if it leaves it */
	};
	uint32_t pushed; /* where a call returns to */
	uint8_t is_event[2];
	uint8_t step;
	int8_t depth_change;
};

/* What the hot loop does not need. */
struct node_detail {
	uint64_t address, branch_address;
	struct instruction branch;
	uint32_t mapping; /* 0 where there is no code */
	uint8_t mode;
};

enum {
	TARGET_CACHE_BITS = 14
};

struct graph {
	struct code_view *view;
	enum detail_level level;
	ARRAY(struct node) nodes;
	ARRAY(struct node_detail) details;
	ARRAY(struct mapping) mappings;
	struct map mapping_numbers, by_code, by_bare_address;
	/* Most jumps stay in the function of the one before, which spares two searches. */
	struct known_function {
		uint64_t mapping_id, start, size;
	} last_function;
	struct cached_target {
		uint64_t address, function_key;
		uint32_t view_key, node;
	} targets[1 << TARGET_CACHE_BITS];
};

/* Leaves it empty and usable. */
void graph_clear(struct graph *graph);

/* NODE_BAD_RETURN if memory runs out. */
uint32_t graph_node_at(struct graph *graph, uint64_t address);
void graph_build(struct graph *graph, uint32_t node);
void graph_fill_target(struct graph *graph, struct cached_target *cached, uint64_t address);

static inline bool node_takes_target(const struct node *node)
{
	return (node->step & NODE_INDIRECT) || node->depth_change < 0;
}

static inline size_t graph_target_slot(uint64_t address)
{
	return address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - TARGET_CACHE_BITS);
}

static inline const struct cached_target *graph_target(struct graph *graph, uint64_t address)
{
	struct cached_target *cached = &graph->targets[graph_target_slot(address)];

	if (unlikely(cached->address != address || cached->view_key != graph->view->key))
		graph_fill_target(graph, cached, address);
	return cached;
}

struct edge_key graph_edge(const struct graph *graph, uint32_t from, uint32_t to);

/* Follows the track until the token at `limit`, an item, or anything else that is out of the
 * ordinary. It never runs code that no token proves to have run. */
void graph_run(struct graph *graph, struct track *track, size_t limit);

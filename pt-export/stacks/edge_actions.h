/* What each edge of a stream means for a stack, and what its slices are called. This is worked
 * out once for an edge, not for every event. */
#pragma once

#include "common/ptev/catalog.h"
#include "pt-export/stacks/endpoint.h"
#include "pt-export/timeline/labels.h"

enum action_kind {
	ACTION_UNPREPARED,
	ACTION_CALL,
	ACTION_RETURN,
	ACTION_WITHIN, /* stays in the frame */
	ACTION_CALL_STUB,
	/* Into the middle of a function, by a jump, or one that a rule counts. */
	ACTION_CALL_UNUSUAL,
	ACTION_RETURN_UNUSUAL, /* by a jump, or out of a deoptimisation */
	ACTION_JUMP,
	ACTION_SWITCH, /* out of a function that is known to switch stacks */
	ACTION_OTHER, /* not a branch: see the edge's kind */
};

struct edge_action {
	uint64_t return_address; /* that a call pushes, or that a return goes to */
	uint32_t function; /* at the target */
	uint32_t from_function;
	uint32_t label; /* of the frame that it opens */
	uint8_t kind; /* enum action_kind */
	uint8_t call_site; /* a call's number within its function, modulo 64 */
	uint16_t from_flags, to_flags; /* enum code_flags */
	uint8_t effect; /* enum effect_step, of an ACTION_SWITCH */
	/* Set if the fast path and the bundler can take this jump: an ordinary tail call, or a
	 * stub's jump to its function. It is the function's label, with no tail-call flag and no
	 * line. */
	uint32_t plain_jump_label;
	uint32_t branch_label; /* set on first use */
};

struct function_facts {
	/* The id of the first JIT function with this name, or else its own; 0 until learned. */
	uint32_t same_as;
	uint16_t flags; /* the enum code_flags that its name or its image implies */
	uint8_t call_site_count;
};

struct edge_actions {
	const struct catalog *catalog;
	struct labels *labels;
	ARRAY(struct edge_action) by_edge;
	ARRAY(uint32_t) location_labels, inlined_labels;
	ARRAY(struct function_facts) functions;
	struct map call_sites, jit_functions; /* `jit_functions` is by name */
	struct map taken_names; /* for namesakes_add */
	struct buffer scratch;
};

void edge_actions_free(struct edge_actions *actions);
/* Call this whenever the catalog has grown. New edges are ACTION_UNPREPARED. */
int edge_actions_grow(struct error *err, struct edge_actions *actions);
int edge_actions_prepare(struct error *err, struct edge_actions *actions, uint32_t edge_id);

struct endpoint edge_actions_address(const struct edge_actions *actions, uint32_t location);
/* Takes the `function` of an endpoint. */
bool edge_actions_is_jit(const struct edge_actions *actions, uint32_t function);
/* The bit in frame.call_sites of the call that returns to the address; 0 if it has never run. */
uint64_t edge_actions_call_site_bit(const struct edge_actions *actions, struct endpoint code);

uint32_t edge_actions_function_label(struct edge_actions *actions, uint32_t location,
				     uint32_t flags);
uint32_t edge_actions_inlined_label(struct edge_actions *actions, uint32_t inlined_call);
/* For a conditional or indirect branch; 0 for any other edge. */
uint32_t edge_actions_branch_label(struct edge_actions *actions, uint32_t edge_id);
/* A label for a slice or mark that is not a function. `detail` may be NULL. */
uint32_t edge_actions_special_label(struct edge_actions *actions, enum label_kind kind,
				    const char *name, const char *detail, uint32_t flags);

/* What each edge of a stream means for a stack, and what its slices are called. This is worked
 * out once for an edge, not for every event. */
#pragma once

#include "common/ptev/catalog.h"
#include "pt-export/timeline/labels.h"

enum action_kind {
	ACTION_UNPREPARED,
	ACTION_CALL,
	ACTION_RETURN,
	ACTION_WITHIN, /* stays in the frame */
	ACTION_CALL_STUB,
	ACTION_JUMP,
	ACTION_SWITCH, /* out of a function that is known to switch stacks */
	ACTION_OTHER, /* no branch: see the edge's kind */
};

enum code_flags {
	CODE_ENTRY = 1 << 0,
	CODE_STUB = 1 << 1,
	CODE_LAZY_STUB = 1 << 2,
	CODE_COLD = 1 << 3,
	CODE_UNBOUNDED = 1 << 4,
	CODE_GENERATED = 1 << 5, /* JIT or raw code, which need not enter a function at its start */
};

/* An address, with what the stack rules need to know about the code there. */
struct code_address {
	uint64_t address;
	uint32_t location;
	uint32_t function; /* in code without bounds, each location has a number of its own */
	uint32_t flags;
};

struct edge_action {
	uint64_t return_address; /* that a call pushes, or that a return goes to */
	uint32_t function; /* at the target */
	uint32_t label; /* of the frame that it opens */
	uint8_t kind; /* enum action_kind */
	uint8_t call_site; /* a call's number within its function, modulo 64 */
	uint8_t from_flags, to_flags; /* enum code_flags */
	/* Set if the fast path can take this jump: it goes to a function's entry, and not from a
	 * cold part or the PLT's header. The function's label, with no tail-call flag and no line.
	 */
	uint32_t plain_jump_label;
	uint32_t branch_label; /* set on first use */
};

struct edge_actions {
	const struct catalog *catalog;
	struct labels *labels;
	ARRAY(struct edge_action) by_edge;
	ARRAY(uint32_t) location_labels, inlined_labels;
	ARRAY(uint8_t) call_site_counts; /* by function */
	struct map call_sites;
	struct buffer scratch;
};

void edge_actions_free(struct edge_actions *actions);
/* Call it whenever the catalog has grown. New edges are ACTION_UNPREPARED. */
int edge_actions_grow(struct error *err, struct edge_actions *actions);
int edge_actions_prepare(struct error *err, struct edge_actions *actions, uint32_t edge_id);

struct code_address edge_actions_address(const struct edge_actions *actions, uint32_t location);
/* The bit in frame.call_sites of the call that returns to the address; 0 if it has never run. */
uint64_t edge_actions_call_site_bit(const struct edge_actions *actions, struct code_address code);

uint32_t edge_actions_function_label(struct edge_actions *actions, uint32_t location,
				     uint32_t flags);
uint32_t edge_actions_inlined_label(struct edge_actions *actions, uint32_t inlined_call);
/* For a conditional or indirect branch; 0 for any other edge. */
uint32_t edge_actions_branch_label(struct edge_actions *actions, uint32_t edge_id);
/* A label for a slice or mark that is not a function. `detail` may be NULL. */
uint32_t edge_actions_special_label(struct edge_actions *actions, enum label_kind kind,
				    const char *name, const char *detail, uint32_t flags);

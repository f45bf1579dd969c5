/* What each edge of a stream means for a stack, and what its slices are called. This is worked
 * out once for an edge, not for every event. */
#pragma once

#include "common/ptev/catalog.h"
#include "pt-export/timeline/labels.h"

enum move_action {
	MOVE_UNPREPARED,
	MOVE_CALL,
	MOVE_RETURN,
	MOVE_WITHIN, /* stays in the frame */
	MOVE_CALL_STUB,
	MOVE_JUMP,
	MOVE_SWITCH, /* out of a function that is known to switch stacks */
	MOVE_OTHER, /* no branch: see the edge's kind */
};

enum spot_flags {
	SPOT_ENTRY = 1 << 0,
	SPOT_STUB = 1 << 1,
	SPOT_LAZY_STUB = 1 << 2,
	SPOT_COLD = 1 << 3,
	SPOT_UNBOUNDED = 1 << 4,
	SPOT_GENERATED = 1 << 5, /* JIT or raw code, which jumps where it likes */
};

/* A location, as frames see it. */
struct spot {
	uint64_t address;
	uint32_t location;
	uint32_t function; /* in code without bounds, each location has a number of its own */
	uint32_t flags;
};

struct move {
	uint64_t return_address; /* that a call pushes, or that a return goes to */
	uint32_t function; /* at the target */
	uint32_t label; /* of the frame that it opens */
	uint8_t action;
	uint8_t call_site; /* a call's number within its function, modulo 64 */
	uint8_t from_flags, to_flags; /* enum spot_flags */
	/* Of a jump to a function's entry from neither a cold part nor the PLT's header: the
	 * function's label, without the flag of a tail call or a line. Else 0. */
	uint32_t plain_jump_label;
	uint32_t branch_label; /* set on first use */
};

struct moves {
	const struct catalog *catalog;
	struct labels *labels;
	ARRAY(struct move) by_edge;
	ARRAY(uint32_t) location_labels, inlined_labels;
	ARRAY(uint8_t) call_site_counts; /* by function */
	struct map call_sites;
	struct buffer scratch;
};

void moves_free(struct moves *moves);
/* Call it whenever the catalog has grown. */
int moves_grow(struct error *err, struct moves *moves);
int moves_prepare(struct error *err, struct moves *moves, uint32_t edge_id);

struct spot moves_spot(const struct moves *moves, uint32_t location);
/* The bit of the call that returns to the spot, or 0 if none has been seen. */
uint64_t moves_call_site_bit(const struct moves *moves, struct spot spot);

uint32_t moves_function_label(struct moves *moves, uint32_t location, uint32_t flags);
uint32_t moves_inlined_label(struct moves *moves, uint32_t inlined_call);
/* For a conditional or indirect branch; 0 for any other edge. */
uint32_t moves_branch_label(struct moves *moves, uint32_t edge_id);
/* A label for what is no function. `detail` may be NULL. */
uint32_t moves_special_label(struct moves *moves, enum label_kind kind, const char *name,
			     const char *detail, uint32_t flags);

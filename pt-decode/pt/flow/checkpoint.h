/* Where the decoding of a PSB segment stood when its bytes ran out.
 *
 * A snapshot ends in mid-segment, and the next one goes on from there. A segment can only be read
 * from its PSB, so with frequent snapshots the same trace would be followed again and again. A
 * checkpoint lets the flow jump to where it was. It only saves work: the events are the same. */
#pragma once

#include "pt-decode/pt/flow/flow_state.h"

struct checkpoint {
	/* These must all be the same for the checkpoint to apply. */
	size_t size;
	uint32_t checksum; /* of that many bytes of the segment */
	uint32_t user_space, kernel_space;
	bool was_fresh;
	uint32_t first_unreported_ratio;

	size_t next_token, next_target, next_async, event_count;
	uint64_t address;
	ARRAY(uint32_t) returns;
	enum cpu_mode mode;
	enum gap_cause last_gap;
	bool is_fresh;
	uint32_t unreported_ratio;
};

/* Call this whenever the graph is cleared. New checkpoints can be saved afterwards. */
void checkpoints_clear(struct known_code *code);

/* Call this when the flow has left the graph. It saves a checkpoint if no branch is left to
 * follow. */
void checkpoint_save(struct flow *flow);
/* Call this at the start of a segment. It jumps to a checkpoint within `skippable_size`, if there
 * is one. */
void checkpoint_restore(struct flow *flow);

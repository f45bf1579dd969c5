/* How a timeline lies in its spool. Each thread is a linked list of extents, so that frames that
 * are learned late can be spliced in where they began. */
#pragma once

#include <stdint.h>

enum step_kind {
	STEP_ENTER, /* payload: a label */
	STEP_LEAVE, /* payload: call flags */
	STEP_MARK, /* payload: a label. Then the number of values, and the values */
	STEP_COUNTS, /* then the thread's instructions and cycles so far */
};

#define STEP_KIND_BITS 2
#define STEP_PAYLOAD_MAX (UINT32_MAX >> STEP_KIND_BITS)
#define EXTENT_STEPS 8192

union step {
	struct {
		uint32_t time; /* after the extent's */
		uint32_t code;
	};
	uint64_t value;
};

struct extent_link {
	uint64_t offset;
	uint64_t size; /* 0 at the end of the list */
};

struct extent_header {
	struct extent_link next;
	uint64_t time, snapshot;
};

struct extent {
	struct extent_header header;
	union step steps[EXTENT_STEPS];
};

static inline uint32_t step_code(enum step_kind kind, uint32_t payload)
{
	return payload << STEP_KIND_BITS | kind;
}

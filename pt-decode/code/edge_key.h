/* An edge as a worker knows it, before the stream gives it an id. */
#pragma once

#include "pt-decode/code/instruction.h"
#include "pt-decode/code/space.h"

/* A hash key, so it has no padding. */
struct edge_key {
	struct code_address from, to;
	uint32_t detail;
	uint16_t flags;
	uint8_t kind, size;
	uint8_t has_from, has_to, mode, value_count;
	uint32_t text; /* the id of a string of the stream, which only the main thread can define */
};
_Static_assert(sizeof(struct edge_key) == 80, "edge_key has padding");

/* Moves a recording's code into a store, or back out of it. Everything else is copied unchanged. */
#pragma once

#include "common/framing/chunk.h"

enum repack_direction {
	REPACK_INTO_STORE,
	REPACK_SELF_CONTAINED,
};

/* `store_path` may be NULL only for REPACK_SELF_CONTAINED. Returns 1 if the input was damaged, 0,
 * or -1. */
int repack(struct error *err, struct input *in, const char *store_path,
	   enum repack_direction direction, struct output *out);

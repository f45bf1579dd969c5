/* One decoding thread's memory of which edge each raw event is. */
#pragma once

#include "pt-decode/flow/flow.h"
#include "pt-decode/output/edge_registry.h"

/* Set the first two, and zero the rest. */
struct edge_ids {
	struct edge_registry *registry;
	const struct known_code *code;
	struct map by_event; /* to an id or its stand-in */
	ARRAY(uint64_t) standing_in; /* the keys of the latter */
};

/* Leaves it empty and usable. It must be done whenever the known code is cleared. */
void edge_ids_clear(struct edge_ids *ids);

/* Gives an id or its stand-in. */
int edge_ids_find(struct error *err, struct edge_ids *ids, const struct raw_event *event,
		  uint32_t *ret);

/* The same for many, up to the first that is not the graph's. Returns how many, or -1. All that it
 * gives is ORed into `any`. */
ptrdiff_t edge_ids_fill(struct error *err, struct edge_ids *ids, const struct raw_event *raw,
			struct event *events, size_t count, uint32_t *any);

/* Replaces the stand-ins that have an id by now, which spares the main thread that work. */
void edge_ids_refresh(struct edge_ids *ids);

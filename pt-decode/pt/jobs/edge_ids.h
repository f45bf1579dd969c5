/* One decoding thread's memory of which edge each raw event is. */
#pragma once

#include "pt-decode/output/edge_registry.h"
#include "pt-decode/pt/flow/flow.h"

/* Set the first two, and zero the rest. */
struct edge_ids {
	struct edge_registry *registry;
	const struct known_code *code;
	struct map by_event; /* to an id or its stand-in */
	ARRAY(uint64_t) provisional; /* the keys of the latter */
};

/* Leaves it empty and usable. It must be done whenever the known code is cleared. */
void edge_ids_clear(struct edge_ids *ids);

/* Gives an id or its stand-in, which edge_ids_guess then finds too. */
int edge_ids_find(struct error *err, struct edge_ids *ids, const struct raw_event *event,
		  uint32_t *ret);

static inline uint64_t raw_event_pair(const struct raw_event *event)
{
	return (uint64_t)event->to << 32 | event->from;
}

/* The same at one try, once any has been found. It may fail, and does for the slow walk's. */
static inline bool edge_ids_guess(const struct map *by_event, const struct raw_event *event,
				  uint32_t *ret)
{
	const struct map_slot *slot = map_home(by_event, raw_event_pair(event));

	*ret = (uint32_t)slot->value;
	return slot->key == raw_event_pair(event);
}

/* Replaces the stand-ins that have an id by now, which spares the main thread that work. */
void edge_ids_refresh(struct edge_ids *ids);

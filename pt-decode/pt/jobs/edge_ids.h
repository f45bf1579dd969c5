/* One worker's cache from raw events to edge ids, which saves taking the registry's lock. */
#pragma once

#include "pt-decode/output/edge_registry.h"
#include "pt-decode/pt/flow/flow.h"

/* Set `registry` and `code`, and zero the rest. */
struct edge_ids {
	struct edge_registry *registry;
	const struct known_code *code;
	struct map by_event; /* to an id, which may be provisional */
	ARRAY(uint64_t) provisional; /* the keys that still have a provisional id */
};

/* Call this whenever the known code is cleared. The cache stays usable. */
void edge_ids_clear(struct edge_ids *ids);

/* Gives the event's edge id, which may be provisional. edge_ids_guess finds the event
 * afterwards. */
int edge_ids_find(struct error *err, struct edge_ids *ids, const struct raw_event *event,
		  uint32_t *ret);

static inline uint64_t raw_event_pair(const struct raw_event *event)
{
	return (uint64_t)event->to << 32 | event->from;
}

/* Looks the event up with a single probe of the table, which must not be empty. False means only
 * that edge_ids_find is needed, as it always is for the slow walk's events. */
static inline bool edge_ids_guess(const struct map *by_event, const struct raw_event *event,
				  uint32_t *ret)
{
	const struct map_slot *slot = map_home(by_event, raw_event_pair(event));

	*ret = (uint32_t)slot->value;
	return slot->key == raw_event_pair(event);
}

/* Replaces the provisional ids of edges that have a final id by now, which saves the main thread
 * that work. */
void edge_ids_refresh(struct edge_ids *ids);

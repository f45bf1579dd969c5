#include "pt-decode/pt/jobs/edge_ids.h"

void edge_ids_clear(struct edge_ids *ids)
{
	map_free(&ids->by_event);
	array_free(&ids->provisional);
}

/* The slow walk's events get keys that no raw_event_pair equals, so that edge_ids_guess never finds
 * them. */
static uint64_t key_of(const struct raw_event *event)
{
	return raw_event_pair(event) | (event->from ? 0 : UINT32_MAX);
}

int edge_ids_find(struct error *err, struct edge_ids *ids, const struct raw_event *event,
		  uint32_t *ret)
{
	*ret = (uint32_t)map_get_and_favour(&ids->by_event, key_of(event));
	if (*ret)
		return 0;
	struct edge_key edge = known_code_edge(ids->code, event);

	if (edge_registry_enter(err, ids->registry, &edge, ret) < 0 ||
	    ((*ret & EDGE_IS_PROVISIONAL) && ARRAY_PUSH(err, &ids->provisional, key_of(event)) < 0))
		return -1;
	if (map_put(err, &ids->by_event, key_of(event), *ret) < 0)
		return -1;
	map_get_and_favour(&ids->by_event, key_of(event));
	return 0;
}

void edge_ids_refresh(struct edge_ids *ids)
{
	size_t kept = 0;

	ARRAY_EACH(key, &ids->provisional) {
		struct map_slot *slot = map_slot_for(&ids->by_event, *key);

		slot->value = edge_registry_look_again(ids->registry, (uint32_t)slot->value);
		if (slot->value & EDGE_IS_PROVISIONAL)
			ids->provisional.items[kept++] = *key;
	}
	ids->provisional.count = kept;
}

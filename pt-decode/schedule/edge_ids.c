#include "pt-decode/schedule/edge_ids.h"

void edge_ids_clear(struct edge_ids *ids)
{
	map_free(&ids->by_event);
	array_free(&ids->standing_in);
}

static uint64_t pair_of(const struct raw_event *event)
{
	return (uint64_t)event->to << 32 | event->from;
}

/* The slow walk's events have keys that no pair equals, so that edge_ids_fill notices them. */
static uint64_t key_of(const struct raw_event *event)
{
	return pair_of(event) | (event->from ? 0 : UINT32_MAX);
}

int edge_ids_find(struct error *err, struct edge_ids *ids, const struct raw_event *event,
		  uint32_t *ret)
{
	*ret = (uint32_t)map_get_and_favour(&ids->by_event, key_of(event));
	if (*ret)
		return 0;
	struct edge_key edge = known_code_edge(ids->code, event);

	if (edge_registry_enter(err, ids->registry, &edge, ret) < 0 ||
	    ((*ret & EDGE_IS_NEW) && ARRAY_PUSH(err, &ids->standing_in, key_of(event)) < 0))
		return -1;
	return map_put(err, &ids->by_event, key_of(event), *ret);
}

/* Stops at the first event that is not in its own slot of the map. */
static size_t fill_favoured(const struct map *map, const struct raw_event *raw,
			    struct event *events, size_t count, uint32_t *any)
{
	const struct map table = *map;
	uint32_t all = 0;
	size_t i = 0;

	for (; table.slots && i < count; i++) {
		const struct map_slot *slot = map_home(&table, pair_of(&raw[i]));

		if (unlikely(slot->key != pair_of(&raw[i])))
			break;
		all |= events[i].edge = (uint32_t)slot->value;
	}
	*any |= all;
	return i;
}

ptrdiff_t edge_ids_fill(struct error *err, struct edge_ids *ids, const struct raw_event *raw,
			struct event *events, size_t count, uint32_t *any)
{
	for (size_t done = 0;; done++) {
		uint32_t id;

		done += fill_favoured(&ids->by_event, raw + done, events + done, count - done, any);
		if (done == count || !raw[done].from)
			return (ptrdiff_t)done;
		if (edge_ids_find(err, ids, &raw[done], &id) < 0)
			return -1;
		*any |= events[done].edge = id;
	}
}

void edge_ids_refresh(struct edge_ids *ids)
{
	size_t kept = 0;

	ARRAY_EACH(key, &ids->standing_in) {
		struct map_slot *slot = map_slot_for(&ids->by_event, *key);

		slot->value = edge_registry_look_again(ids->registry, (uint32_t)slot->value);
		if (slot->value & EDGE_IS_NEW)
			ids->standing_in.items[kept++] = *key;
	}
	ids->standing_in.count = kept;
}

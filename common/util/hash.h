/* Hash tables. Zeroed ones are empty. */
#pragma once

#include "common/util/array.h"

/* Maps 64-bit keys to 64-bit values. The value 0 means absent. */
struct map {
	struct map_slot {
		uint64_t key, value;
	} * slots;
	size_t count, mask;
};

static inline uint64_t hash_u64(uint64_t key)
{
	return (key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

/* The first slot that is probed for the key. For this and map_slot_for, the map must have slots. */
static inline struct map_slot *map_home(const struct map *map, uint64_t key)
{
	return &map->slots[hash_u64(key) & map->mask];
}

/* The key's slot, or the empty slot where the key would go. */
static inline struct map_slot *map_slot_for(const struct map *map, uint64_t key)
{
	for (size_t at = hash_u64(key);; at++) {
		struct map_slot *slot = &map->slots[at & map->mask];

		if (slot->key == key || !slot->value)
			return slot;
	}
}

static inline uint64_t map_get(const struct map *map, uint64_t key)
{
	return map->slots ? map_slot_for(map, key)->value : 0;
}

/* The first slot in use from `slot` on, or NULL. */
static inline struct map_slot *map_next(const struct map *map, struct map_slot *slot)
{
	for (; slot && slot <= map->slots + map->mask; slot++) {
		if (slot->value)
			return slot;
	}
	return NULL;
}

/* Visits the slots in no particular order. No key may be added or removed meanwhile. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `slot` is a name being declared */
#define MAP_EACH(slot, map)                                             \
	for (struct map_slot *slot = map_next(map, (map)->slots); slot; \
	     slot = map_next(map, slot + 1))
/* NOLINTEND(bugprone-macro-parentheses) */

/* As map_get, and moves the key to the first slot that is probed, so that hot keys cost one load.
 */
uint64_t map_get_and_favour(struct map *map, uint64_t key);

/* `value` must not be 0. */
int map_put(struct error *err, struct map *map, uint64_t key, uint64_t value);
void map_remove(struct map *map, uint64_t key);
void map_free(struct map *map);

/* Numbers distinct byte strings 1, 2, 3... in order of arrival. A struct used as a key must have
 * no padding. Stored keys never move, are aligned to 8 bytes, and are followed by a zero byte. */
struct intern {
	ARRAY(struct span) keys;
	ARRAY(uint8_t *) blocks;
	uint8_t *block_free;
	size_t block_left;
	struct intern_slot {
		uint32_t hash, id;
	} * slots;
	size_t mask;
};

/* 0 if absent. */
uint32_t intern_find(const struct intern *table, const void *key, size_t size);
/* Returns 1 if the key is new, 0 if it was there, or -1. */
int intern_add(struct error *err, struct intern *table, const void *key, size_t size,
	       uint32_t *ret);
void intern_free(struct intern *table);

static inline const void *intern_key(const struct intern *table, uint32_t id)
{
	return table->keys.items[id - 1].data;
}

#include "common/util/hash.h"

#include "common/util/cursor.h"

static int map_grow(struct error *err, struct map *map)
{
	struct map larger = { .count = map->count, .mask = map->slots ? map->mask * 2 + 1 : 15 };

	larger.slots = calloc(larger.mask + 1, sizeof(*larger.slots));
	if (!larger.slots)
		return error_memory(err);
	for (size_t i = 0; map->slots && i <= map->mask; i++) {
		if (map->slots[i].value)
			*map_slot_for(&larger, map->slots[i].key) = map->slots[i];
	}
	free(map->slots);
	*map = larger;
	return 0;
}

int map_put(struct error *err, struct map *map, uint64_t key, uint64_t value)
{
	if ((!map->slots || map->count * 2 > map->mask) && map_grow(err, map) < 0)
		return -1;
	struct map_slot *slot = map_slot_for(map, key);

	map->count += !slot->value;
	*slot = (struct map_slot){ key, value };
	return 0;
}

uint64_t map_get_and_favour(struct map *map, uint64_t key)
{
	if (!map->slots)
		return 0;
	struct map_slot *slot = map_slot_for(map, key), *home = map_home(map, key), found = *slot;

	/* The displaced key moves on along its probe sequence, so a lookup still finds it. */
	if (found.value) {
		*slot = *home;
		*home = found;
	}
	return found.value;
}

void map_remove(struct map *map, uint64_t key)
{
	if (!map_get(map, key))
		return;
	struct map_slot *slot = map_slot_for(map, key);

	*slot = (struct map_slot){ 0 };
	map->count--;
	/* A lookup stops at an empty slot, so the keys that follow this one are inserted again. */
	for (size_t at = (size_t)(slot - map->slots) + 1; map->slots[at & map->mask].value; at++) {
		struct map_slot moved = map->slots[at & map->mask];

		map->slots[at & map->mask] = (struct map_slot){ 0 };
		*map_slot_for(map, moved.key) = moved;
	}
}

void map_free(struct map *map)
{
	free(map->slots);
	*map = (struct map){ 0 };
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
	unsigned __int128 product = (unsigned __int128)(hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint32_t hash_bytes(const void *key, size_t size)
{
	struct cursor bytes = cursor_over((struct span){ key, size });
	uint64_t hash = UINT64_C(0x243f6a8885a308d3) + size;

	while (cursor_left(&bytes) >= 8)
		hash = mix(hash, cursor_u64(&bytes));
	return (uint32_t)(cursor_left(&bytes)
				  ? mix(hash, cursor_number(&bytes, cursor_left(&bytes)))
				  : hash);
}

static struct intern_slot *intern_slot_for(const struct intern *table, uint32_t hash,
					   const void *key, size_t size)
{
	for (size_t at = hash;; at++) {
		struct intern_slot *slot = &table->slots[at & table->mask];

		if (!slot->id)
			return slot;
		if (slot->hash != hash)
			continue;
		struct span stored = table->keys.items[slot->id - 1];

		if (stored.size == size && (!size || memcmp(stored.data, key, size) == 0))
			return slot;
	}
}

uint32_t intern_find(const struct intern *table, const void *key, size_t size)
{
	return table->slots ? intern_slot_for(table, hash_bytes(key, size), key, size)->id : 0;
}

static int intern_grow(struct error *err, struct intern *table)
{
	size_t mask = table->slots ? table->mask * 2 + 1 : 15;
	struct intern_slot *slots = mask <= UINT32_MAX ? calloc(mask + 1, sizeof(*slots)) : NULL;

	if (!slots)
		return error_memory(err);
	for (size_t i = 0; table->slots && i <= table->mask; i++) {
		size_t at = table->slots[i].hash;

		if (!table->slots[i].id)
			continue;
		while (slots[at & mask].id)
			at++;
		slots[at & mask] = table->slots[i];
	}
	free(table->slots);
	table->slots = slots;
	table->mask = mask;
	return 0;
}

static int intern_store(struct error *err, struct intern *table, const void *key, size_t size)
{
	size_t padded = (size + 8) & ~(size_t)7;

	if (padded > table->block_left) {
		size_t block_size = max_u64(padded, KIB << min_u64(table->blocks.count, 8));
		AUTO(free_memory) uint8_t *block = malloc(block_size);

		if (!block || ARRAY_PUSH(err, &table->blocks, block) < 0)
			return error_memory(err);
		table->block_free = TAKE(block);
		table->block_left = block_size;
	}
	uint8_t *copy = table->block_free;

	if (size)
		memcpy(copy, key, size);
	copy[size] = 0;
	table->block_free += padded;
	table->block_left -= padded;
	return ARRAY_PUSH(err, &table->keys, (struct span){ copy, size });
}

int intern_add(struct error *err, struct intern *table, const void *key, size_t size, uint32_t *ret)
{
	if ((!table->slots || table->keys.count * 2 > table->mask) && intern_grow(err, table) < 0)
		return -1;
	uint32_t hash = hash_bytes(key, size);
	struct intern_slot *slot = intern_slot_for(table, hash, key, size);
	bool is_new = !slot->id;

	if (is_new) {
		if (intern_store(err, table, key, size) < 0)
			return -1;
		*slot = (struct intern_slot){ hash, (uint32_t)table->keys.count };
	}
	*ret = slot->id;
	return is_new;
}

void intern_free(struct intern *table)
{
	ARRAY_EACH(block, &table->blocks)
		free(*block);
	array_free(&table->blocks);
	array_free(&table->keys);
	free(table->slots);
	*table = (struct intern){ 0 };
}

#include "pt-decode/output/edge_registry.h"

void edge_registry_deinit(struct edge_registry *registry)
{
	intern_free(&registry->keys);
	array_free(&registry->ids);
	array_free(&registry->keys_by_id);
}

int edge_registry_enter(struct error *err, struct edge_registry *registry,
			const struct edge_key *key, uint32_t *ret)
{
	uint32_t number = 0;

	pthread_mutex_lock(&registry->lock);
	int result = intern_add(err, &registry->keys, key, sizeof(*key), &number);

	*ret = edge_registry_id(registry, number) ?: EDGE_IS_PROVISIONAL | number;
	pthread_mutex_unlock(&registry->lock);
	return result < 0 ? -1 : 0;
}

uint32_t edge_registry_look_again(struct edge_registry *registry, uint32_t provisional_id)
{
	pthread_mutex_lock(&registry->lock);
	uint32_t id = edge_registry_id(registry, provisional_id);

	pthread_mutex_unlock(&registry->lock);
	return id ?: provisional_id;
}

int edge_registry_give_id(struct error *err, struct edge_registry *registry,
			  uint32_t provisional_id, uint32_t *ret)
{
	uint32_t number = provisional_id & ~EDGE_IS_PROVISIONAL;

	pthread_mutex_lock(&registry->lock);
	bool failed =
		ARRAY_EXTEND(err, &registry->ids, registry->keys.keys.count + 1) < 0 ||
		ARRAY_PUSH(err, &registry->keys_by_id, intern_key(&registry->keys, number)) < 0;

	if (!failed)
		*ret = registry->ids.items[number] = (uint32_t)registry->keys_by_id.count;
	pthread_mutex_unlock(&registry->lock);
	return failed ? -1 : 0;
}

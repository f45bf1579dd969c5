/* Every edge that any worker has seen. An edge gets its id in the stream later, from the main
 * thread and in the order of the jobs, so that any -j writes the same bytes. Until then it has a
 * provisional id: its number here, with EDGE_IS_PROVISIONAL set. */
#pragma once

#include <pthread.h>

#include "pt-decode/code/edge_key.h"

#define EDGE_IS_PROVISIONAL (UINT32_C(1) << 31)

struct edge_registry {
	/* Only the main thread writes `ids` and `keys_by_id`, so it reads them unlocked. */
	pthread_mutex_t lock;
	struct intern keys;
	ARRAY(uint32_t) ids; /* by number; 0 or absent if the edge has no id yet */
	ARRAY(const struct edge_key *) keys_by_id; /* from id 1 */
};

/* The lock is held too briefly to be worth sleeping for. */
#define EDGE_REGISTRY_EMPTY \
	((struct edge_registry){ .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP })
void edge_registry_deinit(struct edge_registry *registry);

/* Safe from any thread. Both give the final id if the edge has one, and otherwise the provisional
 * id. */
int edge_registry_enter(struct error *err, struct edge_registry *registry,
			const struct edge_key *key, uint32_t *ret);
uint32_t edge_registry_look_again(struct edge_registry *registry, uint32_t provisional_id);

/* The remaining functions are for the main thread. This one returns 0 for an edge that has no id
 * yet. */
static inline uint32_t edge_registry_id(const struct edge_registry *registry,
					uint32_t provisional_id)
{
	uint32_t number = provisional_id & ~EDGE_IS_PROVISIONAL;

	return number < registry->ids.count ? registry->ids.items[number] : 0;
}

/* Ids count from 1. */
int edge_registry_give_id(struct error *err, struct edge_registry *registry,
			  uint32_t provisional_id, uint32_t *ret);

static inline const struct edge_key *edge_registry_key(const struct edge_registry *registry,
						       uint32_t id)
{
	return registry->keys_by_id.items[id - 1];
}

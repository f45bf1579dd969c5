/* Finds the graph's nodes by a key made from their address. New code comes a function at a time, so
 * neighbouring keys share a chunk, where a hash table would miss the CPU's cache for each. */
#pragma once

#include "common/util/hash.h"

enum {
	KEYS_PER_CHAIN = 16,
	CHAINS_PER_CHUNK = 32
};

struct node_chunk {
	uint32_t newest[CHAINS_PER_CHUNK];
};

struct node_link {
	uint32_t older, key_in_chain;
};

/* Zeroed, it is empty. */
struct node_index {
	struct map chunk_numbers;
	ARRAY(struct node_chunk) chunks;
	ARRAY(struct node_link) links; /* by node */
};

void node_index_free(struct node_index *index);

/* Gives the key's node. If the key has none, `new_node` becomes its node. `new_node` must not be
 * 0. */
int node_index_find(struct error *err, struct node_index *index, uint64_t key, uint32_t new_node,
		    uint32_t *ret);

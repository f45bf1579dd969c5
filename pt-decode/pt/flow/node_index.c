#include "pt-decode/pt/flow/node_index.h"

void node_index_free(struct node_index *index)
{
	map_free(&index->chunk_numbers);
	array_free(&index->chunks);
	array_free(&index->links);
}

int node_index_find(struct error *err, struct node_index *index, uint64_t key, uint32_t new_node,
		    uint32_t *ret)
{
	uint64_t chain = key / KEYS_PER_CHAIN, chunk_key = chain / CHAINS_PER_CHUNK;
	uint64_t chunk = map_get(&index->chunk_numbers, chunk_key);

	if (!chunk) {
		chunk = index->chunks.count + 1;
		if (ARRAY_EXTEND(err, &index->chunks, chunk) < 0 ||
		    map_put(err, &index->chunk_numbers, chunk_key, chunk) < 0)
			return -1;
	}
	uint32_t *newest = &index->chunks.items[chunk - 1].newest[chain % CHAINS_PER_CHUNK];

	for (*ret = *newest; *ret; *ret = index->links.items[*ret].older) {
		if (index->links.items[*ret].key_in_chain == key % KEYS_PER_CHAIN)
			return 0;
	}
	if (ARRAY_RESERVE(err, &index->links, new_node + 1) < 0)
		return -1;
	index->links.items[new_node] = (struct node_link){ *newest, key % KEYS_PER_CHAIN };
	*ret = *newest = new_node;
	return 0;
}

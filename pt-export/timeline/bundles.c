#include "pt-export/timeline/bundles.h"

int bundle_stores_provide(struct error *err, bundle_store_list *stores, size_t count)
{
	while (stores->count < count) {
		struct bundle_store *store = calloc(1, sizeof(*store));

		if (!store || ARRAY_PUSH(err, stores, store) < 0) {
			free(store);
			return error_memory(err);
		}
	}
	return 0;
}

void bundle_stores_free(bundle_store_list *stores)
{
	ARRAY_EACH(store, stores) {
		spool_free(&(*store)->spool);
		free(*store);
	}
	array_free(stores);
}

int bundle_search_add(struct error *err, bundle_search *search, const bundle_store_list *stores,
		      uint32_t label)
{
	ARRAY_EACH(store, stores) {
		if (!label || label >= BUNDLE_LABEL_LIMIT || !(*store)->may_have[label])
			continue;
		if (ARRAY_EXTEND(err, search, BUNDLE_LABEL_LIMIT) < 0)
			return -1;
		search->items[label] = true;
	}
	return 0;
}

/* An exit reads as label 0. */
bool bundle_search_finds(const bundle_search *search, const uint32_t *words, size_t count)
{
	bool found = false;

	for (size_t i = 0; i < count; i++)
		found |= search->items[short_step_code(words[i]) >> STEP_KIND_BITS];
	return found;
}

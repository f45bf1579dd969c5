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

void bundle_reader_free(struct bundle_reader *reader)
{
	buffer_free(&reader->block);
	array_free(&reader->words);
}

int bundle_load(struct error *err, struct bundle_reader *reader, const bundle_store_list *stores,
		const struct bundle *bundle)
{
	struct spool *spool = &stores->items[bundle->store]->spool;

	if (reader->block.size && reader->store == bundle->store &&
	    reader->block_offset == bundle->block_offset)
		return 0;
	reader->block.size = 0;
	if (!buffer_reserve(&reader->block, bundle->block_size))
		return error_memory(err);
	spool_read(spool, bundle->block_offset, reader->block.data, bundle->block_size);
	reader->block.size = bundle->block_size;
	reader->block_offset = bundle->block_offset;
	reader->store = bundle->store;
	return spool_check(err, spool);
}

static const uint16_t *labels_of(const struct bundle_reader *reader, const struct bundle *bundle)
{
	return (const uint16_t *)(reader->block.data + bundle->labels_at);
}

size_t bundle_find(const struct bundle_reader *reader, const struct bundle *bundle,
		   const bundle_search *search, size_t from)
{
	const uint16_t *labels = labels_of(reader, bundle);

	while (from < bundle->call_count && !search->items[labels[from]])
		from++;
	return from;
}

/* Whether a step enters or leaves is hard to predict, so no branch here depends on it. An exit may
 * read the two bytes after the block's last label, which are heads. */
int bundle_unpack(struct error *err, struct bundle_reader *reader, const struct bundle *bundle)
{
	const uint16_t *label = labels_of(reader, bundle);
	const uint8_t *head = reader->block.data + bundle->heads_at;
	size_t count = 2 * (size_t)bundle->call_count;

	if (ARRAY_RESERVE(err, &reader->words, count) < 0)
		return -1;

	uint32_t *words = ARRAY_ITEMS(&reader->words);

	for (size_t i = 0; i < count; i++, head++) {
		uint32_t delay = 0;

		for (; unlikely(*head == FILLER_HEAD); head++)
			delay += FILLER_DELAY;

		uint32_t leaves = *head & STEP_LEAVE;

		words[i] = (delay + (*head >> 1)) << SHORT_CODE_BITS |
			   step_code(leaves, *label & (leaves - 1));
		label += !leaves;
	}
	/* The first delay is already in the timeline's step for the bundle. */
	words[0] = short_step_code(words[0]);
	reader->words.count = count;
	return 0;
}

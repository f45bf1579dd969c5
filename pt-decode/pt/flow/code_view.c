#include "pt-decode/pt/flow/code_view.h"

void code_cache_clear(struct code_cache *cache)
{
	intern_free(&cache->view_keys);
	map_free(&cache->loaded_images);
	memset(cache->instructions, 0, sizeof(cache->instructions));
}

void code_view_set(struct code_view *view, const struct space *user, const struct space *kernel,
		   enum cpu_mode mode)
{
	uint32_t key[] = { user ? user->id : 0, kernel ? kernel->id : 0, mode };

	view->user = user;
	view->kernel = kernel;
	view->mode = mode;
	view->last_mapping = NULL;
	code_view_check(
		view, intern_add(view->err, &view->cache->view_keys, key, sizeof(key), &view->key));
}

const struct mapping *code_view_mapping(struct code_view *view, uint64_t address)
{
	const struct mapping *mapping = view->last_mapping;

	if (mapping && address >= mapping->start && address < mapping->end)
		return mapping;
	mapping = space_find(view->user, address) ?: space_find(view->kernel, address);
	if (mapping && !map_get(&view->cache->loaded_images, (uintptr_t)mapping->image) &&
	    code_view_check(view, image_load(view->err, mapping->image)))
		code_view_check(view, map_put(view->err, &view->cache->loaded_images,
					      (uintptr_t)mapping->image, 1));
	view->last_mapping = mapping;
	return mapping;
}

struct code_address code_view_locate(struct code_view *view, uint64_t address)
{
	return mapping_locate(code_view_mapping(view, address), address);
}

enum cpu_mode code_view_mode(struct code_view *view, uint64_t address)
{
	if (view->mode != MODE_UNKNOWN)
		return view->mode;
	const struct mapping *mapping = code_view_mapping(view, address);

	return mapping && mapping->image->elf && mapping->image->elf->is_32_bit ? MODE_32_BIT
										: MODE_64_BIT;
}

size_t code_view_read(struct code_view *view, uint64_t address, uint8_t *bytes, size_t size)
{
	size_t done = 0;

	for (size_t count = 1; count && done < size; done += count) {
		const struct mapping *mapping = code_view_mapping(view, address + done);

		count = mapping ? mapping_read(mapping, address + done, bytes + done, size - done)
				: 0;
	}
	return done;
}

struct instruction code_view_decode(struct code_view *view, uint64_t address)
{
	static const uint8_t zeros[INSTRUCTION_MOST_BYTES];
	const struct mapping *mapping = code_view_mapping(view, address);
	struct span code = mapping && !mapping->patches
				   ? mapping_bytes(mapping, address, INSTRUCTION_MOST_BYTES)
				   : NO_BYTES;
	uint8_t copy[INSTRUCTION_MOST_BYTES];

	if (code.size < sizeof(copy))
		code = (struct span){ copy, code_view_read(view, address, copy, sizeof(copy)) };
	/* A part of an image that was lost to damage reads as zeros. Zeros decode as valid
	 * instructions, so every branch into them would walk to their end. Treat them as no
	 * code. */
	if (!code.size ||
	    (code.size == sizeof(zeros) && memcmp(code.data, zeros, sizeof(zeros)) == 0))
		return (struct instruction){ 0 };
	return instruction_recall(&view->cache->memo, code, address, code_view_mode(view, address));
}

struct instruction code_view_fetch(struct code_view *view, uint64_t address)
{
	struct cached_instruction *cached =
		&view->cache->instructions[(address ^ address >> 12) %
					   COUNT_OF(view->cache->instructions)];

	if (cached->address != address || cached->key != view->key)
		*cached = (struct cached_instruction){ address, view->key,
						       code_view_decode(view, address) };
	return cached->instruction;
}

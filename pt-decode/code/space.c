#include "pt-decode/code/space.h"

#include "common/util/sort.h"

struct space *space_retain(struct space *space)
{
	if (space)
		space->references++;
	return space;
}

void space_release(struct space *space)
{
	if (space && !--space->references)
		free(space);
}

size_t mappings_search(const struct mapping *mappings, size_t count, uint64_t address)
{
	return BISECT(i, 0, count, mappings[i].end <= address);
}

const struct mapping *space_find(const struct space *space, uint64_t address)
{
	if (!space)
		return NULL;
	size_t index = mappings_search(space->mappings, space->count, address);

	return index < space->count && space->mappings[index].start <= address
		       ? &space->mappings[index]
		       : NULL;
}

static const struct code_function *find_in_file(const struct mapping *mapping,
						uint64_t link_address)
{
	const struct code_function *own =
		function_finder_find(mapping->image->functions, link_address);
	const struct code_function *named =
		mapping->functions && own->flags & FUNCTION_UNBOUNDED
			? functions_find(mapping->functions, link_address)
			: NULL;

	return named && named->symbol ? named : own;
}

struct code_address mapping_locate(const struct mapping *mapping, uint64_t address)
{
	struct code_address at = { .address = address, .link_address = address };

	if (!mapping)
		return at;
	uint64_t offset = mapping->offset + (address - mapping->start);

	at.image = mapping->image;
	if (at.image->kind != IMAGE_ELF && mapping->functions) {
		if (offset < at.image->bytes.size)
			at.function = functions_find(mapping->functions, address);
		return at;
	}
	at.link_address = offset;
	if (offset < at.image->bytes.size &&
	    elf_offset_to_address(at.image->elf, offset, &at.link_address))
		at.function = find_in_file(mapping, at.link_address);
	return at;
}

static void apply_patches(const struct patch *patch, uint64_t address, uint8_t *bytes, size_t size)
{
	uint64_t patched = 0; /* a bit for each byte that a newer patch has set */

	for (; patch; patch = patch->earlier) {
		if (patch->address >= address + size || patch->address + patch->size <= address)
			continue;
		for (size_t i = 0; i < min_u64(size, 64); i++) {
			if (address + i - patch->address < patch->size && !(patched >> i & 1)) {
				bytes[i] = patch->bytes[address + i - patch->address];
				patched |= UINT64_C(1) << i;
			}
		}
	}
}

size_t mapping_read(const struct mapping *mapping, uint64_t address, uint8_t *bytes, size_t size)
{
	struct cursor code = cursor_over(mapping_bytes(mapping, address, size));

	size = min_u64(size, cursor_left(&code));
	cursor_read(&code, bytes, size);
	apply_patches(mapping->patches, address, bytes, size);
	return size;
}

static struct span bytes_from(const struct code_address *at, uint64_t back, uint64_t size)
{
	if (at->image->elf)
		return elf_bytes_at(at->image->elf, at->link_address - back, size);
	struct cursor code = cursor_over(at->image->bytes);

	cursor_take(&code, at->address - back - at->image->address);
	return cursor_span(&code, min_u64(size, cursor_left(&code)));
}

struct span code_address_bytes(const struct code_address *at, uint64_t back)
{
	return bytes_from(at, back, back + CODE_LOOKAHEAD);
}

struct span code_address_function_bytes(const struct code_address *at)
{
	return bytes_from(at, at->link_address - at->function->start,
			  at->function->size + CODE_LOOKAHEAD);
}

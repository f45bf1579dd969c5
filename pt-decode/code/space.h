/* An address space at one moment. It never changes, so decoding threads share it freely. */
#pragma once

#include "common/util/cursor.h"
#include "pt-decode/code/images.h"

/* Bytes that the kernel or a program wrote over its own text; the newest comes first. */
struct patch {
	const struct patch *earlier;
	uint64_t address;
	size_t size;
	uint8_t bytes[];
};

struct mapping {
	uint64_t start, end, offset;
	struct code_image *image;
	/* What the process has named. An ELF file has its own table, and this one, by link address,
	 * only if a runtime names code in it, as V8 does its builtins. */
	const function_table *functions;
	const struct patch *patches;
	uint64_t time;
	uint64_t id; /* equal ids mean equal code at equal addresses */
};

struct space {
	size_t references; /* counted by the main thread alone */
	uint32_t id;
	size_t count;
	struct mapping mappings[]; /* sorted */
};

/* Each of these three accepts a NULL space. */
struct space *space_retain(struct space *space);
void space_release(struct space *space);
const struct mapping *space_find(const struct space *space, uint64_t address);

/* The index of the first mapping that ends after `address`. */
size_t mappings_search(const struct mapping *mappings, size_t count, uint64_t address);

/* An address, and the code there. If the code is unknown, `function` is NULL, and `image` may be
 * too. The struct has no padding, so that it can be part of a key. */
struct code_address {
	uint64_t address, link_address;
	struct code_image *image;
	const struct code_function *function;
};

/* The mapping's image must be loaded. `mapping` may be NULL. */
struct code_address mapping_locate(const struct mapping *mapping, uint64_t address);
/* As many of the `size` bytes at `address` as the mapping has, without any patches. */
static inline struct span mapping_bytes(const struct mapping *mapping, uint64_t address,
					size_t size)
{
	struct cursor code = cursor_over(mapping->image->bytes);

	cursor_take(&code, mapping->offset + (address - mapping->start));
	struct span bytes = cursor_span(
		&code, min_u64(min_u64(cursor_left(&code), size), mapping->end - address));

	return mapping->image->elf ? elf_fetch(mapping->image->elf, bytes) : bytes;
}

/* Copies as many of `size` bytes as the mapping has, with patches applied, and returns how many. */
size_t mapping_read(const struct mapping *mapping, uint64_t address, uint8_t *bytes, size_t size);

enum {
	CODE_LOOKAHEAD = 64
};

/* The bytes from `back` before an address that has code to CODE_LOOKAHEAD after it, as far as its
 * segment has them. */
struct span code_address_bytes(const struct code_address *at, uint64_t back);
/* The bytes of the whole function that holds the address, and CODE_LOOKAHEAD more. */
struct span code_address_function_bytes(const struct code_address *at);

/* Equal for two addresses in one function, also where JIT code was recorded in several pieces. */
static inline uint64_t code_address_function_key(const struct code_address *at)
{
	if (!at->function)
		return 0;
	if (at->function->flags & FUNCTION_UNBOUNDED && at->image->kind != IMAGE_ELF)
		return at->image->kind;
	return at->address - (at->link_address - at->function->start);
}

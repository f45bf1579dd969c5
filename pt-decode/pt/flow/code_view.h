/* Reads and decodes instructions for one worker, in the current address spaces and CPU mode. */
#pragma once

#include "pt-decode/code/instruction_memo.h"
#include "pt-decode/code/space.h"

/* What the views of one worker share. */
struct code_cache {
	struct intern view_keys;
	struct map loaded_images;
	struct instruction_memo memo;
	struct cached_instruction {
		uint64_t address;
		uint32_t key;
		struct instruction instruction;
	} instructions[1 << 12];
};

/* Forgets everything that belongs to one recording. The cache stays usable. */
void code_cache_clear(struct code_cache *cache);

struct code_view {
	struct code_cache *cache;
	/* Running out of memory is sticky, so that the walk need not check at each step. */
	struct error *err;
	bool failed;

	const struct space *user, *kernel;
	enum cpu_mode mode;
	uint32_t key; /* a number for this combination of `user`, `kernel` and `mode` */
	const struct mapping *last_mapping;
};

void code_view_set(struct code_view *view, const struct space *user, const struct space *kernel,
		   enum cpu_mode mode);

/* Notes a failure, and returns whether `result` was a success. */
static inline bool code_view_check(struct code_view *view, int result)
{
	view->failed |= result < 0;
	return result >= 0;
}

/* The mapping at `address`, with its image loaded; or NULL. */
const struct mapping *code_view_mapping(struct code_view *view, uint64_t address);
struct code_address code_view_locate(struct code_view *view, uint64_t address);
/* The mode that the trace gave, or else that of the ELF file at `address`. */
enum cpu_mode code_view_mode(struct code_view *view, uint64_t address);
/* Reads across adjoining mappings. Returns how many bytes it could read. */
size_t code_view_read(struct code_view *view, uint64_t address, uint8_t *bytes, size_t size);

struct instruction code_view_decode(struct code_view *view, uint64_t address);
/* code_view_decode, through a cache. */
struct instruction code_view_fetch(struct code_view *view, uint64_t address);

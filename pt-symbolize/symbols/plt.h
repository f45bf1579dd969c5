/* Finds which function a PLT entry leads to. */
#pragma once

#include "common/ptev/events.h"
#include "common/util/hash.h"

/* Zero it to start. */
struct plt {
	bool loaded, has_all_slots;
	struct span relocations, symbols, names; /* .rela.plt, .dynsym and .dynstr */
	ARRAY(Elf64_Rela) slots; /* the relocations that put a function in the GOT */
	struct map slot_by_address; /* index + 1 */
};

struct plt_target {
	const char *name; /* or NULL */
	uint64_t resolver; /* for an indirect function in the same object, which has no name here */
};

/* Leaves `ret` zero if the stub is not a PLT entry that we can read. */
int plt_find_target(struct error *err, struct plt *plt, const struct elf_file *file,
		    const struct function *stub, struct plt_target *ret);
void plt_deinit(struct plt *plt);

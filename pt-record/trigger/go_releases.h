/* Finds where Go's runtime makes a parked goroutine runnable.
 *
 * runtime.casgstatus makes every change of a goroutine's state, so a probe in it would be hit far
 * too often. The sites are calls of it, where RAX is the goroutine, EBX its old state and ECX its
 * new one. A WITNESS is a function that tells the cause by being on a stack. */
#pragma once

#include "common/elf/elf_file.h"

struct release_site {
	uint64_t offset; /* in the file */
	int32_t witness_offset; /* from the site */
	uint32_t witness_size;
	/* If set, the witness is the function in which a goroutine parks for the poller. Otherwise
	 * it is the function that runs timers. */
	bool is_in_scheduler;
};

typedef ARRAY(struct release_site) release_site_list;

/* Adds none for a file that lacks Go's runtime. */
int go_releases_find(struct error *err, const struct elf_file *file, release_site_list *sites);

/* A program skips a USDT probe while the probe's semaphore, a counter in its data, is 0. So we add
 * one while we watch, as debuggers do. */
#pragma once

#include "pt-record/trigger/site.h"

struct semaphore {
	uint32_t pid;
	uint64_t probe_address, address;
	uint64_t inode; /* of the file mapped at both addresses; 0 until it is raised */
	bool may_be_inherited; /* a fork may have copied it already raised */
};

/* A zeroed list is empty. */
struct semaphores {
	ARRAY(struct semaphore) all;
	size_t waiting; /* not raised yet, because the loader maps a file's data after its code */
	bool has_warned;
};

int semaphores_add(struct error *err, struct semaphores *semaphores, uint32_t pid,
		   const struct site *site);
void semaphores_raise_waiting(struct semaphores *semaphores);
int semaphores_note_fork(struct error *err, struct semaphores *semaphores, uint32_t parent,
			 uint32_t child);
/* After an exec or an exit. */
void semaphores_forget_process(struct semaphores *semaphores, uint32_t pid);
/* Lowers them all again. */
void semaphores_free(struct semaphores *semaphores);

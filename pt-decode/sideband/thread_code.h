/* The code that a thread could run at a time. */
#pragma once

#include "pt-decode/code/processes.h"
#include "pt-decode/sideband/threads.h"

/* Either space may be NULL. They last until the next call, unless they are retained. `until` is
 * lowered to the time when one of them next changes. */
int thread_spaces_at(struct error *err, struct processes *processes,
		     const struct traced_thread *thread, uint64_t time, struct space **user,
		     struct space **kernel, uint64_t *until);

/* Loads the image at `address` if need be. */
int thread_locate(struct error *err, struct processes *processes,
		  const struct traced_thread *thread, uint64_t time, uint64_t address,
		  struct code_address *ret);

/* The workers of a server that forks: its descendants that run the same executable. Those that it
 * forks while it is traced are followed anyway. */
#pragma once

#include "pt-record/settings/settings.h"

/* A zeroed one is empty. */
struct workers {
	id_list traced;
	id_list refused; /* this user may not trace them */
};

/* Adds the workers that are new since the last call. One of the `masters` never counts as a worker
 * of another. */
int workers_find(struct error *err, const id_list *masters, struct workers *workers);
void workers_announce(const struct workers *workers, const id_list *masters);
void workers_free(struct workers *workers);

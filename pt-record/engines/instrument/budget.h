/* Switches hot, tiny functions off until the hooks' cost fits --overhead.
 *
 * Each thread is judged by its own CPU time, so that a busy thread without hooks does not hide
 * another's slowdown. Its newest records tell which functions are to blame for an excess. One goes
 * off once its share of that adds up, which a short burst does not do. None comes back on. */
#pragma once

#include "pt-record/engines/instrument/tenants.h"

struct budget {
	struct tenants *tenants;
	double share; /* of a thread's time, that its hooks may take; 0 for any */
	double record_cost; /* in nanoseconds */
	double forced_excess; /* nanoseconds, of functions that may not go off */
	uint64_t switched_off;
	struct buffer sample;
};

void budget_init(struct budget *budget, struct tenants *tenants, double overhead);
/* Returns 1 if some thread is over the budget, 0 if none is, or -1. */
int budget_enforce(struct error *err, struct budget *budget);
void budget_free(struct budget *budget);

/* Switches hot, tiny functions off until the hooks' cost fits --overhead.
 *
 * Each thread is judged by its own CPU time, so that a busy thread without hooks does not hide
 * another's slowdown. Its newest records show which functions are to blame for an excess. A
 * function is switched off once its part of the excess adds up, so a short burst is forgiven. No
 * function is switched on again. */
#pragma once

#include "pt-record/engines/instrument/tenants.h"

struct budget {
	struct tenants *tenants;
	double share; /* the share of a thread's time that hooks may take; 0 for no limit */
	double record_cost; /* in nanoseconds */
	double forced_excess; /* in nanoseconds, caused by functions that must stay on */
	uint64_t switched_off;
	struct buffer sample;
};

void budget_init(struct budget *budget, struct tenants *tenants, double overhead);
/* Returns 1 if some thread is over the budget, 0 if none is, or -1. */
int budget_enforce(struct error *err, struct budget *budget);
void budget_free(struct budget *budget);

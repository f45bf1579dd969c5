/* The kernel's functions by address, so that a recording gets the names of just those that its
 * samples have. All of /proc/kallsyms is megabytes, and reveals which modules the host has
 * loaded. */
#pragma once

#include "pt-record/recording/packed_samples.h"

/* A zeroed table is empty. */
struct kernel_functions {
	ARRAY(struct kernel_function) by_address;
	struct buffer lines; /* each one's type, name and module, terminated */
};

/* Adds whole lines of kallsyms. */
int kernel_functions_load(struct error *err, struct kernel_functions *functions,
			  struct span kallsyms);
/* Appends the lines of kallsyms that the samples need, unless an earlier call gave them. */
void kernel_functions_pick(struct kernel_functions *functions, const struct buffer *samples,
			   struct buffer *kallsyms);
void kernel_functions_free(struct kernel_functions *functions);

/* Says why the files that a program starts with have no site of a target, and what to do. */
#pragma once

#include "pt-record/trigger/target.h"

/* Returns -1. */
int absence_explain(struct error *err, const struct target *target,
		    const struct program_files *files);

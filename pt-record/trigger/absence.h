/* Explains why the program's files have no site for a target, and what to do about it. */
#pragma once

#include "pt-record/trigger/target.h"

/* Sets `err`, and returns -1. */
int absence_explain(struct error *err, const struct target *target,
		    const struct program_files *files);

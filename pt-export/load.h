/* Turns event streams into the timeline that a view asks for. */
#pragma once

#include "pt-export/settings.h"

/* Zero it to start. */
struct loaded {
	struct timeline *unfiltered, *shown; /* these may be the same */
	struct timeline *everywhere; /* see struct question in verdicts/slowest_call.h */
};

/* Returns 1 if an input was damaged, 0, or -1. */
int load(struct error *err, const struct settings *settings, const char *const *paths, size_t count,
	 struct labels *labels, struct loaded *loaded);
void loaded_free(struct loaded *loaded);

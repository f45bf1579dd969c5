/* What could not be named, for the closing message. Zeroed, it is empty. */
#pragma once

#include "common/ptev/events.h"
#include "common/util/hash.h"

struct shortfall {
	struct intern nameless, without_dwarf; /* names of objects */
	unsigned nameless_kinds; /* a bit for each image_kind */
};

int shortfall_note(struct error *err, struct intern *objects, const char *path);
int shortfall_note_nameless(struct error *err, struct shortfall *shortfall, uint32_t image_kind,
			    const char *path);
/* Says nothing if nothing is missing. */
void shortfall_report(const struct shortfall *shortfall);
void shortfall_deinit(struct shortfall *shortfall);

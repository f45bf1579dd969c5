/* Gives each location of a stream its place: its function's name, its source line and its inlined
 * calls. */
#pragma once

#include "pt-symbolize/object.h"
#include "pt-symbolize/settings.h"
#include "pt-symbolize/shortfall.h"

/* The last answer for a location in some function. It usually applies to the next location too. */
struct known_name {
	struct address_range addresses;
	uint32_t image; /* none at first */
	uint32_t name, flags, definition; /* as in a place; no name if there is no symbol */
	uint32_t nameless; /* the name object+0xoffset, once it has been needed */
};

/* Set `settings` and what `search` needs, and zero the rest. */
struct namer {
	const struct settings *settings;
	struct search search;
	struct shortfall shortfall;

	/* These belong to the current stream. */
	ARRAY(struct object) objects; /* by image id */
	ARRAY(struct known_name) known; /* by function */
	struct map name_ids, file_ids; /* by the address of the text that they were made from */
	struct map inlined_call_ids; /* by scope key */

	scope_list scopes;
	struct buffer symbol, text;
};

void namer_deinit(struct namer *namer);
/* Call this before the catalog is freed. */
void namer_end_stream(struct namer *namer);

int namer_add_image_part(struct error *err, struct namer *namer, const struct image_part *part);
/* Adds the places that the catalog lacks, with their names and inlined calls. */
int namer_name_locations(struct error *err, struct namer *namer, struct catalog *catalog);

/* One compilation unit: its line table, and its tree of functions and inlined calls. */
#pragma once

#include "pt-symbolize/dwarf/range_index.h"
#include "pt-symbolize/dwarf/scope.h"
#include "pt-symbolize/dwarf/split_units.h"

struct scope_node {
	Dwarf_Die die;
	uint32_t outer; /* index + 1 of the scope that it is inlined into; 0 for a real function */
	struct scope scope; /* filled when first asked for */
};

/* Set `die` and `type`, and zero the rest. */
struct unit {
	Dwarf_Die die;
	uint8_t type; /* DW_UT_* */
	const char *problem; /* for the user, or NULL */

	bool is_indexed;
	const void *reached; /* the last DIE that was indexed */
	ARRAY(struct scope_node) nodes;
	struct range_index node_ranges; /* index + 1 */
};

void unit_deinit(struct unit *unit);

/* Appends the scopes around `address`. */
int unit_scopes(struct error *err, struct unit *unit, struct split_units *split, uint64_t address,
		scope_list *scopes);
/* Call unit_scopes first: it learns which part of the line table cannot be trusted. */
struct source_position unit_line(struct unit *unit, uint64_t address);

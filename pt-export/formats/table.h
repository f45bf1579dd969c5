/* Tables of figures by name. For a terminal they are aligned, with units and the name last;
 * otherwise they are tab-separated, with whole nanoseconds, the name first and its origin last. */
#pragma once

#include "pt-export/formats/quoting.h"

#define MOST_COLUMNS 16
/* Shown as -. */
#define UNKNOWN_FIGURE UINT64_MAX

/* A column whose title ends in _ns holds times. */
struct table {
	struct output *out;
	struct quoter *names;
	bool is_aligned;
	const char *titles[MOST_COLUMNS];
	size_t column_count;
};

void table_header(const struct table *table);
void table_row(const struct table *table, uint32_t name, const uint64_t *values);

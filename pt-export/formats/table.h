/* Tables of numbers by name. On a terminal they are aligned, with units and the name last;
 * otherwise they are tab-separated, with whole nanoseconds and the name first. */
#pragma once

#include "common/util/units.h"
#include "pt-export/formats/quoting.h"

/* A column whose title ends in _ns holds times. */
struct table {
	struct output *out;
	const char *const *titles;
	size_t column_count;
	struct quoter *names;
};

void table_header(const struct table *table);
void table_row(const struct table *table, uint32_t name, const int64_t *values);

/* "+4.20 ms" */
struct short_text format_change(int64_t ns);

#include "pt-export/formats/table.h"

#include <inttypes.h>

#include "common/util/units.h"
#include "pt-export/timeline/namesakes.h"

#define NARROWEST_COLUMN 9

static int title_length(const char *title)
{
	return (int)strlen(title) - (ends_with(title, "_ns") ? 3 : 0);
}

static int column_width(const char *title)
{
	return (int)max_u64(title_length(title), NARROWEST_COLUMN);
}

void table_header(const struct table *table)
{
	if (!table->is_aligned)
		output_text(table->out, "name");
	for (size_t i = 0; i < table->column_count; i++) {
		const char *title = table->titles[i];

		if (table->is_aligned)
			output_printf(table->out, "%*.*s  ", column_width(title),
				      title_length(title), title);
		else
			output_printf(table->out, "\t%s", title);
	}
	output_text(table->out, table->is_aligned ? "name\n" : "\torigin\n");
}

static void put_aligned(struct output *out, const char *title, uint64_t value)
{
	if (value == UNKNOWN_FIGURE)
		output_printf(out, "%*s  ", column_width(title), "-");
	else if (ends_with(title, "_ns"))
		output_printf(out, "%*s  ", column_width(title), format_duration(value).text);
	else
		output_printf(out, "%*" PRIu64 "  ", column_width(title), value);
}

/* NAME@ORIGIN, as an option takes it. */
static void put_located_name(const struct table *table, uint32_t name)
{
	uint32_t origin = namesakes_origin(table->names->labels, name);

	quoter_write(table->names, table->out, name);
	if (!origin)
		return;
	output_char(table->out, '@');
	quoter_write(table->names, table->out, origin);
}

void table_row(const struct table *table, uint32_t name, const uint64_t *values)
{
	if (!table->is_aligned)
		quoter_write(table->names, table->out, name);
	for (size_t i = 0; i < table->column_count; i++) {
		if (table->is_aligned)
			put_aligned(table->out, table->titles[i], values[i]);
		else if (values[i] == UNKNOWN_FIGURE)
			output_text(table->out, "\t-");
		else
			output_printf(table->out, "\t%" PRIu64, values[i]);
	}
	if (table->is_aligned)
		put_located_name(table, name);
	else
		quoter_write_origin(table->names, table->out, name);
	output_char(table->out, '\n');
}

#include "pt-export/formats/table.h"

#include <inttypes.h>
#include <stdio.h>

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
	if (!table->out->is_terminal)
		output_text(table->out, "name");
	for (size_t i = 0; i < table->column_count; i++) {
		const char *title = table->titles[i];

		if (table->out->is_terminal)
			output_printf(table->out, "%*.*s  ", column_width(title),
				      title_length(title), title);
		else
			output_printf(table->out, "\t%s", title);
	}
	output_text(table->out, table->out->is_terminal ? "name\n" : "\n");
}

struct short_text format_change(int64_t ns)
{
	struct short_text change;

	snprintf(change.text, sizeof(change.text), "%s%.30s",
		 ns < 0 ? "-"
		 : ns	? "+"
			: "",
		 format_duration(ns < 0 ? -(uint64_t)ns : (uint64_t)ns).text);
	return change;
}

static void put_aligned(struct output *out, const char *title, int64_t value)
{
	if (!ends_with(title, "_ns"))
		output_printf(out, "%*" PRId64 "  ", column_width(title), value);
	else
		output_printf(
			out, "%*s  ", column_width(title),
			(strstr(title, "change") ? format_change(value) : format_duration(value))
				.text);
}

void table_row(const struct table *table, uint32_t name, const int64_t *values)
{
	if (!table->out->is_terminal)
		quoter_write(table->names, table->out, name);
	for (size_t i = 0; i < table->column_count; i++) {
		if (table->out->is_terminal)
			put_aligned(table->out, table->titles[i], values[i]);
		else
			output_printf(table->out, "\t%" PRId64, values[i]);
	}
	if (table->out->is_terminal)
		quoter_write(table->names, table->out, name);
	output_char(table->out, '\n');
}

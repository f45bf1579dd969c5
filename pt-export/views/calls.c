/* --format tsv and jsonl: one call a row. */
#include "pt-export/analysis/call_rows.h"
#include "pt-export/formats/quoting.h"
#include "pt-export/timeline/namesakes.h"
#include "pt-export/views/view.h"

struct call_writer {
	struct output *out;
	const struct timeline *timeline;
	bool json;
	const char *const *column; /* the next one */
	struct quoter texts;
	struct buffer flags;
	struct call_rows rows;
};

static const char *const columns[] = {
	"pid",	"tid",	 "start_ns",  "dur_ns",	   "self_ns",	   "depth",
	"name", "flags", "recording", "snapshot",  "instructions", "cycles",
	"file", "line",	 "call_file", "call_line", "origin",
};

/* The first count column, the first source line column, and the column after those. Only some
 * streams have counts and lines. */
enum {
	COUNT_COLUMNS = 10,
	LINE_COLUMNS = 12,
	ORIGIN_COLUMN = 16
};

static void call_writer_free(struct call_writer *writer)
{
	quoter_free(&writer->texts);
	buffer_free(&writer->flags);
	call_rows_free(&writer->rows);
}

static bool has_column(const struct timeline *timeline, size_t column)
{
	if (column == ORIGIN_COLUMN)
		return true;
	if (column >= LINE_COLUMNS)
		return timeline->labels->have_lines;
	return column < COUNT_COLUMNS || timeline->source_flags & SOURCE_COUNTS;
}

static void begin_field(struct call_writer *writer)
{
	bool first = writer->column == columns;

	if (writer->json) {
		output_text(writer->out, first ? "{\"" : ",\"");
		output_text(writer->out, *writer->column);
		output_text(writer->out, "\":");
	} else if (!first) {
		output_char(writer->out, '\t');
	}
	writer->column++;
}

static void put_number_if(struct call_writer *writer, bool known, uint64_t number)
{
	begin_field(writer);
	if (known)
		output_decimal(writer->out, number);
	else
		output_text(writer->out, writer->json ? "null" : "-");
}

static void put_number(struct call_writer *writer, uint64_t number)
{
	put_number_if(writer, true, number);
}

static void put_text(struct call_writer *writer, uint32_t text)
{
	if (!text) {
		put_number_if(writer, false, 0);
		return;
	}
	begin_field(writer);
	quoter_write(&writer->texts, writer->out, text);
}

static void put_flags(struct call_writer *writer, const struct call_row *row, uint32_t source_flags)
{
	struct buffer *flags = &writer->flags;

	flags->size = 0;
	labels_describe(writer->timeline->labels, row->label, row->flags, flags);
	if (source_flags & SOURCE_MODELLED_TIME)
		append_word(flags, "modelled");
	if (source_flags & (SOURCE_NO_TIME | SOURCE_TSC_TIME))
		append_word(flags, source_flags & SOURCE_NO_TIME ? "untimed" : "tsc-ticks");
	begin_field(writer);
	if (writer->json)
		output_char(writer->out, '"');
	if (flags->size)
		output_write(writer->out, flags->data, flags->size);
	if (writer->json || !flags->size)
		output_char(writer->out, writer->json ? '"' : '-');
}

static void put_row(struct call_writer *writer, const struct call_row *row)
{
	const struct timeline *timeline = writer->timeline;
	const struct track *track = &timeline->tracks.items[row->track];
	const struct recording *recording = &timeline->recordings.items[track->recording];
	const struct label *label = labels_get(timeline->labels, row->label);

	writer->column = columns;
	put_number_if(writer, track->pid != UNKNOWN_ID, track->pid);
	put_number_if(writer, track->tid != UNKNOWN_ID, track->tid);
	put_number(writer, row->start);
	put_number(writer, row->duration);
	put_number(writer, row->self_time);
	put_number(writer, row->depth);
	put_text(writer, label->name);
	put_flags(writer, row, recording->flags);
	put_text(writer, recording->name);
	put_number(writer, row->snapshot);
	if (has_column(timeline, COUNT_COLUMNS)) {
		put_number_if(writer, recording->flags & SOURCE_COUNTS, row->counts.instructions);
		put_number_if(writer, recording->flags & SOURCE_COUNTS, row->counts.cycles);
	}
	if (has_column(timeline, LINE_COLUMNS)) {
		writer->column = &columns[LINE_COLUMNS];
		put_text(writer, label->file);
		put_number_if(writer, label->file, label->line);
		put_text(writer, label->call_file);
		put_number_if(writer, label->call_file, label->call_line);
	}
	writer->column = &columns[ORIGIN_COLUMN];
	put_text(writer, namesakes_origin(timeline->labels, label->name));
	if (writer->json)
		output_char(writer->out, '}');
	output_char(writer->out, '\n');
}

static int write_calls(struct error *err, const struct view_request *request, bool json)
{
	AUTO(call_writer_free)
	struct call_writer writer = {
		.out = request->out,
		.timeline = request->timeline,
		.json = json,
		.texts = quoter_init(request->timeline->labels, json ? quote_json : escape_field),
	};

	if (call_rows_build(err, &writer.rows, request->timeline) < 0)
		return -1;
	for (uint64_t i = 0; i < writer.rows.count && !request->out->errno_value; i++) {
		const struct call_row *row = call_rows_get(&writer.rows, i);

		if (spool_check(err, &writer.rows.spool) < 0)
			return -1;
		put_row(&writer, row);
	}
	return buffer_check(err, &writer.flags) < 0 ? -1 : quoter_check(err, &writer.texts);
}

int write_tsv(struct error *err, const struct view_request *request)
{
	for (size_t i = 0; i < COUNT_OF(columns); i++)
		if (has_column(request->timeline, i))
			output_printf(request->out, "%s%s", i ? "\t" : "", columns[i]);
	output_char(request->out, '\n');
	return write_calls(err, request, false);
}

int write_jsonl(struct error *err, const struct view_request *request)
{
	return write_calls(err, request, true);
}

#include "common/ptev/event_text.h"

#include <inttypes.h>

#include "common/util/text.h"

enum {
	MOST_VALUES = 5
};

void event_text_reset(struct event_text *text)
{
	array_free(&text->edge_columns);
	intern_free(&text->columns);
	buffer_free(&text->scratch);
}

void event_text_header(struct output *out)
{
	output_text(
		out,
		"time_ns\tpid\ttid\tkind\tfrom\tto\tfrom_name\tto_name\tdetail\trecording\tsnapshot\tcpu\tfrom_line\tto_line\tfrom_inlined\tto_inlined\ttext\n");
}

static void put_field(struct buffer *line, const char *text)
{
	buffer_append(line, "\t", 1);
	escape_field(line, text);
}

static void put_address(struct buffer *line, const struct catalog *catalog, uint32_t location)
{
	if (location)
		buffer_printf(line, "\t0x%" PRIx64, catalog->locations.items[location].address);
	else
		put_field(line, "");
}

static void put_source_line(struct buffer *line, const struct catalog *catalog, uint32_t location)
{
	const struct place *place = catalog_place(catalog, location);

	put_field(line, catalog_name(catalog, place->file));
	if (place->file)
		buffer_printf(line, ":%u", place->line);
}

/* One item of a list that semicolons separate. */
static void put_list_item(struct buffer *line, const char *text)
{
	size_t start = line->size;

	escape_text(line, escape_field_start(line, text));
	for (size_t i = start; i < line->size; i++)
		line->data[i] = line->data[i] == ';' ? ':' : line->data[i];
}

/* Innermost first, as addr2line -i lists them. */
static void put_inlined(struct buffer *line, const struct catalog *catalog, uint32_t location)
{
	uint32_t id = catalog_place(catalog, location)->inlined;

	buffer_printf(line, "\t%s", id ? "" : "-");
	while (id) {
		const struct inlined_call *call = &catalog->inlined_calls.items[id];

		put_list_item(line, catalog_name(catalog, call->name));
		id = call->outer;
		buffer_printf(line, "%s", id ? ";" : "");
	}
}

static void put_stack_frame(struct buffer *line, const struct catalog *catalog, uint32_t location)
{
	const struct place *place = catalog_place(catalog, location);

	for (uint32_t id = place->inlined; id; id = catalog->inlined_calls.items[id].outer) {
		put_list_item(line, catalog_name(catalog, catalog->inlined_calls.items[id].name));
		buffer_printf(line, " (inlined);");
	}
	if (place->name)
		put_list_item(line, catalog_name(catalog, place->name));
	else
		buffer_printf(line, "0x%" PRIx64, catalog->locations.items[location].address);
	if (place->file) {
		buffer_printf(line, " (");
		put_list_item(line, catalog_name(catalog, place->file));
		buffer_printf(line, ":%u)", place->line);
	}
}

/* Innermost first, as perf script lists them. */
static void put_stack(struct buffer *line, const struct catalog *catalog, uint32_t id)
{
	buffer_printf(line, "\t%s", id ? "" : "-");
	while (id) {
		put_stack_frame(line, catalog, catalog->stack_frames.items[id].location);
		id = catalog->stack_frames.items[id].caller;
		buffer_printf(line, "%s", id ? ";" : "");
	}
}

static bool is_truncated(const struct catalog *catalog, uint32_t id)
{
	while (catalog->stack_frames.items[id].caller)
		id = catalog->stack_frames.items[id].caller;
	return !id || catalog->stack_frames.items[id].flags & STACK_FRAME_TRUNCATED;
}

static void put_kind_detail(struct buffer *line, const struct edge *edge)
{
	static const char *const transaction_steps[] = { "begin", "commit", "abort", "unknown" };
	static const char *const power_steps[] = { "mwait", "entry", "exit", "stop" };
	static const char *const paging_kinds[] = { "cr3", "guest-cr3", "vmcs", "unknown" };

	switch (edge->kind) {
	case EVENT_SYSCALL:
		if (edge->detail)
			buffer_printf(line, ",number=%u", edge->detail - 1);
		if (edge->detail && syscall_name(edge->detail - 1))
			buffer_printf(line, ",name=%s", syscall_name(edge->detail - 1));
		break;
	case EVENT_GAP:
		buffer_printf(line, ",cause=%s", gap_cause_name(edge->detail));
		break;
	case EVENT_TRIGGER:
		buffer_printf(line, ",cause=%s", trigger_cause_name(edge->detail & 0xff));
		if (edge->detail >> 8)
			buffer_printf(line, ",signal=%u", edge->detail >> 8);
		break;
	case EVENT_OFF_CPU:
		buffer_printf(line, ",%s", edge->flags & EDGE_PREEMPTED ? "preempted" : "blocked");
		break;
	case EVENT_WAKEUP:
	case EVENT_PREEMPTION:
	case EVENT_RELEASE:
		buffer_printf(line, ",cause=%s%s", wait_cause_name(edge->detail & 0xff),
			      edge->detail & WAIT_APPROXIMATE ? ",approximate" : "");
		break;
	case EVENT_STAGE:
		buffer_printf(line, ",stage=%s%s", stage_kind_name(stage_kind_of(edge->detail)),
			      edge->detail & STAGE_INFERRED ? ",inferred" : "");
		break;
	case EVENT_FREQUENCY:
		buffer_printf(line, ",mhz=%u", edge->detail);
		break;
	case EVENT_TRANSACTION:
		buffer_printf(line, ",%s", transaction_steps[edge->detail & 3]);
		break;
	case EVENT_POWER:
		buffer_printf(line, ",%s", power_steps[edge->detail & 3]);
		break;
	case EVENT_STACK:
		buffer_printf(line, ",%s", edge->detail == STACK_LEFT ? "left" : "entered");
		break;
	case EVENT_PAGING:
		buffer_printf(line, ",%s", paging_kinds[edge->detail & 3]);
		break;
	default:
		break;
	}
}

/* Each word has a comma before it; the first is dropped when the row is written. */
static void put_detail(struct buffer *line, const struct catalog *catalog, const struct edge *edge)
{
	static const struct {
		unsigned flag;
		const char *word;
	} words[] = {
		{ EDGE_INDIRECT, "indirect" },
		{ EDGE_CONDITIONAL, "conditional" },
		{ EDGE_FAR, "far" },
		{ EDGE_PUSH_ONLY, "push-only" },
		{ EDGE_RETPOLINE, "retpoline" },
		{ EDGE_RETURN_THUNK, "return-thunk" },
		{ EDGE_INTO_COLD, "cold" },
		{ EDGE_START, "start" },
		{ EDGE_NO_KERNEL_TEXT, "no-kernel-text" },
		{ EDGE_NO_TRACE, "no-trace" },
		{ EDGE_ACTS_AS_CALL, "acts-as-call" },
		{ EDGE_ACTS_AS_RETURN, "acts-as-return" },
		{ EDGE_UNWINDS, "unwinds" },
		{ EDGE_SIGNAL, "signal" },
		{ EDGE_SWITCHES, "switches-stacks" },
	};
	uint32_t source_flags = catalog_source(catalog)->flags;

	put_kind_detail(line, edge);
	if (edge->kind == EVENT_SAMPLE && is_truncated(catalog, edge->detail))
		buffer_printf(line, ",truncated");
	for (size_t i = 0; i < COUNT_OF(words); i++) {
		if (edge->flags & words[i].flag)
			buffer_printf(line, ",%s", words[i].word);
	}
	if (source_flags & SOURCE_MODELLED_TIME)
		buffer_printf(line, ",modelled");
	if (source_flags & (SOURCE_NO_TIME | SOURCE_TSC_TIME))
		buffer_printf(line, source_flags & SOURCE_NO_TIME ? ",untimed" : ",tsc-ticks");
}

/* Three terminated strings: the columns before the detail, the detail, and the last columns. */
static int format_edge(struct error *err, struct event_text *text, const struct catalog *catalog,
		       uint32_t id)
{
	const struct edge *edge = &catalog->edges.items[id];
	struct buffer *line = &text->scratch;

	line->size = 0;
	put_field(line, event_kind_name(edge->kind));
	put_address(line, catalog, edge->from);
	put_address(line, catalog, edge->to);
	put_field(line, catalog_name(catalog, catalog_place(catalog, edge->from)->name));
	put_field(line, catalog_name(catalog, catalog_place(catalog, edge->to)->name));
	buffer_append_zeros(line, 1);
	put_detail(line, catalog, edge);
	buffer_append_zeros(line, 1);
	put_source_line(line, catalog, edge->from);
	put_source_line(line, catalog, edge->to);
	put_inlined(line, catalog, edge->from);
	put_inlined(line, catalog, edge->to);
	if (edge->kind == EVENT_SAMPLE)
		put_stack(line, catalog, edge->detail);
	else
		put_field(line, catalog_string(catalog, edge->text));
	buffer_append(line, "\n", 1);
	if (buffer_check(err, line) < 0)
		return -1;
	return intern_add(err, &text->columns, line->data, line->size,
			  &text->edge_columns.items[id]);
}

static void put_values(struct buffer *detail, const struct edge *edge, struct cursor *values)
{
	uint64_t value[MOST_VALUES] = { 0 };

	for (size_t i = 0; i < edge->value_count; i++) {
		uint64_t next = cursor_u64(values);

		if (i < MOST_VALUES)
			value[i] = next;
	}
	switch (edge->kind) {
	case EVENT_GAP:
		buffer_printf(detail, ",length_ns=%" PRIu64, value[0]);
		break;
	case EVENT_TRIGGER:
		for (unsigned i = 0; i < 2; i++)
			if (((edge->detail & 0xff) <= TRIGGER_SLOW_CALL || value[2]) &&
			    !(value[4] >> i & 1))
				buffer_printf(detail, ",arg%u=0x%" PRIx64, i, value[i]);
		if (value[2])
			buffer_printf(detail, ",entry_ns=%" PRIu64 ",dur_ns=%" PRIu64, value[2],
				      value[3]);
		break;
	case EVENT_SAMPLE:
		buffer_printf(detail, ",cause=%s", sample_cause_name(value[0]));
		if (value[1])
			buffer_printf(detail, ",%s=%" PRIu64,
				      value[0] == SAMPLE_COUNT ? "count" : "period_ns", value[1]);
		if (value[2] && value[2] == value[3])
			buffer_printf(detail, ",goroutine=0x%" PRIx64, value[2]);
		break;
	case EVENT_TIMED_CALL:
		buffer_printf(detail, ",entry_ns=%" PRIu64 ",dur_ns=%" PRIu64, value[1], value[0]);
		if (value[3] == UNKNOWN_ID)
			buffer_printf(detail, ",stuck");
		if (value[4])
			buffer_printf(detail, ",short_waits_ns=%" PRIu64, value[4]);
		if (edge->detail)
			buffer_printf(detail, ",goroutine=0x%" PRIx64, value[2]);
		break;
	case EVENT_SHORT_WAITS:
		buffer_printf(detail,
			      ",short_waits_ns=%" PRIu64 ",from_ns=%" PRIu64 ",to_ns=%" PRIu64,
			      value[0], value[1], value[2]);
		break;
	case EVENT_WAKEUP:
	case EVENT_PREEMPTION:
		if (value[0] != UNKNOWN_ID)
			buffer_printf(detail, ",by_pid=%" PRIu64, value[0]);
		if (value[1] != UNKNOWN_ID)
			buffer_printf(detail, ",by_tid=%" PRIu64, value[1]);
		break;
	case EVENT_RELEASE:
		buffer_printf(detail, ",goroutine=0x%" PRIx64, value[0]);
		if (value[1])
			buffer_printf(detail, ",by_goroutine=0x%" PRIx64, value[1]);
		break;
	case EVENT_STAGE:
		buffer_printf(detail, ",entry_ns=%" PRIu64 ",from_ns=%" PRIu64 ",to_ns=%" PRIu64,
			      value[0], value[1], value[2]);
		if (value[3] != UNKNOWN_ID)
			buffer_printf(detail, ",by_tid=%" PRIu64, value[3]);
		break;
	default:
		buffer_printf(detail, ",value=0x%" PRIx64, value[0]);
	}
}

void event_text_put_id(struct buffer *line, uint32_t id)
{
	if (id == UNKNOWN_ID)
		put_field(line, "");
	else
		buffer_printf(line, "\t%u", id);
}

/* The columns that all of a batch's rows share. */
struct shared_columns {
	struct buffer thread, origin;
};

static void shared_columns_free(struct shared_columns *shared)
{
	buffer_free(&shared->thread);
	buffer_free(&shared->origin);
}

static void write_row(struct event_text *text, const struct shared_columns *shared,
		      const struct edge *edge, const char *columns, struct cursor *values,
		      const struct event_counts *counts, struct output *out)
{
	size_t head_length = strlen(columns);
	const char *detail = columns + head_length + 1, *last_columns = detail + strlen(detail) + 1;

	if (edge->value_count || counts) {
		text->scratch.size = 0;
		buffer_printf(&text->scratch, "%s", detail);
		if (edge->value_count)
			put_values(&text->scratch, edge, values);
		if (counts)
			buffer_printf(&text->scratch, ",insns=%" PRIu64 ",cycles=%" PRIu64,
				      counts->instructions, counts->cycles);
		detail = buffer_text(&text->scratch);
	}
	output_write(out, shared->thread.data, shared->thread.size);
	output_write(out, columns, head_length);
	output_char(out, '\t');
	output_text(out, *detail ? detail + 1 : "-");
	output_write(out, shared->origin.data, shared->origin.size);
	output_text(out, last_columns);
}

int event_text_batch(struct error *err, struct event_text *text, const struct catalog *catalog,
		     const struct batch *batch, struct output *out)
{
	AUTO(shared_columns_free) struct shared_columns shared = { 0 };
	const struct thread *thread = &catalog->threads.items[batch->header.thread];
	struct cursor values = cursor_over(batch->values);

	event_text_put_id(&shared.thread, thread->pid);
	event_text_put_id(&shared.thread, thread->tid);
	put_field(&shared.origin, catalog_string(catalog, catalog_source(catalog)->name));
	event_text_put_id(&shared.origin, batch->header.snapshot);
	event_text_put_id(&shared.origin, batch->header.cpu);
	if (buffer_check(err, &shared.thread) < 0 || buffer_check(err, &shared.origin) < 0 ||
	    ARRAY_EXTEND(err, &text->edge_columns, catalog->edges.count) < 0)
		return -1;
	for (size_t i = 0; i < batch->header.event_count; i++) {
		uint32_t id = batch->events[i].edge;

		if (catalog->edges.items[id].kind == EVENT_UNKNOWN) {
			cursor_take(&values,
				    catalog->edges.items[id].value_count * sizeof(uint64_t));
			continue;
		}
		if (!text->edge_columns.items[id] && format_edge(err, text, catalog, id) < 0)
			return -1;
		output_decimal(out, batch->header.start_time + batch->events[i].time);
		write_row(text, &shared, &catalog->edges.items[id],
			  intern_key(&text->columns, text->edge_columns.items[id]), &values,
			  batch->counts ? &batch->counts[i] : NULL, out);
	}
	return buffer_check(err, &text->scratch) < 0 ? -1 : output_check(err, out);
}

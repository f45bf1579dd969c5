#include "common/sched/tracepoints.h"

#include <regex.h>
#include <traceevent/event-parse.h>

/* Of common_flags: TRACE_FLAG_HARDIRQ, TRACE_FLAG_SOFTIRQ and TRACE_FLAG_NMI. */
#define INTERRUPT_FLAGS (0x08 | 0x10 | 0x40)
/* Of prev_state: a task with none of these is runnable. A higher bit marks a preemption. */
#define SLEEP_STATES 0xff
#define FORMAT_SIZE_LIMIT 4096

static bool find_field(struct tep_event *event, const char *name, struct tracepoint_field *ret)
{
	const struct tep_format_field *field = tep_find_any_field(event, name);

	if (!field || field->offset < 0 || field->size <= 0 ||
	    (field->flags & TEP_FIELD_IS_DYNAMIC))
		return false;
	*ret = (struct tracepoint_field){ (uint32_t)field->offset, (uint32_t)field->size };
	return true;
}

static void take_layout(struct sched_formats *formats, struct tep_event *event)
{
	if (strcmp(event->name, "sched_waking") == 0 &&
	    find_field(event, "common_flags", &formats->flags) &&
	    find_field(event, "pid", &formats->woken))
		formats->waking_id = (uint32_t)event->id;
	if (strcmp(event->name, "sched_switch") != 0)
		return;
	/* The names are optional. */
	find_field(event, "prev_comm", &formats->previous_name);
	find_field(event, "next_comm", &formats->next_name);
	if (find_field(event, "prev_pid", &formats->previous_tid) &&
	    find_field(event, "prev_state", &formats->previous_state) &&
	    find_field(event, "next_pid", &formats->next_tid))
		formats->switch_id = (uint32_t)event->id;
}

#define WORD "[A-Za-z_][A-Za-z0-9_]*"
#define FIELDS                                                                               \
	"(\tfield:(__data_loc char\\[]|(unsigned )?(char|short|int|long|[a-z0-9]+_t)) " WORD \
	"(\\[([0-9]+|" WORD ")])?;\toffset:[0-9]+;\tsize:[0-9]+;\tsigned:[01];\n)+\n"

/* libtraceevent trusts its input, and a perf.data may be damaged. */
static bool is_well_formed(const char *head)
{
	regex_t form;

	if (regcomp(&form, "^name: sched_(waking|switch)\nID: [0-9]+\nformat:\n" FIELDS FIELDS "$",
		    REG_EXTENDED | REG_NOSUB) != 0)
		return false;

	bool matches = regexec(&form, head, 0, NULL, 0) == 0;

	regfree(&form);
	return matches;
}

void sched_formats_add(struct sched_formats *formats, struct span text)
{
	static const char printing[] = "print fmt: ";
	const uint8_t *end =
		text.size ? memmem(text.data, text.size, printing, strlen(printing)) : NULL;
	AUTO(buffer_free) struct buffer fields = { 0 };
	struct tep_event *event = NULL;

	if (!end || end - text.data > FORMAT_SIZE_LIMIT)
		return;
	/* How the kernel prints the event is a C expression that we have no use for. */
	buffer_printf(&fields, "%.*s", (int)(end - text.data), text.data);
	if (!is_well_formed(buffer_text(&fields)))
		return;
	buffer_printf(&fields, "%s\"\"\n", printing);

	struct tep_handle *parser = fields.failed ? NULL : tep_alloc();

	if (!parser)
		return;
	tep_set_loglevel(TEP_LOG_NONE);
	if (tep_parse_format(parser, &event, (const char *)fields.data, fields.size, "sched") ==
		    0 &&
	    event)
		take_layout(formats, event);
	tep_free(parser);
}

static uint64_t read_number(struct cursor *raw, struct tracepoint_field field)
{
	struct cursor bytes = cursor_within((struct span){ raw->position, cursor_left(raw) },
					    field.offset, field.size);
	uint64_t value = cursor_number(&bytes, min_u64(field.size, sizeof(value)));

	raw->overrun |= bytes.overrun;
	return value;
}

static void read_name(struct span raw, struct tracepoint_field field, struct sched_task *task)
{
	struct cursor bytes = cursor_within(raw, field.offset, field.size);

	cursor_read(&bytes, task->name, min_u64(field.size, sizeof(task->name)));
}

bool sched_event_read(const struct sched_formats *formats, const struct sample *sample,
		      struct sched_event *ret)
{
	struct cursor raw = cursor_over(sample->raw);
	uint64_t id = read_number(&raw, (struct tracepoint_field){ 0, sizeof(uint16_t) });

	*ret = (struct sched_event){ .time = sample->time,
				     .cpu = sample->cpu,
				     .current = { sample->pid, sample->tid, "" },
				     .other.pid = UNKNOWN_ID,
				     .callchain = sample->callchain };
	if (id && id == formats->waking_id) {
		ret->kind = SCHED_WAKING;
		ret->other.tid = (uint32_t)read_number(&raw, formats->woken);
		ret->in_interrupt = read_number(&raw, formats->flags) & INTERRUPT_FLAGS;
	} else if (id && id == formats->switch_id) {
		ret->kind = SCHED_SWITCH;
		ret->current.tid = (uint32_t)read_number(&raw, formats->previous_tid);
		ret->other.tid = (uint32_t)read_number(&raw, formats->next_tid);
		ret->stays_runnable = !(read_number(&raw, formats->previous_state) & SLEEP_STATES);
		read_name(sample->raw, formats->previous_name, &ret->current);
		read_name(sample->raw, formats->next_name, &ret->other);
	} else {
		return false;
	}
	return !raw.overrun;
}

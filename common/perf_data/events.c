#include "common/perf_data/events.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/perf_data/format.h"

#define WORD sizeof(uint64_t)

void perf_events_deinit(struct perf_events *events)
{
	array_free(&events->all);
	map_free(&events->number_of_id);
}

/* Old files, and those that were cut short, have no names. */
static void name_by_number(struct perf_recorded_event *event)
{
	static const char *const hardware[] = { "cycles",	"instructions", "cache-references",
						"cache-misses", "branches",	"branch-misses" };
	static const char *const software[] = { "cpu-clock",	  "task-clock",
						"page-faults",	  "context-switches",
						"cpu-migrations", "minor-faults",
						"major-faults" };
	uint32_t type = event->attr.type;
	uint64_t config = event->attr.config;

	if (type == PERF_TYPE_HARDWARE && config < COUNT_OF(hardware))
		snprintf(event->name, sizeof(event->name), "%s", hardware[config]);
	else if (type == PERF_TYPE_SOFTWARE && config < COUNT_OF(software))
		snprintf(event->name, sizeof(event->name), "%s", software[config]);
	else
		snprintf(event->name, sizeof(event->name), "event-%u-0x%" PRIx64, type, config);
}

static void rename_event(struct perf_recorded_event *event, const char *name)
{
	if (event && *name)
		snprintf(event->name, sizeof(event->name), "%s", name);
}

int perf_events_add(struct error *err, struct perf_events *events, struct span attr,
		    struct cursor ids)
{
	struct perf_recorded_event event = { 0 };
	struct cursor bytes = cursor_over(attr);

	cursor_read(&bytes, &event.attr, min_u64(attr.size, sizeof(event.attr)));
	name_by_number(&event);
	if (ARRAY_PUSH(err, &events->all, event) < 0)
		return -1;
	while (cursor_left(&ids) >= WORD) {
		if (map_put(err, &events->number_of_id, cursor_u64(&ids), events->all.count) < 0)
			return -1;
	}
	return 0;
}

void perf_events_read_names(struct perf_events *events, struct cursor *body)
{
	uint32_t count = cursor_u32(body), attr_size = cursor_u32(body);

	for (size_t i = 0; i < min_u64(count, events->all.count); i++) {
		cursor_take(body, attr_size);
		uint64_t id_count = cursor_u32(body);

		rename_event(&events->all.items[i], perf_read_string(body));
		cursor_take(body, id_count * WORD);
	}
}

void perf_events_read_update(struct perf_events *events, struct cursor *body)
{
	if (cursor_u64(body) != PERF_UPDATE_NAME)
		return;
	struct perf_recorded_event *event = perf_event_of_id(events, cursor_u64(body));

	rename_event(event, cursor_string(body));
}

struct perf_recorded_event *perf_event_of_id(const struct perf_events *events, uint64_t id)
{
	uint64_t number = map_get(&events->number_of_id, id);

	return number ? &events->all.items[number - 1] : NULL;
}

static size_t size_of_fields(uint64_t present)
{
	return WORD * (size_t)__builtin_popcountll(present);
}

/* perf ensures that all events have their id at the same offset, counted from the start of a sample
 * and from the end of any other record. */
static uint64_t read_id(const struct perf_event_attr *attr, uint32_t type, struct cursor body)
{
	const uint64_t before = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
				PERF_SAMPLE_ADDR,
		       after = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
	uint64_t fields = attr->sample_type & PERF_SAMPLE_IDENTIFIER ? 0 : attr->sample_type;

	if (!(attr->sample_type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)))
		return 0;
	if (type == PERF_RECORD_SAMPLE)
		cursor_take(&body, size_of_fields(fields & before));
	else if (attr->sample_id_all)
		cursor_take(&body, cursor_left(&body) - WORD - size_of_fields(fields & after));
	else
		return 0;
	return cursor_u64(&body);
}

struct perf_recorded_event *perf_event_of_record(const struct perf_events *events, uint32_t type,
						 struct cursor body)
{
	struct perf_recorded_event *first = events->all.items;

	/* The records that perf makes up by itself have no id, and the first event's layout. */
	return first ? perf_event_of_id(events, read_id(&first->attr, type, body)) ?: first : NULL;
}

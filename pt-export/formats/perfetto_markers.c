#include "pt-export/formats/perfetto_markers.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "common/util/command_line.h"
#include "common/util/units.h"
#include "pt-export/timeline/caveats.h"

struct text_line {
	char text[96];
};

void markers_free(struct markers *markers)
{
	map_free(&markers->frequency_tracks);
	array_free(&markers->ranges);
	map_free(&markers->range_numbers);
}

/* Perfetto allows the wall clock one relation to the trace's, so the first recording's holds. */
void markers_write_wall_clock(struct markers *markers)
{
	ARRAY_EACH(recording, &markers->timeline->recordings) {
		Perfetto__Packet packet = PERFETTO__PACKET__INIT;

		if (!recording->anchor_realtime)
			continue;
		packet_write_clock(markers->writer, &packet, MARKER_SEQUENCE,
				   recording->anchor_time, CLOCK_WALL, recording->anchor_realtime);
		return;
	}
}

static struct text_line format_wall_clock(const struct recording *recording, uint64_t time)
{
	uint64_t ns = recording->anchor_realtime + (time - recording->anchor_time);
	time_t seconds = (time_t)(ns / NS_PER_SECOND);
	struct text_line line = { "" };
	struct tm parts;

	if (!recording->anchor_realtime || !gmtime_r(&seconds, &parts))
		return line;

	size_t length = strftime(line.text, sizeof(line.text), "%Y-%m-%d %H:%M:%S", &parts);

	snprintf(line.text + length, sizeof(line.text) - length, ".%09" PRIu64 " UTC",
		 ns % NS_PER_SECOND);
	return line;
}

static const char *text_of(const struct markers *markers, uint32_t text)
{
	return labels_text(markers->timeline->labels, text);
}

static void write_on(struct markers *markers, struct perfetto_event *event, uint64_t track,
		     const char *name, uint64_t time)
{
	event->event.has_track_uuid = true;
	event->event.track_uuid = track;
	event->event.name = (char *)name;
	packet_write_event(markers->writer, event, MARKER_SEQUENCE, time);
}

/* Each caveat is the name of a track, so that it stays in sight at any zoom. The caveat about the
 * clock is in the name of each recording's snapshot track instead. */
void markers_write_caveats(struct markers *markers)
{
	const struct timeline *timeline = markers->timeline;
	struct caveats caveats = caveats_of(timeline, NULL);

	for (size_t kind = 0; kind < CAVEAT_KIND_COUNT; kind++) {
		Perfetto__Track track = PERFETTO__TRACK__INIT;
		struct perfetto_event event;

		if (kind == CAVEAT_CLOCK || !*caveats.text[kind])
			continue;
		track.name = caveats.text[kind];
		event_init(&event, PERFETTO__TRACK_EVENT__TYPE__INSTANT);
		write_on(markers, &event, packet_write_track(markers->writer, &track), track.name,
			 min_u64(timeline->start, timeline->end));
	}
}

static uint64_t add_track(struct markers *markers, const char *name, Perfetto__Counter *counter)
{
	AUTO(buffer_free) struct buffer title = { 0 };
	Perfetto__Track track = PERFETTO__TRACK__INIT;

	buffer_printf(&title, "%s", name);
	if (markers->timeline->recordings.count > 1)
		buffer_printf(&title, ": %s", text_of(markers, markers->recording->name));
	track.name = (char *)buffer_text(&title);
	track.counter = counter;
	return packet_write_track(markers->writer, &track);
}

static void write_marker(struct markers *markers, struct perfetto_event *event,
			 const struct replay *replay, uint32_t label_id, uint64_t time)
{
	const struct label *label = labels_get(markers->timeline->labels, label_id);
	struct text_line wall_clock = format_wall_clock(markers->recording, time);

	if (!markers->marker_track)
		markers->marker_track = add_track(markers, "Triggers and gaps", NULL);
	event_add_text(event, "cause", text_of(markers, label->detail));
	event_add_number(event, "tid", replay->track->tid);
	event_add_text(event, "wall_clock", wall_clock.text);
	write_on(markers, event, markers->marker_track,
		 label->kind == LABEL_GAP ? "gap" : "trigger", time);
}

void markers_write_gap(struct markers *markers, const struct replay *replay)
{
	struct perfetto_event event;

	event_init(&event, PERFETTO__TRACK_EVENT__TYPE__INSTANT);
	event_add_number(&event, "length_ns", replay->call->duration);
	write_marker(markers, &event, replay, replay->call->label, replay->call->start);
}

static void write_trigger(struct markers *markers, const struct replay *replay)
{
	static const char *const names[TRIGGER_VALUE_COUNT] = {
		"arg0", "arg1", "entry_ns", "dur_ns", [TRIGGER_SIGNAL] = "signal"
	};
	const uint64_t *values = replay->mark.values;
	struct perfetto_event event;

	event_init(&event, PERFETTO__TRACK_EVENT__TYPE__INSTANT);
	event_add_text(&event, "function", text_of(markers, markers->recording->trigger));
	event_add_text(
		&event, "arguments",
		text_of(markers,
			labels_get(markers->timeline->labels, replay->mark.label)->arguments));
	for (size_t i = 0; i < TRIGGER_VALUE_COUNT; i++) {
		bool is_argument = i < TRIGGER_ENTRY_TIME && markers->recording->trigger;

		if (is_argument ? !(values[TRIGGER_UNREAD_ARGUMENTS] >> i & 1)
				: names[i] && values[i])
			event_add_number(&event, names[i], values[i]);
	}
	write_marker(markers, &event, replay, replay->mark.label, replay->time);
}

static int write_frequency(struct error *err, struct markers *markers, const struct replay *replay)
{
	uint64_t cpu = replay->mark.values[1];
	uint64_t key = cpu == UNKNOWN_ID ? (uint64_t)replay->track->tid << 32 | cpu : cpu;
	uint64_t track = map_get(&markers->frequency_tracks, key);
	struct perfetto_event event;

	if (!track) {
		Perfetto__Counter counter = PERFETTO__COUNTER__INIT;
		struct text_line name;

		snprintf(name.text, sizeof(name.text), "CPU frequency, %s %d",
			 cpu == UNKNOWN_ID ? "thread" : "CPU",
			 (int)(cpu == UNKNOWN_ID ? replay->track->tid : cpu));
		counter.unit_name = "MHz";
		track = add_track(markers, name.text, &counter);
	}
	event_init(&event, PERFETTO__TRACK_EVENT__TYPE__COUNTER);
	event.event.has_counter_value = true;
	event.event.counter_value = (int64_t)replay->mark.values[0];
	write_on(markers, &event, track, NULL, replay->time);
	return map_put(err, &markers->frequency_tracks, key, track);
}

int markers_write_mark(struct error *err, struct markers *markers, const struct replay *replay,
		       uint64_t thread_track)
{
	uint32_t kind = labels_get(markers->timeline->labels, replay->mark.label)->kind;
	struct perfetto_event event;

	if (kind == LABEL_FREQUENCY)
		return write_frequency(err, markers, replay);
	if (kind == LABEL_TRIGGER)
		write_trigger(markers, replay);
	if (kind == LABEL_PTWRITE) {
		event_init(&event, PERFETTO__TRACK_EVENT__TYPE__INSTANT);
		event_add_number(&event, "value", replay->mark.values[0]);
		write_on(markers, &event, thread_track, "ptwrite", replay->time);
	}
	return 0;
}

int markers_cover(struct error *err, struct markers *markers, uint32_t snapshot, uint64_t time)
{
	uint64_t number = map_get(&markers->range_numbers, snapshot);

	if (!number) {
		if (ARRAY_PUSH(err, &markers->ranges,
			       (struct snapshot_range){ time, time, snapshot }) < 0)
			return -1;
		return map_put(err, &markers->range_numbers, snapshot, markers->ranges.count);
	}

	struct snapshot_range *range = &markers->ranges.items[number - 1];

	range->start = min_u64(range->start, time);
	range->end = max_u64(range->end, time);
	return 0;
}

static void write_range(struct markers *markers, uint64_t track, struct snapshot_range range)
{
	const struct recording *recording = markers->recording;
	const char *caveat = time_caveat(recording->flags);
	struct text_line name, wall_clock = format_wall_clock(recording, range.start);
	AUTO(buffer_free) struct buffer command = { 0 };
	struct perfetto_event event;

	command_line_unpad(&command, text_of(markers, recording->command));
	if (range.number)
		snprintf(name.text, sizeof(name.text), "snapshot %u", range.number);
	else
		name = markers->ranges.count > 1 ? (struct text_line){ "baseline" }
						 : (struct text_line){ "recording" };
	event_init(&event, PERFETTO__TRACK_EVENT__TYPE__BEGIN);
	event_add_text(&event, "wall_clock", wall_clock.text);
	event_add_text(&event, "time", caveat ? caveat : "");
	event_add_text(&event, "recording", text_of(markers, recording->name));
	event_add_text(&event, "command", buffer_text(&command));
	event_add_text(&event, "host", text_of(markers, recording->host));
	event_add_text(&event, "engine", text_of(markers, recording->engine));
	write_on(markers, &event, track, name.text, range.start);
	event_init(&event, PERFETTO__TRACK_EVENT__TYPE__END);
	write_on(markers, &event, track, NULL, range.end);
}

static int compare_ranges(const void *a, const void *b)
{
	return compare_u64(((const struct snapshot_range *)a)->end,
			   ((const struct snapshot_range *)b)->end);
}

static const char *snapshots_title(uint32_t source_flags)
{
	if (source_flags & (SOURCE_NO_TIME | SOURCE_TSC_TIME))
		return source_flags & SOURCE_NO_TIME ? "Snapshots (untimed)"
						     : "Snapshots (TSC ticks)";
	return source_flags & SOURCE_MODELLED_TIME ? "Snapshots (modelled time)" : "Snapshots";
}

void markers_end_recording(struct markers *markers)
{
	uint64_t track = 0, previous_end = 0;

	ARRAY_SORT(&markers->ranges, compare_ranges);
	ARRAY_EACH(range, &markers->ranges) {
		if (!track)
			track = add_track(markers, snapshots_title(markers->recording->flags),
					  NULL);
		/* Slices of one track must not overlap. */
		range->start = max_u64(range->start, previous_end);
		write_range(markers, track, *range);
		previous_end = range->end;
	}
	markers_free(markers);
	*markers = markers_init(markers->writer, markers->timeline);
}

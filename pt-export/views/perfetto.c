/* --format perfetto: calls as slices. Each thread has a packet sequence of its own, with a clock
 * that counts from one event to the next, and names interned as they are first used. */
#include <inttypes.h>

#include "common/perf/sideband.h"
#include "common/util/notice.h"
#include "pt-export/formats/perfetto_calls.h"
#include "pt-export/formats/perfetto_cpus.h"
#include "pt-export/formats/perfetto_markers.h"
#include "pt-export/formats/perfetto_spans.h"
#include "pt-export/views/view.h"

#define VIEWER_SLICES 5000000
#define SEQUENCE_STATE_CLEARED 1
/* Tail calls are frequent, and flagging them would cost the viewer much memory. */
#define SHOWN_FLAGS (~(uint32_t)CALL_TAIL)
/* Interned annotation names. Those of the flags come first, from 1. */
enum annotation_name {
	NAME_CALL_SITE = CALL_FLAG_COUNT + 1,
	NAME_INSTRUCTIONS,
	NAME_CYCLES,
	NAME_LIMIT
};

struct interned_name {
	uint32_t iid, sequence;
};

struct perfetto {
	struct packet_writer writer;
	struct markers markers;
	const struct labels *labels;
	struct replay replay;
	ARRAY(struct packed_event) packed; /* the begins by label; 0 is the end */
	struct buffer text;
	ARRAY(struct interned_name) names; /* by text */
	uint32_t name_count;
	struct map processes; /* by recording and pid */
	bool repeats_packets;
	shown_range_list ranges;
	struct shown_range open_range;
	bool lacks_memory;

	uint32_t sequence;
	uint64_t thread_track, clock;
	bool has_clock, has_counts;
	uint32_t snapshot;
	uint64_t slices_too_deep;
};

static void perfetto_free(struct perfetto *perfetto)
{
	buffer_free(&perfetto->writer.scratch);
	markers_free(&perfetto->markers);
	replay_deinit(&perfetto->replay);
	array_free(&perfetto->packed);
	buffer_free(&perfetto->text);
	array_free(&perfetto->names);
	map_free(&perfetto->processes);
	array_free(&perfetto->ranges);
}

static char *text_or_null(const struct perfetto *perfetto, uint32_t text)
{
	return text ? (char *)labels_text(perfetto->labels, text) : NULL;
}

static int32_t shown_id(uint32_t id)
{
	return id == UNKNOWN_ID ? INT32_MAX : (int32_t)id;
}

static int describe_process(struct error *err, struct perfetto *perfetto, const struct track *track)
{
	uint64_t key = (uint64_t)track->recording << 32 | track->pid;
	Perfetto__Track descriptor = PERFETTO__TRACK__INIT;
	Perfetto__Process process = PERFETTO__PROCESS__INIT;

	if (map_get(&perfetto->processes, key))
		return 0;
	process.pid = shown_id(track->pid);
	process.process_name = text_or_null(perfetto, track->process_name);
	descriptor.process = &process;
	return map_put(err, &perfetto->processes, key,
		       packet_write_track(&perfetto->writer, &descriptor));
}

static int begin_track(struct error *err, struct perfetto *perfetto)
{
	const struct track *track = perfetto->replay.track;
	const struct recording *recording = replay_recording(&perfetto->replay);
	const struct timed_span *span =
		timeline_span_of(perfetto->replay.timeline, perfetto->replay.track_index);
	Perfetto__Track descriptor = PERFETTO__TRACK__INIT;
	Perfetto__Thread thread = PERFETTO__THREAD__INIT;

	if (recording != perfetto->markers.recording)
		markers_end_recording(&perfetto->markers);
	perfetto->markers.recording = recording;
	if (track->tid != IDLE_TID && describe_process(err, perfetto, track) < 0)
		return -1;
	thread.pid = shown_id(track->pid);
	thread.tid = shown_id(track->tid);
	thread.thread_name = text_or_null(perfetto, track->name);
	/* The viewer would make one thread of all CPUs' idle tasks, and of spans that overlap. */
	if (track->tid == IDLE_TID)
		descriptor.name = thread.thread_name;
	else if (span && span->stage_count)
		descriptor.name = text_or_null(perfetto, recording->span_name);
	else
		descriptor.thread = &thread;
	perfetto->thread_track = packet_write_track(&perfetto->writer, &descriptor);
	perfetto->sequence++;
	perfetto->has_clock = false;
	perfetto->has_counts = recording->flags & SOURCE_COUNTS;
	return 0;
}

static Perfetto__InternedText interned_text(uint64_t iid, const char *text)
{
	Perfetto__InternedText interned = PERFETTO__INTERNED_TEXT__INIT;

	interned.iid = iid;
	interned.text = (char *)text;
	return interned;
}

static void start_sequence(struct perfetto *perfetto, uint64_t time)
{
	static const char *const other_names[] = { "call_site", "instructions", "cycles" };
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;
	Perfetto__PacketDefaults defaults = PERFETTO__PACKET_DEFAULTS__INIT;
	Perfetto__EventDefaults event_defaults = PERFETTO__EVENT_DEFAULTS__INIT;
	Perfetto__InternedData interned = PERFETTO__INTERNED_DATA__INIT;
	Perfetto__InternedText names[NAME_LIMIT - 1], *pointers[NAME_LIMIT - 1];

	for (unsigned i = 0; i < COUNT_OF(names); i++) {
		names[i] = interned_text(i + 1, i < CALL_FLAG_COUNT
							? call_flag_name(i)
							: other_names[i - CALL_FLAG_COUNT]);
		pointers[i] = &names[i];
	}
	interned.n_annotation_names = COUNT_OF(names);
	interned.annotation_names = pointers;
	event_defaults.track_uuid = perfetto->thread_track;
	defaults.track_event_defaults = &event_defaults;
	defaults.timestamp_clock_id = CLOCK_DELTA;
	packet.defaults = &defaults;
	packet.interned_data = &interned;
	packet.has_sequence_flags = true;
	packet.sequence_flags = SEQUENCE_STATE_CLEARED;
	packet_write_clock(&perfetto->writer, &packet, perfetto->sequence, time, CLOCK_DELTA, time);
	perfetto->clock = time;
	perfetto->has_clock = true;
}

static Perfetto__Annotation *annotate(struct perfetto_event *event, unsigned name)
{
	Perfetto__Annotation *annotation = event_annotate(event);

	annotation->has_name_iid = true;
	annotation->name_iid = name;
	return annotation;
}

static void annotate_flags(struct perfetto_event *event, uint32_t flags)
{
	for (flags &= SHOWN_FLAGS; flags; flags &= flags - 1) {
		Perfetto__Annotation *annotation = annotate(event, __builtin_ctz(flags) + 1);

		annotation->has_bool_value = annotation->bool_value = true;
	}
}

static void annotate_number(struct perfetto_event *event, unsigned name, uint64_t number)
{
	Perfetto__Annotation *annotation = annotate(event, name);

	annotation->has_uint_value = true;
	annotation->uint_value = number;
}

static void pack_event(struct perfetto *perfetto, struct perfetto_event *event, uint32_t label)
{
	struct packed_event *packed = &perfetto->packed.items[label];
	struct span bytes = packet_pack_event(&perfetto->writer, event, perfetto->sequence, 0);

	*packed = (struct packed_event){ .sequence = perfetto->sequence,
					 .depth_change = label ? 1 : -1 };
	if (!bytes.size || bytes.size > sizeof(packed->bytes))
		return;
	memcpy(packed->bytes, bytes.data, bytes.size);
	packed->size = bytes.size;
	if (!(labels_get(perfetto->labels, label)->flags & ~PLAIN_CALL_FLAGS))
		packed->plain_sequence = perfetto->sequence;
}

/* The label's id is also the iid of its source location and of its call site. */
static void describe_begin(const struct perfetto *perfetto, uint32_t id,
			   struct perfetto_event *event)
{
	const struct label *label = labels_get(perfetto->labels, id);

	event_init(event, PERFETTO__TRACK_EVENT__TYPE__BEGIN);
	event->event.has_name_iid = true;
	event->event.name_iid = perfetto->names.items[label->name].iid;
	event->event.has_source_location_iid = label->file != 0;
	event->event.source_location_iid = id;
	annotate_flags(event, label->flags);
	event_add_text(event, label_detail_key(label),
		       labels_text(perfetto->labels, label->detail));
	if (label->call_file) {
		Perfetto__Annotation *annotation = annotate(event, NAME_CALL_SITE);

		annotation->has_string_value_iid = true;
		annotation->string_value_iid = id;
	}
}

static void intern_label(struct perfetto *perfetto, uint32_t id)
{
	const struct label *label = labels_get(perfetto->labels, id);
	struct interned_name *name = &perfetto->names.items[label->name];
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;
	Perfetto__InternedData interned = PERFETTO__INTERNED_DATA__INIT;
	Perfetto__SourceLocation source = PERFETTO__SOURCE_LOCATION__INIT;

	if (!name->iid)
		name->iid = ++perfetto->name_count;
	perfetto->text.size = 0;
	if (label->call_file)
		buffer_printf(&perfetto->text, "%s:%u",
			      labels_text(perfetto->labels, label->call_file), label->call_line);

	Perfetto__InternedText name_text =
		interned_text(name->iid, labels_text(perfetto->labels, label->name));
	Perfetto__InternedText call_site = interned_text(id, buffer_text(&perfetto->text));

	source.iid = id;
	source.file_name = text_or_null(perfetto, label->file);
	source.line_number = label->line;
	interned.n_event_names = name->sequence != perfetto->sequence;
	interned.event_names = (Perfetto__InternedText *[]){ &name_text };
	interned.n_source_locations = label->file != 0;
	interned.source_locations = (Perfetto__SourceLocation *[]){ &source };
	interned.n_annotation_values = label->call_file != 0;
	interned.annotation_values = (Perfetto__InternedText *[]){ &call_site };
	packet.interned_data = &interned;
	if (interned.n_event_names || label->file || label->call_file)
		packet_write(&perfetto->writer, &packet, perfetto->sequence);
	name->sequence = perfetto->sequence;
}

static uint64_t advance_clock(struct perfetto *perfetto)
{
	uint64_t delay = perfetto->replay.time - perfetto->clock;

	perfetto->clock = perfetto->replay.time;
	return delay;
}

static void write_unpacked(struct perfetto *perfetto, struct perfetto_event *event)
{
	packet_write_event(&perfetto->writer, event, perfetto->sequence, advance_clock(perfetto));
}

static void write_begin(struct perfetto *perfetto)
{
	uint32_t label = perfetto->replay.call->label;
	const struct packed_event *begin = &perfetto->packed.items[label];
	struct perfetto_event event;

	if (!perfetto->has_clock) {
		start_sequence(perfetto, perfetto->replay.time);
		event_init(&event, PERFETTO__TRACK_EVENT__TYPE__END);
		pack_event(perfetto, &event, 0);
	}
	if (begin->sequence != perfetto->sequence) {
		intern_label(perfetto, label);
		describe_begin(perfetto, label, &event);
		pack_event(perfetto, &event, label);
	}
	if (begin->size && perfetto->repeats_packets) {
		perfetto_write_packed(perfetto->writer.out, begin, advance_clock(perfetto));
	} else {
		describe_begin(perfetto, label, &event);
		write_unpacked(perfetto, &event);
	}
}

/* The thread has been shown until `end`, and is shown again from `next_start`. */
static void break_range(struct perfetto *perfetto, uint64_t end, uint64_t next_start)
{
	struct shown_range *range = &perfetto->open_range;
	struct error ignored;

	range->to = end;
	if (range->from < end && range->thread_uuid == perfetto->thread_track &&
	    ARRAY_PUSH(&ignored, &perfetto->ranges, *range) < 0)
		perfetto->lacks_memory = true;
	*range = (struct shown_range){ next_start, 0, perfetto->replay.track_index,
				       perfetto->thread_track };
}

static void write_annotated_end(struct perfetto *perfetto)
{
	const struct replay *replay = &perfetto->replay;
	const struct label *label = labels_get(perfetto->labels, replay->call->label);
	struct perfetto_event event;

	event_init(&event, PERFETTO__TRACK_EVENT__TYPE__END);
	annotate_flags(&event, replay->call->flags & ~(label->flags | PLAIN_CALL_FLAGS));
	if (perfetto->has_counts) {
		annotate_number(&event, NAME_INSTRUCTIONS, replay_call_counts(replay).instructions);
		annotate_number(&event, NAME_CYCLES, replay_call_counts(replay).cycles);
	}
	write_unpacked(perfetto, &event);
	if (label->kind == LABEL_GAP) {
		markers_write_gap(&perfetto->markers, replay);
		break_range(perfetto, replay->call->start, replay->time);
	}
}

static void write_end(struct perfetto *perfetto)
{
	if (perfetto->replay.call->flags & ~PLAIN_CALL_FLAGS || perfetto->has_counts ||
	    !perfetto->repeats_packets)
		write_annotated_end(perfetto);
	else
		perfetto_write_packed(perfetto->writer.out, &perfetto->packed.items[0],
				      advance_clock(perfetto));
}

static void follow_call_step(struct perfetto *perfetto, enum replay_step step)
{
	struct replay *replay = &perfetto->replay;

	if (replay_depth(replay) >= VIEWER_DEPTH) {
		perfetto->slices_too_deep += step == REPLAY_ENTER;
		return;
	}
	if (step == REPLAY_ENTER) {
		write_begin(perfetto);
	} else {
		write_end(perfetto);
		replay->call->label = replay->call->flags = 0;
	}
	if (perfetto->has_counts || !perfetto->repeats_packets)
		return;
	perfetto_write_plain_calls(perfetto->writer.out, replay, perfetto->packed.items,
				   perfetto->sequence);
	perfetto->clock = replay->time;
}

static int follow_rare_step(struct error *err, struct perfetto *perfetto, enum replay_step step)
{
	const struct replay *replay = &perfetto->replay;
	struct markers *markers = &perfetto->markers;

	if (step == REPLAY_TRACK)
		return begin_track(err, perfetto) < 0 ? -1
						      : output_check(err, perfetto->writer.out);
	if (step == REPLAY_MARK)
		return markers_write_mark(err, markers, replay, perfetto->thread_track);
	if (perfetto->has_clock &&
	    markers_cover(err, markers, perfetto->snapshot, perfetto->clock) < 0)
		return -1;
	break_range(perfetto, perfetto->has_clock ? perfetto->clock : 0, replay->time);
	perfetto->snapshot = replay->snapshot;
	return markers_cover(err, markers, replay->snapshot, replay->time);
}

static void tell_of_limits(const struct perfetto *perfetto)
{
	uint64_t slices = perfetto->replay.calls_entered - perfetto->slices_too_deep;

	if (perfetto->slices_too_deep)
		notice("left out %" PRIu64 " slices that are deeper than the viewer's %d levels; "
		       "the other formats have them",
		       perfetto->slices_too_deep, VIEWER_DEPTH);
	if (slices > VIEWER_SLICES)
		notice("%" PRIu64
		       " slices are more than the viewer holds with ease; keep the longest "
		       "with --max-slices %d, or narrow the trace with --time or --slowest",
		       slices, VIEWER_SLICES);
}

static int write_trace(struct error *err, const struct view_request *request, bool repeats_packets)
{
	AUTO(perfetto_free)
	struct perfetto perfetto = {
		.writer = { .out = request->out },
		.markers = markers_init(&perfetto.writer, request->timeline),
		.labels = request->timeline->labels,
		.repeats_packets = repeats_packets,
		.sequence = MARKER_SEQUENCE,
	};
	int step;

	if (replay_init(err, &perfetto.replay, request->timeline) < 0 ||
	    ARRAY_EXTEND(err, &perfetto.packed, labels_limit(perfetto.labels)) < 0 ||
	    ARRAY_EXTEND(err, &perfetto.names, labels_text_limit(perfetto.labels)) < 0)
		return -1;
	markers_write_wall_clock(&perfetto.markers);
	markers_write_caveats(&perfetto.markers);

	while ((step = replay_next(err, &perfetto.replay)) > 0) {
		if (step == REPLAY_ENTER || step == REPLAY_LEAVE)
			follow_call_step(&perfetto, step);
		else if (follow_rare_step(err, &perfetto, step) < 0)
			return -1;
	}
	markers_end_recording(&perfetto.markers);
	if (step < 0 || buffer_check(err, &perfetto.text) < 0)
		return -1;
	if (perfetto.lacks_memory)
		return error_memory(err);
	if (perfetto_write_states(err, &perfetto.writer, request->timeline, &perfetto.ranges) < 0 ||
	    perfetto_write_spans(err, &perfetto.writer, request->timeline, &perfetto.ranges) < 0 ||
	    perfetto_write_cpus(err, &perfetto.writer, request->timeline, &perfetto.ranges) < 0)
		return -1;
	tell_of_limits(&perfetto);
	return buffer_check(err, &perfetto.writer.scratch);
}

int write_perfetto(struct error *err, const struct view_request *request)
{
	return write_trace(err, request, true);
}

int write_perfetto_slowly(struct error *err, const struct view_request *request)
{
	return write_trace(err, request, false);
}

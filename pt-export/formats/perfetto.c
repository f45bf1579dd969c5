/* Calls as Perfetto slices. Each thread has a packet sequence of its own, with a clock that counts
 * from one event to the next, and names interned as they are first used. */
#include <inttypes.h>

#include "common/tool.h"
#include "pt-export/formats/perfetto_markers.h"
#include "pt-export/formats/views.h"

/* Past this the viewer silently pairs the wrong begins and ends. */
#define VIEWER_DEPTH 512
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

/* A begin or end packet but for its timestamp, as protobuf-c packed it. */
struct packed_event {
	uint32_t sequence; /* that it was packed for, and that has what it refers to */
	uint32_t size; /* 0 if it does not fit */
	uint8_t bytes[56];
};

struct interned_name {
	uint32_t iid, sequence;
};

struct perfetto {
	struct packet_writer writer;
	struct markers markers;
	const struct labels *labels;
	struct replay replay;
	ARRAY(struct packed_event) begins; /* by label */
	struct packed_event end;
	struct buffer text;
	ARRAY(struct interned_name) names; /* by text */
	uint32_t name_count;
	struct map processes; /* by recording and pid */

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
	array_free(&perfetto->begins);
	buffer_free(&perfetto->text);
	array_free(&perfetto->names);
	map_free(&perfetto->processes);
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
	Perfetto__Track descriptor = PERFETTO__TRACK__INIT;
	Perfetto__Thread thread = PERFETTO__THREAD__INIT;

	if (recording != perfetto->markers.recording)
		markers_end_recording(&perfetto->markers);
	perfetto->markers.recording = recording;
	if (describe_process(err, perfetto, track) < 0)
		return -1;
	thread.pid = shown_id(track->pid);
	thread.tid = shown_id(track->tid);
	thread.thread_name = text_or_null(perfetto, track->name);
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

static void pack_event(const struct perfetto *perfetto, struct perfetto_event *event,
		       struct packed_event *packed)
{
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;

	packet.sequence_id = packed->sequence = perfetto->sequence;
	packet.track_event = &event->event;
	packed->size = perfetto__packet__get_packed_size(&packet) <= sizeof(packed->bytes)
			       ? perfetto__packet__pack(&packet, packed->bytes)
			       : 0;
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

/* Nearly all of a trace is these packets, so they are put together here. They are short enough
 * for a length of one byte. */
static inline __attribute__((always_inline)) void write_packed(struct perfetto *perfetto,
							       const struct packed_event *event)
{
	enum {
		TAG_PACKET = 1 << 3 | 2,
		TAG_TIMESTAMP = 8 << 3,
		MOST_FRAMING = 13,
		USUAL_SIZE = 16
	};
	struct output *out = perfetto->writer.out;
	uint64_t delta = perfetto->replay.time - perfetto->clock;
	uint8_t *start = output_reserve(out, MOST_FRAMING + sizeof(event->bytes)), *at = start + 3;
	size_t size = event->size;

	perfetto->clock = perfetto->replay.time;
	for (; delta >= 0x80; delta >>= 7)
		*at++ = (uint8_t)delta | 0x80;
	*at++ = (uint8_t)delta;
	if (likely(size <= USUAL_SIZE))
		memcpy(at, event->bytes, USUAL_SIZE);
	else
		memcpy(at, event->bytes, sizeof(event->bytes));
	start[0] = TAG_PACKET;
	start[1] = (uint8_t)(at + size - start - 2);
	start[2] = TAG_TIMESTAMP;
	output_commit(out, at + size);
}

static void write_unpacked(struct perfetto *perfetto, struct perfetto_event *event)
{
	packet_write_event(&perfetto->writer, event, perfetto->sequence,
			   perfetto->replay.time - perfetto->clock);
	perfetto->clock = perfetto->replay.time;
}

static __attribute__((noinline)) void write_new_begin(struct perfetto *perfetto, uint32_t label)
{
	struct perfetto_event event;

	if (!perfetto->has_clock) {
		start_sequence(perfetto, perfetto->replay.time);
		event_init(&event, PERFETTO__TRACK_EVENT__TYPE__END);
		pack_event(perfetto, &event, &perfetto->end);
	}
	if (perfetto->begins.items[label].sequence != perfetto->sequence)
		intern_label(perfetto, label);
	describe_begin(perfetto, label, &event);
	pack_event(perfetto, &event, &perfetto->begins.items[label]);
	write_unpacked(perfetto, &event);
}

static inline void write_begin(struct perfetto *perfetto)
{
	uint32_t label = perfetto->replay.call->label;
	const struct packed_event *begin = &perfetto->begins.items[label];

	if (likely(begin->sequence == perfetto->sequence && begin->size))
		write_packed(perfetto, begin);
	else
		write_new_begin(perfetto, label);
}

static __attribute__((noinline)) void write_annotated_end(struct perfetto *perfetto)
{
	const struct replay *replay = &perfetto->replay;
	const struct label *label = labels_get(perfetto->labels, replay->call->label);
	struct perfetto_event event;

	event_init(&event, PERFETTO__TRACK_EVENT__TYPE__END);
	annotate_flags(&event, replay->call->flags & ~label->flags);
	if (perfetto->has_counts) {
		annotate_number(&event, NAME_INSTRUCTIONS, replay_call_counts(replay).instructions);
		annotate_number(&event, NAME_CYCLES, replay_call_counts(replay).cycles);
	}
	write_unpacked(perfetto, &event);
	if (label->kind == LABEL_GAP)
		markers_write_gap(&perfetto->markers, replay);
}

static inline void write_end(struct perfetto *perfetto)
{
	if (unlikely(perfetto->replay.call->flags & ~(CALL_TAIL | CALL_INLINED) ||
		     perfetto->has_counts))
		write_annotated_end(perfetto);
	else
		write_packed(perfetto, &perfetto->end);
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

int write_perfetto(struct error *err, const struct view *view)
{
	AUTO(perfetto_free)
	struct perfetto perfetto = {
		.writer = { .out = view->out },
		.markers = { .writer = &perfetto.writer, .timeline = view->timeline },
		.labels = view->timeline->labels,
		.sequence = MARKER_SEQUENCE,
	};
	int step;

	if (replay_init(err, &perfetto.replay, view->timeline) < 0 ||
	    ARRAY_EXTEND(err, &perfetto.begins, labels_limit(perfetto.labels)) < 0 ||
	    ARRAY_EXTEND(err, &perfetto.names, labels_text_limit(perfetto.labels)) < 0)
		return -1;
	markers_write_wall_clock(&perfetto.markers);

	while ((step = replay_next(err, &perfetto.replay)) > 0) {
		if (unlikely(step != REPLAY_ENTER && step != REPLAY_LEAVE)) {
			if (follow_rare_step(err, &perfetto, step) < 0)
				return -1;
		} else if (unlikely(replay_depth(&perfetto.replay) >= VIEWER_DEPTH)) {
			perfetto.slices_too_deep += step == REPLAY_ENTER;
		} else if (step == REPLAY_ENTER) {
			write_begin(&perfetto);
		} else {
			write_end(&perfetto);
		}
	}
	markers_end_recording(&perfetto.markers);
	if (step < 0 || buffer_check(err, &perfetto.text) < 0)
		return -1;
	tell_of_limits(&perfetto);
	return buffer_check(err, &perfetto.writer.scratch);
}

#include "pt-export/formats/perfetto_spans.h"

#include "common/util/units.h"
#include "pt-export/formats/wording.h"
#include "pt-export/timeline/stages.h"

/* The arrows of wake-ups have the ids below this. */
#define FIRST_FLOW (1ULL << 48)

struct span_writer {
	struct packet_writer *writer;
	const struct timeline *whole;
	const shown_range_list *shown;
	struct map hits; /* by a hash of the span's track and start */
	struct map serving_tracks; /* by a thread's uuid */
	struct buffer name;
	uint64_t group, track, flows;
};

static void span_writer_free(struct span_writer *spans)
{
	map_free(&spans->hits);
	map_free(&spans->serving_tracks);
	buffer_free(&spans->name);
}

static uint64_t hit_key(uint32_t track, uint64_t start)
{
	return start ^ (uint64_t)track << 44;
}

static uint64_t add_track(struct span_writer *spans, const char *name, uint64_t parent)
{
	Perfetto__Track track = PERFETTO__TRACK__INIT;

	track.name = (char *)name;
	track.has_parent_uuid = parent != 0;
	track.parent_uuid = parent;
	return packet_write_track(spans->writer, &track);
}

static void write_on(struct span_writer *spans, struct perfetto_event *event, uint64_t track,
		     const char *name, uint64_t time)
{
	event->event.has_track_uuid = true;
	event->event.track_uuid = track;
	event->event.name = (char *)name;
	event->event.n_categories = name != NULL;
	event->event.categories = (char *[]){ "span" };
	packet_write_event(spans->writer, event, MARKER_SEQUENCE, time);
}

static void end_slice(struct span_writer *spans, uint64_t time)
{
	struct perfetto_event event;

	event_init(&event, PERFETTO__TRACK_EVENT__TYPE__END);
	write_on(spans, &event, spans->track, NULL, time);
}

/* The arrow ends where the thread takes the span up. */
static int write_stage(struct error *err, struct span_writer *spans, const struct stage *stage)
{
	struct labels *labels = spans->whole->labels;
	enum stage_kind kind = stage_kind_of(stage->kind);
	uint64_t taken = kind == STAGE_SOCKET || kind == STAGE_QUEUE ? stage->end : stage->start;
	const struct shown_range *thread =
		stage_shows_thread(stage) ? shown_range_at(spans->shown, stage->track, taken)
					  : NULL;
	uint64_t flow = FIRST_FLOW + spans->flows++;
	uint32_t name = stage_name(labels, stage);
	struct perfetto_event event;

	event_init(&event, PERFETTO__TRACK_EVENT__TYPE__BEGIN);
	event.event.n_flow_ids = thread != NULL;
	event.event.flow_ids = &flow;
	if (stage->track != NO_TRACK)
		event_add_number(&event, "tid", spans->whole->tracks.items[stage->track].tid);
	if (stage->kind & STAGE_INFERRED)
		event_add_number(&event, "inferred", 1);
	write_on(spans, &event, spans->track, name ? labels_text(labels, name) : "[served]",
		 stage->start);
	end_slice(spans, stage->end);
	if (!thread)
		return 0;

	uint64_t track = map_get(&spans->serving_tracks, thread->thread_uuid)
				 ?: add_track(spans, "Serving", thread->thread_uuid);

	event_init(&event, PERFETTO__TRACK_EVENT__TYPE__INSTANT);
	event.event.n_terminating_flow_ids = 1;
	event.event.terminating_flow_ids = &flow;
	write_on(spans, &event, track, "Takes a slow span", taken);
	return map_put(err, &spans->serving_tracks, thread->thread_uuid, track);
}

/* A span without stages gets one for each run. */
static int write_stages(struct error *err, struct span_writer *spans, const struct timed_span *span)
{
	const struct spans *all = &spans->whole->spans;

	for (uint32_t i = 0; i < span->stage_count; i++) {
		if (write_stage(err, spans, &all->stages.items[span->first_stage + i]) < 0)
			return -1;
	}
	for (uint32_t i = 0; !span->stage_count && i < span->run_count; i++) {
		const struct run *run = &all->runs.items[span->first_run + i];

		if (write_stage(err, spans,
				&(struct stage){ run->start, run->end, STAGE_SERVED,
						 .track = run->track }) < 0)
			return -1;
	}
	return 0;
}

/* A call's span is named [slow call]. The call also has a slice on its thread, and a query for its
 * name must not find it twice. */
static int write_span(struct error *err, struct span_writer *spans, const struct timed_span *span,
		      const struct trigger_hit *hit)
{
	const struct timeline *whole = spans->whole;
	const struct recording *recording = timeline_recording_of(whole, span->track);
	const char *name = span->function ? labels_name(whole->labels, span->function)
					  : labels_text(whole->labels, recording->span_name);
	struct perfetto_event event;

	spans->name.size = 0;
	buffer_printf(&spans->name, "%s, %s", name, format_duration(span->end - span->start).text);
	spans->group = spans->group ?: add_track(spans, "Slow spans", 0);
	spans->track = add_track(spans, buffer_text(&spans->name), spans->group);
	event_init(&event, PERFETTO__TRACK_EVENT__TYPE__BEGIN);
	event_add_text(
		&event, arguments_noun(span),
		labels_text(whole->labels, labels_get(whole->labels, hit->label)->arguments));
	if (span->is_stuck)
		event_add_number(&event, "stuck", 1);
	if (span->first_part)
		event_add_number(&event, "first_part_ns", span->first_part);
	write_on(spans, &event, spans->track, span->function ? "[slow call]" : name, span->start);
	if (write_stages(err, spans, span) < 0)
		return -1;
	end_slice(spans, span->end);
	return 0;
}

int perfetto_write_spans(struct error *err, struct packet_writer *writer, struct timeline *timeline,
			 const shown_range_list *shown)
{
	AUTO(span_writer_free)
	struct span_writer spans = { writer, timeline_unfiltered(timeline), .shown = shown };

	ARRAY_EACH(hit, &timeline->triggers) {
		if (hit->duration &&
		    map_put(err, &spans.hits, hit_key(hit->track, hit->time - hit->duration),
			    (uintptr_t)hit) < 0)
			return -1;
	}
	ARRAY_EACH(span, &spans.whole->spans.all) {
		const struct trigger_hit *hit =
			(void *)map_get(&spans.hits, hit_key(span->track, span->start));

		if (hit && write_span(err, &spans, span, hit) < 0)
			return -1;
	}
	return buffer_check(err, &spans.name);
}

#include "pt-export/formats/perfetto_packets.h"

#include <assert.h>

static struct span pack(struct packet_writer *writer, Perfetto__Packet *packet, uint32_t sequence)
{
	Perfetto__Trace trace = PERFETTO__TRACE__INIT;

	packet->sequence_id = sequence;
	trace.n_packet = 1;
	trace.packet = &packet;

	uint8_t *room = buffer_reserve(&writer->scratch, perfetto__trace__get_packed_size(&trace));

	return (struct span){ room, room ? perfetto__trace__pack(&trace, room) : 0 };
}

void packet_write(struct packet_writer *writer, Perfetto__Packet *packet, uint32_t sequence)
{
	struct span bytes = pack(writer, packet, sequence);

	output_write(writer->out, bytes.data, bytes.size);
}

uint64_t packet_write_track(struct packet_writer *writer, Perfetto__Track *track)
{
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;

	track->uuid = ++writer->last_uuid;
	packet.track_descriptor = track;
	packet_write(writer, &packet, MARKER_SEQUENCE);
	return track->uuid;
}

struct span packet_pack_event(struct packet_writer *writer, struct perfetto_event *event,
			      uint32_t sequence, uint64_t timestamp)
{
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;

	packet.has_timestamp = true;
	packet.timestamp = timestamp;
	packet.track_event = &event->event;
	return pack(writer, &packet, sequence);
}

void packet_write_event(struct packet_writer *writer, struct perfetto_event *event,
			uint32_t sequence, uint64_t timestamp)
{
	struct span bytes = packet_pack_event(writer, event, sequence, timestamp);

	output_write(writer->out, bytes.data, bytes.size);
}

void packet_write_clock(struct packet_writer *writer, Perfetto__Packet *packet, uint32_t sequence,
			uint64_t trace_time, uint32_t clock, uint64_t clock_time)
{
	Perfetto__ClockSnapshot snapshot = PERFETTO__CLOCK_SNAPSHOT__INIT;
	Perfetto__Clock trace = PERFETTO__CLOCK__INIT, other = PERFETTO__CLOCK__INIT;

	trace.clock_id = CLOCK_TRACE;
	trace.timestamp = trace_time;
	other.clock_id = clock;
	other.timestamp = clock_time;
	other.has_is_incremental = other.is_incremental = clock == CLOCK_DELTA;
	snapshot.n_clocks = 2;
	snapshot.clocks = (Perfetto__Clock *[]){ &trace, &other };
	packet->clock_snapshot = &snapshot;
	packet_write(writer, packet, sequence);
	packet->clock_snapshot = NULL;
}

void event_init(struct perfetto_event *event, Perfetto__TrackEvent__Type type)
{
	perfetto__track_event__init(&event->event);
	event->event.type = type;
	event->event.annotations = event->pointers;
}

Perfetto__Annotation *event_annotate(struct perfetto_event *event)
{
	size_t index = event->event.n_annotations++;

	assert(index < MOST_ANNOTATIONS);
	perfetto__annotation__init(&event->annotations[index]);
	return event->pointers[index] = &event->annotations[index];
}

void event_add_number(struct perfetto_event *event, const char *name, uint64_t number)
{
	Perfetto__Annotation *annotation = event_annotate(event);

	annotation->name = (char *)name;
	annotation->has_uint_value = true;
	annotation->uint_value = number;
}

void event_add_text(struct perfetto_event *event, const char *name, const char *text)
{
	if (!*text)
		return;

	Perfetto__Annotation *annotation = event_annotate(event);

	annotation->name = (char *)name;
	annotation->string_value = (char *)text;
}

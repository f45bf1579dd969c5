/* Writes Perfetto's packets through protobuf-c. */
#pragma once

#include "common/io/output.h"
#include "common/util/buffer.h"
#include "perfetto.pb-c.h"

/* Everything but the calls goes on this sequence, with absolute times and nothing interned. */
#define MARKER_SEQUENCE 1
#define CLOCK_WALL 1
#define CLOCK_TRACE 6 /* Perfetto calls it BOOTTIME */
#define CLOCK_DELTA 64 /* private to a sequence */

#define MOST_ANNOTATIONS 20

/* An event, and the room for its annotations. Texts must outlive it. */
struct perfetto_event {
	Perfetto__TrackEvent event;
	Perfetto__Annotation annotations[MOST_ANNOTATIONS], *pointers[MOST_ANNOTATIONS];
};

/* Running out of memory is sticky; check `scratch`. */
struct packet_writer {
	struct output *out;
	struct buffer scratch;
	uint64_t last_uuid;
};

void packet_write(struct packet_writer *writer, Perfetto__Packet *packet, uint32_t sequence);
/* Gives the track a uuid, and returns it. */
uint64_t packet_write_track(struct packet_writer *writer, Perfetto__Track *track);
void packet_write_event(struct packet_writer *writer, struct perfetto_event *event,
			uint32_t sequence, uint64_t timestamp);
/* The bytes that packet_write_event would write. They are valid until the next packet. */
struct span packet_pack_event(struct packet_writer *writer, struct perfetto_event *event,
			      uint32_t sequence, uint64_t timestamp);
/* Ties another clock to the trace's. `packet` may hold more. */
void packet_write_clock(struct packet_writer *writer, Perfetto__Packet *packet, uint32_t sequence,
			uint64_t trace_time, uint32_t clock, uint64_t clock_time);

void event_init(struct perfetto_event *event, Perfetto__TrackEvent__Type type);
/* Adds an annotation, for the caller to give a name and a value. */
Perfetto__Annotation *event_annotate(struct perfetto_event *event);
void event_add_number(struct perfetto_event *event, const char *name, uint64_t number);
/* Adds nothing for "". */
void event_add_text(struct perfetto_event *event, const char *name, const char *text);

/* The tracks of a Perfetto trace that hold no calls: snapshots, triggers, gaps, CPU frequency. */
#pragma once

#include "pt-export/formats/perfetto_packets.h"
#include "pt-export/timeline/replay.h"

struct snapshot_range {
	uint64_t start, end;
	uint32_t number;
};

/* The marker tracks of one recording. */
struct markers {
	struct packet_writer *writer;
	const struct timeline *timeline;
	const struct recording *recording;
	uint64_t marker_track;
	struct map frequency_tracks; /* by CPU */
	ARRAY(struct snapshot_range) ranges;
	struct map range_numbers; /* by snapshot: index + 1 */
};

static inline struct markers markers_init(struct packet_writer *writer,
					  const struct timeline *timeline)
{
	return (struct markers){ .writer = writer, .timeline = timeline };
}

void markers_free(struct markers *markers);
void markers_write_wall_clock(struct markers *markers);
void markers_write_caveats(struct markers *markers);
/* Notes that a snapshot holds this time. */
int markers_cover(struct error *err, struct markers *markers, uint32_t snapshot, uint64_t time);
int markers_write_mark(struct error *err, struct markers *markers, const struct replay *replay,
		       uint64_t thread_track);
/* For a [gap] slice that has just been left. */
void markers_write_gap(struct markers *markers, const struct replay *replay);
/* Writes the recording's snapshots, and forgets it. */
void markers_end_recording(struct markers *markers);

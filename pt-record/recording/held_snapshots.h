/* The snapshots that --keep-slowest holds until the end, in about as much memory as they will take
 * in the file. They are compressed, and each has only the samples, wake-ups, timed calls and
 * context switches that came after the one before it:
 *
 *   A  |=========|
 *   B      |.....====|        B needs the end of A
 *   C          |.....====|    C needs the ends of A and B
 *
 * So a snapshot that gives way to a slower incident stays, for as long as a later one needs it. */
#pragma once

#include "pt-record/recording/incidents.h"

/* Zeroed, it is empty. */
struct held_snapshots {
	ARRAY(struct held_snapshot) all; /* in order of time */
	size_t given; /* how many held_snapshots_next has passed */
};

/* An incident has a snapshot for each of its spans, up to this many. */
#define INCIDENT_SNAPSHOT_LIMIT 16

/* Makes room for a snapshot of a slow span, among those of `limit` incidents. Returns 1, 0 if the
 * span gets no snapshot, or -1. The spans whose snapshots give way become spare spans of
 * `incidents`. */
int held_snapshots_make_room(struct error *err, struct held_snapshots *held, uint64_t limit,
			     const struct hit *hit, struct incidents *incidents);
/* The duration that a new incident has to exceed; 0 while there are fewer than `limit`. */
uint64_t held_snapshots_bar(const struct held_snapshots *held, uint64_t limit);
/* Whether that time lies in a snapshot that has not given way. */
bool held_snapshots_cover(const struct held_snapshots *held, uint64_t time);
/* Takes ownership of what the snapshot holds. Nothing in it is later than `latest_time`. */
int held_snapshots_add(struct error *err, struct held_snapshots *held, struct snapshot *snapshot,
		       uint64_t latest_time);
/* Gives the oldest snapshot that is left. What it shares with the snapshots given before it may be
 * missing. Returns 1, 0 if there is none, or -1. */
int held_snapshots_next(struct error *err, struct held_snapshots *held, struct snapshot *ret);
/* As packed_samples_list_images. */
int held_snapshots_list_images(struct error *err, const struct held_snapshots *held,
			       struct map *ret);
void held_snapshots_free(struct held_snapshots *held);

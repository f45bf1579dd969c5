/* The snapshots that --keep-slowest holds until the end, in about as much memory as they will take
 * in the file. They are compressed, and each has only the samples, wake-ups, timed calls and
 * context switches that came after the one before it:
 *
 *   A  |=========|
 *   B      |.....====|        B needs the end of A
 *   C          |.....====|    C needs the ends of A and B
 *
 * So a snapshot that gives way to a slower call stays, for as long as a later one needs it. */
#pragma once

#include "pt-record/recording/snapshot.h"

/* A zeroed one is empty. */
struct held_snapshots {
	ARRAY(struct held_snapshot) all; /* in order of time */
	size_t given; /* how many held_snapshots_next has passed */
};

/* Makes room for a slow call of that duration among `limit` of them. False if all are slower. */
bool held_snapshots_make_room(struct held_snapshots *held, uint64_t limit, uint64_t duration);
/* Takes what the snapshot holds. Nothing in it is later than `latest_time`. */
int held_snapshots_add(struct error *err, struct held_snapshots *held, struct snapshot *snapshot,
		       uint64_t latest_time);
/* Gives the oldest that is left. What it shares with those given before it may be missing. Returns
 * 1, 0 if there is none, or -1. */
int held_snapshots_next(struct error *err, struct held_snapshots *held, struct snapshot *ret);
/* As packed_samples_list_images. */
int held_snapshots_list_images(struct error *err, const struct held_snapshots *held,
			       struct map *ret);
void held_snapshots_free(struct held_snapshots *held);

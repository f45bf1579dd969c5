/* Slow spans that overlap in time are one incident, as are ten queries behind one lock.
 *
 * An incident is a first span, the spans that overlap it, and those that overlap one of these. It
 * reaches no further, or a server on which some slow span is always open would have only one:
 *
 *   |=====|              first
 *      |======|          overlaps the first
 *           |======|     overlaps one that does
 *                |====|  begins the next incident
 *
 * Not every slow span gets a snapshot, or keeps it. Those without one wait here, and are written
 * with any snapshot that holds their time. */
#pragma once

#include "pt-record/recording/snapshot.h"

/* Zeroed, it has seen no span. */
struct incidents {
	uint64_t count;
	uint64_t first_end, joinable_until; /* of the latest incident */
	ARRAY(struct hit) spare; /* the spans that have no snapshot of their own */
};

/* Gives the number of the span's incident, from 1. Spans come in the order of their ends. */
uint64_t incidents_place(struct incidents *incidents, const struct capture_trigger *span);

int incidents_add_spare(struct error *err, struct incidents *incidents, const struct hit *hit);
/* The earliest start of the hit and of the spare spans of its incident. */
uint64_t incidents_start(const struct incidents *incidents, const struct hit *hit);
/* If there are too many spare spans, drops those that `is_wanted` refuses, and then the least slow
 * of the rest. Returns the longest duration that the second step dropped, or 0. */
uint64_t incidents_thin_out(struct incidents *incidents,
			    bool (*is_wanted)(const void *context, uint64_t end),
			    const void *context);
/* Moves the spare spans that the snapshot holds to its `other_hits`, in order of time. */
int incidents_hand_over(struct error *err, struct incidents *incidents, struct snapshot *snapshot);
void incidents_free(struct incidents *incidents);

/* A track for each thread that shows when it was running, runnable and blocked, with an arrow from
 * each wake-up to the thread that it woke. */
#pragma once

#include "pt-export/formats/perfetto_packets.h"
#include "pt-export/timeline/timeline.h"

/* A time for which the trace shows a thread without a break. */
struct shown_range {
	uint64_t from, to;
	uint32_t track;
	uint64_t thread_uuid; /* of its Perfetto track */
};

/* By track, then by time. */
typedef ARRAY(struct shown_range) shown_range_list;

/* NULL if the thread is not shown at that time. */
const struct shown_range *shown_range_at(const shown_range_list *ranges, uint32_t track,
					 uint64_t time);

/* Writes nothing if no thread ever waits. */
int perfetto_write_states(struct error *err, struct packet_writer *writer,
			  struct timeline *timeline, const shown_range_list *ranges);

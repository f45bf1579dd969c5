/* The lowest layer of the event writer: appends events to one thread's output. It keeps the times
 * rising, carries over instruction and cycle counts, and counts the gaps. */
#pragma once

#include "pt-decode/output/writer_state.h"

static inline uint64_t event_time(const struct batch *batch, size_t index)
{
	return batch->header.start_time + batch->events[index].time;
}

/* The name at `time` of the latest thread with that tid, or "". */
const char *thread_events_name_of(const struct event_writer *writer, uint32_t tid, uint64_t time);
/* Defines the thread in the stream, with the names that it and its process had at `time`. */
int thread_events_define(struct error *err, struct event_writer *writer,
			 struct thread_output *output, uint64_t time);
int thread_events_write_batch(struct error *err, struct event_writer *writer,
			      struct thread_output *output, struct batch batch,
			      const uint32_t *checksum);
int thread_events_write_one(struct error *err, struct event_writer *writer,
			    struct thread_output *output, uint64_t time, const struct edge_key *key,
			    const uint64_t *values);
int thread_events_write_start(struct error *err, struct event_writer *writer,
			      struct thread_output *output, uint64_t time,
			      const struct code_address *at);
int thread_events_write_gap(struct error *err, struct event_writer *writer,
			    struct thread_output *output, uint64_t end,
			    const struct code_address *at);
/* Writes the thread's open gap up to `time`, and leaves it open. A gap is written in pieces because
 * times may not go backwards, but it is counted only once. */
int thread_events_write_gap_so_far(struct error *err, struct event_writer *writer,
				   struct thread_output *output, uint64_t time);
/* Notes a gap if the thread ran, between its last event and `time`, while nothing was recorded. */
void thread_events_find_holes(const struct event_writer *writer, struct thread_output *output,
			      uint64_t time, bool is_switch);

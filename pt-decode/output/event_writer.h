/* Writes each thread's events in order of time, from two sources.
 *
 * Trace comes as runs: events of one thread, already decoded and in order. Side events (context
 * switches, triggers, samples) wait in a queue for each thread. Those that are older than a run's
 * next event are written before it, and the rest when their round ends, so a thread needs no trace
 * to be written. The writer also adds two kinds of event itself: a start, where trace does not
 * continue the thread's earlier trace, and a gap, where the thread ran while nothing was recorded.
 *
 * An EPOCH is a numbered stretch of unbroken recording. Two runs are LINKED if they have the same
 * epoch. */
#pragma once

#include "pt-decode/output/writer_state.h"

void event_writer_deinit(struct event_writer *writer);

/* Gives the writer's state for a thread. The caller that supplies trace may set its `gap` and
 * `uncounted`. */
int event_writer_thread(struct error *err, struct event_writer *writer,
			const struct traced_thread *thread, struct thread_output **ret);

/* Leaves `pending` empty. */
int event_writer_take_sideband(struct error *err, struct event_writer *writer,
			       struct pending_sideband *pending);
int event_writer_write_run(struct error *err, struct event_writer *writer, struct trace_run run);
/* Call this for a thread whose trace is known to be still lost at `time`. */
int event_writer_extend_gap(struct error *err, struct event_writer *writer,
			    struct thread_output *output, uint64_t time, uint32_t snapshot);
int event_writer_end_round(struct error *err, struct event_writer *writer,
			   const struct round_end *end);
/* Writes the names that changed after their thread's last event. */
int event_writer_finish(struct error *err, struct event_writer *writer);

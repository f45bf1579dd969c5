/* The part of the event writer that writes what does not come from trace: context switches,
 * triggers, samples and wake-ups. */
#pragma once

#include "pt-decode/output/writer_state.h"

/* `is_linked` says that the thread's last trace is of the present epoch. */
int side_events_write_next(struct error *err, struct event_writer *writer,
			   struct thread_output *output, bool is_linked);
/* Writes the thread's side events that are due by the end of the round. */
int side_events_write_round(struct error *err, struct event_writer *writer,
			    struct thread_output *output, const struct round_end *round_end);

/* Gives each slow or stuck span a track of its own: one slice, with its stages inside, and an arrow
 * to each thread that had it. */
#pragma once

#include "pt-export/formats/perfetto_states.h"

int perfetto_write_spans(struct error *err, struct packet_writer *writer, struct timeline *timeline,
			 const shown_range_list *shown);

/* For a recording of whole CPUs: a track for each CPU, with a slice for each turn of a thread. */
#pragma once

#include "pt-export/formats/perfetto_states.h"

/* Covers the time from the first of `ranges` to the last, whichever threads they belong to. */
int perfetto_write_cpus(struct error *err, struct packet_writer *writer, struct timeline *timeline,
			const shown_range_list *ranges);

/* Sideband records, gathered to be put in order of time. A zeroed list is empty. */
#pragma once

#include "common/perf/sideband.h"

struct listed_record {
	uint64_t time;
	uint64_t sequence; /* the order in which the recorder met them, from 1 */
	size_t offset, size;
};

struct record_list {
	struct buffer bytes;
	ARRAY(struct listed_record) records;
};

/* Keeps the record's own bytes if it has any, else encodes it. */
int record_list_add(struct error *err, struct record_list *list,
		    const struct sideband_record *record, uint64_t sequence);
/* By time, then by sequence. */
void record_list_sort(struct record_list *list);
/* The record is valid until the list changes. */
struct sideband_record record_list_get(const struct record_list *list,
				       const struct listed_record *listed);
/* The list must not have been sorted. */
void record_list_drop_front(struct record_list *list, size_t count);
void record_list_clear(struct record_list *list);
void record_list_free(struct record_list *list);

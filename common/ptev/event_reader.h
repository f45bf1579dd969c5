/* Reads event streams, including several that were concatenated, and keeps their definitions. */
#pragma once

#include "common/framing/image_parts.h"
#include "common/ptev/catalog.h"
#include "common/ptrec/facts.h"
#include "common/ptrec/histogram.h"

/* The reader has checked that the thread and the edges are defined. Times may still go backwards in
 * a stream that we did not write. */
struct batch {
	struct batch_header header;
	const struct event *events;
	struct span values;
	const struct event_counts *counts; /* or NULL */
};

/* False if the sizes do not add up. */
bool batch_parse(struct span payload, struct batch *ret);

enum stream_step {
	STREAM_INPUT_ENDED = 0,
	STREAM_BEGINS, /* the catalog is fresh */
	STREAM_DEFINITIONS, /* the catalog has grown */
	STREAM_IMAGE_PART,
	STREAM_BATCH,
	STREAM_HISTOGRAM,
	STREAM_FACTS,
	STREAM_OTHER_CHUNK, /* nothing to read: a mark, or a later version's optional chunk */
	STREAM_DAMAGE, /* events of any thread may be missing here */
	STREAM_ENDS, /* also for a stream that is cut short; the catalog is still valid */
};

struct event_reader {
	struct chunk_reader chunks; /* `chunks.damaged` decides the exit status */
	struct catalog catalog;
	bool ignores_names; /* skip what an earlier pt-symbolize added */
	bool in_stream;
	/* What the last step read. It is valid until the next step. */
	struct chunk chunk;
	struct batch batch;
	struct image_part image_part;
	struct capture_histogram histogram;
	uint32_t histogram_flags;
	struct capture_list facts; /* of struct capture_fact */
};

int event_reader_open(struct error *err, struct event_reader *reader, const char *path);
/* Takes ownership of the input. */
void event_reader_adopt(struct event_reader *reader, struct input *in);
/* Safe on a zeroed reader. */
void event_reader_deinit(struct event_reader *reader);

/* Returns a stream_step or -1. At STREAM_ENDS a caller may move the catalog out, leaving zeros. */
int event_reader_next(struct error *err, struct event_reader *reader);

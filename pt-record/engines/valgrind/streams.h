/* The trace of each thread: a ring for snapshots, or what is yet to be written of a full trace. */
#pragma once

#include "pt-record/capture/recorder.h"

struct stream {
	uint32_t id, pid, tid;
	struct buffer bytes;
	uint64_t first_time, last_tick;
	bool wrapped, exited;
};

/* Set `recorder` and zero the rest. */
struct streams {
	struct recorder *recorder;
	ARRAY(struct stream) all; /* in order of creation */
	uint32_t created;
};

/* `tick` is when the last of the packets was written. */
int streams_append(struct error *err, struct streams *streams, uint32_t pid, uint32_t tid,
		   uint64_t tick, struct span packets);
int streams_thread_exited(struct error *err, struct streams *streams, uint32_t tid);
int streams_copy(struct error *err, const struct streams *streams, struct snapshot *snapshot);
int streams_flush(struct error *err, struct streams *streams);
void streams_free(struct streams *streams);

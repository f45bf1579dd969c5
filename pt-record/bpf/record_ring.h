/* Reads a BPF ring, whose records are nearly in order of time. */
#pragma once

#include "common/util/buffer.h"
#include "pt-record/bpf/programs.h"

/* `record` is whole, aligned, and starts with its head. */
typedef int record_handler(struct error *err, void *context, struct span record);

/* Zero it, then call record_ring_open. It must not move. */
struct record_ring {
	struct ring_buffer *ring;
	record_handler *handle;
	void *context;
	struct buffer put_off; /* the first record after the last reading's `until` */
	struct error *err;
	uint64_t until;
	bool has_failed;
};

/* Records in the ring will wake the scope's poll. */
int record_ring_open(struct error *err, struct record_ring *ring, const struct event_scope *scope,
		     int map, record_handler *handle, void *context);
/* Handles the records that were sent by `until`, on the kernel's clock. */
int record_ring_read(struct error *err, struct record_ring *ring, uint64_t until);
/* Whether a record is left to read, for which the kernel will send no further wake-up. */
static inline bool record_ring_has_more(const struct record_ring *ring)
{
	return ring->put_off.size;
}

void record_ring_close(struct record_ring *ring);

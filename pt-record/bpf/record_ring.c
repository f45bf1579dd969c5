#include "pt-record/bpf/record_ring.h"

#include <bpf/libbpf.h>

static uint64_t time_of(const void *record)
{
	return ((const struct record_head *)record)->time;
}

/* libbpf stops at a negative result, but has consumed that record by then. So it is copied. */
static int take_record(void *context, void *data, size_t size)
{
	struct record_ring *ring = context;

	if (time_of(data) > ring->until) {
		buffer_append(&ring->put_off, data, size);
		return -1;
	}
	ring->has_failed = ring->handle(ring->err, ring->context, (struct span){ data, size }) < 0;
	return ring->has_failed ? -1 : 0;
}

int record_ring_open(struct error *err, struct record_ring *ring, const struct event_scope *scope,
		     int map, record_handler *handle, void *context)
{
	*ring = (struct record_ring){ ring_buffer__new(map, take_record, ring, NULL), handle,
				      .context = context };
	return ring->ring ? scope_wait_on(err, scope, map)
			  : error_errno(err, "cannot map a BPF ring");
}

int record_ring_read(struct error *err, struct record_ring *ring, uint64_t until)
{
	if (ring->put_off.size && time_of(ring->put_off.data) > until)
		return 0;
	if (ring->put_off.size && ring->handle(err, ring->context, buffer_span(&ring->put_off)) < 0)
		return -1;
	ring->put_off.size = 0;
	ring->err = err;
	ring->until = until;
	ring_buffer__consume(ring->ring);
	return ring->has_failed ? -1 : buffer_check(err, &ring->put_off);
}

void record_ring_close(struct record_ring *ring)
{
	ring_buffer__free(ring->ring);
	buffer_free(&ring->put_off);
	*ring = (struct record_ring){ 0 };
}

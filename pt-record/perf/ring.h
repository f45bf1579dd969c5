/* A ring that the kernel fills: records, and perhaps an AUX area of trace. Several events may share
 * it. All ordering between us and the kernel is in this module. */
#pragma once

#include "common/ptrec/capture.h"
#include "pt-record/perf/scope.h"
#include "pt-record/sideband/record_list.h"
#include "pt-record/system/ledger.h"

#define PAGE_BYTES (4 * KIB)

/* Set the sizes and `scope`, and zero the rest. */
struct ring {
	size_t data_size, aux_size; /* powers of two; no AUX area if 0 */
	bool aux_overwrites;
	const struct event_scope *scope; /* the scope whose poll_fd the ring wakes, or NULL */
	ARRAY(int) events;
	struct perf_event_mmap_page *page; /* NULL until the first event is added */
	uint8_t *aux;
	size_t largest_record; /* if set, `was_full` is kept up to date */
	bool was_full; /* records may be missing after those that ring_drain gave last */
	enum fact_kind loss; /* if set, ring_drain puts lost records in the ledger as this kind */
	uint64_t read_until; /* the time of the last record read, after which any loss began */
	struct last_record {
		uint64_t identifier, subject;
		uint32_t type, misc, tid;
	} last;
};

/* Takes ownership of `fd`. If the ring is too large to be locked, error_is_memory says so. */
int ring_add_event(struct error *err, struct ring *ring, int fd);
/* Sends an event's output to this ring. The caller still owns `fd`. The ring must have an event
 * already. */
int ring_redirect(struct error *err, const struct ring *ring, int fd);
/* Sends the ioctl to each event, and so to those that threads have inherited. */
int ring_control(struct error *err, const struct ring *ring, unsigned long request);
/* Moves the waiting records to the list, with their times. */
int ring_drain(struct error *err, struct ring *ring, struct record_list *records);
uint64_t ring_lost_records(const struct ring *ring);
/* Zeros if the kernel's clock does not follow the TSC. */
struct tsc_conversion ring_tsc_conversion(const struct ring *ring);

/* Reads records where they lie, for rings whose records are too large or too many to copy. */
struct ring_reader {
	struct ring *ring;
	uint64_t tail, head;
	struct buffer unwrapped; /* a record that goes round the ring's end */
};

struct ring_reader ring_reader_start(struct ring *ring);
/* Gives the oldest record, which is valid until the next call. False if there is none. */
bool ring_reader_peek(struct ring_reader *reader, struct span *ret);
void ring_reader_skip(struct ring_reader *reader, struct span record);
/* Gives the room of the skipped records back to the kernel. */
void ring_reader_finish(struct ring_reader *reader);

uint64_t ring_aux_head(const struct ring *ring);
uint64_t ring_aux_tail(const struct ring *ring);
/* Appends the trace from the tail up to `end`, and gives its room back to the kernel. */
void ring_aux_take(struct ring *ring, uint64_t end, struct buffer *bytes);
void ring_close(struct ring *ring);

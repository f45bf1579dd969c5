#include "pt-record/perf/ring.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

#include "pt-record/perf/event.h"

#define PREFETCH_DISTANCE 1024

static int refuse_mapping(struct error *err)
{
	if (errno != EPERM) {
		error_errno(err, "cannot map a ring");
		return error_is_memory(err) ? error_append(err, "; lower --snapshot-size") : -1;
	}
	error_set(
		err,
		"the rings do not fit in the locked-memory limit; lower --snapshot-size, raise ulimit -l or kernel.perf_event_mlock_kb, or run as root");
	return error_blame_memory(err);
}

static int map(struct error *err, struct ring *ring, int fd)
{
	size_t size = PAGE_BYTES + ring->data_size;
	void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (page == MAP_FAILED)
		return refuse_mapping(err);
	ring->page = page;
	if (ring->scope && scope_wait_on(err, ring->scope, fd) < 0)
		return -1;
	if (!ring->aux_size)
		return 0;
	ring->page->aux_offset = size;
	ring->page->aux_size = ring->aux_size;

	/* A read-only mapping is what makes the hardware overwrite old trace. */
	void *aux = mmap(NULL, ring->aux_size, PROT_READ | (ring->aux_overwrites ? 0 : PROT_WRITE),
			 MAP_SHARED, fd, (off_t)size);

	if (aux == MAP_FAILED)
		return refuse_mapping(err);
	ring->aux = aux;
	return 0;
}

int ring_add_event(struct error *err, struct ring *ring, int fd)
{
	if (ARRAY_PUSH(err, &ring->events, fd) < 0) {
		close(fd);
		return -1;
	}
	if (!ring->page)
		return map(err, ring, fd);
	return ring_redirect(err, ring, fd);
}

int ring_redirect(struct error *err, const struct ring *ring, int fd)
{
	/* Newer kernels refuse an event whose thread has just exited. */
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->events.items[0]) < 0 && errno != ENODEV)
		return error_errno(err, "cannot share a ring between events");
	return 0;
}

int ring_control(struct error *err, const struct ring *ring, unsigned long request)
{
	ARRAY_EACH(fd, &ring->events) {
		if (event_control(err, *fd, request) < 0)
			return -1;
	}
	return 0;
}

static void copy_around(struct buffer *bytes, const uint8_t *area, size_t area_size, uint64_t from,
			uint64_t to)
{
	size_t start = from & (area_size - 1), first_part = min_u64(to - from, area_size - start);

	buffer_reserve(bytes, to - from);
	buffer_append(bytes, area + start, first_part);
	buffer_append(bytes, area, to - from - first_part);
}

/* A thread that was born while we attached may have an inherited event as well as its own. Both
 * then write each record, one straight after the other. */
static bool is_repeat(struct ring *ring, const struct sideband_record *record)
{
	struct last_record before = ring->last;
	struct last_record now = { record->identifier,
				   sideband_maps_code(record) ? record->mmap.start : 0,
				   record->type, record->misc, record->tid };

	if (now.type != PERF_RECORD_AUX && now.type != PERF_RECORD_LOST &&
	    now.identifier != before.identifier && now.subject == before.subject &&
	    now.type == before.type && now.misc == before.misc && now.tid == before.tid)
		return true;
	ring->last = now;
	return false;
}

static uint64_t sample_time(struct span raw)
{
	struct cursor sample = cursor_over(raw);

	return event_read_sample(&sample).time;
}

int ring_drain(struct error *err, struct ring *ring, struct record_list *records)
{
	AUTO(buffer_free) struct buffer bytes = { 0 };
	struct sideband_record record;

	if (!ring->page)
		return 0;

	uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	uint64_t tail = ring->page->data_tail;

	ring->was_full = false;
	if (head == tail)
		return 0;
	copy_around(&bytes, (const uint8_t *)ring->page + PAGE_BYTES, ring->data_size, tail, head);
	/* The kernel may reuse these bytes once the tail moves. Until then the ring can fill, and
	 * the kernel reports that only with the next record that fits. */
	__atomic_store_n(&ring->page->data_tail, head, __ATOMIC_SEQ_CST);
	ring->was_full =
		ring->largest_record && __atomic_load_n(&ring->page->data_head, __ATOMIC_SEQ_CST) -
							tail + ring->largest_record >=
						ring->data_size;
	for (struct cursor cursor = cursor_over(buffer_span(&bytes));
	     sideband_next(&cursor, SIDEBAND_SAMPLE_TYPE, &record);) {
		/* An AUX record comes at each context switch, and says little about a ring that is
		 * overwritten. */
		if (record.type == PERF_RECORD_AUX && ring->aux_overwrites &&
		    !(record.aux.flags & PERF_AUX_FLAG_PARTIAL))
			continue;
		if (record.type == PERF_RECORD_SAMPLE)
			record.time = sample_time(record.raw);
		else if (is_repeat(ring, &record))
			continue;
		if (record.type == PERF_RECORD_LOST && ring->loss)
			ledger_lose_between(ring->loss, record.lost_count, ring->read_until,
					    record.time);
		ring->read_until = record.time;
		if (record_list_add(err, records, &record, 0) < 0)
			return -1;
	}
	return buffer_check(err, &bytes);
}

struct ring_reader ring_reader_start(struct ring *ring)
{
	if (!ring->page)
		return (struct ring_reader){ .ring = ring };
	return (struct ring_reader){ ring, ring->page->data_tail,
				     .head = __atomic_load_n(&ring->page->data_head,
							     __ATOMIC_ACQUIRE) };
}

bool ring_reader_peek(struct ring_reader *reader, struct span *ret)
{
	if (reader->tail == reader->head)
		return false;

	const struct ring *ring = reader->ring;
	const uint8_t *area = (const uint8_t *)ring->page + PAGE_BYTES;
	size_t start = reader->tail & (ring->data_size - 1);

	/* Another CPU wrote the records, so each cache line is a miss. */
	for (size_t ahead = PREFETCH_DISTANCE; ahead < PREFETCH_DISTANCE + 256; ahead += 64)
		__builtin_prefetch(area + ((start + ahead) & (ring->data_size - 1)));
	/* Records are aligned to the size of their header, so a header never wraps. */
	*ret = (struct span){ area + start,
			      ((const struct perf_event_header *)(area + start))->size };
	if (start + ret->size > ring->data_size) {
		reader->unwrapped.size = 0;
		copy_around(&reader->unwrapped, area, ring->data_size, reader->tail,
			    reader->tail + ret->size);
		*ret = buffer_span(&reader->unwrapped);
	}
	return ret->size && !reader->unwrapped.failed;
}

void ring_reader_skip(struct ring_reader *reader, struct span record)
{
	reader->tail += record.size;
}

void ring_reader_finish(struct ring_reader *reader)
{
	if (reader->ring->page)
		__atomic_store_n(&reader->ring->page->data_tail, reader->tail, __ATOMIC_RELEASE);
	buffer_free(&reader->unwrapped);
}

uint64_t ring_lost_records(const struct ring *ring)
{
	uint64_t count = 0;

	ARRAY_EACH(fd, &ring->events)
		count += event_lost_records(*fd);
	return count;
}

struct tsc_conversion ring_tsc_conversion(const struct ring *ring)
{
	const volatile struct perf_event_mmap_page *page = ring->page;
	struct tsc_conversion conversion;
	uint32_t version;

	do {
		version = page->lock;
		conversion = page->cap_user_time_zero
				     ? (struct tsc_conversion){ page->time_zero, page->time_mult,
								page->time_shift }
				     : (struct tsc_conversion){ 0 };
	} while (page->lock != version || (version & 1));
	return conversion;
}

uint64_t ring_aux_head(const struct ring *ring)
{
	return __atomic_load_n(&ring->page->aux_head, __ATOMIC_ACQUIRE);
}

uint64_t ring_aux_tail(const struct ring *ring)
{
	return ring->page->aux_tail;
}

void ring_aux_take(struct ring *ring, uint64_t end, struct buffer *bytes)
{
	copy_around(bytes, ring->aux, ring->aux_size, ring->page->aux_tail, end);
	__atomic_store_n(&ring->page->aux_tail, end, __ATOMIC_SEQ_CST);
}

void ring_close(struct ring *ring)
{
	if (ring->aux)
		munmap(ring->aux, ring->aux_size);
	if (ring->page)
		munmap(ring->page, PAGE_BYTES + ring->data_size);
	ARRAY_EACH(fd, &ring->events)
		close(*fd);
	array_free(&ring->events);
	ring->page = NULL;
	ring->aux = NULL;
}

/* Sums of waits, releases and a histogram come back from a recording as they were written. */
#include "common/ptrec/recording_chunks.h"
#include "common/capture/capture_reader.h"
#include "common/ptrec/histogram.h"
#include "tests/unit_check.h"

#define PATH "chunks.ptrec"

static struct error err;
static const struct capture_wakeup wakeups[] = {
	{ 10, .cause = WAIT_TIMER },
	{ 20, .cause = WAIT_SUMMED, .summed_since = 5, .summed_time = 7 },
	{ 30, .cause = WAIT_DISK },
	{ 35, .cause = WAIT_OF_GOROUTINE | WAIT_THREAD, .released = 0xa00, .releaser = 0xb00 },
};
static const struct capture_bucket buckets[] = { { 100, 103, 99 }, { 900, UINT64_MAX, 1 } };

static void write_recording(void)
{
	AUTO(output_deinit) struct output out = { 0 };
	const struct capture_item items[] = {
		{ .type = CAPTURE_INFO },
		{ CAPTURE_WAKEUPS, .wakeups = { sizeof(*wakeups), SPAN_OF(wakeups) } },
		{ CAPTURE_HISTOGRAM,
		  .histogram = { 40, 100, 1000, 2, 3, { sizeof(*buckets), SPAN_OF(buckets) } } },
	};

	CHECK(output_open(&err, &out, PATH, 0) == 0);
	for (size_t i = 0; i < COUNT_OF(items); i++)
		CHECK(recording_write(&err, &out, &items[i]) == 0);
	chunk_write_end(&out, false);
	CHECK(output_finish(&err, &out) == 0);
}

static struct capture_item next(struct capture_reader *reader, enum capture_item_type type)
{
	struct capture_item item;

	CHECK(capture_next(&err, reader, &item) == 1);
	CHECK_EQUAL(item.type, type);
	return item;
}

int main(void)
{
	AUTO(capture_closep) struct capture_reader *reader = NULL;
	struct capture_wakeup wakeup;

	write_recording();
	CHECK(capture_open(&err, PATH, &reader) == 0);
	next(reader, CAPTURE_INFO);

	/* The sum and the release each have a chunk of their own, which an older reader skips. */
	struct capture_list list = next(reader, CAPTURE_WAKEUPS).wakeups;

	CHECK_EQUAL(list.entries.size, 2 * sizeof(wakeup));
	list = next(reader, CAPTURE_WAKEUPS).wakeups;
	CHECK(capture_list_next(&list, &wakeup, sizeof(wakeup)) && !list.entries.size);
	CHECK(memcmp(&wakeup, &wakeups[1], sizeof(wakeup)) == 0);
	list = next(reader, CAPTURE_WAKEUPS).wakeups;
	CHECK(capture_list_next(&list, &wakeup, sizeof(wakeup)) && !list.entries.size);
	CHECK(memcmp(&wakeup, &wakeups[3], sizeof(wakeup)) == 0);

	struct capture_histogram histogram = next(reader, CAPTURE_HISTOGRAM).histogram;

	CHECK(histogram.time == 40 && histogram.untimed == 2 && histogram.probe_cost == 3);
	CHECK_EQUAL(capture_histogram_count(&histogram), 100);
	CHECK_EQUAL(capture_histogram_percentile(&histogram, 99), 101);
	CHECK_EQUAL(capture_histogram_percentile(&histogram, 100), 950);
	return 0;
}

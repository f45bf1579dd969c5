/* The part that all sources share whose spans a BPF program pairs: the table, the counts, the clock
 * and the ring. Each such source has a kernel_source as its first member. */
#pragma once

#include "pt-record/bpf/record_ring.h"
#include "pt-record/spans/sources/parked_goroutines.h"
#include "pt-record/system/alarm.h"

#define RATE_WINDOW (100 * NS_PER_MS)
#define SAMPLED_SPANS_PER_SECOND 2000

struct kernel_source {
	struct probes probes;
	struct programs *programs;
	struct record_ring ring;
	struct alarm alarm;
	struct parked_goroutines parked;
	bool counts_busy_spans; /* which have counts of their own */
	uint64_t window_start, window_records;
};

/* Makes `source` the tracker's source, and the context of `take_record`. Call kernel_source_deinit
 * even if this fails. */
int kernel_source_init(struct error *err, struct kernel_source *source,
		       const struct probes_operations *operations, struct probes_context context,
		       struct programs *programs, record_handler *take_record);
void kernel_source_deinit(struct kernel_source *source);

void kernel_source_add_totals(const struct kernel_source *source, struct span_totals *sum);
void kernel_source_count(void *context, struct span_counts *ret);
void kernel_source_expect_goroutines(struct kernel_source *source);
bool kernel_source_window_is_over(const struct kernel_source *source, uint64_t now);
/* `started` spans began in the window. Sets the share of ordinary spans to report, and returns the
 * spans per second. */
uint64_t kernel_source_end_window(struct kernel_source *source, uint64_t started, uint64_t now);
/* Sets the alarm that wakes the recorder for the tracker's next look, or the window's end. */
void kernel_source_set_alarm(struct kernel_source *source);

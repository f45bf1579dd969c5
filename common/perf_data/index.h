/* What one pass over a perf.data finds. perf writes trace long after the sideband that belongs
 * with it, and build ids last of all, so the file cannot be decoded as it streams.
 *
 * The entries point into the mapped files, or into what was inflated from them. */
#pragma once

#include "common/perf_data/events.h"
#include "common/perf_data/files.h"
#include "common/perf_data/kernel_names.h"
#include "common/ptrec/capture.h"
#include "common/sched/tracepoints.h"

struct perf_sideband_entry {
	uint64_t time;
	struct span record;
	uint64_t order; /* in the file, among samples and sideband */
	uint32_t sample_type;
};

/* A sample that reads a group's counters has an entry for each of them. */
struct perf_sample_entry {
	uint64_t time;
	const uint8_t *record;
	uint64_t order; /* as in perf_sideband_entry */
	uint64_t
		period; /* until perf_periods_from_counters, the value of `counter` if it has one */
	uint64_t counter; /* its id, or 0 */
	/* Indexes of the event that the entry counts, and of the event that took the sample and so
	 * gives its layout. */
	uint32_t event, taker;
	uint32_t tid, cpu;
	uint16_t size;
};

struct perf_aux_entry {
	struct span bytes;
	uint64_t offset, reference_tsc;
	uint32_t ring, cpu, tid;
	uint32_t round;
	bool is_sample;
};

/* Counts of what perf lost, and of what we leave out. */
struct perf_omissions {
	uint64_t lost_records, lost_samples, throttlings, guest_samples;
};

struct perf_index {
	const char *name;
	struct perf_files files;
	bool damaged;

	struct capture_info info; /* its architecture is "" until the file states one */
	struct buffer command;
	bool has_pt_info, has_other_aux, has_thread_files;
	uint32_t pt_type;
	struct perf_events events;
	struct map cpu_of_id; /* each value plus one */
	ARRAY(struct capture_image) images;
	bool maps_have_build_ids;
	ARRAY(struct perf_sideband_entry) sideband;
	ARRAY(struct perf_sample_entry) samples, tracepoints;
	ARRAY(struct span) deferred_chains;
	struct map deferred_numbers; /* from 1, by cookie */
	struct sched_formats sched_formats;
	struct kernel_names kernel_names;
	bool has_switches, has_cpu_wide_switches;
	bool has_own_periods; /* the timer samples differ in their periods */
	ARRAY(struct perf_aux_entry) aux;
	struct map losses; /* perf_loss_key of each place where a ring ran full */
	struct perf_omissions omissions;
	uint64_t record_count;
	uint32_t round;
};

static inline uint64_t perf_loss_key(uint32_t cpu_or_tid, uint64_t offset)
{
	return (uint64_t)cpu_or_tid << 42 ^ offset;
}

void perf_index_deinit(struct perf_index *index);

struct sideband_record perf_sideband_at(const struct perf_sideband_entry *entry);
struct sample perf_sample_at(const struct perf_index *index, const struct perf_sample_entry *entry);

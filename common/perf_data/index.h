/* What one pass over a perf.data finds. perf writes trace long after the sideband that belongs
 * with it, and build ids last of all, so the file cannot be decoded as it streams. */
#pragma once

#include "common/perf_data/kernel_names.h"
#include "common/ptrec/capture.h"
#include "common/sched/tracepoints.h"
#include "common/util/hash.h"

struct perf_sideband_entry {
	uint64_t time;
	uint64_t position; /* in the file, or past its size in `inflated` */
	uint32_t sample_type;
	uint16_t size;
};

struct perf_sample_entry {
	uint64_t time;
	uint64_t position; /* as above */
	uint32_t attr, tid;
	uint16_t size;
};

struct perf_aux_entry {
	uint64_t position, size; /* as above */
	uint64_t offset, reference_tsc;
	uint32_t ring, cpu, tid;
	uint32_t round;
	bool is_sample;
};

struct perf_index {
	const char *name;
	struct span file;
	struct buffer inflated; /* what `perf record -z` compressed */
	bool damaged;

	struct capture_info info;
	struct buffer command;
	bool has_pt_info;
	uint32_t pt_type;
	ARRAY(struct perf_event_attr) attrs;
	struct map attr_of_id, cpu_of_id; /* each value plus one */
	ARRAY(struct capture_image) images;
	ARRAY(struct perf_sideband_entry) sideband;
	ARRAY(struct perf_sample_entry) samples, tracepoints;
	struct sched_formats sched_formats;
	struct kernel_names kernel_names;
	bool has_cpu_wide_switches;
	ARRAY(struct perf_aux_entry) aux;
	struct map losses; /* perf_loss_key of each place where a ring ran full */
	uint32_t round;
};

static inline uint64_t perf_loss_key(uint32_t cpu_or_tid, uint64_t offset)
{
	return (uint64_t)cpu_or_tid << 42 ^ offset;
}

/* Set `name` and `file`, and zero the rest. */
int perf_index_build(struct error *err, struct perf_index *index);
void perf_index_deinit(struct perf_index *index);
/* The file's pages come back if they are needed again, so memory stays flat. */
void perf_index_release_pages(const struct perf_index *index);
struct span perf_index_bytes(const struct perf_index *index, uint64_t position, uint64_t size);

/* For the index's own files. */
int perf_read_feature(struct error *err, struct perf_index *index, uint64_t feature,
		      struct cursor *body);
int perf_read_build_ids(struct error *err, struct perf_index *index, struct cursor *records);
void perf_read_pt_info(struct perf_index *index, struct cursor *body);

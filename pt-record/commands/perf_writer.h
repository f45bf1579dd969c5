/* Writes a perf.data in the file form, as `perf record` would have. */
#pragma once

#include "common/perf_data/format.h"
#include "common/ptrec/capture.h"
#include "common/util/hash.h"

struct perf_ring {
	struct capture_trace last; /* its bytes are not kept */
	struct buffer unwritten;
	uint64_t offset;
};

/* Set `out`, a regular file, and zero the rest. */
struct perf_writer {
	struct output *out;
	struct capture_info info;
	struct buffer host, kernel, architecture, sample_event, build_ids, records;
	struct intern events; /* their perf_event_attr, numbered as the records name them */
	struct intern stream_numbers;
	ARRAY(struct perf_ring) rings;
	ARRAY(struct perf_section) trace_index;
	uint64_t data_start;
	uint32_t cpu_count, pt_event, sideband_event;
};

void perf_writer_deinit(struct perf_writer *writer);

int perf_writer_begin(struct error *err, struct perf_writer *writer,
		      const struct capture_info *info);
int perf_writer_add_sideband(struct error *err, struct perf_writer *writer, uint64_t sample_type,
			     struct span records);
int perf_writer_add_trace(struct error *err, struct perf_writer *writer,
			  const struct capture_trace *piece);
int perf_writer_add_samples(struct error *err, struct perf_writer *writer,
			    const struct capture_samples *samples);
void perf_writer_add_build_id(struct perf_writer *writer, const struct capture_image *image);
int perf_writer_end_snapshot(struct error *err, struct perf_writer *writer);
int perf_writer_finish(struct error *err, struct perf_writer *writer);

/* Cuts the bytes of one AUX ring into jobs at PSB packets, joins overlapping snapshots, and notes
 * where trace is missing. */
#pragma once

#include "pt-decode/pt/jobs/job.h"

struct aux_stream {
	uint32_t cpu;
	struct traced_thread *thread; /* NULL for a CPU's ring */
	uint64_t next_offset; /* of the piece that should come next */
	uint64_t reference_tsc;
	bool follows_damage;

	/* The tail: bytes that a later job may still need. They start at a PSB once
	 * `is_synchronised`. */
	struct buffer tail;
	uint64_t tail_offset;
	bool is_synchronised;
	/* How much of the tail a job has decoded without waiting for the next PSB. */
	size_t decoded_size;
	bool decoded_as_last;

	/* The bytes of a new snapshot, until it is known where they join the old one. */
	struct buffer restart;
	bool is_restarting;
	uint64_t first_tsc; /* the first TSC since the last break in the trace */

	/* For the next job. */
	bool is_fresh;
	enum gap_cause gap;
	uint64_t gap_tsc;
	uint32_t epoch; /* 0 after a restart, until the scheduler gives one */

	/* A piece from before --time, kept in case the next one needs its last PSB. */
	struct capture_trace held;
	struct buffer held_bytes;
	bool is_past_range;
};

/* Where the jobs go. `take` takes ownership of each job, whose `input` is set except for the
 * contexts. */
struct job_outlet {
	const struct settings *settings;
	int (*take)(struct error *err, void *context, struct aux_stream *stream, struct job *job);
	void *context;
};

void aux_stream_deinit(struct aux_stream *stream);
int aux_stream_add(struct error *err, struct aux_stream *stream, const struct capture_trace *piece,
		   const struct job_outlet *outlet);
/* Decodes the tail too, if it starts before `tsc`. More of the stream may still come. */
int aux_stream_flush(struct error *err, struct aux_stream *stream, uint64_t tsc, bool is_last,
		     const struct job_outlet *outlet);

/* The last time that the trace gives after its last PSB, or 0. */
int trace_last_tsc(struct error *err, const struct settings *settings, struct span trace,
		   uint64_t reference_tsc, uint64_t *ret);

/* The trace of each thread: a ring for snapshots, or what is yet to be written of a full trace. */
#pragma once

#include "pt-record/recording/engine.h"

struct thread_trace {
	uint32_t id, pid, tid;
	struct buffer bytes;
	uint64_t first_time, last_tick;
	bool wrapped, exited;
};

/* Set `context` and zero the rest. */
struct thread_traces {
	const struct engine_context *context;
	ARRAY(struct thread_trace) all; /* in order of creation */
	uint32_t created;
	uint64_t dropped; /* rings of exited threads */
	uint64_t missed; /* how many of them a snapshot has lacked */
};

/* `tick` is when the last of the packets was written. */
int thread_traces_append(struct error *err, struct thread_traces *traces, uint32_t pid,
			 uint32_t tid, uint64_t tick, struct span packets);
int thread_traces_thread_exited(struct error *err, struct thread_traces *traces, uint32_t tid);
void thread_traces_report_losses(const struct thread_traces *traces);
int thread_traces_copy(struct error *err, struct thread_traces *traces, struct snapshot *snapshot);
int thread_traces_flush(struct error *err, struct thread_traces *traces);
void thread_traces_free(struct thread_traces *traces);

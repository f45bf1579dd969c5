/* The threads of a recording, and which of them each CPU ran when, according to the sideband. */
#pragma once

#include "common/util/hash.h"
#include "pt-decode/sideband/pending.h"

struct traced_thread {
	uint32_t pid, tid;
	uint32_t number; /* its index in threads.all; unlike a tid, it is never reused */
	const char *name; /* the last one read, or NULL */
	uint64_t exit_time; /* or 0 */
	uint64_t last_switch_time;
};

/* A thread has the CPU from `time` until the next interval begins. */
struct on_cpu_interval {
	uint64_t time;
	struct traced_thread *thread;
};

struct cpu_history {
	ARRAY(struct on_cpu_interval) intervals;
	uint64_t last_record_time;
	bool is_vacant; /* the last record was of a thread leaving the CPU */
	struct traced_thread *idle_thread; /* or NULL */
	struct traced_thread *unknown_thread; /* owns the trace that no interval covers */
};

/* Set `pending` and `traces_kernel`, and zero the rest. */
struct threads {
	struct pending_sideband *pending; /* receives names, context switches, execs and exits */
	bool traces_kernel;

	ARRAY(struct traced_thread *) all;
	struct map by_tid;
	struct intern names;
	ARRAY(struct cpu_history) cpus;
};

void threads_deinit(struct threads *threads);

/* Adds the thread if it is new. `pid` may be UNKNOWN_ID. */
int threads_get(struct error *err, struct threads *threads, uint32_t pid, uint32_t tid,
		struct traced_thread **ret);
/* Like threads_get, but gives each CPU an idle task of its own. `cpu` may be UNKNOWN_ID. */
int threads_get_on_cpu(struct error *err, struct threads *threads, uint32_t pid, uint32_t tid,
		       uint32_t cpu, struct traced_thread **ret);
/* The latest thread with that tid, or NULL. */
const struct traced_thread *threads_find(const struct threads *threads, uint32_t tid);
/* Adds the CPU if it is new. */
int threads_cpu(struct error *err, struct threads *threads, uint32_t cpu, struct cpu_history **ret);

int threads_take_record(struct error *err, struct threads *threads,
			const struct sideband_record *record);

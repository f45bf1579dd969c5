/* The threads of a recording: their names, which CPU ran which, and what the sideband adds to
 * their events. */
#pragma once

#include "common/ptrec/capture.h"
#include "common/util/hash.h"
#include "pt-decode/pt/flow/edge_key.h"

/* An event that does not come from the trace. */
struct side_event {
	uint64_t time;
	uint32_t cpu;
	uint8_t kind;
	bool is_preempted;
	struct side_trigger {
		struct edge_key edge;
		uint64_t values[4];
		uint32_t snapshot;
	} * trigger;
};

struct traced_thread {
	uint32_t pid, tid;
	const char *latest_name;
	uint64_t exit_time; /* or 0 */
	uint64_t last_switch_time;

	/* What the news so far has told. */
	const char *name;
	ARRAY(struct side_event) side_events; /* by time; those before `next_side_event` are done */
	size_t next_side_event;
	bool is_listed; /* in threads.with_side_events */

	/* What has been written of it. */
	uint32_t catalog_id;
	uint32_t epoch; /* of its last events, or 0. Events of another epoch have no link to them */
	uint64_t last_time;
	uint32_t cpu;
	bool is_off_cpu;
	uint64_t on_cpu_time; /* of its last switch */
	enum gap_cause gap; /* one that began at last_time, and whose end is not known yet */
	size_t next_pause;
	struct event_counts uncounted; /* what ran after its last event */
};

/* A thread has the CPU from `time` until the next tenure. */
struct tenure {
	uint64_t time;
	struct traced_thread *thread;
};

struct cpu_history {
	ARRAY(struct tenure) tenures;
	uint64_t last_record_time;
	bool is_vacant; /* since then */
	struct traced_thread *unknown_thread;
};

/* The sideband runs ahead of the jobs that are being written, and how far depends on -j. So what it
 * tells of a thread travels with the next job, and takes effect when that job's turn comes. */
struct thread_news {
	struct traced_thread *thread;
	const char *name; /* or NULL, for an event */
	struct side_event event;
};

typedef ARRAY(struct thread_news) news_list;

void news_free(news_list *news);

struct threads {
	news_list news;
	bool traces_kernel;
	ARRAY(struct traced_thread *) all, with_side_events;
	struct map by_tid;
	struct intern names;
	ARRAY(struct cpu_history) cpus;
};

void threads_deinit(struct threads *threads);

/* `pid` may be unknown. */
int threads_get(struct error *err, struct threads *threads, uint32_t pid, uint32_t tid,
		struct traced_thread **ret);
const char *threads_process_name(const struct threads *threads, const struct traced_thread *thread);
/* With `unknown_thread` set. */
int threads_cpu(struct error *err, struct threads *threads, uint32_t cpu, struct cpu_history **ret);

int threads_take_record(struct error *err, struct threads *threads,
			const struct sideband_record *record);
/* Takes over the event's trigger, on failure too. */
int threads_add_side_event(struct error *err, struct threads *threads, struct traced_thread *thread,
			   struct side_event event);
/* Leaves the list empty. */
int threads_apply_news(struct error *err, struct threads *threads, news_list *news);
/* NULL if none is left. */
const struct side_event *thread_next_side_event(const struct traced_thread *thread);
void thread_drop_side_event(struct traced_thread *thread);

/* A fault that goes to a handler may be a crash, and the handler may fill the rings. So a snapshot
 * is held at each, in case the thread never leaves the handler. Runtimes such as the JVM take
 * faults all the time: these have rings of their own, and only a few are looked at. */
#pragma once

#include "pt-record/perf/ring.h"
#include "pt-record/recording/engine.h"

/* A zeroed one with a layout is ready. */
struct fault_watch {
	struct sample_layout layout; /* of the samples of the tracepoint signal_deliver */
	ARRAY(struct ring) rings; /* by the index of the CPU in the scope */
	uint64_t paid_until; /* each fault costs some time; on the monotonic clock */
	bool is_muted;
	struct capture_trigger held; /* its cause is 0 if there is none */
	uint64_t held_stack_pointer;
	bool was_fatal; /* the held one */
};

/* For a sample of that layout. */
struct capture_trigger signal_trigger(enum trigger_cause cause, const struct sample_layout *layout,
				      const struct sample *sample);

/* Takes over `fd`. */
int fault_watch_add_event(struct error *err, struct fault_watch *watch,
			  const struct event_scope *scope, size_t cpu_index, int fd);
/* The sample is of a signal that kills. */
void fault_watch_note_crash(struct fault_watch *watch, const struct sample *crash);
/* Has the recorder hold a snapshot for a new fault, and write one that has proved fatal.
 * `crashed_pid` is a process whose crash is known already. */
int fault_watch_service(struct error *err, struct fault_watch *watch, struct recorder *recorder,
			uint32_t crashed_pid);
void fault_watch_close_events(struct fault_watch *watch);

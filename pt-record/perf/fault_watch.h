/* A fault that goes to a handler may be a crash, and the handler may fill the rings. So a snapshot
 * is held at each, in case the thread never leaves the handler. Runtimes such as the JVM take
 * faults all the time, so handled faults have rings of their own, and only a few are looked at. */
#pragma once

#include "pt-record/perf/ring.h"
#include "pt-record/recording/engine.h"

/* Laid out as the two registers are in a signal's frame, so that a stack can be searched for
 * them. */
struct fault_place {
	uint64_t stack_pointer, address;
};

/* Zeroed, it is ready. */
struct fault_watch {
	struct buffer waiting; /* faults, as samples */
	ARRAY(struct ring) rings; /* by the index of the CPU in the scope */
	uint64_t paid_until; /* a rate limit: each fault adds FAULT_COST; on the monotonic clock */
	bool is_muted;
	/* The fault whose snapshot is held; its cause is 0 if there is none. */
	struct capture_trigger held;
	struct fault_place held_place;
	uint32_t held_cpu;
	bool needs_snapshot, was_fatal; /* these are about the held fault */
};

/* The layout in which the samples of signals are recorded. */
extern const struct sample_layout signal_layout;

/* The signal number in a sample of the tracepoint signal_deliver. */
uint32_t signal_of_sample(const struct sample *sample);
/* Also rewrites the sample as one of user code, at the faulting address. */
struct capture_trigger signal_trigger(enum trigger_cause cause, struct sample *sample,
				      uint32_t signal);

/* Takes ownership of `fd`. */
int fault_watch_add_event(struct error *err, struct fault_watch *watch,
			  const struct event_scope *scope, size_t cpu_index, int fd);
/* Call fault_watch_add for a signal that goes to a handler, and fault_watch_note_crash for one that
 * kills. Both samples must have SAMPLE_USER_REGISTERS. */
int fault_watch_add(struct error *err, struct fault_watch *watch, struct sample sample,
		    uint32_t signal);
int fault_watch_note_crash(struct error *err, struct fault_watch *watch, struct recorder *recorder,
			   const struct sample *crash);
/* Reads the events of fault_watch_add_event. */
int fault_watch_read(struct error *err, struct fault_watch *watch,
		     const struct sample_layout *layout);
/* Makes the recorder hold a snapshot for a new fault, and write the snapshot of a fault that has
 * proved fatal. `crashed_pid` is a process whose crash is known already. */
int fault_watch_service(struct error *err, struct fault_watch *watch, struct recorder *recorder,
			uint32_t crashed_pid);
void fault_watch_close_events(struct fault_watch *watch);

/* A fault that goes to a handler may be a crash, and the handler may fill the rings. So a snapshot
 * is held at each, in case the thread never leaves the handler. Runtimes such as the JVM take
 * faults all the time: these have rings of their own, and only a few are looked at. */
#pragma once

#include "pt-record/perf/ring.h"
#include "pt-record/recording/engine.h"

/* As they lie side by side in the frame of a signal. */
struct fault_place {
	uint64_t stack_pointer, address;
};

/* A zeroed one is ready. */
struct fault_watch {
	struct buffer waiting; /* faults, as samples */
	ARRAY(struct ring) rings; /* by the index of the CPU in the scope */
	uint64_t paid_until; /* each fault costs some time; on the monotonic clock */
	bool is_muted;
	struct capture_trigger held; /* its cause is 0 if there is none */
	struct fault_place held_place;
	uint32_t held_cpu;
	bool needs_snapshot, was_fatal; /* the held one */
};

/* Of the samples of signals, as they are recorded. */
extern const struct sample_layout signal_layout;

/* The number in a sample of the tracepoint signal_deliver. */
uint32_t signal_of_sample(const struct sample *sample);
/* Makes the sample one of user code, at the fault. */
struct capture_trigger signal_trigger(enum trigger_cause cause, struct sample *sample,
				      uint32_t signal);

/* Takes over `fd`. */
int fault_watch_add_event(struct error *err, struct fault_watch *watch,
			  const struct event_scope *scope, size_t cpu_index, int fd);
/* For a signal that goes to a handler. The sample must have SAMPLE_USER_REGISTERS, as must the next
 * one, which is of a signal that kills. */
int fault_watch_add(struct error *err, struct fault_watch *watch, struct sample sample,
		    uint32_t signal);
int fault_watch_note_crash(struct error *err, struct fault_watch *watch, struct recorder *recorder,
			   const struct sample *crash);
/* Reads the events of fault_watch_add_event. */
int fault_watch_read(struct error *err, struct fault_watch *watch,
		     const struct sample_layout *layout);
/* Has the recorder hold a snapshot for a new fault, and write one that has proved fatal.
 * `crashed_pid` is a process whose crash is known already. */
int fault_watch_service(struct error *err, struct fault_watch *watch, struct recorder *recorder,
			uint32_t crashed_pid);
void fault_watch_close_events(struct fault_watch *watch);

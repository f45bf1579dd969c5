/* Learns of fatal faults in the traced processes, which perf's own records do not report.
 *
 * Root can use the kernel's tracepoint for the delivery of a signal, through BPF or perf events. It
 * gives the thread and its stack, and comes before any core dump. Other users can only ask for a
 * child's exit status. */
#pragma once

#include "pt-record/perf/fault_watch.h"
#include "pt-record/perf/sideband_events.h"
#include "pt-record/recording/engine.h"
#include "pt-record/system/exit_watch.h"

struct crashes {
	const struct event_scope *scope;
	struct perf_event_attr attributes;
	int tracepoint; /* an idle event on ourselves, or -1 if perf events are not used */
	struct buffer fatal_filter, handled_filter;
	bool watches_handlers;
	struct fault_watch faults;
	ARRAY(struct capture_trigger) found;
	uint32_t last_pid;
	struct exit_watch children; /* in place of the tracepoint */
};

#define CRASHES_UNOPENED ((struct crashes){ .tracepoint = -1, .children.poll_fd = -1 })

int crashes_init(struct error *err, struct crashes *crashes, const struct event_scope *scope,
		 bool takes_snapshots, bool has_bpf);
size_t crashes_events_for_each_thread(const struct crashes *crashes);
/* The thread's faults, and those of its offspring, become samples in the sideband's rings. */
int crashes_add_thread(struct error *err, struct crashes *crashes, struct sideband_events *sideband,
		       uint32_t tid);
int crashes_add_child(struct error *err, struct crashes *crashes, uint32_t pid);
/* These two also give the recorder the stack of the fault. */
int crashes_take_fatal(struct error *err, struct crashes *crashes, struct recorder *recorder,
		       struct sample sample, uint32_t signal);
int crashes_read_sample(struct error *err, struct crashes *crashes, struct recorder *recorder,
			struct span record);
/* Handles the faults that have gone to signal handlers. It may take snapshots. */
int crashes_service(struct error *err, struct crashes *crashes, struct recorder *recorder);
/* Undoes crashes_add_thread, as closing the sideband's rings does. */
void crashes_forget_events(struct crashes *crashes);
/* Takes the next crash. Its time and address are 0 where only the exit status is known. */
bool crashes_next(struct crashes *crashes, struct capture_trigger *ret);
void crashes_free(struct crashes *crashes);

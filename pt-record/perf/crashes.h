/* Learns of fatal faults in the traced processes, which perf's own records do not tell of.
 *
 * Root can use the kernel's tracepoint for the delivery of a signal. It gives the thread and its
 * stack, and comes before any core dump. Others can only ask for a child's exit status.
 *
 * A fault that goes to a handler may be a crash too, so a snapshot is held in case its thread dies.
 * But runtimes such as the JVM take faults all the time, so only a few a second are looked at. */
#pragma once

#include "pt-record/perf/sideband_events.h"
#include "pt-record/recording/engine.h"
#include "pt-record/system/exit_watch.h"

struct crashes {
	const struct event_scope *scope;
	struct perf_event_attr attributes;
	int tracepoint; /* an idle event on ourselves, or -1 if that is not permitted */
	struct buffer filter;
	struct {
		bool is_wanted, is_muted;
		struct perf_event_attr attributes;
		struct buffer filter;
		ARRAY(int) events; /* the sideband's rings own them */
		struct capture_trigger latest, held; /* the cause is 0 for none */
		uint32_t latest_cpu;
		uint64_t paid_until; /* each fault costs some time; on the monotonic clock */
	} handled;
	ARRAY(struct capture_trigger) found;
	uint32_t last_pid;
	struct exit_watch children; /* in place of the tracepoint */
};

#define CRASHES_UNOPENED ((struct crashes){ .tracepoint = -1, .children.poll_fd = -1 })

int crashes_init(struct error *err, struct crashes *crashes, const struct event_scope *scope,
		 bool takes_snapshots);
size_t crashes_events_for_each_thread(const struct crashes *crashes);
/* The thread's faults, and those of its offspring, become samples in the sideband's rings. */
int crashes_add_thread(struct error *err, struct crashes *crashes, struct sideband_events *sideband,
		       uint32_t tid);
int crashes_add_child(struct error *err, struct crashes *crashes, uint32_t pid);
/* Also gives the recorder the stack of the fault. */
int crashes_read_sample(struct error *err, struct crashes *crashes, struct recorder *recorder,
			struct span record);
/* Has the recorder hold a snapshot, if a fault has gone to a handler since the last call. */
int crashes_hold_fault(struct error *err, struct crashes *crashes, struct recorder *recorder);
/* Has it write that snapshot, if the fault has led to this crash. */
int crashes_keep_fault(struct error *err, const struct crashes *crashes, struct recorder *recorder,
		       const struct capture_trigger *crash);
/* The sideband's rings are being closed. */
void crashes_forget_events(struct crashes *crashes);
/* Takes the next crash. Its time and address are 0 where only the exit status is known. */
bool crashes_next(struct crashes *crashes, struct capture_trigger *ret);
void crashes_free(struct crashes *crashes);

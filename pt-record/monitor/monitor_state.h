/* The state that the monitor's files share. monitor.h has the overview. */
#pragma once

#include "pt-record/bpf/thread_records.h"
#include "pt-record/perf/memory_code.h"
#include "pt-record/perf/sampler.h"
#include "pt-record/perf/scheduler_events.h"
#include "pt-record/spans/sources/probes.h"

struct monitor;

/* Each may be NULL. */
struct monitor_hooks {
	/* Opens the engine's events on a thread. Returns 1, 0 if the thread has exited, or -1.
	 * See threads_visit for `late`. */
	int (*add_thread)(struct error *err, struct monitor *monitor, struct thread_id thread,
			  bool late);
	/* Sees each record of the sideband's merger first. */
	int (*note_record)(struct error *err, struct monitor *monitor,
			   const struct sideband_record *record);
	/* Turns the engine's events on in an attached target. Those of a command start at its exec.
	 */
	int (*enable)(struct error *err, struct monitor *monitor);
	/* As in struct probes_context. */
	int (*trace_to_pause)(void *monitor, uint32_t tid, uint32_t cpu);
};

/* Zero it, then call monitor_init. It must not move. */
struct monitor {
	struct engine engine;
	struct engine_context context;
	const struct monitor_hooks *hooks;
	bool follows_new_threads; /* and children; set it before monitor_prepare_target */
	bool stops_trace_at_hit; /* breakpoints do; set it before monitor_open_events */
	bool has_own_spans; /* the engine times the trigger; set it before monitor_prepare_target */
	char *variable; /* NAME=VALUE for the command, or NULL; likewise */
	bool lacks_events; /* see monitor_make_events_optional */
	struct error refusal; /* why it lacks them */
	thread_list threads; /* those that got events of their own */

	struct event_scope scope;
	struct sideband_events sideband;
	struct programs *programs; /* NULL without BPF */
	struct thread_records thread_records;
	struct probes *probes; /* NULL without a trigger */
	id_list changed; /* the processes that the probes have yet to follow */
	struct sampler sampler;
	struct scheduler_events scheduler;
	struct buffer kallsyms; /* kept until the recording is open */
	struct crashes crashes;
	struct memory_code memory_code;

	uint64_t last_record_time, last_exit_time;
	uint64_t serviced_until; /* all sideband from before this time has been handled */
	uint64_t reported_losses; /* of sideband records */
	uint64_t next_bounds_check;
};

static inline struct monitor *monitor_of(const struct engine *engine)
{
	return (struct monitor *)engine;
}

/* On the clock of the events. */
static inline uint64_t monitor_now(const struct monitor *monitor)
{
	return scope_now(&monitor->scope) ?: monitor->last_record_time;
}

static inline bool monitor_takes_samples(const struct monitor *monitor)
{
	return monitor->context.info->sample_period;
}

static inline bool monitor_watches_by_bpf(const struct monitor *monitor)
{
	return monitor->programs && monitor->programs->settings.watches_waits;
}

/* Perf events then only report mappings and tasks. */
static inline bool monitor_is_filtered_by_bpf(const struct monitor *monitor)
{
	return monitor_watches_by_bpf(monitor) && !monitor->context.info->pt_config;
}

static inline bool monitor_samples_kernel(const struct monitor *monitor)
{
	return monitor->sampler.sees_kernel ||
	       (monitor_watches_by_bpf(monitor) && monitor_takes_samples(monitor));
}

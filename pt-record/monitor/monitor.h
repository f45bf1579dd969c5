/* What every engine that uses perf events does: it follows the target's sideband, keeps the trigger
 * armed, notices crashes and wake-ups, copies generated code and, if the header has a sample
 * period, samples stacks. An engine embeds a monitor as its first member, and adds its own events
 * to each thread.
 *
 * Where BPF is available, it times the spans and watches the threads. The sampler, the scheduler's
 * events and those of signals are then not opened, and their functions do nothing. */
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

/* ---- Setting up, in this order */

int monitor_init(struct error *err, struct monitor *monitor, const struct engine_context *context,
		 const struct monitor_hooks *hooks);
/* For an engine that can do without perf events, and so goes on if they are not permitted. */
void monitor_make_events_optional(struct monitor *monitor);
/* For an engine without packets, which need the kernel's own clock. Follows all threads too, unless
 * the settings say otherwise. */
void monitor_use_monotonic_clock(struct monitor *monitor);
/* Loads the BPF programs if it can, and forks the command if there is one. The header must be
 * ready. */
int monitor_prepare_target(struct error *err, struct monitor *monitor);
/* After a failure, monitor_close_events allows another try. */
int monitor_open_events(struct error *err, struct monitor *monitor);
/* Tells the user and the ledger what samples lack without root. */
void monitor_tell_limits(struct monitor *monitor);
void monitor_close_events(struct monitor *monitor);
void monitor_free(struct monitor *monitor);

/* ---- Implementations of struct engine_operations */

int monitor_save_code_now(struct error *err, struct engine *engine);
int monitor_start(struct error *err, struct engine *engine);
int monitor_service(struct error *err, struct engine *engine, bool tick);
/* These two handle samples only, and no trace. */
int monitor_drain(struct error *err, struct engine *engine, bool tick, bool is_last);
int monitor_stop(struct error *err, struct engine *engine);
void monitor_describe_ending(struct engine *engine, struct capture_trigger *ending);
void monitor_report_losses(struct engine *engine);
bool monitor_has_survivors(struct engine *engine);

/* ---- For the engine's other operations */

int monitor_read_sideband(struct error *err, struct monitor *monitor);
/* Reads the sideband, and then the samples. Elsewhere samples are read only if the rings overwrite.
 * All waits that began before `with_waits_until` are included, even if they have not ended. */
int monitor_read_samples(struct error *err, struct monitor *monitor, uint64_t with_waits_until);
int monitor_stop_sampling(struct error *err, struct monitor *monitor);
/* Without perf events, these two make up the sideband for a process's code and for a fork. */
int monitor_describe_unwatched(struct error *err, struct monitor *monitor, uint32_t pid);
int monitor_note_unwatched_fork(struct error *err, struct monitor *monitor, uint32_t parent,
				uint32_t child);
/* Also accounts for records that were lost at the very end. */
int monitor_read_last_sideband(struct error *err, struct monitor *monitor);
/* Stores new generated code and its names. Scanning memory is put off unless `is_urgent`. */
int monitor_save_code(struct error *err, struct monitor *monitor, bool is_urgent);
/* Brings sideband, samples and code up to date, once the rings are copied and running again. */
int monitor_complete_snapshot(struct error *err, struct monitor *monitor,
			      const struct snapshot *snapshot);

/* ---- Between the monitor's own files */

/* Leaves `programs` NULL if BPF is not available. Also decides what to time if the trigger names no
 * code. */
int monitor_load_programs(struct error *err, struct monitor *monitor);
int monitor_note_change(struct error *err, struct monitor *monitor, uint32_t pid);
/* Lets the probes follow the processes that have changed. */
int monitor_follow_changes(struct error *err, struct monitor *monitor);
int monitor_handle_records(struct error *err, struct monitor *monitor,
			   const struct record_list *records);
/* Keeps the stacks read through /proc whose threads, by the sideband, stayed blocked meanwhile. */
int monitor_confirm_blocked_stacks(struct error *err, struct monitor *monitor);

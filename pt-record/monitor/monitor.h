/* What every engine that uses perf events does: it follows the target's sideband, keeps the trigger
 * armed, notices crashes and wake-ups, copies generated code and, if the header has a sample
 * period, samples stacks. An engine embeds a monitor as its first member, and adds its own events
 * to each thread.
 *
 * Where BPF is available, it times the spans and watches the threads. The sampler, the scheduler's
 * events and those of signals are then not opened, and their functions do nothing. */
#pragma once

#include "pt-record/monitor/monitor_sideband.h"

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

/* Reads the sideband, and then the samples. Elsewhere samples are read only if the rings overwrite.
 * All waits that began before `with_waits_until` are included, even if they have not ended. */
int monitor_read_samples(struct error *err, struct monitor *monitor, uint64_t with_waits_until);
/* Stores new generated code and its names. Scanning memory is put off unless `is_urgent`. */
int monitor_save_code(struct error *err, struct monitor *monitor, bool is_urgent);
/* Brings sideband, samples and code up to date, once the rings are copied and running again. */
int monitor_complete_snapshot(struct error *err, struct monitor *monitor,
			      const struct snapshot *snapshot);

/* ---- Between the monitor's own files */

/* Leaves `programs` NULL if BPF is not available. Also decides what to time if the trigger names no
 * code. */
int monitor_load_programs(struct error *err, struct monitor *monitor);
/* Keeps the stacks read through /proc whose threads, by the sideband, stayed blocked meanwhile. */
int monitor_confirm_blocked_stacks(struct error *err, struct monitor *monitor);

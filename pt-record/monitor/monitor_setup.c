/* Opens a monitor's events on the target, and turns them on. */

#include "common/util/notice.h"
#include "pt-record/monitor/monitor.h"
#include "pt-record/perf/cpu_wide.h"
#include "pt-record/perf/event.h"
#include "pt-record/perf/kernel_symbols.h"
#include "pt-record/perf/reach.h"
#include "pt-record/spans/sources/breakpoint_hits.h"
#include "pt-record/spans/sources/kernel_spans.h"
#include "pt-record/spans/sources/kernel_subjects.h"
#include "pt-record/spans/sources/switch_spans.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/hold.h"
#include "pt-record/system/kernel_settings.h"
#include "pt-record/system/ledger.h"
#include "pt-record/system/proc.h"

/* ---- Opening */

int monitor_init(struct error *err, struct monitor *monitor, const struct engine_context *context,
		 const struct monitor_hooks *hooks)
{
	monitor->context = *context;
	monitor->hooks = hooks;
	monitor->crashes = CRASHES_UNOPENED;
	monitor->memory_code.is_needed_soon = !context->rings_overwrite;
	if (scope_init(err, &monitor->scope) < 0 ||
	    reach_choose(err, &monitor->scope, context->settings, context->pids) < 0)
		return -1;
	context->info->is_cpu_wide = monitor->scope.records_everyone;
	monitor->engine.poll_fd = monitor->scope.poll_fd;
	monitor->engine.cpu_count = monitor->scope.cpus.count;
	return 0;
}

/* If events are not permitted, the list of CPUs is emptied, so that none is opened. */
void monitor_make_events_optional(struct monitor *monitor)
{
	struct perf_event_attr idle = event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	AUTO(close_fd) int fd = event_open(&idle, 0, ANY_CPU, -1);

	if (fd >= 0)
		return;
	event_refused(&monitor->refusal, &idle, 0);
	monitor->lacks_events = true;
	monitor->scope.cpus.count = monitor->scope.left_out_cpus.count = 0;
}

void monitor_use_monotonic_clock(struct monitor *monitor)
{
	struct capture_info *info = monitor->context.info;

	monitor->scope.uses_monotonic_clock = true;
	monitor->follows_new_threads = !monitor->context.settings->per_thread;
	info->anchor_realtime = clock_ns(CLOCK_REALTIME);
	info->anchor_time = info->anchor_monotonic = monitor_now(monitor);
}

int monitor_prepare_target(struct error *err, struct monitor *monitor)
{
	const struct engine_context *context = &monitor->context;
	const string_list *command = &context->settings->command;

	if (monitor_takes_samples(monitor) && sampler_check_rate(err, context->info) < 0)
		return -1;
	if (!monitor->lacks_events && monitor_load_programs(err, monitor) < 0)
		return -1;
	monitor->scope.is_cpu_wide |= monitor_is_filtered_by_bpf(monitor);
	monitor->scope.starts_at_exec = command->count && !monitor->scope.is_cpu_wide;
	if (command->count && (child_fork(err, context->child, context->settings, command->items,
					  monitor->variable, -1) < 0 ||
			       ARRAY_PUSH(err, context->pids, (uint32_t)context->child->pid) < 0))
		return -1;
	ARRAY_EACH(pid, context->pids) {
		if (monitor->scope.is_cpu_wide &&
		    followed_add(err, &monitor->scope.followed, *pid, command->count) < 0)
			return -1;
	}
	raise_descriptor_limit(); /* after the fork, so that the command does not get it */
	return crashes_init(err, &monitor->crashes, &monitor->scope, context->rings_overwrite,
			    monitor_watches_by_bpf(monitor));
}

static bool is_selected(const struct settings *settings, struct thread_id thread)
{
	return !settings->single_thread || !settings->pids.count ||
	       id_list_has(&settings->pids, thread.tid);
}

/* Returns 1, 0 if the thread has exited, or -1. */
static int add_engine_events(struct error *err, struct monitor *monitor, struct thread_id thread,
			     bool late)
{
	int added = monitor->hooks->add_thread
			    ? monitor->hooks->add_thread(err, monitor, thread, late)
			    : 1;

	return added > 0 && monitor->sampler.scope
		       ? sampler_add_thread(err, &monitor->sampler, thread.tid, late)
		       : added;
}

static int list_thread(struct error *err, void *context, struct thread_id thread, bool late)
{
	struct monitor *monitor = context;
	const struct settings *settings = monitor->context.settings;

	(void)late;
	if (!is_selected(settings, thread))
		return 0;
	if (scheduler_events_add_thread(err, &monitor->scheduler, thread) < 0 ||
	    (monitor->programs && !monitor->follows_new_threads && !settings->command.count &&
	     programs_follow_thread(err, monitor->programs, thread) < 0))
		return -1;
	return ARRAY_PUSH(err, &monitor->threads, thread);
}

/* Sideband comes first, so that a thread that inherits the engine's events inherits the sideband
 * too. */
static int add_thread(struct error *err, void *context, struct thread_id thread, bool late)
{
	struct monitor *monitor = context;

	if (sideband_events_add_thread(err, &monitor->sideband, thread.tid) < 0 ||
	    crashes_add_thread(err, &monitor->crashes, &monitor->sideband, thread.tid) < 0)
		return -1;

	int added = is_selected(monitor->context.settings, thread)
			    ? add_engine_events(err, monitor, thread, late)
			    : 0;

	return added <= 0 ? added : list_thread(err, monitor, thread, late);
}

static int add_cpus(struct error *err, struct monitor *monitor)
{
	if (sideband_events_add_cpus(err, &monitor->sideband, monitor_is_filtered_by_bpf(monitor)) <
		    0 ||
	    crashes_add_thread(err, &monitor->crashes, &monitor->sideband, TARGET_THREADS) < 0)
		return -1;
	return add_engine_events(err, monitor, (struct thread_id){ 0, TRACED_THREADS }, false);
}

/* The least number of events that are opened for each thread on each CPU. */
static size_t events_for_each_thread(const struct monitor *monitor)
{
	const struct engine_context *context = &monitor->context;
	size_t sideband = 2 + crashes_events_for_each_thread(&monitor->crashes);
	size_t engine = (context->info->pt_config && context->info->per_cpu) +
			(monitor_takes_samples(monitor) && !monitor_watches_by_bpf(monitor));
	size_t breakpoints = monitor->programs || !context->target || monitor->has_own_spans ? 0
			     : settings_time_calls(context->settings)
				     ? BREAKPOINT_SLOTS
				     : monitor->follows_new_threads;

	if (monitor->scope.is_cpu_wide)
		return breakpoints;
	return context->settings->single_thread ? sideband : sideband + engine + breakpoints;
}

/* Wake-ups are of no use without a clock to place them by. */
static int open_scheduler_events(struct error *err, struct monitor *monitor)
{
	const struct engine_context *context = &monitor->context;
	int opened = context->settings->no_wakeups || !context->pids->count ||
				     monitor->lacks_events || !scope_now(&monitor->scope)
			     ? 0
			     : scheduler_events_init(err, &monitor->scheduler, context->recorder,
						     &monitor->scope);

	context->info->has_wakeups = opened > 0;
	return opened < 0 ? -1 : 0;
}

static const thread_list *only_threads(const struct monitor *monitor)
{
	return monitor->follows_new_threads ? NULL : &monitor->threads;
}

static int create_probes(struct error *err, struct monitor *monitor)
{
	struct probes_context context = { &monitor->context, &monitor->scope, only_threads(monitor),
					  monitor->hooks->trace_to_pause, monitor };

	if (!monitor->context.tracker || monitor->has_own_spans)
		return 0;
	if (!monitor->context.target)
		return monitor->programs ? kernel_subjects_create(err, context, monitor->programs,
								  &monitor->probes)
					 : switch_spans_create(err, context, &monitor->probes);
	return monitor->programs && !monitor->stops_trace_at_hit
		       ? kernel_spans_create(err, context, monitor->programs, &monitor->probes)
		       : breakpoint_hits_create(err, context, &monitor->probes);
}

static int watch_by_bpf(struct error *err, struct monitor *monitor)
{
	const struct engine_context *context = &monitor->context;

	context->info->has_wakeups = monitor->programs->settings.watches_wakeups;
	monitor->sampler.blocked =
		(struct blocked_stacks){ context->recorder, &monitor->scope,
					 .stack_size = monitor->programs->settings.stack_size };
	if (monitor_takes_samples(monitor) || context->info->has_wakeups)
		kernel_symbols_read(&monitor->kallsyms);
	return thread_records_init(err, &monitor->thread_records, monitor->programs, context,
				   &monitor->crashes, buffer_span(&monitor->kallsyms));
}

static int watch_by_perf(struct error *err, struct monitor *monitor)
{
	if (open_scheduler_events(err, monitor) < 0 ||
	    (monitor_takes_samples(monitor) &&
	     sampler_init(err, &monitor->sampler, &monitor->context, &monitor->scope,
			  only_threads(monitor)) < 0))
		return -1;
	if (monitor->sampler.sees_kernel || monitor->context.info->has_wakeups)
		kernel_symbols_read(&monitor->kallsyms);
	return wake_causes_load(err, &monitor->scheduler.tracker.causes,
				buffer_span(&monitor->kallsyms));
}

int monitor_open_events(struct error *err, struct monitor *monitor)
{
	const id_list *pids = monitor->context.pids;
	bool runs_command = monitor->context.settings->command.count;

	if (reach_check_descriptors(err, &monitor->scope, pids, events_for_each_thread(monitor)) <
		    0 ||
	    sideband_events_init(err, &monitor->sideband, &monitor->scope) < 0 ||
	    create_probes(err, monitor) < 0)
		return -1;
	/* Reading the kernel's symbols takes long enough for rings to fill, so it comes first. */
	if ((monitor_watches_by_bpf(monitor) ? watch_by_bpf : watch_by_perf)(err, monitor) < 0)
		return -1;
	ARRAY_EACH(pid, pids) {
		if ((monitor->programs &&
		     programs_follow(err, monitor->programs, *pid, runs_command) < 0) ||
		    (pid != pids->items && crashes_add_child(err, &monitor->crashes, *pid) < 0))
			return -1;
	}
	if (monitor->scope.is_cpu_wide && add_cpus(err, monitor) < 0)
		return -1;
	if (monitor->scope.is_cpu_wide && monitor->follows_new_threads &&
	    !monitor->context.settings->pids.count)
		return 0;
	ARRAY_EACH(pid, pids) {
		if (threads_visit(err, *pid, monitor->scope.is_cpu_wide ? list_thread : add_thread,
				  monitor) < 0)
			return -1;
	}
	return monitor->threads.count ? 0 : error_set(err, "process %u has ended", pids->items[0]);
}

void monitor_tell_limits(struct monitor *monitor)
{
	const struct engine_context *context = &monitor->context;
	struct sched_formats formats;
	struct error refusal;

	context->info->traces_kernel = monitor_samples_kernel(monitor);
	ledger_lose(LOSS_KERNEL_SAMPLES, !monitor_samples_kernel(monitor));
	ledger_lose(LOSS_WAKEUPS_DENIED,
		    !context->info->has_wakeups && !context->settings->no_wakeups);
	if (monitor->lacks_events)
		notice("no samples or waits are recorded: %s", monitor->refusal.message);
	else if (!monitor_samples_kernel(monitor))
		notice("only user code is sampled; root would add " ROOT_ADDS_TO_SAMPLES
		       ", and tell who woke whom");
	else if (!context->info->has_wakeups && !context->settings->no_wakeups &&
		 scheduler_events_check(&refusal, &formats) < 0)
		notice("who woke whom is not recorded: %s", refusal.message);
}

/* Closing the last event of a tracepoint holds a lock through RCU grace periods, and a thread that
 * inherits a tracepoint's event waits for that lock. So the target's events go first. */
void monitor_close_events(struct monitor *monitor)
{
	struct probes *probes = TAKE(monitor->probes);

	crashes_forget_events(&monitor->crashes);
	sideband_events_free(&monitor->sideband);
	thread_records_free(&monitor->thread_records);
	sampler_free(&monitor->sampler);
	if (probes)
		probes->operations->destroy(probes);
	scheduler_events_free(&monitor->scheduler);
	buffer_free(&monitor->kallsyms);
	array_free(&monitor->threads);
	array_free(&monitor->changed);
}

void monitor_free(struct monitor *monitor)
{
	monitor_close_events(monitor);
	crashes_free(&monitor->crashes);
	programs_destroy(monitor->programs);
	scope_free(&monitor->scope);
}

/* ---- Starting */

static int start_sampling_attached(struct error *err, struct monitor *monitor)
{
	if (sampler_control(err, &monitor->sampler, PERF_EVENT_IOC_ENABLE) < 0)
		return -1;
	if (monitor_read_samples(err, monitor, 0) < 0)
		return -1;
	ARRAY_EACH(thread, &monitor->threads) {
		if (scope_follows(&monitor->scope, thread->pid))
			blocked_stacks_read_idle(&monitor->sampler.blocked, *thread);
	}
	return monitor_confirm_blocked_stacks(err, monitor);
}

static int is_armed(struct error *err, void *context)
{
	struct monitor *monitor = context;

	if (monitor_read_sideband(err, monitor) < 0)
		return -1;
	return (monitor->probes->are_armed && recorder_enable_probes(monitor->context.recorder)) ||
	       !monitor->context.target->found_at_start;
}

static int start_command(struct error *err, struct monitor *monitor)
{
	struct child *child = monitor->context.child;

	if ((monitor->context.target && monitor->probes ? hold_child(err, child, is_armed, monitor)
							: child_release(err, child)) < 0)
		return -1;
	return child_await_exec(err, child, monitor->context.settings->command.items[0]);
}

/* The sideband events are on already, so a mapping that is made meanwhile is not missed. */
static int start_attached(struct error *err, struct monitor *monitor)
{
	AUTO(record_list_free) struct record_list records = { 0 };
	const struct stoppers *stoppers = monitor->probes ? monitor->probes->stoppers : NULL;

	ARRAY_EACH(pid, monitor->context.pids) {
		if (proc_describe(err, *pid, &records) < 0)
			return -1;
	}
	if (monitor->scope.records_everyone &&
	    cpu_wide_describe_others(err, monitor->context.pids, &records) < 0)
		return -1;
	if (monitor_handle_records(err, monitor, &records) < 0 ||
	    monitor_save_code(err, monitor, true) < 0 ||
	    (stoppers && stoppers_enable(err, stoppers) < 0) ||
	    (monitor->scope.is_cpu_wide &&
	     sideband_events_enable_switches(err, &monitor->sideband) < 0))
		return -1;
	if (monitor->hooks->enable && monitor->hooks->enable(err, monitor) < 0)
		return -1;
	return monitor_takes_samples(monitor) ? start_sampling_attached(err, monitor) : 0;
}

static int offer_kernel_symbols(struct error *err, struct monitor *monitor)
{
	const struct engine_context *context = &monitor->context;
	AUTO(buffer_free) struct buffer kallsyms = monitor->kallsyms;
	/* An engine that traces the kernel stores its symbols with its code. */
	bool names_samples = monitor_samples_kernel(monitor) &&
			     !(context->info->pt_config && context->settings->traces_kernel);

	monitor->kallsyms = (struct buffer){ 0 };
	return names_samples ? recorder_offer_kernel_symbols(err, context->recorder,
							     buffer_span(&kallsyms))
			     : 0;
}

int monitor_start(struct error *err, struct engine *engine)
{
	struct monitor *monitor = monitor_of(engine);

	if (offer_kernel_symbols(err, monitor) < 0 ||
	    scheduler_events_follow(err, &monitor->scheduler) < 0 ||
	    (monitor->programs && programs_start(err, monitor->programs) < 0) ||
	    thread_records_start(err, &monitor->thread_records) < 0)
		return -1;
	if (!monitor->scope.starts_at_exec && start_attached(err, monitor) < 0)
		return -1;
	if (monitor->context.settings->command.count && start_command(err, monitor) < 0)
		return -1;
	if (monitor->probes)
		monitor->probes->sets.has_started = true;
	return 0;
}

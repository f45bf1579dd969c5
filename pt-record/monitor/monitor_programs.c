/* Says what the BPF programs are to do for a recording, and loads them. */
#include "common/util/notice.h"
#include "pt-record/monitor/monitor.h"
#include "pt-record/system/faults.h"

static struct kernel_settings describe_work(const struct monitor *monitor)
{
	const struct engine_context *context = &monitor->context;
	const struct settings *settings = context->settings;
	/* A recording of whole CPUs has nobody to filter out. */
	bool watches_threads = !monitor->scope.records_everyone;
	struct kernel_settings work = {
		.stack_size = (uint32_t)(settings->sample_stack_size ?: DEFAULT_STACK_SIZE),
		.follows_new_threads = monitor->follows_new_threads,
		.takes_samples = watches_threads && monitor_takes_samples(monitor),
		.watches_waits = watches_threads,
		.watches_wakeups = watches_threads && !settings->no_wakeups,
		.watches_handlers = context->rings_overwrite,
		.keeps_every_wait = context->info->pt_config != 0,
		.keeps_return_stacks = probes_keep_stacks(context, &monitor->scope),
		.has_trigger = context->target != NULL,
		.may_use_uprobes =
			context->target && !context->info->pt_config && !settings->no_uprobes,
	};

	work.watches_releases = work.may_use_uprobes && work.takes_samples && work.watches_wakeups;
	for (uint32_t signal = 1; watches_threads && signal < 64; signal++)
		work.fault_signals |= (uint64_t)signal_is_fault(signal) << signal;
	/* Every hit has the first two arguments, and a string's length may follow it. */
	work.wanted_arguments = 3;
	ARRAY_EACH(shown, &settings->shown_arguments) {
		work.wanted_arguments |= 3U << shown->number;
		if (shown->format == ARGUMENT_STRING && work.string_count < ARGUMENT_LIMIT)
			work.string_arguments[work.string_count++] = (uint8_t)shown->number;
	}
	return work;
}

/* Without a clock in common, what the programs tell could not be placed in the trace. */
void monitor_load_programs(struct monitor *monitor)
{
	const struct engine_context *context = &monitor->context;
	struct error refusal;

	if (!scope_now(&monitor->scope) || (monitor->scope.records_everyone && !context->target) ||
	    programs_check(&refusal) < 0)
		return;
	if (programs_load(&refusal, describe_work(monitor), threads_count(context->pids),
			  &monitor->scope, &monitor->programs) < 0)
		notice("BPF is not used, so recording costs the target more: %s", refusal.message);
}

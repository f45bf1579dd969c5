/* Says what the BPF programs are to do for a recording, and loads them. */
#include "common/util/notice.h"
#include "pt-record/monitor/monitor.h"
#include "pt-record/system/faults.h"
#include "pt-record/system/sockets.h"

_Static_assert(PORT_LIMIT == MOST_PORTS, "the programs must hold every --port");

static struct kernel_settings describe_work(const struct monitor *monitor)
{
	const struct engine_context *context = &monitor->context;
	const struct settings *settings = context->settings;
	enum span_subject subject = recorder_subject(context->recorder);
	bool has_sockets = subject == SUBJECT_REQUESTS || subject == SUBJECT_UNDECIDED;
	/* A recording of whole CPUs has no target for BPF to filter by. */
	bool watches_threads = !monitor->scope.records_everyone;
	struct kernel_settings work = {
		.stack_size = (uint32_t)(settings->sample_stack_size ?: DEFAULT_STACK_SIZE),
		.follows_new_threads = monitor->follows_new_threads,
		.takes_samples = watches_threads && monitor_takes_samples(monitor),
		.watches_waits = watches_threads,
		.watches_wakeups = watches_threads && !settings->no_wakeups,
		.watches_handlers = context->rings_overwrite,
		.keeps_every_wait = capture_has_trace(context->info),
		.keeps_return_stacks = probes_keep_stacks(context, &monitor->scope),
		.has_trigger = context->target && !monitor->has_own_spans,
		.may_use_uprobes = (context->target || has_sockets) &&
				   !capture_has_trace(context->info) && !settings->no_uprobes,
		.has_key = settings->has_key,
		.key_arguments = { settings->key_arguments[0], settings->key_arguments[1] },
		.finds_stuck_spans = settings->stuck_after != 0,
		.watches_sockets = has_sockets,
		.watches_idle_waits = subject == SUBJECT_BUSY || subject == SUBJECT_UNDECIDED,
	};

	for (size_t i = 0; i < settings->ports.count; i++)
		work.ports[i] = (uint16_t)settings->ports.items[i];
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

/* Without a clock in common, the programs' records could not be placed in the trace. */
static int check_bpf(struct error *err, const struct monitor *monitor)
{
	return scope_now(&monitor->scope)
		       ? programs_check(err)
		       : error_set(err, "it needs a clock in common with the trace");
}

static int load(struct error *err, struct monitor *monitor)
{
	return programs_load(err, describe_work(monitor), threads_count(monitor->context.pids),
			     &monitor->scope, &monitor->programs);
}

/* Leaves the subject undecided for a command, which has no sockets yet. */
static int decide_subject(struct error *err, const struct engine_context *context)
{
	enum serving serving = SERVING_UNKNOWN;

	if (context->pids->count && sockets_find_serving(err, context->pids, &serving) < 0)
		return -1;
	if (serving != SERVING_UNKNOWN)
		recorder_set_subject(context->recorder,
				     serving == SERVING_SOME ? SUBJECT_REQUESTS : SUBJECT_BUSY);
	return 0;
}

static int load_for_requests(struct error *err, struct monitor *monitor)
{
	const struct engine_context *context = &monitor->context;
	struct error refusal;

	if (check_bpf(&refusal, monitor) == 0 && load(&refusal, monitor) == 0)
		return 0;
	if (context->settings->subject == SUBJECT_REQUESTS)
		return error_set(err,
				 "requests cannot be timed without BPF: %s; --trigger " BUSY_TRIGGER
				 " does without",
				 refusal.message);
	notice("requests cannot be timed without BPF: %s", refusal.message);
	recorder_set_subject(context->recorder, SUBJECT_BUSY);
	return 0;
}

int monitor_load_programs(struct error *err, struct monitor *monitor)
{
	static const char *const choices[] = {
		[SUBJECT_REQUESTS] =
			"each request, from its arrival to its reply (" REQUEST_TRIGGER ")",
		[SUBJECT_BUSY] = "each thread from one idle wait to the next (" BUSY_TRIGGER ")",
		[SUBJECT_UNDECIDED] = "each thread from one idle wait to the next (" BUSY_TRIGGER
				      "), until it serves a socket",
	};
	const struct engine_context *context = &monitor->context;
	bool was_undecided = recorder_subject(context->recorder) == SUBJECT_UNDECIDED;
	struct error refusal;

	if (was_undecided && decide_subject(err, context) < 0)
		return -1;
	if (describe_work(monitor).watches_sockets && load_for_requests(err, monitor) < 0)
		return -1;
	if (was_undecided)
		notice("timing %s", choices[recorder_subject(context->recorder)]);
	if (monitor->programs || (monitor->scope.records_everyone && !context->tracker) ||
	    check_bpf(&refusal, monitor) < 0)
		return 0;
	if (load(&refusal, monitor) < 0)
		notice("BPF is not used, so recording costs the target more: %s", refusal.message);
	return 0;
}

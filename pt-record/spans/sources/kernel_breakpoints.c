#include "pt-record/spans/sources/kernel_breakpoints.h"

#include <bpf/bpf.h>
#include <sys/ioctl.h>

#include "pt-record/perf/event.h"
#include "pt-record/spans/sources/site_probes.h"

static int add_event(struct error *err, const struct kernel_breakpoints *breakpoints,
		     struct breakpoint *breakpoint, uint32_t tid, uint32_t cpu)
{
	int added =
		breakpoint_add_event(err, breakpoint, breakpoints->probes->context.scope, tid, cpu);

	if (added <= 0)
		return added;
	return ioctl(ARRAY_LAST(&breakpoint->events), PERF_EVENT_IOC_SET_BPF,
		     breakpoints->programs->on_breakpoint) == 0;
}

/* Without a ring, one event serves a thread on every CPU. */
static int add_thread(struct error *err, void *context, struct breakpoint *breakpoint, uint32_t tid)
{
	const struct kernel_breakpoints *breakpoints = context;
	const id_list *cpus = &breakpoints->probes->context.scope->cpus;
	int added = 1;

	if (tid != TARGET_THREADS)
		return add_event(err, breakpoints, breakpoint, tid, ANY_CPU);
	for (size_t i = 0; added > 0 && i < cpus->count; i++)
		added = add_event(err, breakpoints, breakpoint, tid, cpus->items[i]);
	return added;
}

static void will_watch(void *context, uint64_t address, const struct site *site,
		       bool has_own_returns)
{
	const struct kernel_breakpoints *breakpoints = context;
	const struct probes *probes = breakpoints->probes;

	if (!site) {
		bpf_map_delete_elem(breakpoints->programs->probes, &address);
		return;
	}

	struct probe probe = site_probe(probes->context.engine->settings, site);

	probe.has_watched_returns = has_own_returns;
	if (probes->sets.cpu_wide_pid && probes->sets.all.count == 1)
		programs_have_process(breakpoints->programs, probes->sets.cpu_wide_pid,
				      &probe.layout);
	bpf_map_update_elem(breakpoints->programs->probes, &address, &probe, BPF_ANY);
}

static void unwatched(void *context, uint64_t return_address)
{
	const struct kernel_breakpoints *breakpoints = context;
	uint64_t key = return_key(0, return_address);

	bpf_map_delete_elem(breakpoints->programs->returns, &key);
	tracker_unwatch(breakpoints->probes->context.engine->tracker, return_address);
}

uint64_t kernel_breakpoints_watch_return(const struct kernel_breakpoints *breakpoints,
					 uint64_t site, uint64_t return_address)
{
	uint64_t since =
		breakpoint_sets_watch_return(&breakpoints->probes->sets, site, return_address);
	uint64_t key = return_key(0, return_address);

	if (since && since != NEVER_WATCHED)
		bpf_map_update_elem(breakpoints->programs->returns, &key,
				    &(struct return_step){ .is_watched = true }, BPF_ANY);
	return since;
}

void kernel_breakpoints_init(struct kernel_breakpoints *breakpoints, struct probes *probes,
			     const struct programs *programs)
{
	const struct probes_context *context = &probes->context;
	const id_list *pids = context->engine->pids;
	struct probe at_return = { .slot_offset = -(int32_t)sizeof(uint64_t),
				   .kind = PROBE_RETURN_ADDRESS };

	*breakpoints = (struct kernel_breakpoints){ probes, programs };
	bpf_map_update_elem(programs->probes, &(uint64_t){ ANY_RETURN_ADDRESS }, &at_return,
			    BPF_ANY);
	breakpoint_sets_init(&probes->sets, context->scope, context->engine->settings,
			     context->only_threads,
			     (struct breakpoint_output){ breakpoints, .reads_memory = true,
							 add_thread, will_watch, unwatched });
	if (context->scope->target_cgroup >= 0 && !context->only_threads && pids->count == 1 &&
	    threads_count(pids) > context->scope->cpus.count)
		probes->sets.cpu_wide_pid = pids->items[0];
}

#include "pt-record/perf/sideband_events.h"

#include "pt-record/perf/event.h"

static size_t mapping_ring_size(const struct event_scope *scope)
{
	if (!scope->memory_is_ample)
		return scope_ring_size(scope, 32 * KIB);
	return scope->is_cpu_wide ? 2 * MIB : 256 * KIB;
}

static size_t switch_ring_size(const struct event_scope *scope)
{
	return scope->memory_is_ample ? 2 * MIB : scope_ring_size(scope, 128 * KIB);
}

static struct perf_event_attr dummy_attributes(const struct event_scope *scope, uint32_t watermark)
{
	struct perf_event_attr attributes =
		event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);

	attributes.inherit = 1;
	attributes.enable_on_exec = scope->starts_at_exec;
	attributes.watermark = 1;
	attributes.wakeup_watermark = watermark;
	return attributes;
}

static struct perf_event_attr mapping_attributes(const struct event_scope *scope)
{
	struct perf_event_attr attributes = dummy_attributes(scope, 1);

	attributes.mmap = attributes.mmap2 = 1;
	attributes.comm = attributes.comm_exec = 1;
	attributes.task = 1;
	return attributes;
}

static struct perf_event_attr switch_attributes(const struct event_scope *scope)
{
	struct perf_event_attr attributes =
		dummy_attributes(scope, min_u64(switch_ring_size(scope) / 4, 128 * KIB));

	attributes.context_switch = 1;
	return attributes;
}

int sideband_events_init(struct error *err, struct sideband_events *sideband,
			 const struct event_scope *scope)
{
	sideband->scope = scope;
	if (ARRAY_EXTEND(err, &sideband->mapping_rings, scope->cpus.count) < 0 ||
	    ARRAY_EXTEND(err, &sideband->switch_rings, scope->cpus.count) < 0)
		return -1;
	for (size_t i = 0; i < scope->cpus.count; i++) {
		struct ring *mappings = &sideband->mapping_rings.items[i];
		struct ring *switches = &sideband->switch_rings.items[i];

		*mappings = (struct ring){ mapping_ring_size(scope), .scope = scope,
					   .loss = LOSS_SIDEBAND };
		*switches = (struct ring){ switch_ring_size(scope), .scope = scope,
					   .loss = LOSS_SIDEBAND };
		if (ARRAY_PUSH(err, &sideband->merger.rings, mappings) < 0 ||
		    ARRAY_PUSH(err, &sideband->merger.rings, switches) < 0)
			return -1;
	}
	return 0;
}

/* Returns 1 if the event was added, 0 if it was refused (with errno set), or -1. */
static int add(struct error *err, struct ring *ring, struct perf_event_attr *attributes,
	       uint32_t tid, uint32_t cpu)
{
	int fd = scope_open_event(ring->scope, attributes, tid, cpu, -1);

	if (fd < 0)
		return 0;
	if (ring_add_event(err, ring, fd) < 0)
		return -1;
	return attributes->enable_on_exec || tid == TRACED_THREADS ||
			       event_control(err, fd, PERF_EVENT_IOC_ENABLE) == 0
		       ? 1
		       : -1;
}

int sideband_events_add_thread(struct error *err, struct sideband_events *sideband, uint32_t tid)
{
	struct perf_event_attr mappings = mapping_attributes(sideband->scope);
	struct perf_event_attr switches = switch_attributes(sideband->scope);

	for (size_t i = 0; i < sideband->scope->cpus.count; i++) {
		uint32_t cpu = sideband->scope->cpus.items[i];
		int added = add(err, &sideband->mapping_rings.items[i], &mappings, tid, cpu);

		if (added > 0)
			added = add(err, &sideband->switch_rings.items[i], &switches, tid, cpu);
		if (added <= 0)
			return added < 0 || errno == ESRCH ? added
							   : event_refused(err, &mappings, tid);
	}
	return 0;
}

/* A process may map its code anywhere, and only later come to a traced CPU or cgroup. */
int sideband_events_add_cpus(struct error *err, struct sideband_events *sideband, bool only_tasks)
{
	const struct event_scope *scope = sideband->scope;
	struct perf_event_attr mappings = mapping_attributes(scope),
			       switches = switch_attributes(scope);

	for (size_t i = 0; i < scope->cpus.count; i++) {
		uint32_t cpu = scope->cpus.items[i];
		int added = add(err, &sideband->mapping_rings.items[i], &mappings,
				scope->records_everyone || only_tasks ? ANY_THREAD : TARGET_THREADS,
				cpu);

		if (added > 0 && !only_tasks && scope_traces_cpu(scope, cpu))
			added = add(err, &sideband->switch_rings.items[i], &switches,
				    TRACED_THREADS, cpu);
		if (added <= 0)
			return added ?: event_refused(err, &mappings, 0);
	}
	return 0;
}

int sideband_events_enable_switches(struct error *err, const struct sideband_events *sideband)
{
	ARRAY_EACH(ring, &sideband->switch_rings) {
		if (ring_control(err, ring, PERF_EVENT_IOC_ENABLE) < 0)
			return -1;
	}
	return 0;
}

int sideband_events_watch_kernel(struct error *err, struct sideband_events *sideband)
{
	struct perf_event_attr attributes = dummy_attributes(sideband->scope, 1);
	int added = 1;

	attributes.inherit = attributes.enable_on_exec = 0;
	attributes.text_poke = attributes.ksymbol = 1;
	for (size_t i = 0; added > 0 && i < sideband->scope->cpus.count; i++)
		added = add(err, &sideband->switch_rings.items[i], &attributes, ANY_THREAD,
			    sideband->scope->cpus.items[i]);
	return added;
}

uint64_t sideband_events_lost_records(const struct sideband_events *sideband)
{
	uint64_t count = 0;

	ARRAY_EACH(ring, &sideband->merger.rings)
		count += ring_lost_records(*ring);
	return count;
}

void sideband_events_free(struct sideband_events *sideband)
{
	ARRAY_EACH(ring, &sideband->mapping_rings)
		ring_close(ring);
	ARRAY_EACH(ring, &sideband->switch_rings)
		ring_close(ring);
	array_free(&sideband->mapping_rings);
	array_free(&sideband->switch_rings);
	merger_free(&sideband->merger);
}

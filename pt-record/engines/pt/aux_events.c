#include "pt-record/engines/pt/aux_events.h"

#include <sys/ioctl.h>
#include <x86intrin.h>

#include "common/util/units.h"
#include "pt-record/engines/pt/device.h"
#include "pt-record/engines/pt/ring_size.h"

struct perf_event_attr aux_events_attributes(const struct aux_events *aux)
{
	const struct settings *settings = aux->context->settings;
	struct perf_event_attr attributes =
		event_attributes(aux->type, aux->context->info->pt_config);

	attributes.inherit = aux->context->info->per_cpu;
	attributes.enable_on_exec = aux->scope->starts_at_exec;
	attributes.exclude_kernel = !settings->traces_kernel;
	attributes.exclude_user = !settings->traces_user;
	if (!aux->context->rings_overwrite)
		attributes.aux_watermark = (uint32_t)(aux->ring_size / 4);
	return attributes;
}

/* The kernel writes a record of 64 bytes at each switch, in snapshot mode too. */
static size_t record_ring_size(const struct aux_events *aux)
{
	if (!aux->scope->memory_is_ample)
		return scope_ring_size(aux->scope, 32 * KIB);
	return aux->context->info->per_cpu ? 512 * KIB : 128 * KIB;
}

static struct aux_ring *find_or_add_ring(struct error *err, struct aux_events *aux,
					 struct thread_id thread, uint32_t cpu)
{
	uint32_t key = cpu == ANY_CPU ? thread.tid : cpu;
	struct aux_ring *added = (struct aux_ring *)map_get(&aux->ring_by_key, key);

	if (added)
		return added;
	added = malloc(sizeof(*added));
	if (!added || ARRAY_PUSH(err, &aux->rings, added) < 0) {
		free(added);
		error_memory(err);
		return NULL;
	}
	*added = (struct aux_ring){
		.ring = { record_ring_size(aux), aux->ring_size, aux->context->rings_overwrite,
			  .scope = aux->scope },
		.number = (uint32_t)aux->rings.count - 1,
		.cpu = cpu,
		.thread = cpu == ANY_CPU ? thread : (struct thread_id){ UNKNOWN_ID, UNKNOWN_ID },
	};
	if (map_put(err, &aux->ring_by_key, key, (uintptr_t)added) < 0 ||
	    ARRAY_PUSH(err, &aux->sideband->rings, &added->ring) < 0)
		return NULL;
	return added;
}

static int add_event(struct error *err, struct aux_events *aux, struct thread_id thread,
		     uint32_t cpu, int leader)
{
	struct perf_event_attr attributes = aux_events_attributes(aux);
	AUTO(close_fd) int fd = scope_open_event(aux->scope, &attributes, thread.tid, cpu, leader);

	if (fd < 0)
		return 0;
	if (aux->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, aux->filter) < 0)
		return error_errno(err, "the kernel refused the address filter");

	struct aux_ring *ring = find_or_add_ring(err, aux, thread, cpu);

	if (!ring || ARRAY_PUSH(err, &ring->tids, thread.tid) < 0)
		return -1;
	if (ring_add_event(err, &ring->ring, take_fd(&fd)) == 0)
		return 1;
	if (errno != ENOMEM || pt_device_capability(SCATTERED_RINGS))
		return -1;
	error_set(
		err,
		"this CPU needs each ring in contiguous memory, and the kernel has no such block of %s; use --snapshot-size %s",
		format_size(aux->ring_size).text,
		aux->ring_size > LARGEST_CONTIGUOUS_RING ? "4M" : "with a smaller size");
	return error_blame_memory(err);
}

int aux_events_add_thread(struct error *err, struct aux_events *aux, struct thread_id thread,
			  bool late, int leader)
{
	if (!aux->context->info->per_cpu)
		return add_event(err, aux, thread, ANY_CPU, leader);
	ARRAY_EACH(cpu, &aux->scope->cpus) {
		int added = scope_traces_cpu(aux->scope, *cpu)
				    ? add_event(err, aux, thread, *cpu, leader)
				    : 1;
		bool is_inherited = added == 0 && late && errno == EBUSY;

		if (added <= 0 && !is_inherited)
			return added;
	}
	return 1;
}

int aux_events_control(struct error *err, const struct aux_events *aux, unsigned long request)
{
	ARRAY_EACH(ring, &aux->rings) {
		if (ring_control(err, &(*ring)->ring, request) < 0)
			return -1;
	}
	return 0;
}

struct aux_ring *aux_events_ring(const struct aux_events *aux, uint32_t cpu, uint32_t tid)
{
	return (struct aux_ring *)map_get(&aux->ring_by_key,
					  aux->context->info->per_cpu ? cpu : tid);
}

int aux_ring_event_of(const struct aux_ring *ring, uint32_t tid)
{
	for (size_t i = 0; i < ring->ring.events.count; i++) {
		if (ring->tids.items[i] == tid)
			return ring->ring.events.items[i];
	}
	return -1;
}

struct capture_trace aux_events_describe(const struct aux_events *aux, const struct aux_ring *ring)
{
	return (struct capture_trace){ .stream = ring->number,
				       .cpu = ring->cpu,
				       .pid = ring->thread.pid,
				       .tid = ring->thread.tid,
				       .reference_tsc = __rdtsc(),
				       .last_time = scope_now(aux->scope) ?: UINT64_MAX };
}

void aux_events_free(struct aux_events *aux)
{
	ARRAY_EACH(ring, &aux->rings) {
		ring_close(&(*ring)->ring);
		array_free(&(*ring)->tids);
		array_free(&(*ring)->holes);
		free(*ring);
	}
	array_free(&aux->rings);
	map_free(&aux->ring_by_key);
}

#include "pt-record/engines/pt/aux_events.h"

#include <sys/ioctl.h>
#include <x86intrin.h>

#include "pt-record/perf/event.h"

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
		return 32 * KIB;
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

	if (!ring)
		return -1;
	if (ring_add_event(err, &ring->ring, take_fd(&fd)) == 0)
		return 1;
	aux->rings_too_large = ring->ring.too_large;
	return -1;
}

int aux_events_add_thread(struct error *err, struct aux_events *aux, struct thread_id thread,
			  bool late, int leader)
{
	if (!aux->context->info->per_cpu)
		return add_event(err, aux, thread, ANY_CPU, leader);
	ARRAY_EACH(cpu, &aux->scope->cpus) {
		int added = add_event(err, aux, thread, *cpu, leader);
		bool is_inherited = added == 0 && late && errno == EBUSY;

		if (added <= 0 && !is_inherited)
			return added;
	}
	return 1;
}

void aux_events_control(const struct aux_events *aux, unsigned long request)
{
	ARRAY_EACH(ring, &aux->rings)
		ring_control(&(*ring)->ring, request);
}

struct capture_trace aux_events_describe(const struct aux_events *aux, size_t index)
{
	const struct aux_ring *ring = aux->rings.items[index];

	return (struct capture_trace){ .stream = (uint32_t)index,
				       .cpu = ring->cpu,
				       .pid = ring->thread.pid,
				       .tid = ring->thread.tid,
				       .reference_tsc = __rdtsc(),
				       .last_time = scope_now(aux->scope) ?: UINT64_MAX };
}

static bool is_all_zero(struct span bytes)
{
	return !bytes.size ||
	       (!bytes.data[0] && memcmp(bytes.data, bytes.data + 1, bytes.size - 1) == 0);
}

/* The head is an offset, with no count of laps. A ring starts as zeros, so its end shows whether it
 * has been round. */
int aux_events_copy_rings(struct error *err, const struct aux_events *aux,
			  struct snapshot *snapshot)
{
	for (size_t i = 0; i < aux->rings.count; i++) {
		const struct ring *ring = &aux->rings.items[i]->ring;
		size_t head = ring_aux_head(ring) & (ring->aux_size - 1);
		size_t end_size = min_u64(ring->aux_size - head, PAGE_BYTES);
		struct ring_view view = {
			.trace = aux_events_describe(aux, i),
			.newer = { ring->aux, head },
			.wrapped = !is_all_zero(
				(struct span){ ring->aux + ring->aux_size - end_size, end_size }),
		};

		if (view.wrapped)
			view.older = (struct span){ ring->aux + head, ring->aux_size - head };
		if (view.trace.last_time != UINT64_MAX)
			view.trace.last_time = snapshot->time;
		if (snapshot_add_ring(err, snapshot, &view) < 0)
			return -1;
	}
	return 0;
}

void aux_events_free(struct aux_events *aux)
{
	ARRAY_EACH(ring, &aux->rings) {
		ring_close(&(*ring)->ring);
		array_free(&(*ring)->holes);
		free(*ring);
	}
	array_free(&aux->rings);
	map_free(&aux->ring_by_key);
}

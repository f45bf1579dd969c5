#include "pt-record/sideband/history.h"

#define LOG_LIMIT (4 * MIB)
#define SMALLEST_FOLDED_LOG (256 * KIB)
#define SWITCH_MEMORY (16 * MIB)
#define FEWEST_SWITCHES 4096

struct stored_switch {
	uint64_t time, sequence;
	uint32_t pid, tid, type, misc;
};

/* A queue for each CPU, so that a busy one cannot push out what an idle one's ring still needs. It
 * is not quite in order of time, since BPF reports a wait's start only when the wait is kept. */
struct switch_queue {
	struct stored_switch *ring;
	size_t capacity, oldest, count;
	bool wrapped; /* some have been dropped */
	uint64_t dropped_until;
};

void history_init(struct history *history, size_t cpu_count)
{
	size_t limit = FEWEST_SWITCHES;

	while (2 * limit * sizeof(struct stored_switch) * cpu_count <= SWITCH_MEMORY)
		limit *= 2;
	*history = (struct history){ .log_limit = LOG_LIMIT, .switch_limit = limit };
}

static struct stored_switch *switch_at(const struct switch_queue *queue, size_t index)
{
	return &queue->ring[(queue->oldest + index) % queue->capacity];
}

static void drop_oldest(struct switch_queue *queue)
{
	queue->dropped_until = max_u64(queue->dropped_until, switch_at(queue, 0)->time);
	queue->oldest = (queue->oldest + 1) % queue->capacity;
	queue->count--;
	queue->wrapped = true;
}

static int grow(struct error *err, struct switch_queue *queue, size_t capacity)
{
	struct stored_switch *ring = malloc(capacity * sizeof(*ring));

	if (!ring)
		return error_memory(err);
	for (size_t i = 0; i < queue->count; i++)
		ring[i] = *switch_at(queue, i);
	free(queue->ring);
	*queue = (struct switch_queue){ ring,	      capacity,	      0,
					queue->count, queue->wrapped, queue->dropped_until };
	return 0;
}

static int add_switch(struct error *err, struct history *history,
		      const struct sideband_record *record, uint64_t sequence)
{
	struct stored_switch stored = { record->time, sequence,	    record->pid,
					record->tid,  record->type, record->misc };
	size_t index = (uint32_t)(record->cpu + 1);

	if (ARRAY_EXTEND(err, &history->switches, index + 1) < 0)
		return -1;

	struct switch_queue *queue = &history->switches.items[index];

	if (queue->count && queue->count == history->switch_limit)
		drop_oldest(queue);
	if (queue->count == queue->capacity &&
	    grow(err, queue, min_u64(max_u64(2 * queue->capacity, 64), history->switch_limit)) < 0)
		return -1;
	*switch_at(queue, queue->count++) = stored;
	return 0;
}

static int copy_records(struct error *err, const struct record_list *from, uint64_t known,
			struct record_list *to)
{
	ARRAY_EACH(listed, &from->records) {
		if (listed->sequence <= known)
			continue;

		struct sideband_record record = record_list_get(from, listed);

		if (record_list_add(err, to, &record, listed->sequence) < 0)
			return -1;
	}
	return 0;
}

static uint64_t changed_address(const struct sideband_record *record)
{
	/* A symbol and the code under it are separate changes. */
	return record->type == PERF_RECORD_KSYMBOL ? ~record->ksymbol.address
						   : record->poke.address;
}

static int keep_last_kernel_changes(struct error *err, struct history *history)
{
	AUTO(record_list_free) struct record_list all = history->kernel_changes;
	AUTO(map_free) struct map last = { 0 };

	history->kernel_changes = (struct record_list){ 0 };
	for (int keeping = 0; keeping <= 1; keeping++) {
		ARRAY_EACH(listed, &all.records) {
			struct sideband_record record = record_list_get(&all, listed);
			uint64_t address = changed_address(&record);

			if (!keeping && map_put(err, &last, address, listed->sequence) < 0)
				return -1;
			if (keeping && map_get(&last, address) == listed->sequence &&
			    record_list_add(err, &history->kernel_changes, &record,
					    listed->sequence) < 0)
				return -1;
		}
	}
	return 0;
}

static int fold_oldest(struct error *err, struct history *history, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct listed_record *listed = &history->log.records.items[i];
		struct sideband_record record = record_list_get(&history->log, listed);
		bool changes_kernel =
			record.type == PERF_RECORD_TEXT_POKE || record.type == PERF_RECORD_KSYMBOL;

		if ((changes_kernel
			     ? record_list_add(err, &history->kernel_changes, &record,
					       listed->sequence)
			     : processes_apply(err, &history->base, &record, listed->sequence)) < 0)
			return -1;
	}
	record_list_drop_front(&history->log, count);
	return keep_last_kernel_changes(err, history);
}

int history_add(struct error *err, struct history *history, const struct sideband_record *record,
		uint64_t sequence)
{
	if (record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_ITRACE_START)
		return add_switch(err, history, record, sequence);
	if (record_list_add(err, &history->log, record, sequence) < 0)
		return -1;
	return history->log.bytes.size > history->log_limit
		       ? fold_oldest(err, history, (history->log.records.count + 1) / 2)
		       : 0;
}

int history_forget(struct error *err, struct history *history, uint64_t time)
{
	const struct record_list *log = &history->log;
	size_t count = 0;

	/* The last switch before that time says who was running then. */
	ARRAY_EACH(queue, &history->switches) {
		while (queue->count > 1 && switch_at(queue, 0)->time < time &&
		       switch_at(queue, 1)->time < time)
			drop_oldest(queue);
	}
	if (log->bytes.size < SMALLEST_FOLDED_LOG)
		return 0;
	while (count < log->records.count && log->records.items[count].time < time)
		count++;
	return count ? fold_oldest(err, history, count) : 0;
}

static uint64_t horizon_of(const struct switch_queue *queue)
{
	return queue->wrapped ? max_u64(switch_at(queue, 0)->time, queue->dropped_until) : 0;
}

uint64_t history_horizon(const struct history *history, uint32_t cpu)
{
	if (cpu == UNKNOWN_ID || cpu + 1 >= history->switches.count)
		return 0;

	return horizon_of(&history->switches.items[cpu + 1]);
}

uint64_t history_common_horizon(const struct history *history)
{
	uint64_t horizon = 0;

	ARRAY_EACH(queue, &history->switches)
		horizon = max_u64(horizon, horizon_of(queue));
	return horizon;
}

uint64_t history_last_switch(const struct history *history, uint32_t cpu)
{
	if (cpu == UNKNOWN_ID || cpu + 1 >= history->switches.count)
		return 0;

	const struct switch_queue *queue = &history->switches.items[cpu + 1];

	return queue->count ? switch_at(queue, queue->count - 1)->time : 0;
}

static int collect_switches(struct error *err, const struct switch_queue *queue, uint32_t cpu,
			    uint64_t since, uint64_t known, struct record_list *records)
{
	for (size_t i = 0; i < queue->count; i++) {
		const struct stored_switch *stored = switch_at(queue, i);
		/* Keep the last switch before the trace: it says who was running as the trace
		 * began. */
		bool superseded = stored->time < since && i + 1 < queue->count &&
				  switch_at(queue, i + 1)->time < since;

		if (superseded || stored->sequence <= known)
			continue;

		struct sideband_record record = { .type = stored->type,
						  .misc = (uint16_t)stored->misc,
						  .pid = stored->pid,
						  .tid = stored->tid,
						  .cpu = cpu,
						  .time = stored->time };

		if (record_list_add(err, records, &record, stored->sequence) < 0)
			return -1;
	}
	return 0;
}

int history_collect(struct error *err, const struct history *history, uint64_t since,
		    uint64_t known, struct record_list *records)
{
	AUTO(record_list_free) struct record_list base = { 0 };

	if (processes_describe(err, &history->base, since, &base) < 0 ||
	    copy_records(err, &base, known, records) < 0 ||
	    copy_records(err, &history->kernel_changes, known, records) < 0 ||
	    copy_records(err, &history->log, known, records) < 0)
		return -1;
	for (size_t i = 0; i < history->switches.count; i++) {
		if (collect_switches(err, &history->switches.items[i], (uint32_t)i - 1, since,
				     known, records) < 0)
			return -1;
	}
	return 0;
}

void history_free(struct history *history)
{
	processes_free(&history->base);
	record_list_free(&history->kernel_changes);
	record_list_free(&history->log);
	ARRAY_EACH(queue, &history->switches)
		free(queue->ring);
	array_free(&history->switches);
}

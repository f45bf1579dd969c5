#include "common/perf_data/wakeups.h"

#include "common/sched/wakeups.h"
#include "common/util/sort.h"

#define TRACING_MAGIC "\027\010\104tracing"

/* What the file says of threads, up to the event that is being read. */
struct search {
	const struct perf_index *index;
	struct map sampled; /* pids by tid, of the threads that have samples or switch records */
	ARRAY(struct sched_task) named;
	struct map named_numbers; /* from 1, by tid */
	size_t next_sideband;
	ARRAY(struct capture_wakeup) found;
};

static void search_free(struct search *search)
{
	map_free(&search->sampled);
	array_free(&search->named);
	map_free(&search->named_numbers);
	array_free(&search->found);
}

static void read_formats(struct perf_index *index, struct cursor *data, bool are_wanted)
{
	for (uint32_t left = cursor_u32(data); left && !data->overrun; left--) {
		struct span text = cursor_span(data, cursor_u64(data));

		if (are_wanted)
			sched_formats_add(&index->sched_formats, text);
	}
}

void perf_read_tracing_data(struct perf_index *index, struct cursor data)
{
	if (!cursor_skip_prefix(&data, TRACING_MAGIC))
		return;
	cursor_string(&data); /* the version */
	cursor_take(&data,
		    2 + sizeof(uint32_t)); /* the byte order, the sizes of a long and a page */
	for (int header = 0; header < 2; header++) {
		cursor_string(&data);
		cursor_take(&data, cursor_u64(&data));
	}
	read_formats(index, &data, false); /* ftrace's own */
	for (uint32_t systems = cursor_u32(&data); systems && !data.overrun; systems--)
		read_formats(index, &data, strcmp(cursor_string(&data), "sched") == 0);
}

/* Only these threads' wake-ups are kept. A wake-up of any other thread would only add an empty
 * thread to the output. */
static int list_sampled_threads(struct error *err, struct search *search)
{
	const struct perf_index *index = search->index;

	ARRAY_EACH(entry, &index->samples) {
		if (map_get(&search->sampled, entry->tid))
			continue;
		struct sample sample = perf_sample_at(index, entry);

		if (sample.pid && map_put(err, &search->sampled, sample.tid, sample.pid) < 0)
			return -1;
	}
	ARRAY_EACH(entry, &index->sideband) {
		struct sideband_record record = perf_sideband_at(entry);
		bool is_switch =
			sideband_is_switch(&record) || record.type == PERF_RECORD_ITRACE_START;

		if (is_switch && record.pid &&
		    map_put(err, &search->sampled, record.tid, record.pid) < 0)
			return -1;
	}
	return 0;
}

static struct sched_task find_named(const struct search *search, uint32_t tid)
{
	uint64_t number = map_get(&search->named_numbers, tid);

	return number ? search->named.items[number - 1]
		      : (struct sched_task){ UNKNOWN_ID, tid, "" };
}

static int name_task(struct error *err, struct search *search, struct sched_task task)
{
	uint64_t number = map_get(&search->named_numbers, task.tid) ?: search->named.count + 1;

	if (ARRAY_EXTEND(err, &search->named, number) < 0)
		return -1;
	search->named.items[number - 1] = task;
	return map_put(err, &search->named_numbers, task.tid, number);
}

static int read_names_until(struct error *err, struct search *search, uint64_t time)
{
	const struct perf_index *index = search->index;

	while (search->next_sideband < index->sideband.count &&
	       index->sideband.items[search->next_sideband].time <= time) {
		struct sideband_record record =
			perf_sideband_at(&index->sideband.items[search->next_sideband++]);
		struct sched_task task = { 0 };

		if (record.type == PERF_RECORD_FORK)
			task = find_named(search, record.parent.tid);
		else if (record.type == PERF_RECORD_COMM)
			memcpy(task.name, record.comm, strnlen(record.comm, sizeof(task.name)));
		else
			continue;
		task.pid = record.pid;
		task.tid = record.tid;
		if (name_task(err, search, task) < 0)
			return -1;
	}
	return 0;
}

static uint32_t sampled_pid(void *context, uint32_t tid)
{
	const struct search *search = context;

	return (uint32_t)map_get(&search->sampled, tid) ?: UNKNOWN_ID;
}

static void identify(void *context, struct sched_task *task)
{
	struct sched_task known = find_named(context, task->tid);

	sched_task_complete(task, &known);
}

static int keep(struct error *err, void *context, const struct capture_wakeup *wakeup)
{
	struct search *search = context;

	return ARRAY_PUSH(err, &search->found, *wakeup);
}

int perf_wakeups_find(struct error *err, struct perf_index *index, struct span kallsyms,
		      struct buffer *wakeups)
{
	AUTO(search_free) struct search search = { .index = index };
	AUTO(wakeup_tracker_free)
	struct wakeup_tracker tracker = { .listener = { &search, sampled_pid, identify, keep } };

	if (!index->tracepoints.count)
		return 0;
	if (list_sampled_threads(err, &search) < 0 ||
	    wake_causes_load(err, &tracker.causes, kallsyms) < 0)
		return -1;
	ARRAY_EACH(entry, &index->tracepoints) {
		struct sched_event event;
		struct sample sample = perf_sample_at(index, entry);

		if (sched_event_read(&index->sched_formats, &sample, &event) &&
		    (read_names_until(err, &search, event.time) < 0 ||
		     wakeup_tracker_add(err, &tracker, &event) < 0))
			return -1;
	}
	if (ARRAY_SORT_BY_START(err, &search.found) < 0)
		return -1;
	buffer_append(wakeups, search.found.items,
		      search.found.count * sizeof(*search.found.items));
	return buffer_check(err, wakeups);
}

#include "common/perf_data/samples.h"

#include "common/util/sort.h"

static bool is_software_event(const struct perf_event_attr *attr, uint64_t config)
{
	return attr->type == PERF_TYPE_SOFTWARE && attr->config == config;
}

static bool is_clock(const struct perf_event_attr *attr)
{
	return is_software_event(attr, PERF_COUNT_SW_CPU_CLOCK) ||
	       is_software_event(attr, PERF_COUNT_SW_TASK_CLOCK);
}

/* On a hybrid CPU, the upper half of `config` names the kind of core. */
static bool is_cycles(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_HARDWARE &&
	       ((uint32_t)attr->config == PERF_COUNT_HW_CPU_CYCLES ||
		(uint32_t)attr->config == PERF_COUNT_HW_REF_CPU_CYCLES);
}

/* 0 for an event that says nothing of time, such as cache misses. */
static enum sample_cause cause_of(const struct perf_event_attr *attr)
{
	if (is_clock(attr) || is_cycles(attr))
		return SAMPLE_TIMER;
	if (is_software_event(attr, PERF_COUNT_SW_CONTEXT_SWITCHES))
		return SAMPLE_SWITCH;
	return attr->type == PERF_TYPE_BREAKPOINT ? SAMPLE_HIT : 0;
}

static bool has_stacks(const struct perf_event_attr *attr)
{
	return attr->sample_type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER);
}

/* Of two timers, both would count the same time, so the first that has samples is taken. */
static bool is_wanted(const struct perf_index *index, const struct perf_event_attr *attr,
		      const struct perf_event_attr *timer)
{
	const uint64_t needed = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;

	if (!cause_of(attr) || (attr->sample_type & needed) != needed ||
	    (index->has_pt_info && !has_stacks(attr)))
		return false;
	return cause_of(attr) != SAMPLE_TIMER || !timer ||
	       (attr->type == timer->type && (uint32_t)attr->config == (uint32_t)timer->config);
}

/* A period in cycles is no time, so take the median interval between a thread's samples. */
static int measure_period(struct error *err, const struct perf_index *index, uint64_t *ret)
{
	AUTO(map_free) struct map last_of_thread = { 0 };
	AUTO(array_free) ARRAY(uint64_t) intervals = { 0 };

	ARRAY_EACH(entry, &index->samples) {
		uint64_t last = map_get(&last_of_thread, entry->tid);

		if (cause_of(&index->attrs.items[entry->attr]) != SAMPLE_TIMER || !entry->time)
			continue;
		if ((last && ARRAY_PUSH(err, &intervals, entry->time - last) < 0) ||
		    map_put(err, &last_of_thread, entry->tid, entry->time) < 0)
			return -1;
	}
	if (ARRAY_SORT_BY_START(err, &intervals) < 0)
		return -1;
	*ret = intervals.count ? intervals.items[intervals.count / 2] : 0;
	return 0;
}

/* 0 if the event does not tell. */
static uint64_t stated_period(const struct perf_event_attr *attr)
{
	if (attr->freq)
		return attr->sample_freq ? NS_PER_SECOND / attr->sample_freq : 0;
	return is_clock(attr) ? attr->sample_period : 0;
}

int perf_samples_select(struct error *err, struct perf_index *index)
{
	const struct perf_event_attr *timer = NULL;
	uint64_t *period = &index->info.sample_period;
	size_t kept = 0;

	ARRAY_EACH(entry, &index->samples) {
		const struct perf_event_attr *attr = &index->attrs.items[entry->attr];

		if (attr->type == PERF_TYPE_TRACEPOINT &&
		    ARRAY_PUSH(err, &index->tracepoints, *entry) < 0)
			return -1;
		if (!is_wanted(index, attr, timer))
			continue;
		if (!timer && cause_of(attr) == SAMPLE_TIMER)
			timer = attr;
		index->samples.items[kept++] = *entry;
	}
	index->samples.count = kept;
	if (ARRAY_SORT_BY_START(err, &index->samples) < 0)
		return -1;
	*period = timer ? stated_period(timer) : 0;
	if (!*period && measure_period(err, index, period) < 0)
		return -1;
	*period = max_u64(*period, kept > 0);
	return 0;
}

struct capture_samples perf_samples_next(const struct perf_index *index, size_t *next)
{
	const struct perf_sample_entry *first = &index->samples.items[*next];
	const struct perf_event_attr *attr = &index->attrs.items[first->attr];
	uint64_t size = 0;

	for (const struct perf_sample_entry *entry = first;
	     *next < index->samples.count && entry->attr == first->attr &&
	     entry->position == first->position + size && size < MIB;
	     entry++, ++*next)
		size += entry->size;
	return (struct capture_samples){
		.cause = cause_of(attr),
		.period = cause_of(attr) == SAMPLE_TIMER
				  ? stated_period(attr) ?: index->info.sample_period
				  : 0,
		.layout = sample_layout_of(attr),
		.records = perf_index_bytes(index, first->position, size),
	};
}

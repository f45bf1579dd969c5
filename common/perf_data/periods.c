#include "common/perf_data/periods.h"

#include "common/util/sort.h"

/* No x86 CPU that perf runs on is slower or faster than these, in cycles a second. */
#define SLOWEST_CPU 4e8
#define FASTEST_CPU 7e9
#define FEWEST_INTERVALS 3

bool perf_event_has_periods(const struct perf_event_attr *attr)
{
	return !attr->freq || is_clock_event(attr) ||
	       attr->sample_type & (PERF_SAMPLE_PERIOD | PERF_SAMPLE_READ);
}

uint64_t perf_period_of(const struct perf_event_attr *attr, const struct sample *sample)
{
	if (attr->sample_type & PERF_SAMPLE_PERIOD)
		return sample->period;
	if (!attr->freq)
		return attr->sample_period;
	return is_clock_event(attr) && attr->sample_freq ? NS_PER_SECOND / attr->sample_freq : 1;
}

/* Maps a pair of keys to a number. */
struct pair_map {
	struct intern keys;
	ARRAY(uint64_t) values;
};

static void pair_map_free(struct pair_map *map)
{
	intern_free(&map->keys);
	array_free(&map->values);
}

/* Stores `*value`, and sets it to the value that it replaces, or 0. */
static int pair_map_swap(struct error *err, struct pair_map *map, uint64_t first, uint64_t second,
			 uint64_t *value)
{
	uint64_t key[] = { first, second }, stored = *value;
	uint32_t number;

	if (intern_add(err, &map->keys, key, sizeof(key), &number) < 0 ||
	    ARRAY_EXTEND(err, &map->values, number) < 0)
		return -1;
	*value = map->values.items[number - 1];
	map->values.items[number - 1] = stored;
	return 0;
}

int perf_periods_from_counters(struct error *err, struct perf_index *index)
{
	AUTO(pair_map_free) struct pair_map values = { 0 };
	size_t kept = 0;

	ARRAY_EACH(entry, &index->samples) {
		struct perf_recorded_event *event = &index->events.all.items[entry->event];
		uint64_t before = entry->period;

		if (entry->counter) {
			/* Threads that inherit a counter share its id, but not its value. */
			if (pair_map_swap(err, &values, entry->counter,
					  event->attr.inherit ? entry->tid : 0, &before) < 0)
				return -1;
			/* A value falls only where a new thread has an old one's tid. */
			entry->period -= before <= entry->period ? before : 0;
			if (!entry->period)
				continue;
		}
		event->sample_count++;
		event->taker = entry->taker;
		index->samples.items[kept++] = *entry;
	}
	index->samples.count = kept;
	return 0;
}

/* ---- The rate of cycles
 *
 * The file does not state it. But a thread that runs from one sample to the next has spent the
 * later one's period in that time. A wait that the file does not show makes the CPU seem slower, so
 * the rate is taken from the faster intervals. While the kernel is still raising the period, a
 * sample may have the next one in place of its own, so an interval gets the smaller of its two. */

struct interval {
	uint64_t rate, cycles;
};

struct measurement {
	const struct perf_index *index;
	size_t next_sideband;
	struct map left_cpu_at, time_off_cpu; /* by tid */
	/* By counter and tid: the last sample's time, less the time off the CPU. */
	struct pair_map last_samples;
	struct pair_map last_periods;
	ARRAY(struct interval) intervals;
};

static void measurement_free(struct measurement *measurement)
{
	map_free(&measurement->left_cpu_at);
	map_free(&measurement->time_off_cpu);
	pair_map_free(&measurement->last_samples);
	pair_map_free(&measurement->last_periods);
	array_free(&measurement->intervals);
}

static int take_switch(struct error *err, struct measurement *measurement,
		       const struct sideband_record *record)
{
	uint64_t left_at = map_get(&measurement->left_cpu_at, record->tid);

	if (record->misc & PERF_RECORD_MISC_SWITCH_OUT)
		return map_put(err, &measurement->left_cpu_at, record->tid, record->time);
	if (!left_at || left_at == record->time)
		return 0;
	map_remove(&measurement->left_cpu_at, record->tid);
	return map_put(err, &measurement->time_off_cpu, record->tid,
		       map_get(&measurement->time_off_cpu, record->tid) + (record->time - left_at)
			       ?: 1);
}

static int take_switches_until(struct error *err, struct measurement *measurement, uint64_t time)
{
	const struct perf_index *index = measurement->index;

	while (measurement->next_sideband < index->sideband.count &&
	       index->sideband.items[measurement->next_sideband].time <= time) {
		struct sideband_record record =
			perf_sideband_at(&index->sideband.items[measurement->next_sideband++]);

		if (sideband_is_switch(&record) && record.time &&
		    take_switch(err, measurement, &record) < 0)
			return -1;
	}
	return 0;
}

static int add_interval(struct error *err, struct measurement *measurement,
			const struct perf_sample_entry *entry)
{
	if (take_switches_until(err, measurement, entry->time) < 0)
		return -1;
	uint64_t now = entry->time - map_get(&measurement->time_off_cpu, entry->tid), before = now;
	uint64_t counter = (uint64_t)entry->event << 32 | entry->cpu, cycles = entry->period;

	if (pair_map_swap(err, &measurement->last_samples, counter, entry->tid, &before) < 0 ||
	    pair_map_swap(err, &measurement->last_periods, counter, entry->tid, &cycles) < 0)
		return -1;
	if (!before || before >= now)
		return 0;
	cycles = min_u64(cycles, entry->period);
	double rate = (double)cycles * NS_PER_SECOND / (double)(now - before);

	if (rate < SLOWEST_CPU || rate > FASTEST_CPU)
		return 0;
	return ARRAY_PUSH(err, &measurement->intervals,
			  (struct interval){ (uint64_t)rate, cycles });
}

int perf_periods_measure_cycles(struct error *err, const struct perf_index *index, uint64_t *ret)
{
	AUTO(measurement_free) struct measurement measurement = { .index = index };
	double all = 0, measured = 0, slower = 0;

	*ret = 0;
	ARRAY_EACH(entry, &index->samples) {
		if (index->events.all.items[entry->event].use != SAMPLE_TIMER)
			continue;
		all += (double)entry->period;
		if (add_interval(err, &measurement, entry) < 0)
			return -1;
	}
	ARRAY_EACH(interval, &measurement.intervals)
		measured += (double)interval->cycles;
	if (measurement.intervals.count < FEWEST_INTERVALS || measured < all / 10)
		return 0;
	if (ARRAY_SORT_BY_START(err, &measurement.intervals) < 0)
		return -1;
	ARRAY_EACH(interval, &measurement.intervals) {
		if (slower <= measured * 3 / 4)
			*ret = interval->rate;
		slower += (double)interval->cycles;
	}
	return 0;
}

void perf_periods_finish(struct perf_index *index)
{
	uint64_t rate = index->info.cycles_per_second, count = 0, last = 0;
	unsigned __int128 sum = 0;

	ARRAY_EACH(entry, &index->samples) {
		if (index->events.all.items[entry->event].use != SAMPLE_TIMER)
			continue;
		if (rate)
			entry->period =
				(uint64_t)(((unsigned __int128)entry->period * NS_PER_SECOND +
					    rate / 2) /
					   rate);
		entry->period = entry->period ?: 1;
		index->has_own_periods |= count++ && entry->period != last;
		last = entry->period;
		sum += entry->period;
	}
	index->info.sample_period = count ? (uint64_t)(sum / count) : 0;
}

/* What each sample of a perf.data weighs. As in `perf report`, that is its period: how many events
 * the counter saw since the sample before. Given a frequency, the kernel keeps changing the period,
 * so one sample of cycles may weigh a million times as much as another. */
#pragma once

#include "common/perf_data/index.h"

/* False after `perf record -F N --no-period`, unless the event is a clock. */
bool perf_event_has_periods(const struct perf_event_attr *attr);
/* For a sample that reads no counters. Returns 1 if the event has no periods. */
uint64_t perf_period_of(const struct perf_event_attr *attr, const struct sample *sample);

/* Turns the values of counters into periods, and counts each event's samples. */
int perf_periods_from_counters(struct error *err, struct perf_index *index);
/* Gives the rate of the cycles that are used as a timer, or 0 if their samples do not show it. */
int perf_periods_measure_cycles(struct error *err, const struct perf_index *index, uint64_t *ret);
/* Call this once only the used samples are left. Converts cycles into nanoseconds, all at one rate,
 * so that the shares stay the same as perf's. Sets `info.sample_period` and `has_own_periods`. */
void perf_periods_finish(struct perf_index *index);

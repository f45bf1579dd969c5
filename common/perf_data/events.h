/* The events that `perf record` was given with -e, and which of them a record belongs to. */
#pragma once

#include "common/framing/causes.h"
#include "common/perf/sample.h"
#include "common/util/hash.h"

struct perf_recorded_event {
	struct perf_event_attr attr;
	char name[128]; /* as perf shows it */
	uint64_t sample_count;
	bool takes_samples; /* if false, its group's leader reads its counter: perf's :S */
	uint32_t taker; /* the index of the event that takes its samples: that leader, or itself */
	enum sample_cause use; /* what its samples are passed on as; 0 if they are left out */
};

/* Zero it to start. */
struct perf_events {
	ARRAY(struct perf_recorded_event) all;
	struct map number_of_id; /* counted from 1. An event has an id for each CPU or thread */
};

void perf_events_deinit(struct perf_events *events);
/* `attr` is a perf_event_attr of any version. */
int perf_events_add(struct error *err, struct perf_events *events, struct span attr,
		    struct cursor ids);
/* From the EVENT_DESC feature, and from an EVENT_UPDATE record. */
void perf_events_read_names(struct perf_events *events, struct cursor *body);
void perf_events_read_update(struct perf_events *events, struct cursor *body);

/* NULL for an id that the file does not list. */
struct perf_recorded_event *perf_event_of_id(const struct perf_events *events, uint64_t id);
/* `body` follows the header of a kernel's record of that type. NULL if there are no events. */
struct perf_recorded_event *perf_event_of_record(const struct perf_events *events, uint32_t type,
						 struct cursor body);

static inline bool is_software_event(const struct perf_event_attr *attr, uint64_t config)
{
	return attr->type == PERF_TYPE_SOFTWARE && attr->config == config;
}

/* Whether the event's periods are nanoseconds. */
static inline bool is_clock_event(const struct perf_event_attr *attr)
{
	return is_software_event(attr, PERF_COUNT_SW_CPU_CLOCK) ||
	       is_software_event(attr, PERF_COUNT_SW_TASK_CLOCK);
}

/* On a hybrid CPU, the upper half of `config` names the kind of core. */
static inline bool is_cycles_event(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_HARDWARE &&
	       ((uint32_t)attr->config == PERF_COUNT_HW_CPU_CYCLES ||
		(uint32_t)attr->config == PERF_COUNT_HW_REF_CPU_CYCLES);
}

/* With `--call-graph lbr`, the CPU's last branch records hold the calls that have not returned. */
static inline bool has_lbr_stacks(const struct perf_event_attr *attr)
{
	return attr->sample_type & PERF_SAMPLE_BRANCH_STACK &&
	       attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK &&
	       !(attr->sample_type & PERF_SAMPLE_STACK_USER);
}

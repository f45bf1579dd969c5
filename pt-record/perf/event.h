/* Opening perf events, and saying why one could not be opened. */
#pragma once

#include "common/perf/sideband.h"

#define ANY_CPU UNKNOWN_ID
#define ANY_THREAD UNKNOWN_ID

/* What all our events share: disabled, user space only, and the sideband trailer. */
struct perf_event_attr event_attributes(uint32_t type, uint64_t config);

/* If a program repeats every millisecond, a timer of exactly a millisecond would always sample the
 * same place. This period is half a percent longer, so it drifts through the program's whole cycle
 * in 200 samples. A slower drift skews short profiles, since a thread's timer skips part of it at
 * each preemption. */
static inline uint64_t event_timer_period(uint64_t period)
{
	return period + period / 199;
}

/* What an event does to the trace of its group's leader (Linux 6.13). */
enum aux_action {
	AUX_NO_ACTION = 0,
	AUX_START_PAUSED = 1 << 0,
	AUX_PAUSE = 1 << 1,
};

void event_set_aux_action(struct perf_event_attr *attributes, enum aux_action action);
/* Returns the descriptor, or -1 with errno set. Clears in `attributes` what an old kernel lacks. */
int event_open(struct perf_event_attr *attributes, uint32_t tid, uint32_t cpu, int leader);
/* Like event_open, for the threads of a cgroup that run on one CPU. */
int event_open_in_cgroup(struct perf_event_attr *attributes, int cgroup, uint32_t cpu, int leader);
/* Turns the errno of event_open into a cause and a remedy. Returns -1. */
int event_refused(struct error *err, const struct perf_event_attr *attributes, uint32_t tid);
/* An ioctl that takes no argument. It is not an error if the event's thread has exited. */
int event_control(struct error *err, int fd, unsigned long request);
/* The records that the kernel has dropped for lack of room; 0 if it does not count them. */
uint64_t event_lost_records(int fd);

/* What all our samples begin with. */
struct sample_head {
	uint64_t address, time;
	uint32_t pid, tid, cpu;
};

/* `record` is at the header, and is left at the sample's own fields. */
struct sample_head event_read_sample(struct cursor *record);

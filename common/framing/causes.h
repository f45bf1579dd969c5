/* Why a sample was taken, and what a thread waited for. Both file formats store these values. */
#pragma once

#include <stdint.h>

enum sample_cause {
	SAMPLE_TIMER = 1, /* the thread had run for one period */
	SAMPLE_SWITCH, /* it left the CPU, or was found off it: this is the stack that waits */
	SAMPLE_HIT, /* it reached the trigger */
	/* Not the thread's own stack, but that of a parked goroutine on which the thread began a
	 * timed call. A sample with no period is of a goroutine that the thread released at that
	 * time. */
	SAMPLE_PARKED,
	SAMPLE_RELEASE, /* its goroutine made a parked one runnable, or woke a thread */
	/* A counter of something other than time, such as page faults, had counted one period. Such
	 * samples never share a recording with others, or with context switches */
	SAMPLE_COUNT,
};

enum wait_cause {
	/* What ended the wait of a blocked thread. */
	WAIT_THREAD = 1,
	WAIT_TIMER,
	WAIT_DISK,
	WAIT_NETWORK,
	WAIT_INTERRUPT, /* an interrupt whose source is not known */
	/* What kept a runnable thread off the CPU. */
	WAIT_PREEMPTED,
	WAIT_THROTTLED, /* its cgroup had used up its CPU quota */
	WAIT_SUMMED, /* not one wait: the sum of many short ones, of any cause */
	WAIT_STOPPED, /* no wake-up: the waiting thread was found stopped by a signal */
};

/* Added to WAIT_PREEMPTED in an event: the thread named did run, but others may have too. */
#define WAIT_APPROXIMATE 0x100
/* Added to the cause in a recording: a goroutine waited, and not a thread. */
#define WAIT_OF_GOROUTINE 0x200

static inline const char *sample_cause_name(uint64_t cause)
{
	static const char *const names[] = { "unknown", "timer",   "switch", "hit",
					     "parked",	"release", "count" };

	return names[cause <= SAMPLE_COUNT ? cause : 0];
}

static inline const char *wait_cause_name(uint64_t cause)
{
	static const char *const names[] = { "unknown", "thread",    "timer",	  "disk",
					     "network", "interrupt", "preempted", "throttled",
					     "summed",	"stopped" };

	return names[cause <= WAIT_STOPPED ? cause : 0];
}

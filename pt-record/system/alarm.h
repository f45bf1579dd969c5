/* A descriptor that becomes readable after a while. */
#pragma once

#include "common/util/error.h"

struct alarm {
	int fd; /* -1 until it is opened */
	uint64_t due; /* on the monotonic clock */
};

int alarm_open(struct error *err, struct alarm *alarm);
/* Does nothing if the alarm is already set for an earlier time, because setting it is costly in a
 * virtual machine. */
void alarm_ring_within(struct alarm *alarm, uint64_t delay);

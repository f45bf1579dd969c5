/* A descriptor that becomes readable after a while. */
#pragma once

#include "common/util/error.h"

struct alarm {
	int fd; /* -1 until it is opened */
	uint64_t due; /* on the monotonic clock */
};

int alarm_open(struct error *err, struct alarm *alarm);
/* An alarm that is set for sooner stays, because setting one is costly in a virtual machine. */
void alarm_ring_within(struct alarm *alarm, uint64_t delay);

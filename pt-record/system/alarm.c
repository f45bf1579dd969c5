#include "pt-record/system/alarm.h"

#include <sys/timerfd.h>

#include "pt-record/system/clock.h"

int alarm_open(struct error *err, struct alarm *alarm)
{
	*alarm =
		(struct alarm){ .fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK) };
	return alarm->fd < 0 ? error_errno(err, "cannot make a timer") : 0;
}

void alarm_ring_within(struct alarm *alarm, uint64_t delay)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC), due = now + min_u64(delay, NS_PER_SECOND);
	struct itimerspec once = { .it_value = { (time_t)(due / NS_PER_SECOND),
						 (long)(due % NS_PER_SECOND) } };

	if (alarm->due > now && alarm->due <= due)
		return;
	alarm->due = due;
	timerfd_settime(alarm->fd, TFD_TIMER_ABSTIME, &once, NULL);
}

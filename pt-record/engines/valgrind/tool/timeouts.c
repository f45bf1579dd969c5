/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/timeouts.h"

#include <asm/errno.h>

#include "pt-record/engines/valgrind/tool/clock_table.h"
#include "pt-record/engines/valgrind/tool/host.h"

/* Linux lets a timer expire this much later than was asked, and it mostly does. */
#define TIMER_SLACK (50 * TICKS_PER_US)
#define LONGEST_TIMEOUT_SECONDS (1 << 28)
/* An older reading of the clock is unlikely to be what a deadline was computed from. */
#define READING_LIFETIME (1000 * TICKS_PER_US)

/* In nanoseconds, or NEVER. */
static ULong timeout_of(const struct syscall *call)
{
	struct syscall_traits traits = call->traits;
	UWord argument = call->arguments[traits.timeout_argument];
	struct vki_timespec time;

	if (traits.timeout_form == TIMEOUT_MILLISECONDS)
		return (Int)argument < 0 ? NEVER : (UInt)argument * NS_PER_MS;
	if (traits.timeout_form == TIMEOUT_NONE || !program_read(argument, &time, sizeof(time)) ||
	    (ULong)time.tv_sec >= NEVER / NS_PER_SECOND / 2 || (ULong)time.tv_nsec >= NS_PER_SECOND)
		return NEVER;
	return time.tv_sec * NS_PER_SECOND +
	       time.tv_nsec * (traits.timeout_form == TIMEOUT_TIMEVAL ? NS_PER_US : 1);
}

static void set_deadline(struct syscall *call, ULong start, ULong ns)
{
	if (ns < LONGEST_TIMEOUT_SECONDS * NS_PER_SECOND)
		call->deadline = start + ns * MODEL_TICKS_PER_NS + TIMER_SLACK;
}

void timeout_set(struct syscall *call, ULong now)
{
	ULong ns = timeout_of(call);

	if (ns == 0)
		call->blocking = NEVER_BLOCKS;
	else
		set_deadline(call, now, ns);
}

/* An absolute deadline is on a real clock. It is converted by counting from the program's last
 * reading of that clock, which leaves out the real time that Valgrind has taken since. */
void timeout_set_absolute(struct syscall *call, Int clock, ULong now,
			  const struct clock_reading *reading)
{
	ULong value = timeout_of(call);
	struct clock_reading from = *reading;

	if (value == NEVER)
		return;
	if (from.clock != clock || !from.value || now - from.modelled_time > READING_LIFETIME)
		from = (struct clock_reading){ clock, host_clock(clock), now };
	if (value > from.value)
		set_deadline(call, from.modelled_time, value - from.value);
	if (value <= from.value || call->deadline <= now)
		call->blocking = NEVER_BLOCKS;
	else if (call->deadline != NEVER)
		call->absolute_deadline =
			(struct clock_reading){ clock, value, call->deadline - TIMER_SLACK };
}

void syscall_note_reading(const struct syscall *call, ULong now, struct clock_reading *reading)
{
	Bool is_timeval = call->number == __NR_gettimeofday;
	Int clock = is_timeval ? VKI_CLOCK_REALTIME : (Int)call->arguments[0];
	struct vki_timespec time;

	if ((is_timeval || call->number == __NR_clock_gettime) &&
	    (clock == VKI_CLOCK_REALTIME || clock == VKI_CLOCK_MONOTONIC) &&
	    program_read(call->arguments[!is_timeval], &time, sizeof(time)))
		*reading =
			(struct clock_reading){ clock,
						time.tv_sec * NS_PER_SECOND +
							time.tv_nsec * (is_timeval ? NS_PER_US : 1),
						now };
}

Bool syscall_has_timed_out(const struct syscall *call, Long result)
{
	enum family family = call->traits.family;

	if (call->deadline == NEVER || call->blocking == NEVER_BLOCKS)
		return False;
	if (family == FAMILY_FUTEX)
		return result == -ETIMEDOUT;
	return result ==
	       (family == FAMILY_SEMAPHORE || family == FAMILY_AWAIT_SIGNAL ? -VKI_EAGAIN : 0);
}

Long syscall_try_again(const struct syscall *call, Long result)
{
	struct syscall_traits traits = call->traits;
	struct vki_timespec no_time = { 0 };
	UWord arguments[6];

	if (traits.family == FAMILY_FUTEX || traits.family == FAMILY_SLEEP)
		return result;
	VG_(memcpy)(arguments, call->arguments, sizeof(arguments));
	arguments[traits.timeout_argument] =
		traits.timeout_form == TIMEOUT_MILLISECONDS ? 0 : (UWord)&no_time;
	if (traits.mask_argument)
		arguments[traits.mask_argument] = 0;
	for (UInt i = 0; traits.family == FAMILY_SELECT && i < SELECT_SETS; i++)
		if (arguments[1 + i])
			VG_(memcpy)
	((void *)arguments[1 + i], call->select_sets[i], syscall_select_size(call));
	return host_call(call->number, arguments);
}

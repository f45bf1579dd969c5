/* The pairing rules that matter when hardware breakpoints miss a return. */
#include "pt-record/trigger/call_timer.h"
#include "tests/unit_check.h"

enum {
	STACK = 0x7000,
	CALLER = 0x401000,
	NOT_A_RETURN = 0
};

static void enter(struct call_timer *timer, uint64_t time, bool watched, uint64_t saved_register)
{
	struct call_event entry = { .tid = 1,
				    .time = time,
				    .stack_pointer = STACK,
				    .return_address = CALLER,
				    .return_is_watched = watched,
				    .callee_saved = { saved_register } };
	struct error err;

	CHECK(call_timer_enter(&err, timer, &entry) == 0);
}

/* Returns the time of the entry. */
static uint64_t leave(struct call_timer *timer, uint32_t tid, uint64_t stack_pointer)
{
	struct call_event event = { .tid = tid,
				    .time = 1000,
				    .address = CALLER,
				    .stack_pointer = stack_pointer },
			  entry;

	return call_timer_leave(timer, &event, &entry) ? entry.time : NOT_A_RETURN;
}

int main(void)
{
	AUTO(call_timer_free) struct call_timer timer = { 0 };

	enter(&timer, 10, true, 7);
	enter(&timer, 20, true, 7); /* a tail call */
	CHECK_EQUAL(leave(&timer, 2, STACK + 8), NOT_A_RETURN);
	CHECK_EQUAL(leave(&timer, 1, STACK + 16), NOT_A_RETURN);
	CHECK_EQUAL(leave(&timer, 1, STACK + 8), 10);
	CHECK_EQUAL(leave(&timer, 1, STACK + 8), NOT_A_RETURN);
	CHECK_EQUAL(call_timer_untimed(&timer), 0);

	enter(&timer, 10, true, 7); /* left by an exception */
	enter(&timer, 20, true, 8);
	CHECK_EQUAL(leave(&timer, 1, STACK + 8), 20);

	enter(&timer, 10, false, 7); /* returned before the breakpoint was in place */
	enter(&timer, 20, true, 7);
	CHECK_EQUAL(leave(&timer, 1, STACK + 8), 20);

	enter(&timer, 10, true, 7); /* returned while the breakpoint was elsewhere */
	call_timer_unwatch(&timer, CALLER);
	enter(&timer, 20, true, 7);
	CHECK_EQUAL(leave(&timer, 1, STACK + 8), 20);
	CHECK_EQUAL(call_timer_untimed(&timer), 3);
	CHECK_EQUAL(timer.timed, 4);

	enter(&timer, 10, true, 7); /* the exit is read before the return */
	call_timer_thread_exited(&timer, 1);
	CHECK_EQUAL(leave(&timer, 1, STACK + 8), 10);
	CHECK_EQUAL(timer.threads.count, 0);
	return 0;
}

/* The pairing rules that matter when a return is missed, a stack moves, or no return is watched. */
#include "pt-record/trigger/call_timer.h"
#include "tests/unit_check.h"

enum {
	STACK = 0x7000,
	CALLER = 0x401000,
	RETURN_TIME = 1000,
	NOT_A_RETURN = 0
};

static const struct site native = { 0 }, go = { .runtime = RUNTIME_GO };

/* R14 is both a register that a call preserves and Go's goroutine. */
static struct call_event event_at(uint64_t time, uint64_t stack_pointer, uint64_t r14)
{
	return (struct call_event){ .pid = 1,
				    .tid = 1,
				    .time = time,
				    .address = CALLER,
				    .registers = { [GPR_SP] = stack_pointer, [GPR_R14] = r14 },
				    .return_address = CALLER };
}

static void enter(struct call_timer *timer, const struct site *site, uint64_t time,
		  enum return_watch watch, uint64_t r14)
{
	struct call_event entry = event_at(time, STACK, r14);
	struct open_call *call;
	struct error err;

	entry.watch = watch;
	CHECK(call_timer_enter(&err, timer, site, &entry, &call) == 0);
}

/* Returns the time of the entry. */
static uint64_t leave(struct call_timer *timer, uint64_t stack_pointer, uint64_t r14)
{
	struct call_event event = event_at(RETURN_TIME, stack_pointer, r14);
	struct open_call *open = call_timer_find_return(timer, &event), call;

	return open && call_timer_end(timer, open, &event, &call) ? call.entry.time : NOT_A_RETURN;
}

static void check_missed_returns(void)
{
	AUTO(call_timer_free) struct call_timer timer = { 0 };

	enter(&timer, &native, 10, WATCH_FROM_START, 7);
	enter(&timer, &native, 20, WATCH_FROM_START, 7); /* a tail call */
	CHECK_EQUAL(leave(&timer, STACK + 16, 7), NOT_A_RETURN);
	CHECK_EQUAL(leave(&timer, STACK + 8, 7), 10);
	CHECK_EQUAL(leave(&timer, STACK + 8, 7), NOT_A_RETURN);
	CHECK_EQUAL(call_timer_untimed(&timer), 0);

	enter(&timer, &native, 10, WATCH_FROM_START, 7); /* left by an exception */
	enter(&timer, &native, 20, WATCH_FROM_START, 8);
	CHECK_EQUAL(leave(&timer, STACK + 8, 8), 20);

	enter(&timer, &native, 10, WATCH_DOUBTFUL, 7); /* returned before it was watched */
	enter(&timer, &native, 20, WATCH_FROM_START, 7);
	CHECK_EQUAL(leave(&timer, STACK + 8, 7), 20);

	enter(&timer, &native, 10, WATCH_FROM_START, 7);
	call_timer_unwatch(&timer, CALLER); /* then another function returns to the same place */
	CHECK_EQUAL(leave(&timer, STACK + 8, 8), NOT_A_RETURN);
	CHECK_EQUAL(call_timer_untimed(&timer), 3);
	CHECK_EQUAL(timer.timed, 3);

	enter(&timer, &native, 10, WATCH_FROM_START, 7); /* the exit is read before the return */
	call_timer_thread_exited(&timer, 1, RETURN_TIME + 1);
	CHECK_EQUAL(leave(&timer, STACK + 8, 7), 10);
}

static void check_goroutines(void)
{
	AUTO(call_timer_free) struct call_timer timer = { 0 };

	enter(&timer, &go, 10, WATCH_FROM_START, 7);
	enter(&timer, &go, 20, WATCH_FROM_START, 8); /* on the stack that the first has outgrown */
	CHECK_EQUAL(leave(&timer, STACK + 8 + 5 * GO_STACK_UNIT, 9), NOT_A_RETURN);
	CHECK_EQUAL(leave(&timer, STACK + 8 + 5 * GO_STACK_UNIT, 7), 10);
	CHECK_EQUAL(leave(&timer, STACK + 8, 8), 20);
}

static void check_deferred_returns(void)
{
	AUTO(call_timer_free) struct call_timer timer = { .threshold = 100 };

	enter(&timer, &native, 10, WATCH_DEFERRED, 7);
	enter(&timer, &native, 20, WATCH_DEFERRED, 7);
	enter(&timer, &native, 500, WATCH_DEFERRED, 7);
	CHECK_EQUAL(timer.passed, 1);
	CHECK_EQUAL(timer.overlooked, 1);
	CHECK_EQUAL(leave(&timer, STACK + 8, 7), NOT_A_RETURN); /* it may have been a jump */
}

int main(void)
{
	check_missed_returns();
	check_goroutines();
	check_deferred_returns();
	return 0;
}

/* The scheduler's events become the right wakers and preempters, in cases that are hard to plant.
 */
#include "common/sched/wakeups.h"

#include "tests/unit_check.h"

enum {
	IDLE,
	OURS = 100,
	HOG = 200,
	OTHER_HOG,
	WORKER,
	MS = 1000000,
};

#define TEXT UINT64_C(0xffffffff81000000)

static const char *const functions[] = {
	"try_to_wake_up",   "hrtimer_wakeup",	    "bio_endio", "process_backlog", "net_rx_action",
	"__dev_queue_xmit", "asm_common_interrupt", "_etext"
};

enum {
	WAKE,
	TIMER,
	BIO,
	BACKLOG,
	RECEIVE,
	SEND,
	INTERRUPT
};

static struct error err;
static ARRAY(struct capture_wakeup) found;

static uint32_t recorded_pid(void *context, uint32_t tid)
{
	(void)context;
	return tid == OURS ? OURS : UNKNOWN_ID;
}

static void identify(void *context, struct sched_task *task)
{
	(void)context;
	task->pid = task->tid;
}

static int take(struct error *error, void *context, const struct capture_wakeup *wakeup)
{
	(void)context;
	return ARRAY_PUSH(error, &found, *wakeup);
}

static struct wakeup_tracker tracker = { .listener = { NULL, recorded_pid, identify, take } };

static struct sched_task task(uint32_t tid)
{
	return tid == WORKER ? (struct sched_task){ tid, tid, "kworker/0:1" }
			     : (struct sched_task){ tid, tid, "task" };
}

static void expect(size_t index, uint64_t time, enum wait_cause cause, uint32_t by,
		   bool is_approximate)
{
	CHECK(index < found.count);
	CHECK_EQUAL(found.items[index].time, time);
	CHECK_EQUAL(found.items[index].cause, cause);
	CHECK_EQUAL(found.items[index].by_tid, by);
	CHECK_EQUAL(found.items[index].is_approximate, is_approximate);
}

static void expect_waker(enum wait_cause cause, bool in_interrupt, size_t depth, const int *frames)
{
	uint64_t chain[8] = { PERF_CONTEXT_KERNEL };

	for (size_t i = 0; i < depth; i++)
		chain[i + 1] = TEXT + 0x100 * (uint64_t)frames[i] + 0x10;

	struct sched_event waking = { SCHED_WAKING,
				      MS,
				      0,
				      task(HOG),
				      task(OURS),
				      in_interrupt,
				      .callchain = { (uint8_t *)chain,
						     (depth + 1) * sizeof(*chain) } };

	found.count = 0;
	CHECK(wakeup_tracker_add(&err, &tracker, &waking) == 0);
	expect(0, MS, cause, cause == WAIT_THREAD ? HOG : UNKNOWN_ID, false);
}

static void test_wakers(void)
{
	AUTO(buffer_free) struct buffer kallsyms = { 0 };

	for (size_t i = 0; i < COUNT_OF(functions); i++)
		buffer_printf(&kallsyms, "%" PRIx64 " t %s\n", TEXT + 0x100 * i, functions[i]);
	CHECK(wake_causes_load(&err, &tracker.causes, buffer_span(&kallsyms)) == 0);
	expect_waker(WAIT_THREAD, false, 1, (int[]){ WAKE });
	expect_waker(WAIT_INTERRUPT, true, 0, NULL);
	expect_waker(WAIT_TIMER, true, 3, (int[]){ WAKE, TIMER, INTERRUPT });
	expect_waker(WAIT_DISK, false, 2, (int[]){ WAKE, BIO });
	expect_waker(WAIT_NETWORK, true, 3, (int[]){ WAKE, RECEIVE, INTERRUPT });
	expect_waker(WAIT_THREAD, true, 4, (int[]){ WAKE, BACKLOG, RECEIVE, SEND });
	/* What the interrupted thread was doing has nothing to do with it. */
	expect_waker(WAIT_NETWORK, true, 5, (int[]){ WAKE, BACKLOG, RECEIVE, INTERRUPT, SEND });
	expect_waker(WAIT_NETWORK, true, 3, (int[]){ WAKE, RECEIVE, SEND });
	expect_waker(WAIT_INTERRUPT, true, 3, (int[]){ WAKE, INTERRUPT, BIO });
}

/* Our thread is preempted at 1 ms, and runs again at 9 ms. */
static void preempt(uint32_t first, uint32_t last)
{
	struct sched_event out = { SCHED_SWITCH, MS,	      0,
				   task(OURS),	 task(first), .stays_runnable = true };
	struct sched_event in = { SCHED_SWITCH, 9 * MS, 0, task(last), .other = task(OURS) };

	found.count = 0;
	wakeup_tracker_forget(&tracker);
	CHECK(wakeup_tracker_add(&err, &tracker, &out) == 0 &&
	      wakeup_tracker_add(&err, &tracker, &in) == 0);
}

static void test_preempters(void)
{
	preempt(HOG, HOG);
	expect(0, MS, WAIT_PREEMPTED, HOG, false);
	CHECK_EQUAL(found.count, 1);
	preempt(HOG, OTHER_HOG);
	expect(0, MS, WAIT_PREEMPTED, HOG, true);
	expect(1, 5 * MS, WAIT_PREEMPTED, OTHER_HOG, true);
	preempt(WORKER, HOG);
	expect(0, MS, WAIT_PREEMPTED, HOG, true);
	preempt(HOG, WORKER);
	expect(0, MS, WAIT_PREEMPTED, HOG, true);
	CHECK_EQUAL(found.count, 1);
	preempt(IDLE, HOG);
	expect(0, MS, WAIT_THROTTLED, UNKNOWN_ID, false);
}

int main(void)
{
	test_wakers();
	test_preempters();
	wakeup_tracker_free(&tracker);
	array_free(&found);
	return 0;
}

#include "pt-record/sideband/waits.h"

#define LONG_WAIT (NS_PER_SECOND / 100)
#define ENDED_LIMIT 65536

const struct thread_wait *waits_find(const struct waits *waits, uint32_t tid)
{
	uint64_t number = map_get(&waits->numbers, tid);

	return number ? &waits->threads.items[number - 1] : NULL;
}

static int forget_thread(struct error *err, struct waits *waits, uint32_t tid)
{
	uint64_t number = map_get(&waits->numbers, tid);

	if (!number)
		return 0;

	struct thread_wait last = waits->threads.items[--waits->threads.count];

	waits->threads.items[number - 1] = last;
	if (map_put(err, &waits->numbers, last.tid, number) < 0)
		return -1;
	map_remove(&waits->numbers, tid);
	return 0;
}

static int end_wait(struct error *err, struct waits *waits, struct thread_wait *thread,
		    uint64_t time)
{
	struct thread_wait ended = *thread;

	ended.to = thread->ran_at = time;
	thread->from = 0;
	if (!ended.from || time < ended.from + LONG_WAIT)
		return 0;
	if (waits->ended.count == ENDED_LIMIT)
		ARRAY_REMOVE(&waits->ended, 0, ENDED_LIMIT / 2);
	return ARRAY_PUSH(err, &waits->ended, ended);
}

int waits_apply(struct error *err, struct waits *waits, const struct sideband_record *record)
{
	if (record->type == PERF_RECORD_EXIT)
		return forget_thread(err, waits, record->tid);
	if (record->type != PERF_RECORD_SWITCH)
		return 0;

	struct thread_wait *thread = (struct thread_wait *)waits_find(waits, record->tid);

	if (!thread) {
		if (ARRAY_PUSH(err, &waits->threads,
			       (struct thread_wait){ record->pid, record->tid, .to = UINT64_MAX }) <
			    0 ||
		    map_put(err, &waits->numbers, record->tid, waits->threads.count) < 0)
			return -1;
		thread = &ARRAY_LAST(&waits->threads);
	}
	if (!(record->misc & PERF_RECORD_MISC_SWITCH_OUT))
		return end_wait(err, waits, thread, record->time);
	/* BPF may report a wait's start just after its end. */
	if (record->time < thread->ran_at)
		return 0;
	thread->from = record->time;
	thread->is_preempted = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
	waits->switch_count++;
	return 0;
}

static int add_spanning(struct error *err, const wait_list *waits, uint64_t time, wait_list *ret)
{
	ARRAY_EACH(wait, waits) {
		if (wait->from && wait->from < time && time < wait->to &&
		    ARRAY_PUSH(err, ret, *wait) < 0)
			return -1;
	}
	return 0;
}

int waits_at(struct error *err, const struct waits *waits, uint64_t time, wait_list *ret)
{
	return add_spanning(err, &waits->ended, time, ret) < 0
		       ? -1
		       : add_spanning(err, &waits->threads, time, ret);
}

void waits_free(struct waits *waits)
{
	array_free(&waits->threads);
	array_free(&waits->ended);
	map_free(&waits->numbers);
}

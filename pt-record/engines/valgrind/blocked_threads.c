#include "pt-record/engines/valgrind/blocked_threads.h"

#include "pt-record/engines/valgrind/stack_copies.h"

struct blocked_thread {
	struct message blocking;
	struct buffer stack_copy;
	bool is_recorded;
};

static int record_switch(struct error *err, const struct blocked_threads *threads,
			 const struct message *message, uint64_t time, uint16_t misc)
{
	struct sideband_record record = { .type = PERF_RECORD_SWITCH,
					  .misc = misc,
					  .pid = message->pid,
					  .tid = message->tid,
					  .cpu = UNKNOWN_ID,
					  .time = time };

	return recorder_sideband(err, threads->context->recorder, &record);
}

static int record_blocking(struct error *err, const struct blocked_threads *threads,
			   struct blocked_thread *thread)
{
	AUTO(buffer_free) struct buffer stack_copy = thread->stack_copy;

	if (thread->is_recorded)
		return 0;
	thread->is_recorded = true;
	thread->stack_copy = (struct buffer){ 0 };
	if (stack_copy_record(err, threads->context, SAMPLE_SWITCH, &thread->blocking,
			      buffer_span(&stack_copy)) < 0)
		return -1;
	return record_switch(err, threads, &thread->blocking,
			     thread->blocking.time / MODEL_TICKS_PER_NS,
			     PERF_RECORD_MISC_SWITCH_OUT);
}

static int record_resuming(struct error *err, const struct blocked_threads *threads,
			   const struct message *message)
{
	bool by_thread = message->wakeup.cause == WAIT_THREAD;
	struct capture_wakeup wakeup = {
		.time = message->wakeup.time / MODEL_TICKS_PER_NS,
		.pid = message->pid,
		.tid = message->tid,
		.cause = message->wakeup.cause,
		.by_pid = by_thread ? message->wakeup.by_pid : UNKNOWN_ID,
		.by_tid = by_thread ? message->wakeup.by_tid : UNKNOWN_ID,
	};

	if (wakeup.cause && recorder_wakeup(err, threads->context->recorder, &wakeup) < 0)
		return -1;
	return record_switch(err, threads, message, message->time / MODEL_TICKS_PER_NS, 0);
}

static int end_wait(struct error *err, const struct blocked_threads *threads,
		    struct blocked_thread *thread, const struct message *message)
{
	if (message->type == MESSAGE_RESUMED)
		return record_blocking(err, threads, thread) < 0
			       ? -1
			       : record_resuming(err, threads, message);
	if (!thread->is_recorded)
		return 0;
	return record_switch(err, threads, message, thread->blocking.time / MODEL_TICKS_PER_NS + 1,
			     0);
}

static int remove_thread(struct error *err, struct blocked_threads *threads, uint64_t number)
{
	struct blocked_thread *thread = &threads->all.items[number - 1];
	uint32_t tid = thread->blocking.tid;

	buffer_free(&thread->stack_copy);
	*thread = threads->all.items[--threads->all.count];
	if (map_put(err, &threads->numbers, thread->blocking.tid, number) < 0)
		return -1;
	map_remove(&threads->numbers, tid);
	return 0;
}

int blocked_threads_note(struct error *err, struct blocked_threads *threads,
			 const struct message *message, struct span payload)
{
	uint64_t number = map_get(&threads->numbers, message->tid);

	if (number && (end_wait(err, threads, &threads->all.items[number - 1], message) < 0 ||
		       remove_thread(err, threads, number) < 0))
		return -1;
	if (message->type != MESSAGE_BLOCKING)
		return 0;
	if (ARRAY_PUSH(err, &threads->all, (struct blocked_thread){ .blocking = *message }) < 0)
		return -1;

	struct buffer *stack_copy = &ARRAY_LAST(&threads->all).stack_copy;

	buffer_append(stack_copy, payload.data, payload.size);
	return buffer_check(err, stack_copy) < 0
		       ? -1
		       : map_put(err, &threads->numbers, message->tid, threads->all.count);
}

int blocked_threads_flush(struct error *err, struct blocked_threads *threads)
{
	ARRAY_EACH(thread, &threads->all) {
		if (record_blocking(err, threads, thread) < 0)
			return -1;
	}
	return 0;
}

void blocked_threads_free(struct blocked_threads *threads)
{
	ARRAY_EACH(thread, &threads->all)
		buffer_free(&thread->stack_copy);
	array_free(&threads->all);
	map_free(&threads->numbers);
}

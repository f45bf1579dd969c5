#include "pt-record/trigger/call_timer.h"

/* Calls left by longjmp cannot be told from those on a parked stack, so they stay until this. */
#define OPEN_CALL_LIMIT 4096
/* A thread's exit may be read before its last return, so its calls outlast this many exits. */
#define EXIT_GRACE 256

static struct open_calls *find_thread(const struct call_timer *timer, uint32_t tid)
{
	ARRAY_EACH(thread, &timer->threads) {
		if (thread->tid == tid)
			return thread;
	}
	return NULL;
}

static struct call_event *find_entry(const struct open_calls *thread, uint64_t stack_pointer)
{
	for (size_t i = thread ? thread->entries.count : 0; i-- > 0;) {
		if (thread->entries.items[i].stack_pointer == stack_pointer)
			return &thread->entries.items[i];
	}
	return NULL;
}

static void remove_entry(struct open_calls *thread, struct call_event *entry)
{
	ARRAY_REMOVE(&thread->entries, (size_t)(entry - thread->entries.items), 1);
}

static void drop_thread(struct call_timer *timer, struct open_calls *thread)
{
	timer->abandoned += thread->entries.count;
	array_free(&thread->entries);
	*thread = timer->threads.items[--timer->threads.count];
}

/* A tail call leaves the caller's frame as the first call found it. A new call from the same place,
 * after a longjmp or an exception, has nearly always moved on in some register. */
static bool is_tail_call(const struct call_event *earlier, const struct call_event *entry)
{
	return earlier->return_is_watched && earlier->return_address == entry->return_address &&
	       memcmp(earlier->callee_saved, entry->callee_saved, sizeof(entry->callee_saved)) == 0;
}

int call_timer_enter(struct error *err, struct call_timer *timer, const struct call_event *entry)
{
	struct open_calls *thread = find_thread(timer, entry->tid);

	if (!thread) {
		if (ARRAY_PUSH(err, &timer->threads, (struct open_calls){ .tid = entry->tid }) < 0)
			return -1;
		thread = &ARRAY_LAST(&timer->threads);
	}

	thread->exit_number = 0; /* the id may be in use again */

	struct call_event *earlier = find_entry(thread, entry->stack_pointer);

	if (earlier && is_tail_call(earlier, entry))
		return 0;
	if (earlier || thread->entries.count == OPEN_CALL_LIMIT) {
		/* The outermost call is the slowest, so the limit falls on the innermost. */
		remove_entry(thread, earlier ?: &ARRAY_LAST(&thread->entries));
		timer->abandoned++;
	}
	return ARRAY_PUSH(err, &thread->entries, *entry);
}

bool call_timer_leave(struct call_timer *timer, const struct call_event *event,
		      struct call_event *ret)
{
	struct open_calls *thread = find_thread(timer, event->tid);
	struct call_event *entry = find_entry(thread, event->stack_pointer - sizeof(uint64_t));

	if (!entry || entry->return_address != event->address || entry->time > event->time)
		return false;
	*ret = *entry;
	remove_entry(thread, entry);
	if (!thread->entries.count)
		drop_thread(timer, thread);
	timer->timed++;
	timer->slowest = max_u64(timer->slowest, event->time - ret->time);
	return true;
}

void call_timer_thread_exited(struct call_timer *timer, uint32_t tid)
{
	struct open_calls *thread = find_thread(timer, tid);

	if (!thread)
		return;
	thread->exit_number = ++timer->exits;
	for (size_t i = timer->threads.count; i-- > 0;) {
		thread = &timer->threads.items[i];
		if (thread->exit_number && timer->exits - thread->exit_number >= EXIT_GRACE)
			drop_thread(timer, thread);
	}
}

void call_timer_unwatch(struct call_timer *timer, uint64_t return_address)
{
	ARRAY_EACH(thread, &timer->threads) {
		ARRAY_EACH(entry, &thread->entries)
			entry->return_is_watched &= entry->return_address != return_address;
	}
}

void call_timer_forget(struct call_timer *timer)
{
	while (timer->threads.count)
		drop_thread(timer, &ARRAY_LAST(&timer->threads));
}

uint64_t call_timer_untimed(const struct call_timer *timer)
{
	uint64_t count = timer->abandoned;

	ARRAY_EACH(thread, &timer->threads)
		count += thread->entries.count;
	return count;
}

void call_timer_free(struct call_timer *timer)
{
	call_timer_forget(timer);
	array_free(&timer->threads);
}

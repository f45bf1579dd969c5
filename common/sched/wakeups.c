#include "common/sched/wakeups.h"

#define CPU_LIMIT 8192
#define TURNS_KEPT 64
/* A shorter time in the run queue is only the cost of switching, and is not blamed on any task. */
#define SHORTEST_QUEUEING 50000
#define IDLE_TID 0

struct turn {
	uint64_t start;
	struct sched_task first, last; /* `last` has no tid until the turn ends */
};

struct cpu_turns {
	struct turn latest[TURNS_KEPT]; /* a ring */
	uint64_t count;
};

/* A recorded thread's time in the run queue. */
struct queueing {
	uint32_t pid, tid;
	uint64_t from, to;
	bool was_preempted;
};

static const struct sched_task nobody = { UNKNOWN_ID, UNKNOWN_ID, "" };

static int give(struct error *err, const struct wakeup_tracker *tracker,
		struct capture_wakeup wakeup, struct sched_task by)
{
	const struct wakeup_listener *listener = &tracker->listener;

	if (by.tid != UNKNOWN_ID && (by.pid == UNKNOWN_ID || !by.name[0]))
		listener->identify(listener->context, &by);
	wakeup.by_pid = by.pid;
	wakeup.by_tid = by.tid;
	memcpy(wakeup.by_name, by.name, sizeof(wakeup.by_name));
	return listener->take(err, listener->context, &wakeup);
}

static int add_waking(struct error *err, struct wakeup_tracker *tracker,
		      const struct sched_event *event)
{
	uint32_t tid = event->other.tid;
	uint32_t pid = tracker->listener.recorded_pid(tracker->listener.context, tid);

	if (pid == UNKNOWN_ID || !event->time)
		return 0;

	enum wait_cause cause = wake_cause_of(&tracker->causes, event);

	if (cause == WAIT_THREAD && event->current.tid == tid)
		return 0;
	/* A thread can be preempted between deciding to sleep and sleeping, and be woken there. */
	if (!map_get(&tracker->preempted_on, tid) &&
	    map_put(err, &tracker->runnable, tid, event->time) < 0)
		return -1;
	return give(err, tracker, (struct capture_wakeup){ event->time, pid, tid, .cause = cause },
		    cause == WAIT_THREAD ? event->current : nobody);
}

/* Whether the task is idle, unknown, or a kernel thread that typically runs for only microseconds
 * between the tasks that take the time. */
static bool is_housekeeping(const struct sched_task *task)
{
	static const char *const prefixes[] = { "kworker/", "ksoftirqd/", "migration/", "rcu_" };

	for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
		if (strncmp(task->name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	}
	return task->tid == UNKNOWN_ID || task->tid == IDLE_TID;
}

static int give_turn(struct error *err, const struct wakeup_tracker *tracker,
		     const struct queueing *queueing, const struct turn *turn, uint64_t end)
{
	struct capture_wakeup entry = { max_u64(turn->start, queueing->from), queueing->pid,
					queueing->tid, WAIT_PREEMPTED,
					.is_approximate = turn->first.tid != turn->last.tid };
	/* A turn that began long before the wait says little of who had the CPU during it. */
	bool first_counts = entry.is_approximate && turn->start >= queueing->from &&
			    turn->first.tid != IDLE_TID &&
			    (!is_housekeeping(&turn->first) || turn->last.tid == UNKNOWN_ID);

	if (first_counts) {
		if (give(err, tracker, entry, turn->first) < 0)
			return -1;
		if (is_housekeeping(&turn->last))
			return 0;
		entry.time += (end - entry.time) / 2;
	}
	return give(err, tracker, entry, turn->last.tid == IDLE_TID ? nobody : turn->last);
}

static const struct turn *turn_at(const struct cpu_turns *turns, uint64_t number)
{
	return &turns->latest[number % TURNS_KEPT];
}

static int explain_queueing(struct error *err, const struct wakeup_tracker *tracker,
			    const struct queueing *queueing, const struct cpu_turns *turns)
{
	uint64_t first = turns->count - 1;
	struct capture_wakeup whole = { queueing->from, queueing->pid, queueing->tid,
					.cause = WAIT_PREEMPTED };

	while (first && turns->count - first < TURNS_KEPT &&
	       turn_at(turns, first)->start > queueing->from)
		first--;

	const struct turn *opening = turn_at(turns, first),
			  *closing = turn_at(turns, turns->count - 1);

	/* Only a CPU quota makes a CPU idle rather than run a thread that it was running. */
	if (queueing->was_preempted &&
	    (opening->first.tid == IDLE_TID || closing->last.tid == IDLE_TID)) {
		whole.cause = WAIT_THROTTLED;
		return give(err, tracker, whole, nobody);
	}
	if (closing->last.tid == IDLE_TID && opening == closing)
		return 0;
	if (opening->start > queueing->from && give(err, tracker, whole, nobody) < 0)
		return -1;
	for (uint64_t number = first; number < turns->count; number++) {
		uint64_t end = number + 1 < turns->count ? turn_at(turns, number + 1)->start
							 : queueing->to;

		if (give_turn(err, tracker, queueing, turn_at(turns, number), end) < 0)
			return -1;
	}
	return 0;
}

void wakeup_tracker_forget_thread(struct wakeup_tracker *tracker, uint32_t tid)
{
	map_remove(&tracker->runnable, tid);
	map_remove(&tracker->preempted_on, tid);
}

static int end_queueing(struct error *err, struct wakeup_tracker *tracker,
			const struct sched_event *event)
{
	uint32_t tid = event->other.tid;
	uint64_t from = map_get(&tracker->runnable, tid);

	if (!from)
		return 0;

	uint64_t left_cpu = map_get(&tracker->preempted_on, tid);
	struct queueing queueing = { tracker->listener.recorded_pid(tracker->listener.context, tid),
				     tid, from, event->time, left_cpu != 0 };

	wakeup_tracker_forget_thread(tracker, tid);
	if (event->time < from + SHORTEST_QUEUEING)
		return 0;
	return explain_queueing(err, tracker, &queueing,
				tracker->cpus.items[left_cpu ? left_cpu - 1 : event->cpu]);
}

static int note_leaving(struct error *err, struct wakeup_tracker *tracker,
			const struct sched_event *event)
{
	uint32_t tid = event->current.tid;

	if (!event->stays_runnable) {
		wakeup_tracker_forget_thread(tracker, tid);
		return 0;
	}
	if (tracker->listener.recorded_pid(tracker->listener.context, tid) == UNKNOWN_ID)
		return 0;
	return map_put(err, &tracker->runnable, tid, event->time) < 0
		       ? -1
		       : map_put(err, &tracker->preempted_on, tid, event->cpu + 1);
}

static int add_switch(struct error *err, struct wakeup_tracker *tracker,
		      const struct sched_event *event)
{
	if (event->cpu >= CPU_LIMIT || !event->time)
		return 0;
	if (ARRAY_EXTEND(err, &tracker->cpus, event->cpu + 1) < 0)
		return -1;

	struct cpu_turns **slot = &tracker->cpus.items[event->cpu];

	if (!*slot) {
		*slot = malloc(sizeof(**slot));
		if (!*slot)
			return error_memory(err);
		**slot = (struct cpu_turns){ .latest[0].first = nobody, .count = 1 };
	}

	struct cpu_turns *turns = *slot;

	turns->latest[(turns->count - 1) % TURNS_KEPT].last = event->current;
	if (end_queueing(err, tracker, event) < 0)
		return -1;
	turns->latest[turns->count++ % TURNS_KEPT] =
		(struct turn){ event->time, event->other, nobody };
	return note_leaving(err, tracker, event);
}

int wakeup_tracker_add(struct error *err, struct wakeup_tracker *tracker,
		       const struct sched_event *event)
{
	return event->kind == SCHED_WAKING ? add_waking(err, tracker, event)
					   : add_switch(err, tracker, event);
}

void wakeup_tracker_forget(struct wakeup_tracker *tracker)
{
	ARRAY_EACH(turns, &tracker->cpus)
		free(*turns);
	array_free(&tracker->cpus);
	map_free(&tracker->runnable);
	map_free(&tracker->preempted_on);
}

void wakeup_tracker_free(struct wakeup_tracker *tracker)
{
	wakeup_tracker_forget(tracker);
	wake_causes_free(&tracker->causes);
}

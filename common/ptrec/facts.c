#include "common/ptrec/facts.h"

static const char *const outcome_names[] = {
	[FACT_ENDING] = "ended_by",
	[FACT_RECORDER_PID] = "recorder_pid",
	[FACT_HITS] = "hits",
	[FACT_HITS_KEPT] = "hits_kept",
	[FACT_SPANS_BEGUN] = "spans_begun",
	[FACT_SPANS_ENDED] = "spans_ended",
	[FACT_TRIGGER_NOT_LOADED] = "trigger_not_loaded",
	[FACT_UNTIL_NOT_LOADED] = "until_not_loaded",
	[FACT_QUOTA_THROTTLED] = "quota_throttled_ns",
	[FACT_PARTIAL] = "partial",
	[FACT_TIMES_REQUESTS] = "times_requests",
	[FACT_SWITCHED_OFF] = "switched_off",
};

#define LOSS(kind, name, description) [(kind)-LOSS_FIRST] = { name, description }

static const struct {
	const char *name, *description;
} losses[LOSS_END - LOSS_FIRST] = {
	LOSS(LOSS_SAMPLES, "samples", "samples came faster than they could be read"),
	LOSS(LOSS_SAMPLING_THROTTLED, "sampling-throttled", "the kernel throttled sampling"),
	LOSS(LOSS_KERNEL_SAMPLES, "kernel-samples", "time in the kernel could not be sampled"),
	LOSS(LOSS_WAIT_STACKS, "wait-stacks", "the stacks of some waits could not be read"),
	LOSS(LOSS_SCHEDULER_EVENTS, "scheduler-events", "some waits or their wakers were lost"),
	LOSS(LOSS_WAKEUPS_DENIED, "wakeups", "who woke whom could not be recorded"),
	LOSS(LOSS_SIDEBAND, "sideband", "context switches, mappings or thread names were lost"),
	LOSS(LOSS_TRACE, "trace", "some trace was lost"),
	LOSS(LOSS_EXITED_THREADS, "exited-threads",
	     "the trace of threads that had exited was dropped"),
	LOSS(LOSS_SPAN_STARTS, "span-starts",
	     "a snapshot's samples do not reach back to the start of its span"),
	LOSS(LOSS_UNTRACED, "untraced", "some of the target's threads or CPUs were not recorded"),
	LOSS(LOSS_CODE, "code", "some code could not be saved"),
	LOSS(LOSS_NAMES, "names", "some names of generated code could not be saved"),
	LOSS(LOSS_KERNEL_CODE, "kernel-code", "some of the kernel's code could not be saved"),
	LOSS(LOSS_KERNEL_NAMES, "kernel-names", "the kernel's names could not be read"),
	LOSS(LOSS_TRIGGER_SITES, "trigger-sites", "some calls of the trigger could not be seen"),
	LOSS(LOSS_TRIGGER_SHARED, "trigger-shared",
	     "another function's calls could not be told from the trigger's"),
	LOSS(LOSS_SPANS_NO_UNTIL, "spans-no-until", "spans did not reach --until"),
	LOSS(LOSS_SPANS_END_UNSEEN, "spans-end-unseen",
	     "calls that may have been slow ended where no probe was"),
	LOSS(LOSS_SPANS_END_UNSEEN_QUICK, "spans-end-unseen-quick",
	     "calls that were not slow ended where no probe was"),
	LOSS(LOSS_SPANS_PROBE_HITS, "spans-probe-hits",
	     "spans were not timed, because their probes' hits were lost"),
	LOSS(LOSS_SPANS_NO_ROOM, "spans-no-room",
	     "spans were not timed, because too many were open at once"),
	LOSS(LOSS_SPANS_STILL_OPEN, "spans-still-open",
	     "slow spans had not ended when the recording did"),
	LOSS(LOSS_HITS, "hits", "hits came too fast to be recorded, or after the last snapshot"),
	LOSS(LOSS_ARGUMENTS, "arguments", "some of the trigger's arguments could not be read"),
	LOSS(LOSS_SNAPSHOTS, "snapshots", "snapshots for a request or a crash were not taken"),
	LOSS(LOSS_REQUESTS_IRREGULAR, "requests-irregular",
	     "requests were not timed, because on their connections requests and replies do not take turns"),
	LOSS(LOSS_REQUESTS_HELD, "requests-held",
	     "requests were not timed, because the server held their replies back, as in a long poll"),
	LOSS(LOSS_SPANS_CROSSED, "spans-crossed",
	     "--until was reached on another thread or out of order, which needs --key"),
	LOSS(LOSS_QUICK_POLLS, "quick-polls",
	     "without BPF, a busy stretch may be many turns of a loop whose polls returned at once, and one of many short waits may go unseen"),
	LOSS(LOSS_REQUESTS_UNANSWERED, "requests-unanswered",
	     "slow requests were not timed, because their connections were closed with no reply"),
	LOSS(LOSS_LATE_SENDS, "late-sends",
	     "data that was sent a while after a reply had begun is not timed: the rest of that reply, or under HTTP/2 the reply to a request that others overtook"),
};

bool facts_are_sound(struct capture_list facts)
{
	if (facts.entry_size < sizeof(struct capture_fact) || facts.entries.size % facts.entry_size)
		return false;
	for (struct capture_fact fact; capture_list_next(&facts, &fact, sizeof(fact));) {
		if (fact.from > fact.to)
			return false;
	}
	return true;
}

uint64_t facts_value(struct capture_list facts, enum fact_kind kind)
{
	uint64_t sum = 0;

	for (struct capture_fact fact; capture_list_next(&facts, &fact, sizeof(fact));)
		sum += fact.kind == kind ? min_u64(fact.value, UINT64_MAX - sum) : 0;
	return sum;
}

const char *fact_name(uint32_t kind)
{
	if (fact_is_loss(kind) && kind < LOSS_END)
		return losses[kind - LOSS_FIRST].name;
	return kind && kind < COUNT_OF(outcome_names) ? outcome_names[kind] : "unknown";
}

const char *recording_ending_name(uint64_t ending)
{
	static const char *const names[] = { "unknown", "last-snapshot", "request", "duration",
					     "exit",	"crash",	 "failure" };

	return names[ending < COUNT_OF(names) ? ending : 0];
}

const char *loss_description(uint32_t kind)
{
	return fact_is_loss(kind) && kind < LOSS_END
		       ? losses[kind - LOSS_FIRST].description
		       : "something was lost that only a later version can name";
}

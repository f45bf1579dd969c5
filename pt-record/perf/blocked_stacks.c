#include "pt-record/perf/blocked_stacks.h"

#include "common/arch/system_calls.h"
#include "common/util/notice.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/ledger.h"
#include "pt-record/system/proc.h"
#include "pt-record/system/process_memory.h"
#include "pt-record/system/sockets.h"

/* A read takes some 20 us, so at this pace reading takes 1% of a core. */
#define TIME_PER_READ (2 * NS_PER_MS)
#define LONGEST_BURST NS_PER_SECOND
/* The shortest wait whose stack is read. Once half of the burst is spent, the rest is kept for
 * waits of LONG_WAIT or more. */
#define SHORT_WAIT NS_PER_MS
#define LONG_WAIT (20 * NS_PER_MS)
/* Looking for sockets' peers may take 1/N of the time. */
#define SEARCH_DIVISOR 100

static const struct sample_layout layout = {
	.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER |
		       PERF_SAMPLE_STACK_USER,
	.user_registers = 1U << PERF_REG_X86_SP | 1U << PERF_REG_X86_IP,
};

static void note_failure(struct blocked_stacks *stacks, uint32_t pid)
{
	if ((errno != EACCES && errno != EPERM) || stacks->is_denied)
		return;
	stacks->is_denied = true;
	ledger_lose(LOSS_WAIT_STACKS, 1);
	notice("the memory of process %u cannot be read, so its waits may show without their stacks; run as root, or: sudo sysctl kernel.yama.ptrace_scope=0",
	       pid);
}

/* The note is confirmed together with the stack that has the same time. */
static void read_object(struct blocked_stacks *stacks, struct thread_id thread,
			const struct blocked_thread *blocked, uint64_t time)
{
	struct capture_note note = { time, thread.pid, thread.tid, .kind = NOTE_WAIT_OBJECT };
	uint32_t descriptor = (uint32_t)blocked->arguments[0];
	struct error no_memory;

	if (is_poll_of_one(blocked->call, blocked->arguments[1])
		    ? !memory_read(thread.tid, blocked->arguments[0], &descriptor,
				   sizeof(descriptor))
		    : !is_descriptor_call(blocked->call))
		return;
	if (descriptor_describe(thread.tid, descriptor,
				pace_backlog(stacks->searches, time) < LONGEST_BURST, note.text,
				sizeof(note.text)))
		pace_spend(&stacks->searches, time,
			   (scope_now(stacks->scope) - time) * SEARCH_DIVISOR);
	if (*note.text && ARRAY_PUSH(&no_memory, &stacks->objects, note) < 0)
		stacks->unconfirmed.failed = true;
}

static void read_stack(struct blocked_stacks *stacks, struct thread_id thread)
{
	uint8_t copy[UINT16_MAX];
	uint64_t time = scope_now(stacks->scope);
	struct blocked_thread blocked;

	errno = 0;
	if (!thread_is_blocked(thread.pid, thread.tid, &blocked)) {
		note_failure(stacks, thread.pid);
		return;
	}

	uint64_t registers[] = { blocked.stack_pointer, blocked.address };
	size_t room = min_u64(stacks->stack_size, sizeof(copy));
	struct sample sample = {
		.misc = PERF_RECORD_MISC_USER,
		.pid = thread.pid,
		.tid = thread.tid,
		.ip = registers[1],
		.time = time,
		.register_abi = PERF_SAMPLE_REGS_ABI_64,
		.registers = SPAN_OF(registers),
		.stack = { copy, memory_read(thread.tid, blocked.stack_pointer, copy, room) },
		.stack_room = room,
	};

	sample_encode(&stacks->unconfirmed, layout.sample_type, &sample);
	read_object(stacks, thread, &blocked, time);
}

void blocked_stacks_read_idle(struct blocked_stacks *stacks, struct thread_id thread)
{
	if (!waits_find(recorder_waits(stacks->recorder), thread.tid))
		read_stack(stacks, thread);
}

static bool is_listed(const thread_list *threads, uint32_t tid)
{
	ARRAY_EACH(thread, threads) {
		if (thread->tid == tid)
			return true;
	}
	return false;
}

int blocked_stacks_note_sample(struct error *err, struct blocked_stacks *stacks, uint32_t tid,
			       uint64_t time)
{
	return time > map_get(&stacks->last_stacks, tid)
		       ? map_put(err, &stacks->last_stacks, tid, time)
		       : 0;
}

/* Without the kernel's frames, a stopped thread looks like one that waits at that place. A signal
 * stops all threads, so `*running` remembers a process that is not stopped, to save asking about
 * its other threads. */
static int note_stop(struct error *err, const struct blocked_stacks *stacks,
		     const struct thread_wait *wait, uint32_t *running)
{
	struct capture_wakeup entry = {
		scope_now(stacks->scope), wait->pid, wait->tid, WAIT_STOPPED, UNKNOWN_ID,
		.by_tid = UNKNOWN_ID
	};

	if (wait->pid == *running)
		return 0;
	if (proc_is_stopped(wait->pid, wait->tid))
		return recorder_wakeup(err, stacks->recorder, &entry);
	*running = wait->pid;
	return 0;
}

int blocked_stacks_read(struct error *err, struct blocked_stacks *stacks, const thread_list *only)
{
	uint64_t now = scope_now(stacks->scope);
	uint32_t running = 0;
	bool has_more = false;

	ARRAY_EACH(wait, &recorder_waits(stacks->recorder)->threads) {
		uint64_t spent = pace_backlog(stacks->reads, now);

		if (!wait->from || wait->is_preempted ||
		    map_get(&stacks->last_stacks, wait->tid) > wait->ran_at ||
		    (only && !is_listed(only, wait->tid)))
			continue;
		if (spent > LONGEST_BURST ||
		    now < wait->from + (spent < LONGEST_BURST / 2 ? SHORT_WAIT : LONG_WAIT)) {
			has_more = true;
			continue;
		}
		if (blocked_stacks_note_sample(err, stacks, wait->tid, now) < 0 ||
		    note_stop(err, stacks, wait, &running) < 0)
			return -1;
		pace_spend(&stacks->reads, now, TIME_PER_READ);
		read_stack(stacks, (struct thread_id){ wait->pid, wait->tid });
	}
	return has_more;
}

static int confirm(struct error *err, struct blocked_stacks *stacks, const struct sample *sample)
{
	const struct thread_wait *wait = waits_find(recorder_waits(stacks->recorder), sample->tid);
	struct sideband_record leaves = { .type = PERF_RECORD_SWITCH,
					  .misc = PERF_RECORD_MISC_SWITCH_OUT,
					  .pid = sample->pid,
					  .tid = sample->tid,
					  .cpu = UNKNOWN_ID,
					  .time = sample->time };

	if (wait && (!wait->from || wait->from > sample->time))
		return 0;
	if (!wait && proc_process_of_thread(sample->tid) == UNKNOWN_ID)
		return 0;
	/* A wait that began before we attached needs a start in the recording. */
	if (!wait && (recorder_sideband(err, stacks->recorder, &leaves) < 0 ||
		      blocked_stacks_note_sample(err, stacks, sample->tid, sample->time) < 0))
		return -1;
	ARRAY_EACH(note, &stacks->objects) {
		if (note->tid == sample->tid && note->time == sample->time &&
		    recorder_note(err, stacks->recorder, note) < 0)
			return -1;
	}
	return recorder_sample(err, stacks->recorder,
			       (struct sample_kind){ SAMPLE_SWITCH, .layout = layout }, sample);
}

int blocked_stacks_confirm(struct error *err, struct blocked_stacks *stacks)
{
	struct cursor records = cursor_over(buffer_span(&stacks->unconfirmed));

	for (struct sample sample; sample_next(&records, &layout, &sample);) {
		if (confirm(err, stacks, &sample) < 0)
			return -1;
	}
	stacks->unconfirmed.size = stacks->objects.count = 0;
	return buffer_check(err, &stacks->unconfirmed);
}

void blocked_stacks_forget_thread(struct blocked_stacks *stacks, uint32_t tid)
{
	map_remove(&stacks->last_stacks, tid);
}

void blocked_stacks_free(struct blocked_stacks *stacks)
{
	map_free(&stacks->last_stacks);
	buffer_free(&stacks->unconfirmed);
	array_free(&stacks->objects);
}

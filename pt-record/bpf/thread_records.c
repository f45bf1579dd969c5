#include "pt-record/bpf/thread_records.h"

#include <inttypes.h>
#include <sys/ioctl.h>

#include "common/util/notice.h"
#include "pt-record/bpf/addresses.h"
#include "pt-record/bpf/queueing.h"
#include "pt-record/perf/event.h"
#include "pt-record/perf/reach.h"
#include "pt-record/system/clock.h"

#define TIME_BETWEEN_FLUSHES NS_PER_SECOND

static const struct sample_layout layout = {
	.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
		       PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
	.user_registers = SAMPLE_USER_REGISTERS,
};

static uint64_t date(const struct thread_records *records, uint64_t time)
{
	return programs_recording_time(records->programs, time);
}

/* ---- Stacks */

static size_t append_chain(uint64_t *chain, uint64_t context, const uint64_t *frames, size_t size)
{
	if (!size)
		return 0;
	chain[0] = context;
	memcpy(chain + 1, frames, size);
	return 1 + size / sizeof(*frames);
}

static size_t append_goroutine_chain(uint64_t *chain, const struct stack_record *stack)
{
	size_t length = 0;

	if (!stack->knows_goroutine)
		return 0;
	if (!stack->user_chain_size)
		chain[length++] = PERF_CONTEXT_USER;
	chain[length++] = PERF_CONTEXT_USER;
	memcpy(chain + length, stack->goroutine_chain,
	       stack->goroutine_chain_length * sizeof(*chain));
	return length + stack->goroutine_chain_length;
}

static int take_stack(struct error *err, struct thread_records *records,
		      const struct stack_record *stack)
{
	struct recorder *recorder = records->context->recorder;
	uint64_t chain[3 + KERNEL_FRAMES + USER_FRAMES + GOROUTINE_FRAMES];
	uint64_t registers[SAMPLE_REGISTER_WORDS];
	size_t length = append_chain(chain, PERF_CONTEXT_KERNEL, stack->kernel_chain,
				     stack->kernel_chain_size);
	struct sample sample = {
		length ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER,
		stack->head.pid,
		stack->head.tid,
		stack->head.cpu,
		.ip = length ? chain[1] : stack->address,
		.time = date(records, stack->taken_at),
		.register_abi =
			stack->is_32_bit ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64,
		.registers = SPAN_OF(registers),
		.stack = { stack->stack, stack->stack_size },
		.stack_room = records->programs->settings.stack_size,
	};
	struct sample_kind kind = { .layout = layout, .knows_goroutine = stack->knows_goroutine };

	length += append_chain(chain + length, PERF_CONTEXT_USER, stack->user_chain,
			       stack->user_chain_size);
	length += append_goroutine_chain(chain + length, stack);
	sample.callchain = (struct span){ (const uint8_t *)chain, length * sizeof(*chain) };
	registers_for_sample(stack->registers, stack->address, registers);
	switch (stack->cause) {
	case STACK_TIMER:
		kind.cause = SAMPLE_TIMER;
		kind.period = event_timer_period(records->context->info->sample_period);
		return recorder_sample(err, recorder, kind, &sample);
	case STACK_WAIT:
		kind.cause = SAMPLE_SWITCH;
		return recorder_sample(err, recorder, kind, &sample);
	case STACK_RELEASER:
	case STACK_RELEASED:
		kind.cause = stack->cause == STACK_RELEASER ? SAMPLE_RELEASE : SAMPLE_PARKED;
		return recorder_sample(err, recorder, kind, &sample);
	case STACK_HIT:
		kind.cause = SAMPLE_HIT;
		return stack->is_32_bit ? 0 : recorder_hit_stack(err, recorder, kind, &sample);
	case STACK_FATAL_SIGNAL:
		return crashes_take_fatal(err, records->crashes, recorder, sample, stack->signal);
	default:
		return fault_watch_add(err, &records->crashes->faults, sample, stack->signal);
	}
}

/* ---- Waits */

/* Under PT this adds nothing: every switch is needed there, and perf reports them. */
static int take_switch(struct error *err, const struct thread_records *records,
		       const struct record_head *thread, uint16_t misc, uint32_t cpu, uint64_t time)
{
	struct sideband_record record = { .type = PERF_RECORD_SWITCH,
					  .misc = misc,
					  .pid = thread->pid,
					  .tid = thread->tid,
					  .cpu = cpu,
					  .time = date(records, time) };

	return records->context->info->pt_config
		       ? 0
		       : recorder_sideband(err, records->context->recorder, &record);
}

static int take_wait_start(struct error *err, const struct thread_records *records,
			   const struct wait_record *wait)
{
	uint16_t misc = PERF_RECORD_MISC_SWITCH_OUT |
			(wait->is_preempted ? PERF_RECORD_MISC_SWITCH_OUT_PREEMPT : 0);

	return wait->left_at
		       ? take_switch(err, records, &wait->head, misc, wait->left_cpu, wait->left_at)
		       : 0;
}

static int give_wakeup(struct error *err, const struct thread_records *records,
		       struct capture_wakeup wakeup)
{
	wakeup.time = date(records, wakeup.time);
	return recorder_wakeup(err, records->context->recorder, &wakeup);
}

static int take_ended_wait(struct error *err, const struct thread_records *records,
			   const struct ended_wait_record *ended)
{
	const struct record_head *head = &ended->wait.head;
	struct capture_wakeup entries[QUEUEING_ENTRIES];
	size_t count =
		records->programs->settings.watches_wakeups ? queueing_explain(ended, entries) : 0;

	for (size_t i = 0; i < count; i++) {
		if (give_wakeup(err, records, entries[i]) < 0)
			return -1;
	}
	return take_wait_start(err, records, &ended->wait) < 0
		       ? -1
		       : take_switch(err, records, head, 0, head->cpu, head->time);
}

static int take_wake(struct error *err, const struct thread_records *records,
		     const struct wake_record *wake)
{
	struct sched_event event = { .current = { wake->waker.pid, wake->waker.tid, "" },
				     .in_interrupt = wake->is_in_interrupt,
				     .callchain = { (const uint8_t *)wake->chain,
						    wake->chain_size } };
	enum wait_cause cause = wake_cause_of(&records->causes, &event);

	if (cause == WAIT_THREAD && wake->waker.tid == wake->head.tid)
		return 0;
	return give_wakeup(err, records,
			   wakeup_entry(&wake->head, wake->woken_at, cause,
					cause == WAIT_THREAD ? &wake->waker : NULL));
}

static int take_sum(struct error *err, const struct thread_records *records,
		    const struct sum_record *sum)
{
	struct capture_wakeup entry = wakeup_entry(&sum->head, sum->head.time, WAIT_SUMMED, NULL);

	if (sum->since >= sum->head.time)
		return 0;
	entry.summed_since = date(records, sum->since);
	entry.summed_time = min_u64(sum->summed, sum->head.time - sum->since);
	return give_wakeup(err, records, entry);
}

static int take_release(struct error *err, const struct thread_records *records,
			const struct release_record *release)
{
	struct capture_wakeup entry =
		wakeup_entry(&release->head, release->head.time, release->cause, NULL);

	entry.cause |= WAIT_OF_GOROUTINE;
	entry.released = release->released;
	entry.releaser = release->releaser;
	return give_wakeup(err, records, entry);
}

static int take_wait_object(struct error *err, const struct thread_records *records,
			    const struct wait_object_record *object)
{
	struct capture_note note = { date(records, object->left_at), object->head.pid,
				     object->head.tid, .kind = NOTE_WAIT_OBJECT };

	wait_object_format(object, note.text, sizeof(note.text));
	return *note.text ? recorder_note(err, records->context->recorder, &note) : 0;
}

/* ---- Timers. They are per CPU, since the kernel stops and restarts a task's timer at each
 * switch. */

static int start_timer(struct error *err, struct thread_records *records, uint32_t cpu)
{
	struct perf_event_attr attributes =
		event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);

	attributes.sample_period = event_timer_period(records->context->info->sample_period);
	attributes.exclude_kernel = 0;
	attributes.exclude_idle = 1;
	records->programs->cpus[cpu].lacks_timer = false;

	int fd = event_open(&attributes, ANY_THREAD, cpu, -1);

	if (fd < 0)
		return errno == ENODEV ? 0 : event_refused(err, &attributes, 0);
	if (ARRAY_PUSH(err, &records->timers, (struct ring){ .data_size = PAGE_BYTES }) < 0) {
		close(fd);
		return -1;
	}
	if (ring_add_event(err, &ARRAY_LAST(&records->timers), fd) < 0)
		return -1;
	if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, records->programs->on_timer) < 0)
		return error_errno(err, "the kernel would not run a BPF program on a timer");
	return event_control(err, fd, PERF_EVENT_IOC_ENABLE);
}

static void count_throttlings(struct thread_records *records)
{
	uint64_t count = 0;

	if (!records->timers.count)
		return;
	ARRAY_EACH(timer, &records->timers) {
		AUTO(ring_reader_finish) struct ring_reader reader = ring_reader_start(timer);

		for (struct span record; ring_reader_peek(&reader, &record);
		     ring_reader_skip(&reader, record)) {
			struct cursor header = cursor_over(record);

			count += cursor_u32(&header) == PERF_RECORD_THROTTLE;
		}
	}

	uint64_t now = scope_now(records->programs->scope);

	ledger_lose_between(LOSS_SAMPLING_THROTTLED, count, records->throttlings_counted_at, now);
	records->throttlings_counted_at = now;
}

int thread_records_start(struct error *err, struct thread_records *records)
{
	AUTO(array_free) id_list allowed = { 0 };

	if (!records->programs || !records->programs->settings.takes_samples)
		return 0;
	if (reach_list_allowed_cpus(err, records->programs->scope, records->context->pids,
				    &allowed) < 0)
		return -1;
	for (uint32_t cpu = 0; cpu < records->programs->settings.cpu_count; cpu++) {
		if (!id_list_has(&allowed, cpu))
			records->programs->cpus[cpu].lacks_timer = true;
		else if (start_timer(err, records, cpu) < 0)
			return -1;
	}
	return 0;
}

void thread_records_stop(struct thread_records *records)
{
	count_throttlings(records);
	ARRAY_EACH(timer, &records->timers)
		ring_close(timer);
	array_free(&records->timers);
}

/* ---- The ring */

static int take_record(struct error *err, void *context, struct span record)
{
	struct thread_records *records = context;
	const struct record_head *head = (const void *)record.data;

	if (head->kind == RECORD_NEEDS_TIMER)
		return start_timer(err, records, head->cpu);
	/* The process may have been forked just before the sideband began. */
	if (!scope_follows(records->programs->scope, head->pid))
		return 0;
	switch (head->kind) {
	case RECORD_STACK:
		return take_stack(err, records, (const void *)head);
	case RECORD_OPEN_WAIT:
		return take_wait_start(err, records, (const void *)head);
	case RECORD_ENDED_WAIT:
		return take_ended_wait(err, records, (const void *)head);
	case RECORD_WAKE:
		return take_wake(err, records, (const void *)head);
	case RECORD_RELEASE:
		return take_release(err, records, (const void *)head);
	case RECORD_WAIT_OBJECT:
		return take_wait_object(err, records, (const void *)head);
	default:
		return take_sum(err, records, (const void *)head);
	}
}

int thread_records_init(struct error *err, struct thread_records *records,
			struct programs *programs, const struct engine_context *context,
			struct crashes *crashes, struct span kallsyms)
{
	*records = (struct thread_records){ programs, context, .crashes = crashes };
	if (wake_causes_load(err, &records->causes, kallsyms) < 0)
		return -1;
	return record_ring_open(err, &records->ring, programs->scope, programs->thread_ring,
				take_record, records);
}

/* The kernel only counts losses, so each is dated between two readings of the counts. */
static void count_losses(struct thread_records *records)
{
	const struct kernel_state *state = records->programs->state;
	uint64_t before = scope_now(records->programs->scope);
	uint64_t stacks = state->lost_stacks, waits = state->lost_waits;
	uint64_t after = scope_now(records->programs->scope);

	ledger_lose_between(LOSS_SAMPLES, stacks - records->lost_stacks, records->losses_counted_at,
			    after);
	ledger_lose_between(LOSS_SCHEDULER_EVENTS, waits - records->lost_waits,
			    records->losses_counted_at, after);
	records->lost_stacks = stacks;
	records->lost_waits = waits;
	records->losses_counted_at = before;
}

int thread_records_read(struct error *err, struct thread_records *records, uint64_t until)
{
	if (!records->programs)
		return 0;
	count_losses(records);
	programs_compare_clocks(records->programs);
	return record_ring_read(err, &records->ring,
				programs_kernel_time(records->programs, until));
}

int thread_records_flush(struct error *err, struct thread_records *records, uint64_t time)
{
	if (!records->programs)
		return 0;
	count_throttlings(records);
	records->next_flush = clock_ns(CLOCK_MONOTONIC) + TIME_BETWEEN_FLUSHES;
	return programs_flush(err, records->programs,
			      programs_kernel_time(records->programs, time));
}

int thread_records_tidy(struct error *err, struct thread_records *records)
{
	if (!records->programs || clock_ns(CLOCK_MONOTONIC) < records->next_flush)
		return 0;
	return thread_records_flush(err, records,
				    scope_now(records->programs->scope) - TIME_BETWEEN_FLUSHES / 2);
}

void thread_records_report_losses(struct thread_records *records)
{
	if (!records->programs)
		return;
	count_throttlings(records);
	count_losses(records);
	if (records->lost_waits)
		notice("%" PRIu64
		       " scheduler events came faster than they could be read, so some waits or their wakers are missing",
		       records->lost_waits);
}

void thread_records_free(struct thread_records *records)
{
	thread_records_stop(records);
	record_ring_close(&records->ring);
	wake_causes_free(&records->causes);
	*records = (struct thread_records){ 0 };
}

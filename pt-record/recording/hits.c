#include "pt-record/recording/hits.h"

#include "common/util/notice.h"
#include "pt-record/recording/recorder.h"

/* The stack at a hit gives the outer frames, which may never run inside a ring of trace. */
static int keep_stack(struct error *err, struct recorder *recorder, const struct call_event *event)
{
	uint64_t registers[SAMPLE_REGISTER_WORDS];
	struct sample_kind kind = {
		SAMPLE_HIT,
		.layout = { PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
				    PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
			    .user_registers = SAMPLE_USER_REGISTERS }
	};
	struct sample sample = { PERF_RECORD_MISC_USER,
				 event->pid,
				 event->tid,
				 event->cpu,
				 .ip = event->address,
				 .time = event->time,
				 .register_abi = PERF_SAMPLE_REGS_ABI_64,
				 .registers = SPAN_OF(registers),
				 .stack = event->stack,
				 .stack_room = event->stack_room };

	registers_for_sample(event->registers, event->address, registers);
	return recorder_hit_stack(err, recorder, kind, &sample);
}

static struct hit reported_hit(const struct span_report *report)
{
	const struct capture_call *call = &report->call;

	return (struct hit){ { .cause = report->cause,
			       .pid = call->pid,
			       .tid = call->tid,
			       .time = call->return_time,
			       .entry_time = report->cause == TRIGGER_HIT ? 0 : call->entry_time,
			       .address = call->address,
			       .arguments = { report->arguments[0], report->arguments[1] },
			       .shown = *report->shown,
			       .unread_arguments = ~report->known_arguments & 3U },
			     report->end_cpu,
			     .entry_cpu = report->cpu };
}

static struct hit hit_of(struct recorder *recorder, const struct span_report *report)
{
	struct trigger_state *state = &recorder->trigger;
	struct hit hit = reported_hit(report);
	struct capture_trigger *trigger = &hit.trigger;

	if (state->is_indicator)
		trigger->entry_time = indicator_span_start(&recorder->info, state->first_reading,
							   indicator_read_clocks(), trigger);
	if (state->is_indicator && trigger->entry_time) {
		trigger->cause = TRIGGER_SLOW_CALL;
		hit.entry_cpu = UNKNOWN_ID;
		state->has_indicated_span = true;
	}
	if (trigger->entry_time)
		hit.incident = incidents_place(&recorder->incidents, trigger);
	return hit;
}

static int note_call(struct error *err, void *context, const struct capture_call *call)
{
	struct recorder *recorder = context;
	struct capture_call kept = *call;

	/* The other engines have the stack at a hit, and may not store the caller's code. */
	if (!recorder->info.has_hooks)
		kept.return_address = 0;
	return (recorder->info.sample_period || recorder->info.has_hooks) && !recorder->done
		       ? timed_calls_add(err, &recorder->trigger.timed, kept)
		       : 0;
}

static int note_stage(struct error *err, void *context, const struct capture_note *stage)
{
	struct recorder *recorder = context;

	return recorder->done ? 0 : recorder_note(err, recorder, stage);
}

static bool is_turned_away(const struct recorder *recorder, const struct span_report *report)
{
	return recorder->hits == recorder->settings->max_snapshots ||
	       writer_is_overloaded(recorder->writer) ||
	       report->call.return_time < recorder->trigger.covered_until;
}

static int act_on_span(struct error *err, void *context, const struct span_report *report)
{
	struct recorder *recorder = context;
	const struct call_event *end = report->end_event;

	recorder->hits_heard += report->cause != 0;
	if (recorder->done)
		return 0;
	if (!report->cause)
		return recorder->mode->ordinary_call
			       ? recorder->mode->ordinary_call(
					 err, recorder, report->call.return_tid, report->end_cpu)
			       : 0;
	if (!recorder->last_hit_due && is_turned_away(recorder, report)) {
		recorder->unrecorded_hits++;
		ledger_lose_between(LOSS_HITS, 1, report->call.entry_time,
				    report->call.return_time);
		return 0;
	}
	if (end && end->stack_room && keep_stack(err, recorder, end) < 0)
		return -1;
	recorder->hits += !recorder->last_hit_due;
	recorder->trigger.lacks_arguments |= report->shown->left_out;
	ledger_lose_between(LOSS_ARGUMENTS, report->shown->left_out, report->call.entry_time,
			    report->call.return_time);
	return recorder->mode->hit(err, recorder, hit_of(recorder, report));
}

static int settle(struct error *err, void *context)
{
	struct recorder *recorder = context;

	return recorder->mode->settle ? recorder->mode->settle(err, recorder) : 0;
}

int recorder_prepare_trigger(struct error *err, struct recorder *recorder)
{
	if (target_may_be_jit(recorder->target)) {
		recorder->jit_files.target = recorder->target;
		recorder->jit_files.sites = &recorder->trigger.jit;
	}
	recorder_set_subject(recorder, recorder->settings->subject);
	recorder->trigger.is_indicator = recorder->target &&
					 strcmp(recorder->target->name, STOP_INDICATOR) == 0 &&
					 !settings_time_calls(recorder->settings);
	if (recorder->trigger.is_indicator)
		recorder->trigger.first_reading = indicator_read_clocks();
	return tracker_create(
		err, recorder->settings,
		(struct span_listener){ recorder, note_call, note_stage, act_on_span, settle },
		&recorder->trigger.tracker);
}

enum span_subject recorder_subject(const struct recorder *recorder)
{
	return recorder->trigger.subject;
}

void recorder_set_subject(struct recorder *recorder, enum span_subject subject)
{
	recorder->trigger.subject = subject;
	ledger_set(FACT_TIMES_REQUESTS, subject == SUBJECT_REQUESTS);
}

void recorder_expect_goroutines(struct recorder *recorder)
{
	recorder->trigger.is_in_go = true;
}

void recorder_cover_hits(struct recorder *recorder, uint64_t time)
{
	recorder->trigger.covered_until = time;
}

bool recorder_is_done(const struct recorder *recorder)
{
	return recorder->done;
}

void recorder_report_crash(const struct capture_trigger *crash)
{
	notice("process %u was ended by signal %u (%s)", crash->pid, crash->signal,
	       strsignal((int)crash->signal));
}

int recorder_child_crashed(struct error *err, struct recorder *recorder,
			   struct capture_trigger crash)
{
	if (recorder->done)
		return 0;
	if (++recorder->child_crashes > CHILD_CRASH_LIMIT) {
		ledger_lose_between(LOSS_SNAPSHOTS, 1, crash.time, crash.time);
		return 0;
	}
	recorder_report_crash(&crash);
	return recorder->mode->request(err, recorder, crash);
}

/* Turns what the trigger saw into hits, and tells the user how it went. */
#include <inttypes.h>

#include "common/util/notice.h"
#include "common/util/units.h"
#include "pt-record/recording/recorder.h"
#include "pt-record/trigger/call_check.h"

/* It gives the outer frames, which may never run inside a ring of trace. */
static int keep_stack(struct error *err, struct recorder *recorder, const struct call_event *event)
{
	const size_t below_ip = PERF_REG_X86_IP;
	uint64_t registers[GPR_COUNT + 1];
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

	memcpy(registers, event->registers, below_ip * sizeof(*registers));
	registers[below_ip] = event->address;
	memcpy(registers + below_ip + 1, event->registers + below_ip,
	       (GPR_COUNT - below_ip) * sizeof(*registers));
	return recorder_hit_stack(err, recorder, kind, &sample);
}

/* `event` is what the thread was doing at the hit, or NULL. */
static int handle_hit(struct error *err, struct recorder *recorder, struct hit hit,
		      const struct call_event *event)
{
	if (recorder->hits == recorder->settings->max_snapshots ||
	    writer_is_overloaded(recorder->writer)) {
		recorder->unrecorded_hits++;
		return 0;
	}
	if (event && event->stack_room && keep_stack(err, recorder, event) < 0)
		return -1;
	recorder->hits++;
	recorder->trigger.lacks_arguments |= hit.trigger.shown.left_out;
	return recorder->mode->hit(err, recorder, hit);
}

static struct hit hit_at(enum trigger_cause cause, const struct call_event *event,
			 const struct argument_values *arguments)
{
	return (struct hit){ { .cause = cause,
			       .pid = event->pid,
			       .tid = event->tid,
			       .time = event->time,
			       .address = event->address,
			       .arguments = { arguments->values[0], arguments->values[1] } },
			     event->cpu,
			     event->cpu };
}

/* Unless the thread waits for us, its call may be over by now, and its strings overwritten. */
static int handle_plain_hit(struct error *err, struct recorder *recorder, const struct site *site,
			    const struct call_event *event)
{
	struct argument_values arguments = arguments_at(site, event);
	struct hit hit = hit_at(TRIGGER_HIT, event, &arguments);

	arguments_describe(recorder->settings, &arguments, event,
			   event->is_stopped ? STRINGS_ALL : STRINGS_CONSTANT, &hit.trigger.shown);
	return handle_hit(err, recorder, hit, event);
}

/* For a call that was still running at `time`. */
static struct hit hit_for_call(const struct recorder *recorder, enum trigger_cause cause,
			       const struct open_call *call, uint64_t time)
{
	struct hit hit = hit_at(cause, &call->entry, &call->arguments);

	hit.trigger.address = call->function;
	hit.trigger.entry_time = call->entry.time;
	hit.trigger.time = time;
	if (call->shown && (cause == TRIGGER_STUCK || call->shown_at <= time))
		hit.trigger.shown = *call->shown;
	else
		arguments_describe(recorder->settings, &call->arguments, &call->entry,
				   STRINGS_CONSTANT, &hit.trigger.shown);
	return hit;
}

static int keep_timed_call(struct error *err, struct recorder *recorder,
			   const struct open_call *call, uint64_t end_time, uint32_t end_tid)
{
	bool is_goroutine = call->runtime == RUNTIME_GO;
	struct capture_call timed = {
		call->entry.time, end_time,
		call->function,	  call->entry.pid,
		call->entry.tid,  end_tid,
		is_goroutine,	  call->entry.registers[is_goroutine ? GPR_R14 : GPR_SP]
	};

	return recorder->info.sample_period ? timed_calls_add(err, &recorder->trigger.timed, timed)
					    : 0;
}

static int note_ordinary_call(struct error *err, struct recorder *recorder,
			      const struct call_event *end)
{
	recorder->ordinary_tid = end->tid;
	recorder->ordinary_cpu = end->cpu;
	return recorder->mode->ordinary_call ? recorder->mode->ordinary_call(err, recorder) : 0;
}

static int end_call(struct error *err, struct recorder *recorder, struct open_call *open,
		    const struct call_event *end)
{
	const struct settings *settings = recorder->settings;
	struct open_call call;

	if (!open || !call_timer_end(&recorder->trigger.timer, open, end, &call))
		return 0;

	AUTO(free_memory) struct shown_arguments *shown = call.shown;
	uint64_t duration = end->time - call.entry.time;

	if (keep_timed_call(err, recorder, &call, end->time, end->tid) < 0)
		return -1;
	if (duration < recorder->trigger.timer.threshold)
		return note_ordinary_call(err, recorder, end);
	/* A call that came back before it could be found stuck is a slow one. */
	if (call.was_reported_stuck &&
	    !(settings->slower_than && duration >= settings->slower_than))
		return 0;

	struct hit hit = hit_for_call(recorder, TRIGGER_SLOW_CALL, &call, end->time);

	hit.cpu = end->cpu;
	return handle_hit(err, recorder, hit, end);
}

int recorder_start_call(struct error *err, struct recorder *recorder, const struct site *site,
			const struct call_event *entry, struct open_call **ret)
{
	struct trigger_state *trigger = &recorder->trigger;

	if (call_timer_enter(err, &trigger->timer, site, entry, ret) < 0)
		return -1;
	trigger->next_stuck =
		min_u64(trigger->next_stuck, entry->time + recorder->settings->stuck_after);
	if (!*ret || !entry->is_stopped || !arguments_include_strings(recorder->settings))
		return 0;
	return open_call_read_strings(err, *ret, recorder->settings);
}

int recorder_trigger_reached(struct error *err, struct recorder *recorder,
			     const struct call_event *event)
{
	const struct site *site = site_table_find(&recorder->trigger.sites, event->address);
	struct open_call *call;

	if (recorder->done || !site)
		return 0;
	if (!settings_time_calls(recorder->settings))
		return handle_plain_hit(err, recorder, site, event);
	if (site->role == SITE_ENTRY || site->role == SITE_FROM)
		return recorder_start_call(err, recorder, site, event, &call);
	return end_call(err, recorder, call_timer_find_end(&recorder->trigger.timer, site, event),
			event);
}

int recorder_trigger_returned(struct error *err, struct recorder *recorder,
			      const struct call_event *event)
{
	if (recorder->done)
		return 0;
	return end_call(err, recorder, call_timer_find_return(&recorder->trigger.timer, event),
			event);
}

/* The oldest call that has been open for too long and has not been reported, or NULL. */
static struct open_call *find_stuck_call(struct recorder *recorder, uint64_t now)
{
	struct trigger_state *trigger = &recorder->trigger;
	uint64_t limit = recorder->settings->stuck_after;
	struct open_call *oldest = NULL;

	ARRAY_EACH(call, &trigger->timer.calls) {
		if (!call->gone_by && !call->was_checked_for_stuck &&
		    (!oldest || call->entry.time < oldest->entry.time))
			oldest = call;
	}
	trigger->next_stuck = oldest ? oldest->entry.time + limit : UINT64_MAX;
	return now >= trigger->next_stuck ? oldest : NULL;
}

int recorder_check_stuck_calls(struct error *err, struct recorder *recorder, uint64_t now)
{
	if (!recorder->settings->stuck_after || now < recorder->trigger.next_stuck)
		return 0;
	for (struct open_call *call; !recorder->done && (call = find_stuck_call(recorder, now));) {
		enum call_state state = call_check_stack(call);

		/* It may have been left by an exception, or have returned unseen. */
		call->was_checked_for_stuck = true;
		if (state == CALL_GONE ||
		    (state == CALL_UNKNOWN && call->entry.watch == WATCH_DOUBTFUL))
			continue;
		call->was_reported_stuck = true;
		if (keep_timed_call(err, recorder, call, now, UNKNOWN_ID) < 0 ||
		    handle_hit(err, recorder, hit_for_call(recorder, TRIGGER_STUCK, call, now),
			       NULL) < 0)
			return -1;
	}
	return 0;
}

void recorder_trigger_missed(struct recorder *recorder)
{
	recorder->unrecorded_hits += !recorder->done;
}

struct call_timer *recorder_call_timer(struct recorder *recorder)
{
	return settings_time_calls(recorder->settings) ? &recorder->trigger.timer : NULL;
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
	if (recorder->done || ++recorder->child_crashes > CHILD_CRASH_LIMIT)
		return 0;
	recorder_report_crash(&crash);
	return recorder->mode->request(err, recorder, crash);
}

static void report_silent_trigger(const struct recorder *recorder)
{
	const struct call_timer *timer = &recorder->trigger.timer;
	const struct target *until = recorder->target->until;
	const char *name = recorder_trigger_name(recorder);
	const char *instead = recorder->mode->instead_of_hit;

	if (!recorder->target->was_mapped || (until && !until->was_mapped))
		notice("the trigger never fired: no code that was loaded has %s%s",
		       recorder->target->was_mapped ? until->name : name, instead);
	else if (timer->passed > timer->timed)
		notice("the trigger never fired: none of %" PRIu64 " calls of %s took %s%s",
		       timer->passed + timer->timed, name, format_duration(timer->threshold).text,
		       instead);
	else if (timer->timed)
		notice("the trigger never fired: the slowest of %" PRIu64 " calls of %s took %s%s",
		       timer->timed, name, format_duration(timer->slowest).text, instead);
	else if (until && call_timer_untimed(timer))
		notice("the trigger never fired: %s was not reached after %s%s", until->name, name,
		       instead);
	else
		notice("the trigger never fired: %s %s%s", name,
		       call_timer_untimed(timer) ? "never returned" : "was not reached", instead);
}

static void report_calls(const struct recorder *recorder)
{
	const struct call_timer *timer = &recorder->trigger.timer;
	const char *name = recorder_trigger_name(recorder);
	/* Calls that were running when the last snapshot ended the recording are no loss. */
	uint64_t untimed = recorder->done ? timer->abandoned : call_timer_untimed(timer);
	uint64_t total = untimed + timer->timed + timer->passed + timer->overlooked;

	if (untimed)
		notice("%" PRIu64 " of %" PRIu64 " calls of %s could not be timed, because %s",
		       untimed, total, name,
		       recorder->target->until ? "--until was not reached" : "no return was seen");
	if (timer->overlooked)
		notice("%" PRIu64 " of %" PRIu64
		       " calls of %s could not be timed, because the recorder was kept off the CPU until they had ended",
		       timer->overlooked, total, name);
	if (recorder->trigger.lacks_arguments)
		notice("some of --show-arg's values could not be read in time, or at all, and are left out%s",
		       settings_time_calls(recorder->settings) || recorder->info.modelled_time ||
				       !arguments_include_strings(recorder->settings)
			       ? ""
			       : "; with --slower-than, a string is read while the call runs");
}

static void report_totals(const struct recorder *recorder)
{
	report_calls(recorder);
	if (recorder->unrecorded_hits)
		notice("%" PRIu64
		       " more hits were not recorded: they came too fast, or after --max-snapshots",
		       recorder->unrecorded_hits);
	if (recorder->child_crashes > CHILD_CRASH_LIMIT)
		notice("only the first %d of %" PRIu64 " crashes of children were recorded",
		       CHILD_CRASH_LIMIT, recorder->child_crashes);
	if (recorder->done && recorder->hits > 1)
		notice("stopped after %" PRIu64 " hits; --max-snapshots sets the limit",
		       recorder->hits);
	if (recorder->lost_records)
		notice("%" PRIu64 " sideband records were lost, so some trace may not decode",
		       recorder->lost_records);
}

int recorder_finish(struct error *err, struct recorder *recorder, struct capture_trigger ending)
{
	if (recorder->target && !recorder->hits)
		report_silent_trigger(recorder);
	if (recorder->mode->finish(err, recorder, ending) < 0)
		return -1;
	if (recorder->engine->operations->report_losses)
		recorder->engine->operations->report_losses(recorder->engine);
	report_totals(recorder);
	return 0;
}

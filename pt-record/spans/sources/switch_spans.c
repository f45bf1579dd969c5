#include "pt-record/spans/sources/switch_spans.h"

#include "pt-record/spans/idle_waits.h"
#include "pt-record/spans/pairing.h"
#include "pt-record/spans/sources/go_programs.h"
#include "pt-record/system/alarm.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/ledger.h"
#include "pt-record/system/pace.h"
#include "pt-record/system/process_memory.h"

#define LONGEST_LOOK_INTERVAL (5 * NS_PER_MS)
/* A read takes some 10 us, so at this pace reading takes 1% of a core. */
#define TIME_PER_READ NS_PER_MS
#define LONGEST_BURST NS_PER_SECOND
/* The budget for ordinary spans. */
#define TIME_PER_REPORT (NS_PER_MS / 2)

/*   running --blocks--> unread --read--> read --still blocked after that--> judged
 *      ^-------------------'-----------------'------comes back---------------'     */
struct worker {
	struct thread_id id;
	struct idle_waits waits;
	enum {
		WORKER_RUNNING,
		WORKER_UNREAD,
		WORKER_READ,
		WORKER_JUDGED
	} state;
	uint64_t blocked_at, read_by;
	uint64_t place;
	enum wait_class class;
	bool is_idle;
};

struct switch_spans {
	struct probes probes;
	struct span_table table;
	struct span_counts counts;
	struct map workers; /* by tid; it owns them */
	ARRAY(struct ended_span) ended;
	struct go_programs go_programs;
	struct alarm alarm;
	struct pace reads, reports;
	uint64_t threshold, next_look;
	uint64_t known_until; /* all switches from before then have been noted */
	uint64_t reading_began;
};

PAIRING bool has_lost_return_address(const struct open_span *span)
{
	(void)span;
	return false;
}

static struct switch_spans *spans_of(struct probes *probes)
{
	return (struct switch_spans *)probes;
}

static struct open_span *span_of(struct switch_spans *spans, const struct worker *worker)
{
	return span_find(&spans->table, span_key(worker->id.pid, worker->id.tid));
}

/* ---- One thread */

static int judge(struct error *err, struct switch_spans *spans, struct worker *worker)
{
	struct open_span *span = span_of(spans, worker);
	uint64_t duration =
		span ? worker->blocked_at - min_u64(span->start, worker->blocked_at) : 0;
	enum wait_verdict verdict =
		idle_waits_begin(&worker->waits, worker->class, worker->place, duration);

	worker->state = WORKER_JUDGED;
	worker->is_idle = verdict != WAIT_IS_WORK;
	if (!span || !worker->is_idle)
		return 0;

	struct ended_span ended = { *span, span->start + duration, worker->id.tid,
				    .end_cpu = span->cpu };

	span_release(&spans->table, span);
	if (verdict != WAIT_IS_IDLE)
		return 0;
	spans->counts.totals.started++;
	span_counts_add_timed(&spans->counts, duration);
	return duration >= spans->threshold || pace_allows(&spans->reports, ended.end,
							   TIME_PER_REPORT, LONGEST_BURST / 100)
		       ? ARRAY_PUSH(err, &spans->ended, ended)
		       : 0;
}

static int come_back(struct error *err, struct switch_spans *spans, struct worker *worker,
		     const struct sideband_record *record)
{
	if (worker->state == WORKER_RUNNING)
		return 0;
	if (worker->state == WORKER_READ && record->time < worker->read_by)
		worker->class = CLASS_UNKNOWN;
	if (worker->state != WORKER_JUDGED && judge(err, spans, worker) < 0)
		return -1;
	idle_waits_end(&worker->waits, worker->is_idle, record->time - worker->blocked_at,
		       spans->threshold);
	worker->state = WORKER_RUNNING;

	struct open_span *span =
		worker->is_idle ? span_numbered(&spans->table,
						span_begin(&spans->table, &spans->counts.totals,
							   span_key(record->pid, record->tid),
							   SPAN_BUSY, record->time))
				: NULL;

	if (!span)
		return 0;
	span->pid = record->pid;
	span->tid = record->tid;
	span->cpu = record->cpu;
	span_open(span, record->time, 0);
	return 0;
}

static int find_worker(struct error *err, struct switch_spans *spans,
		       const struct sideband_record *record, struct worker **ret)
{
	*ret = (struct worker *)map_get(&spans->workers, record->tid);
	if (*ret)
		return 0;

	AUTO(free_memory) struct worker *worker = calloc(1, sizeof(*worker));

	if (!worker)
		return error_memory(err);
	/* A thread that is first seen switching in has been waiting since before recording
	 * began. */
	*worker =
		(struct worker){ { record->pid, record->tid },
				 .state = record->type == PERF_RECORD_FORK ||
							  record->misc & PERF_RECORD_MISC_SWITCH_OUT
						  ? WORKER_RUNNING
						  : WORKER_JUDGED,
				 .is_idle = true };
	if (map_put(err, &spans->workers, record->tid, (uintptr_t)worker) < 0)
		return -1;
	*ret = TAKE(worker);
	return 0;
}

static void forget_worker(struct switch_spans *spans, uint32_t tid)
{
	struct worker *worker = (struct worker *)map_get(&spans->workers, tid);
	struct open_span *span = worker ? span_of(spans, worker) : NULL;

	if (span)
		span_release(&spans->table, span);
	free(worker);
	map_remove(&spans->workers, tid);
}

/* An idle wait may be among the records that were lost. */
static void forget_spans(struct switch_spans *spans)
{
	MAP_EACH(slot, &spans->workers) {
		struct worker *worker = (struct worker *)slot->value;
		struct open_span *span = span_of(spans, worker);

		spans->counts.totals.lost += span != NULL;
		if (span)
			span_release(&spans->table, span);
		worker->state = WORKER_RUNNING;
	}
}

static int note_thread(struct error *err, struct probes *probes,
		       const struct sideband_record *record)
{
	struct switch_spans *spans = spans_of(probes);
	struct worker *worker;

	if (record->type == PERF_RECORD_LOST)
		forget_spans(spans);
	if (record->type == PERF_RECORD_EXIT)
		forget_worker(spans, record->tid);
	if (record->type != PERF_RECORD_FORK && record->type != PERF_RECORD_SWITCH)
		return 0;
	if (find_worker(err, spans, record, &worker) < 0)
		return -1;
	if (record->type == PERF_RECORD_FORK || record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT)
		return 0;
	if (!(record->misc & PERF_RECORD_MISC_SWITCH_OUT))
		return come_back(err, spans, worker, record);
	worker->state = WORKER_UNREAD;
	worker->class = CLASS_UNKNOWN;
	worker->blocked_at = record->time;
	return 0;
}

/* ---- All threads */

/* Short waits are read too, or the usual place of a busy thread would never be learnt. Half of the
 * burst is reserved for waits that are long enough to matter to a span. */
static int read_place(struct error *err, struct switch_spans *spans, struct worker *worker,
		      uint64_t now)
{
	bool is_long = now >= worker->blocked_at + spans->threshold / STALL_DIVISOR;
	struct blocked_thread blocked;
	uint64_t go_program = 0;

	if (!pace_allows(&spans->reads, now, TIME_PER_READ,
			 is_long ? LONGEST_BURST : LONGEST_BURST / 2) ||
	    !thread_is_blocked(worker->id.pid, worker->id.tid, &blocked))
		return 0;
	worker->class = wait_class_of(blocked.call, blocked.arguments[2]);
	worker->place = wait_place(blocked.call, blocked.stack_pointer, blocked.address);
	worker->read_by = scope_now(spans->probes.context.scope);
	worker->state = WORKER_READ;
	if ((worker->class == CLASS_SLEEP || worker->class == CLASS_FUTEX) &&
	    go_programs_find(err, &spans->go_programs, worker->id.pid, &go_program) < 0)
		return -1;
	/* A goroutine sleeps or parks without its thread, so this thread has no goroutine. */
	if (go_program)
		worker->class = CLASS_UNKNOWN;
	return 0;
}

static int look_at_waits(struct error *err, struct switch_spans *spans, uint64_t now)
{
	MAP_EACH(slot, &spans->workers) {
		struct worker *worker = (struct worker *)slot->value;

		if (worker->state == WORKER_READ && worker->read_by <= spans->known_until &&
		    judge(err, spans, worker) < 0)
			return -1;
		if (worker->state == WORKER_UNREAD && read_place(err, spans, worker, now) < 0)
			return -1;
	}
	return 0;
}

static int report(struct error *err, struct probes *probes)
{
	struct switch_spans *spans = spans_of(probes);
	struct tracker *tracker = probes->context.engine->tracker;
	/* A snapshot reads the sideband, which may end more spans. */
	AUTO(array_free) typeof(spans->ended) ended = spans->ended;

	spans->ended = (typeof(spans->ended)){ 0 };
	if (tracker_take(err, tracker, ended.items, ended.count) < 0 ||
	    tracker_look(err, tracker, spans->known_until) < 0)
		return -1;
	spans->reading_began = scope_now(probes->context.scope);
	return 0;
}

static int adapt(struct error *err, struct probes *probes)
{
	struct switch_spans *spans = spans_of(probes);
	uint64_t now = scope_now(probes->context.scope);

	spans->known_until = spans->reading_began;
	if (now >= spans->next_look) {
		spans->next_look =
			now +
			max_u64(min_u64(spans->threshold / 4, LONGEST_LOOK_INTERVAL), NS_PER_MS);
		if (look_at_waits(err, spans, now) < 0)
			return -1;
	}
	alarm_ring_within(&spans->alarm, spans->next_look - now);
	return spans->ended.count ? report(err, probes) : 0;
}

/* ---- Setting up */

static void count_spans(void *context, struct span_counts *ret)
{
	span_counts_add(ret, &((const struct switch_spans *)context)->counts);
}

static enum span_evidence examine(void *context, struct open_span *span, uint64_t now)
{
	const struct worker *worker =
		(struct worker *)map_get(&((struct switch_spans *)context)->workers, span->tid);

	(void)now;
	return worker && (worker->state == WORKER_RUNNING || worker->state == WORKER_JUDGED)
		       ? EVIDENCE_OPEN
		       : EVIDENCE_NONE;
}

static void destroy(struct probes *probes)
{
	struct switch_spans *spans = spans_of(probes);

	tracker_set_source(probes->context.engine->tracker, NULL);
	MAP_EACH(slot, &spans->workers)
		free((void *)slot->value);
	map_free(&spans->workers);
	array_free(&spans->ended);
	go_programs_free(&spans->go_programs);
	close_fd(&spans->alarm.fd);
	free(spans);
}

int switch_spans_create(struct error *err, struct probes_context context, struct probes **ret)
{
	static const struct probes_operations operations = { NULL,   NULL,  note_thread,
							     report, adapt, destroy };
	struct switch_spans *spans = calloc(1, sizeof(*spans));

	if (!spans)
		return error_memory(err);
	*ret = &spans->probes;
	spans->probes = (struct probes){ &operations, context,
					 .source = { spans, &spans->table, .count = count_spans,
						     .examine = examine } };
	spans->threshold = settings_threshold(context.engine->settings);
	tracker_set_source(context.engine->tracker, &spans->probes.source);
	ledger_lose(LOSS_QUICK_POLLS, 1);
	if (alarm_open(err, &spans->alarm) < 0)
		return -1;
	return scope_now(context.scope)
		       ? scope_wait_on(err, context.scope, spans->alarm.fd)
		       : error_set(err, "the trace's clock cannot be read here, which " BUSY_TRIGGER
					" needs; use --engine sample");
}

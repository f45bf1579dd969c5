#include "pt-record/spans/sources/kernel_subjects.h"

#include "common/util/notice.h"
#include "pt-record/spans/sources/go_servers.h"
#include "pt-record/spans/sources/request_spans.h"
#include "pt-record/system/clock.h"

/* Less than the time for which samples are kept. */
#define TIME_TO_START_SERVING (5 * NS_PER_SECOND / 2)

struct kernel_subjects {
	struct kernel_source kernel;
	struct request_spans requests;
	struct go_servers go;
	ARRAY(struct ended_span) ended;
	id_list traced;
	uint64_t started; /* spans started before the current window */
};

static struct kernel_subjects *subjects_of(struct probes *probes)
{
	return (struct kernel_subjects *)probes;
}

static const struct engine_context *engine_of(const struct kernel_subjects *subjects)
{
	return subjects->kernel.probes.context.engine;
}

static bool is_starting(const struct kernel_subjects *subjects, uint64_t now)
{
	const struct engine_context *engine = engine_of(subjects);

	return recorder_subject(engine->recorder) == SUBJECT_UNDECIDED && !engine->child->ended &&
	       now < subjects->kernel.programs->state->started_at + TIME_TO_START_SERVING;
}

/* ---- What the tracker asks */

static void count_spans(void *context, struct span_counts *ret)
{
	const struct kernel_subjects *subjects = context;

	kernel_source_count(context, ret);
	span_counts_add(ret, &subjects->requests.counts);
}

static enum span_evidence examine(void *context, struct open_span *span, uint64_t now)
{
	struct kernel_subjects *subjects = context;

	if (span->kind == SPAN_REQUEST)
		return request_spans_examine(&subjects->requests, span, now);
	if (subjects->kernel.programs->state->times_requests)
		return EVIDENCE_GONE;
	return is_starting(subjects, now) ? EVIDENCE_NONE : EVIDENCE_OPEN;
}

static void tell_story(void *context, const struct ended_span *ended, struct span_story *ret)
{
	struct kernel_subjects *subjects = context;
	struct kernel_state *state = subjects->kernel.programs->state;

	if (ended->span.kind == SPAN_REQUEST)
		request_spans_tell(&subjects->requests, ended, ret);
	else if (ended->end - ended->span.start >= state->threshold)
		state->may_time_requests = false;
}

/* ---- Reading */

static int take_record(struct error *err, void *context, struct span record)
{
	struct kernel_subjects *subjects = context;
	const struct span_record *busy = (const void *)record.data;
	const struct record_head *head = &busy->head;
	struct ended_span ended;
	int is_span = 0;

	if (head->kind == RECORD_TRACED)
		return ARRAY_PUSH(err, &subjects->traced, head->pid);
	if (head->kind == RECORD_EXCHANGE)
		return upstreams_add(err, &subjects->requests.upstreams, (const void *)head);
	if (head->kind == RECORD_REQUEST)
		is_span = request_spans_take(err, &subjects->requests, (const void *)head, &ended);
	if (head->kind == RECORD_SPAN) {
		ended = (struct ended_span){ busy->span, head->time, head->tid,
					     .end_cpu = head->cpu };
		is_span = 1;
	}
	subjects->kernel.window_records += is_span > 0;
	return is_span > 0 ? ARRAY_PUSH(err, &subjects->ended, ended) : is_span;
}

static void notice_serving(struct kernel_subjects *subjects)
{
	struct recorder *recorder = engine_of(subjects)->recorder;
	size_t kept = 0;

	if (!subjects->kernel.programs->state->times_requests)
		return;
	if (recorder_subject(recorder) == SUBJECT_UNDECIDED) {
		notice("it serves a socket, so its requests are timed from now on");
		subjects->started = 0;
	}
	recorder_set_subject(recorder, SUBJECT_REQUESTS);
	subjects->kernel.counts_busy_spans = false;
	ARRAY_EACH(ended, &subjects->ended) {
		if (ended->span.kind == SPAN_REQUEST)
			subjects->ended.items[kept++] = *ended;
	}
	subjects->ended.count = kept;
}

static int report(struct error *err, struct probes *probes)
{
	struct kernel_subjects *subjects = subjects_of(probes);
	struct tracker *tracker = engine_of(subjects)->tracker;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	programs_compare_clocks(subjects->kernel.programs);
	if (record_ring_read(err, &subjects->kernel.ring, now) < 0)
		return -1;
	notice_serving(subjects);
	if (!is_starting(subjects, now)) {
		if (tracker_take(err, tracker, subjects->ended.items, subjects->ended.count) < 0)
			return -1;
		subjects->ended.count = 0;
		request_spans_forget(&subjects->requests);
	}
	return tracker_look(err, tracker, now);
}

/* ---- Adapting */

static int follow(struct error *err, struct probes *probes, const id_list *pids)
{
	ARRAY_EACH(pid, pids) {
		if (go_servers_follow(err, &subjects_of(probes)->go, *pid) < 0)
			return -1;
	}
	return go_servers_adapt(err, &subjects_of(probes)->go, false, clock_ns(CLOCK_MONOTONIC));
}

static void note_stranger(struct probes *probes, const struct sideband_record *mapping)
{
	uprobes_note_stranger(&subjects_of(probes)->go.uprobes, mapping->mmap.inode);
}

static int adapt(struct error *err, struct probes *probes)
{
	struct kernel_subjects *subjects = subjects_of(probes);
	AUTO(array_free) id_list traced = subjects->traced;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	bool is_due = kernel_source_window_is_over(&subjects->kernel, now);
	struct span_totals totals = { 0 };

	subjects->traced = (id_list){ 0 };
	if ((traced.count && follow(err, probes, &traced) < 0) ||
	    go_servers_adapt(err, &subjects->go, is_due, now) < 0)
		return -1;
	if (is_due) {
		kernel_source_add_totals(&subjects->kernel, &totals);
		kernel_source_end_window(&subjects->kernel, totals.started - subjects->started,
					 now);
		subjects->started = totals.started;
	}
	kernel_source_set_alarm(&subjects->kernel);
	return 0;
}

/* ---- Setting up */

static void destroy(struct probes *probes)
{
	struct kernel_subjects *subjects = subjects_of(probes);

	kernel_source_deinit(&subjects->kernel);
	go_servers_free(&subjects->go);
	request_spans_free(&subjects->requests);
	array_free(&subjects->ended);
	array_free(&subjects->traced);
	free(subjects);
}

int kernel_subjects_create(struct error *err, struct probes_context context,
			   struct programs *programs, struct probes **ret)
{
	static const struct probes_operations operations = { follow, note_stranger, NULL,
							     report, adapt,	    destroy };
	struct kernel_subjects *subjects = calloc(1, sizeof(*subjects));
	enum span_subject subject = recorder_subject(context.engine->recorder);

	if (!subjects)
		return error_memory(err);
	*ret = &subjects->kernel.probes;
	if (kernel_source_init(err, &subjects->kernel, &operations, context, programs,
			       take_record) < 0)
		return -1;
	go_servers_init(&subjects->go, &subjects->kernel);
	subjects->requests.upstreams.programs = programs;
	subjects->kernel.counts_busy_spans = subject != SUBJECT_REQUESTS;
	subjects->kernel.probes.source.count = count_spans;
	subjects->kernel.probes.source.examine = examine;
	subjects->kernel.probes.source.tell_story = tell_story;
	programs->state->times_requests = subject == SUBJECT_REQUESTS;
	programs->state->may_time_requests = subject == SUBJECT_UNDECIDED;
	return 0;
}

#include "pt-record/spans/tracker.h"

#include <stdio.h>

#include "pt-record/spans/pairing.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/ledger.h"

#define SHORTEST_LOOK_INTERVAL NS_PER_MS
#define LONGEST_LOOK_INTERVAL (NS_PER_SECOND / 2)
/* With more open spans than this, some group of the table would soon be full. */
#define MOST_KEYED_SPANS (SPAN_LIMIT / 4)

/* What the tracker knows of an open span, beside the table. */
struct span_notes {
	uint64_t start; /* of the span that these notes are about */
	uint64_t next_examination, next_sample;
	uint64_t strings_read_at;
	struct argument_strings *strings;
	bool was_reported_stuck;
};

struct tracker {
	const struct settings *settings;
	struct span_listener listener;
	const struct span_source *source;
	struct span_table *table; /* the source's, or `own_table` */
	struct span_table own_table;
	struct span_counts counts;
	struct span_notes notes[SPAN_LIMIT];
	struct map latest; /* by tid: the key of the span that the thread began last */
	struct map turns; /* by tid, under --key; it owns them */
	uint64_t threshold, now, next_look;
	uint64_t lost_from, lost_until;
	/* The oldest start among the spans that were open at the last look, and those being
	 * reported. */
	uint64_t oldest_start;
	uint64_t stuck_count;
	bool calls_change_threads;
};

static const struct span_source plain_source;

/* The tracker cannot tell: it reads a hit some time later, when the stack may have changed. */
PAIRING bool has_lost_return_address(const struct open_span *span)
{
	(void)span;
	return false;
}

int tracker_create(struct error *err, const struct settings *settings,
		   struct span_listener listener, struct tracker **ret)
{
	struct tracker *tracker = calloc(1, sizeof(*tracker));

	if (!tracker)
		return error_memory(err);
	tracker->settings = settings;
	tracker->listener = listener;
	tracker->source = &plain_source;
	tracker->table = &tracker->own_table;
	tracker->threshold = settings_threshold(settings);
	tracker->oldest_start = UINT64_MAX;
	*ret = tracker;
	return 0;
}

void tracker_destroy(struct tracker *tracker)
{
	if (!tracker)
		return;
	for (size_t i = 0; i < SPAN_LIMIT; i++)
		free(tracker->notes[i].strings);
	MAP_EACH(slot, &tracker->turns)
		free((void *)slot->value);
	map_free(&tracker->turns);
	map_free(&tracker->latest);
	free(tracker);
}

/* ---- The table */

/* Finds the next open span from `*index` on. The kernel may be changing it, so read `copy` and not
 * the span itself. */
static struct open_span *next_open(const struct tracker *tracker, size_t *index,
				   struct open_span *copy)
{
	static const uint64_t empty[64];
	struct span_table *table = tracker->table;

	while (*index < SPAN_LIMIT) {
		if (*index % COUNT_OF(empty) == 0 &&
		    memcmp(&table->keys[*index], empty, sizeof(empty)) == 0) {
			*index += COUNT_OF(empty);
			continue;
		}

		struct open_span *span = &table->spans[*index];
		uint64_t start = table->keys[(*index)++]
					 ? __atomic_load_n(&span->start, __ATOMIC_ACQUIRE)
					 : 0;

		if (!start)
			continue;
		*copy = *span;
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (__atomic_load_n(&span->start, __ATOMIC_RELAXED) == start)
			return span;
	}
	return NULL;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `span` and `copy` are names being declared */
#define EACH_OPEN_SPAN(span, copy, tracker)                  \
	for (size_t index_ = 0, once_ = 1; once_; once_ = 0) \
		for (struct open_span copy, *span; (span = next_open(tracker, &index_, &copy));)
/* NOLINTEND(bugprone-macro-parentheses) */

static struct span_notes *notes_of(struct tracker *tracker, const struct open_span *span)
{
	struct span_notes *notes = &tracker->notes[span->index % SPAN_LIMIT];

	if (notes->start != span->start) {
		free(notes->strings);
		*notes = (struct span_notes){ .start = span->start };
	}
	return notes;
}

static bool was_reported_stuck(const struct tracker *tracker, const struct open_span *span)
{
	const struct span_notes *notes = &tracker->notes[span->index % SPAN_LIMIT];

	return tracker->stuck_count && notes->start == span->start && notes->was_reported_stuck;
}

static void mark_gone(struct open_span *span, const struct open_span *copy, uint64_t time)
{
	if (span_is_gone(copy))
		return;
	span->gone_by = time;
	__atomic_store_n(&span->gone_start, copy->start, __ATOMIC_RELEASE);
}

static uint64_t recording_time(const struct tracker *tracker, uint64_t time)
{
	const struct span_source *source = tracker->source;

	return source->convert_time ? source->convert_time(source->context, time) : time;
}

static uint64_t read_clock(const struct tracker *tracker, uint64_t otherwise)
{
	const struct span_source *source = tracker->source;

	return source->read_clock ? source->read_clock(source->context) : otherwise;
}

/* ---- Reporting */

static struct capture_call call_of(const struct tracker *tracker, const struct ended_span *ended)
{
	const struct open_span *span = &ended->span;
	bool is_goroutine = span_is_of_goroutine(span);

	return (struct capture_call){ .entry_time = recording_time(tracker, span->start),
				      .return_time = recording_time(tracker, ended->end),
				      .address = span->function,
				      .pid = span->pid,
				      .tid = span->tid,
				      .return_tid = ended->end_tid,
				      .is_goroutine = is_goroutine,
				      .stack = is_goroutine ? span->goroutine : span->slot,
				      .short_waits = span->short_waits,
				      .return_address =
					      span->kind == SPAN_CALL ? span->return_address : 0 };
}

static void tell_story(const struct tracker *tracker, const struct ended_span *ended,
		       struct span_story *ret)
{
	const struct span_source *source = tracker->source;
	const struct open_span *span = &ended->span;

	ret->stages.count = 0;
	if (source->tell_story)
		source->tell_story(source->context, ended, ret);
	else if (span->kind == SPAN_KEYED && ended->end_tid != UNKNOWN_ID)
		stages_find(span, ended->end, ended->end_tid, tracker->threshold, &ret->stages);
	else if (span->kind == SPAN_KEYED && !span->is_in_go)
		/* its current thread is not known */
		ret->stages.all[ret->stages.count++] =
			(struct stage){ span->start, ended->end, STAGE_ASIDE, UNKNOWN_ID, "" };
}

static int act(struct error *err, struct tracker *tracker, const struct ended_span *ended,
	       enum trigger_cause cause)
{
	const struct open_span *span = &ended->span;
	struct shown_arguments shown;
	struct span_report report = { cause,
				      call_of(tracker, ended),
				      span->cpu,
				      ended->end_cpu,
				      { span->arguments.values[0], span->arguments.values[1] },
				      span->arguments.known,
				      cause ? &shown : NULL,
				      ended->end_event };

	if (cause && tracker->source->tell_story) {
		struct span_story story = { 0 };

		tell_story(tracker, ended, &story);
		shown = story.shown;
		memcpy(report.arguments, story.arguments, sizeof(report.arguments));
		report.known_arguments = story.known_arguments;
	} else if (cause) {
		struct argument_strings strings = { 0 };
		struct call_event thread = { .pid = span->pid, .tid = span->tid };

		if (ended->strings)
			strings = *ended->strings;
		arguments_read_strings(tracker->settings, &span->arguments, &thread,
				       STRINGS_CONSTANT, &strings);
		arguments_describe(tracker->settings, &span->arguments, &strings, &shown);
	}
	return tracker->listener.act(err, tracker->listener.context, &report);
}

static int note(struct error *err, struct tracker *tracker, const struct ended_span *ended)
{
	struct capture_call call = call_of(tracker, ended);
	struct span_story story;

	tell_story(tracker, ended, &story);
	for (size_t i = 0; i < story.stages.count; i++) {
		const struct stage *stage = &story.stages.all[i];
		struct capture_note note = { call.return_time,
					     call.pid,
					     call.tid,
					     stage->kind,
					     stage->tid,
					     call.entry_time,
					     recording_time(tracker, stage->from),
					     .to = recording_time(tracker, stage->to) };

		snprintf(note.text, sizeof(note.text), "%s", stage->text);
		if (tracker->listener.note_stage(err, tracker->listener.context, &note) < 0)
			return -1;
	}
	return tracker->listener.note(err, tracker->listener.context, &call);
}

static int settle(struct error *err, const struct tracker *tracker)
{
	return tracker->listener.settle ? tracker->listener.settle(err, tracker->listener.context)
					: 0;
}

/* A call that returned before it could be found stuck is reported as slow. */
static int act_on_end(struct error *err, struct tracker *tracker, const struct ended_span *ended)
{
	uint64_t duration = ended->end - ended->span.start;
	uint64_t slower_than = tracker->settings->slower_than;

	if (!settings_time_calls(tracker->settings))
		return act(err, tracker, ended, TRIGGER_HIT);
	tracker->calls_change_threads |= ended->end_tid != ended->span.tid;
	if (duration < tracker->threshold)
		return act(err, tracker, ended, 0);
	if (was_reported_stuck(tracker, &ended->span) && !(slower_than && duration >= slower_than))
		return 0;
	return act(err, tracker, ended, TRIGGER_SLOW_CALL);
}

int tracker_take(struct error *err, struct tracker *tracker, const struct ended_span *spans,
		 size_t count)
{
	uint64_t oldest_before = tracker->oldest_start;

	for (size_t i = 0; settings_time_calls(tracker->settings) && i < count; i++) {
		tracker->oldest_start = min_u64(tracker->oldest_start, spans[i].span.start);
		if (note(err, tracker, &spans[i]) < 0)
			return -1;
	}
	for (size_t i = 0; i < count; i++) {
		if (act_on_end(err, tracker, &spans[i]) < 0)
			return -1;
	}
	tracker->oldest_start = oldest_before;
	return settle(err, tracker);
}

/* ---- Hits */

static struct probe_hit hit_of(const struct tracker *tracker, const struct site *site,
			       const struct call_event *event)
{
	bool is_after_return = !site || site->role == SITE_NONLOCAL_JUMP;
	uint64_t key = 0;
	bool has_key = arguments_read_key(tracker->settings, site, event, &key);

	return (struct probe_hit){
		.time = event->time,
		.slot = event->registers[GPR_SP] - (is_after_return ? sizeof(uint64_t) : 0),
		.return_address = site ? event->return_address : event->address,
		.goroutine = event->registers[GPR_GOROUTINE],
		.saved = registers_hash_saved(event->registers),
		.site = event->address,
		.key = key,
		.has_key = has_key,
		.pid = event->pid,
		.tid = event->tid,
		.kind = site ? probe_kind_of(site) : PROBE_RETURN_ADDRESS,
		.is_in_go = site && site->runtime == RUNTIME_GO,
		.may_be_repeat = !tracker->source->watch_return || (site && site->jumps_back),
		.is_exact = !site,
	};
}

static void describe_start(struct open_span *span, const struct site *site,
			   const struct call_event *event)
{
	span->site = site->address;
	span->function = site->address - site->prologue;
	span->arguments = arguments_at(site, event);
	span->cpu = event->cpu;
	span->may_tail_call = site_may_tail_call(site);
}

static int take_plain_hit(struct error *err, struct tracker *tracker, const struct site *site,
			  const struct call_event *event)
{
	struct argument_strings strings = { 0 };
	struct ended_span hit = { { .start = event->time, .pid = event->pid, .tid = event->tid },
				  event->time,
				  event->tid,
				  event->cpu,
				  &strings,
				  .end_event = event };

	describe_start(&hit.span, site, event);
	hit.span.function = event->address;
	arguments_read_strings(tracker->settings, &hit.span.arguments, event,
			       event->is_stopped ? STRINGS_ALL : STRINGS_CONSTANT, &strings);
	return tracker_take(err, tracker, &hit, 1);
}

static int read_strings(struct error *err, struct tracker *tracker, const struct open_span *span)
{
	struct span_notes *notes = notes_of(tracker, span);
	struct call_event thread = { .pid = span->pid, .tid = span->tid };
	size_t count = arguments_count_strings(tracker->settings);

	if (!count || notes->strings)
		return 0;
	notes->strings = calloc(1, sizeof(*notes->strings));
	if (!notes->strings)
		return error_memory(err);
	if (tracker->source->strings)
		memcpy(notes->strings, &tracker->source->strings[span->index * count],
		       count * sizeof(*notes->strings->all));
	else
		arguments_read_strings(tracker->settings, &span->arguments, &thread, STRINGS_ALL,
				       notes->strings);
	notes->strings_read_at = read_clock(tracker, span->start);
	return 0;
}

/* Returns since when the span's return address is watched. If that is after `start`, it counts only
 * for a direct call: a later call of another function through the same pointer could be taken for
 * this one. */
static uint64_t watch_return(const struct tracker *tracker, const struct open_span *span,
			     uint64_t start)
{
	const struct span_source *source = tracker->source;
	uint64_t since = source->watch_return && span_is_call(span)
				 ? source->watch_return(source->context, span)
				 : 0;

	return since <= start || (since != NEVER_WATCHED && span_is_direct_call(span))
		       ? since
		       : NEVER_WATCHED;
}

static int start_span(struct error *err, struct tracker *tracker, struct pairing *pairing,
		      const struct site *site, const struct call_event *event)
{
	struct probe_hit hit = hit_of(tracker, site, event);
	struct open_span *span = pair_start(pairing, &hit);
	uint64_t stuck_after = tracker->settings->stuck_after;

	if (!span)
		return 0;
	describe_start(span, site, event);
	span_open(span, hit.time, watch_return(tracker, span, hit.time));
	if (!span_is_watched(span) || arguments_count_strings(tracker->settings))
		tracker->next_look = 0;
	tracker->next_look = min_u64(
		tracker->next_look,
		hit.time + min_u64(stuck_after ?: UINT64_MAX,
				   max_u64(tracker->threshold / 16, SHORTEST_LOOK_INTERVAL)));
	if (event->is_stopped && read_strings(err, tracker, span) < 0)
		return -1;
	return map_put(err, &tracker->latest, hit.tid, pairing->latest);
}

static int end_span(struct error *err, struct tracker *tracker, const struct pairing *pairing,
		    const struct site *site, const struct call_event *event)
{
	struct probe_hit hit = hit_of(tracker, site, event);
	struct open_span *span = pair_end(pairing, &hit);

	if (!span)
		return 0;

	const struct span_notes *notes = &tracker->notes[span->index];
	bool has_strings = notes->start == span->start && notes->strings_read_at <= hit.time;
	struct ended_span ended = { *span,
				    hit.time,
				    hit.tid,
				    event->cpu,
				    has_strings ? notes->strings : NULL,
				    .end_event = event };

	span_release(tracker->table, span);
	return tracker_take(err, tracker, &ended, 1);
}

/* Once a loss has begun, no open span can be trusted, so all are dropped. Returns false while
 * `time` is within the loss. */
static bool pass_loss(struct tracker *tracker, uint64_t time)
{
	if (time > tracker->lost_from && tracker->lost_from) {
		EACH_OPEN_SPAN(span, copy, tracker) {
			tracker->counts.totals.lost++;
			ledger_lose_between(
				LOSS_SPANS_PROBE_HITS, 1, recording_time(tracker, copy.start),
				recording_time(tracker, max_u64(time, tracker->lost_until)));
			span_release(tracker->table, span);
		}
		tracker->lost_from = 0;
	}
	return tracker->lost_from || time > tracker->lost_until;
}

static int find_turns(struct error *err, struct tracker *tracker, uint32_t tid, struct turns **ret)
{
	*ret = (struct turns *)map_get(&tracker->turns, tid);
	if (*ret)
		return 0;

	AUTO(free_memory) struct turns *turns = calloc(1, sizeof(*turns));

	if (!turns)
		return error_memory(err);
	if (map_put(err, &tracker->turns, tid, (uintptr_t)turns) < 0)
		return -1;
	*ret = TAKE(turns);
	return 0;
}

int tracker_hit(struct error *err, struct tracker *tracker, const struct site *site,
		const struct call_event *event)
{
	struct span_totals *totals = &tracker->counts.totals;
	struct turns unkeyed = { 0 };
	struct pairing pairing = { tracker->table, &tracker->counts, tracker->threshold,
				   map_get(&tracker->latest, event->tid), &unkeyed };
	uint64_t key;
	bool is_start = site && site_starts_span(site);

	if (!settings_time_calls(tracker->settings))
		return site ? take_plain_hit(err, tracker, site, event) : 0;
	tracker->now = max_u64(tracker->now, event->time);
	if (!pass_loss(tracker, event->time)) {
		totals->started += is_start;
		totals->lost += is_start;
		ledger_lose_between(LOSS_SPANS_PROBE_HITS, is_start,
				    recording_time(tracker, event->time),
				    recording_time(tracker, tracker->lost_until));
		return 0;
	}
	if (tracker->settings->has_key &&
	    !arguments_read_key(tracker->settings, site, event, &key)) {
		totals->lost += is_start;
		return 0;
	}
	if (tracker->settings->has_key && find_turns(err, tracker, event->tid, &pairing.turns) < 0)
		return -1;
	return is_start ? start_span(err, tracker, &pairing, site, event)
			: end_span(err, tracker, &pairing, site, event);
}

void tracker_lose_hits(struct tracker *tracker, uint64_t from, uint64_t until)
{
	tracker->lost_from = min_u64(tracker->lost_from ?: UINT64_MAX, from ?: 1);
	tracker->lost_until = max_u64(tracker->lost_until, until);
}

/* ---- Looking at open spans */

static int report_stuck(struct error *err, struct tracker *tracker, const struct open_span *span,
			uint64_t now)
{
	struct span_notes *notes = notes_of(tracker, span);
	struct ended_span stuck = { *span, now, UNKNOWN_ID, span->cpu, .strings = notes->strings };

	notes->was_reported_stuck = true;
	tracker->stuck_count++;
	return note(err, tracker, &stuck) < 0 ? -1 : act(err, tracker, &stuck, TRIGGER_STUCK);
}

/* The return address is watched first, since span_examine may block until the call has ended. */
static enum span_evidence examine(struct tracker *tracker, struct open_span *span,
				  struct open_span *copy, uint64_t now)
{
	const struct span_source *source = tracker->source;

	if (copy->watched_since == NEVER_WATCHED)
		span->watched_since = copy->watched_since = watch_return(tracker, copy, 0);

	enum span_evidence evidence = span_examine(copy);

	if (source->examine && evidence != EVIDENCE_GONE)
		evidence = source->examine(source->context, copy, now);
	if (evidence == EVIDENCE_GONE)
		mark_gone(span, copy, read_clock(tracker, UINT64_MAX));
	if (evidence == EVIDENCE_OPEN && copy->watched_since != NEVER_WATCHED &&
	    span->start == copy->start)
		span->seen_at = copy->seen_at = max_u64(copy->seen_at, copy->watched_since);
	return evidence;
}

static int look_at(struct error *err, struct tracker *tracker, struct open_span *span,
		   struct open_span *copy, uint64_t now)
{
	const struct span_source *source = tracker->source;
	struct span_notes *notes = notes_of(tracker, copy);
	uint64_t age = now - min_u64(copy->start, now),
		 stuck_after = tracker->settings->stuck_after;
	bool may_get_stuck = stuck_after && !notes->was_reported_stuck;
	bool is_stuck = may_get_stuck && age >= stuck_after, is_doubtful = !span_is_watched(copy);
	/* A call that is gone makes deeper ones look like its recursion, unless the kernel pairs
	 * the ends and reads the stack as it does. */
	uint64_t rest = is_doubtful || (!source->table && source->watch_return)
				? tracker->threshold / 4
				: LONGEST_LOOK_INTERVAL;

	if ((!source->strings || is_stuck) && read_strings(err, tracker, copy) < 0)
		return -1;
	notes->next_examination = notes->next_examination ?: copy->start + (is_doubtful ? 0 : rest);
	if (is_stuck || now >= notes->next_examination) {
		enum span_evidence evidence = examine(tracker, span, copy, now);

		if (evidence == EVIDENCE_GONE)
			return 0;
		/* A call may have returned before its return address was watched. */
		is_stuck &= (evidence != EVIDENCE_NONE || !(is_doubtful || source->examine)) &&
			    span->start == copy->start;
		notes->next_examination = now + max_u64(is_doubtful ? age / 4 : age, rest / 4);
	}
	if (span_is_of_goroutine(copy) && source->look_at_goroutine && now >= notes->next_sample &&
	    source->look_at_goroutine(err, source->context, copy, now, &notes->next_sample) < 0)
		return -1;
	tracker->next_look = min_u64(tracker->next_look, notes->next_examination);
	if (notes->next_sample)
		tracker->next_look = min_u64(tracker->next_look, notes->next_sample);
	if (may_get_stuck && age < stuck_after)
		tracker->next_look = min_u64(tracker->next_look, copy->start + stuck_after);
	if (may_get_stuck && age >= stuck_after && !is_stuck && source->examine)
		tracker->next_look = min_u64(tracker->next_look, now + stuck_after / 4);
	return is_stuck ? report_stuck(err, tracker, copy, now) : 0;
}

/* The longest time between two looks. A kernel that pairs the ends does not report starts, so the
 * tracker must poll for them. */
static uint64_t longest_rest(const struct tracker *tracker)
{
	uint64_t rest =
		min_u64(tracker->settings->stuck_after ?: UINT64_MAX, LONGEST_LOOK_INTERVAL);

	if (!tracker->source->table)
		return LONGEST_LOOK_INTERVAL;
	if (tracker->source->has_goroutines && tracker->source->look_at_goroutine)
		rest = min_u64(rest, max_u64(tracker->threshold / 8, 2 * SHORTEST_LOOK_INTERVAL));
	return rest;
}

static uint64_t oldest_start(const struct tracker *tracker)
{
	uint64_t oldest = tracker->oldest_start;

	EACH_OPEN_SPAN(span, copy, tracker)
		oldest = span_is_gone(&copy) ? oldest : min_u64(oldest, copy.start);
	return oldest;
}

/* Keys that never reach --until would fill the table. So the older spans are marked gone. They give
 * way to new spans as their entries are needed, and can be timed until then. */
static void bound_keyed_spans(struct tracker *tracker, uint64_t now)
{
	uint64_t count = 0, mean_age = 0;

	EACH_OPEN_SPAN(span, copy, tracker) {
		count += !span_is_gone(&copy);
		mean_age += span_is_gone(&copy) ? 0 : (now - min_u64(copy.start, now)) / SPAN_LIMIT;
	}
	if (count <= MOST_KEYED_SPANS)
		return;
	mean_age = mean_age / count * SPAN_LIMIT;
	EACH_OPEN_SPAN(span, copy, tracker) {
		if (copy.start + mean_age <= now)
			mark_gone(span, &copy, UINT64_MAX);
	}
}

int tracker_look(struct error *err, struct tracker *tracker, uint64_t now)
{
	tracker->now = max_u64(tracker->now, now);
	if (now < tracker->next_look || !settings_time_calls(tracker->settings))
		return 0;
	pass_loss(tracker, now);
	if (tracker->settings->has_key)
		bound_keyed_spans(tracker, now);
	tracker->next_look = now + longest_rest(tracker);
	tracker->oldest_start = UINT64_MAX;
	tracker->oldest_start = oldest_start(tracker);
	EACH_OPEN_SPAN(span, copy, tracker) {
		if (!span_is_gone(&copy) && look_at(err, tracker, span, &copy, now) < 0)
			return -1;
	}
	tracker->next_look = max_u64(tracker->next_look, now + SHORTEST_LOOK_INTERVAL);
	return settle(err, tracker);
}

uint64_t tracker_next_look(const struct tracker *tracker)
{
	return settings_time_calls(tracker->settings) ? tracker->next_look : UINT64_MAX;
}

void tracker_hasten(struct tracker *tracker)
{
	tracker->next_look = 0;
}

void tracker_unwatch(struct tracker *tracker, uint64_t return_address)
{
	EACH_OPEN_SPAN(span, copy, tracker) {
		if (span_is_call(&copy) && copy.return_address == return_address)
			span->watched_since = NEVER_WATCHED;
	}
}

void tracker_watch_again(struct tracker *tracker)
{
	EACH_OPEN_SPAN(span, copy, tracker) {
		bool is_watched = span_is_watched(&copy);
		uint64_t since = span_is_gone(&copy)
					 ? 0
					 : watch_return(tracker, &copy,
							is_watched ? UINT64_MAX : copy.start);

		/* The old probes are still in place, so a call that they watch has no blind moment.
		 */
		if (since && span->start == copy.start && (!is_watched || since == NEVER_WATCHED))
			span->watched_since = since;
	}
	tracker->next_look = 0;
}

void tracker_distrust(struct tracker *tracker, uint32_t pid)
{
	EACH_OPEN_SPAN(span, copy, tracker) {
		if (copy.pid == pid)
			mark_gone(span, &copy, read_clock(tracker, tracker->now));
	}
}

/* ---- The recorder's side */

void tracker_thread_ended(struct tracker *tracker, uint32_t tid, uint64_t time)
{
	EACH_OPEN_SPAN(span, copy, tracker) {
		bool outlives_thread = span_is_of_goroutine(&copy) || span_has_trail(&copy) ||
				       (copy.kind == SPAN_CALL && tracker->calls_change_threads);
		uint64_t start = recording_time(tracker, copy.start);

		if ((outlives_thread ? copy.pid : copy.tid) == tid && start <= time)
			mark_gone(span, &copy, copy.start + time - start);
	}
	map_remove(&tracker->latest, tid);
	free((void *)map_get(&tracker->turns, tid));
	map_remove(&tracker->turns, tid);
}

void tracker_see_stack(struct tracker *tracker, uint32_t tid, uint64_t time, uint64_t stack_pointer,
		       struct span stack)
{
	struct open_span *span = span_find(&tracker->own_table, map_get(&tracker->latest, tid));

	if (!span || span_is_watched(span))
		return;

	struct cursor slot = cursor_within(stack, span->slot - stack_pointer, sizeof(uint64_t));

	if (cursor_u64(&slot) == span->return_address)
		span_see(span, time, stack_pointer);
}

void tracker_raise_threshold(struct tracker *tracker, uint64_t threshold)
{
	if (tracker->source->raise_threshold)
		tracker->source->raise_threshold(tracker->source->context, threshold);
}

uint64_t tracker_oldest_start(const struct tracker *tracker)
{
	uint64_t oldest = oldest_start(tracker);

	return oldest == UINT64_MAX ? oldest : recording_time(tracker, oldest);
}

/* Such a request may be a message that needs no reply. */
static bool is_put_aside(const struct open_span *span)
{
	return span->kind == SPAN_REQUEST && span->trail.taken_at && span->trail.left_at;
}

bool tracker_awaits_slow_span(const struct tracker *tracker, uint64_t time)
{
	EACH_OPEN_SPAN(span, copy, tracker) {
		if (!span_is_gone(&copy) &&
		    time - min_u64(time, recording_time(tracker, copy.start)) >= tracker->threshold)
			return true;
	}
	return false;
}

void tracker_count(const struct tracker *tracker, struct span_census *ret)
{
	const struct span_source *source = tracker->source;

	*ret = (struct span_census){ tracker->counts, .probe_cost = source->probe_cost,
				     .has_blind_spots = source->has_blind_spots };
	if (source->count)
		source->count(source->context, &ret->counts);
	EACH_OPEN_SPAN(span, copy, tracker) {
		if (was_reported_stuck(tracker, &copy))
			continue;
		if (span_is_gone(&copy))
			count_untimed(&ret->counts.totals, &copy, copy.gone_by, tracker->threshold);
		ret->running += !span_is_gone(&copy);
		ret->running_late += !span_is_gone(&copy) && !is_put_aside(&copy) &&
				     copy.start < tracker->now &&
				     tracker->now - copy.start >= tracker->threshold;
	}
}

void tracker_set_source(struct tracker *tracker, const struct span_source *source)
{
	tracker->source = source ?: &plain_source;
	tracker->table = tracker->source->table ?: &tracker->own_table;
}

#include "pt-export/timeline/timeline.h"

#include "common/util/sort.h"

int timeline_create(struct error *err, struct labels *labels, struct timeline **ret)
{
	*ret = calloc(1, sizeof(**ret));
	if (!*ret)
		return error_memory(err);
	(*ret)->labels = labels;
	(*ret)->stacks = label_stacks_init(labels);
	(*ret)->start = UINT64_MAX;
	return 0;
}

int timeline_create_like(struct error *err, struct timeline *model, struct timeline **ret)
{
	AUTO(timeline_destroyp) struct timeline *timeline = NULL;

	if (timeline_create(err, model->labels, &timeline) < 0)
		return -1;
	ARRAY_EACH(recording, &model->recordings)
		if (ARRAY_PUSH(err, &timeline->recordings, *recording) < 0)
			return -1;
	ARRAY_EACH(track, &model->tracks) {
		if (ARRAY_PUSH(err, &timeline->tracks, *track) < 0)
			return -1;
		ARRAY_LAST(&timeline->tracks).first.size = 0;
	}
	ARRAY_EACH(stack_switch, &model->switches)
		if (ARRAY_PUSH(err, &timeline->switches, *stack_switch) < 0)
			return -1;
	ARRAY_EACH(bucket, &model->buckets)
		if (ARRAY_PUSH(err, &timeline->buckets, *bucket) < 0)
			return -1;
	timeline->unfiltered = timeline_unfiltered(model);
	timeline->has_samples = model->has_samples;
	timeline->has_chosen_calls = model->has_chosen_calls;
	timeline->start = model->start;
	timeline->end = model->end;
	timeline->source_flags = model->source_flags;
	timeline->is_damaged = model->is_damaged;
	timeline->leaves_out_waits = model->leaves_out_waits;
	*ret = TAKE(timeline);
	return 0;
}

void timeline_destroy(struct timeline *timeline)
{
	array_free(&timeline->recordings);
	array_free(&timeline->tracks);
	array_free(&timeline->buckets);
	array_free(&timeline->triggers);
	array_free(&timeline->wakeups);
	array_free(&timeline->spans.all);
	array_free(&timeline->spans.runs);
	array_free(&timeline->spans.parks);
	array_free(&timeline->spans.stages);
	array_free(&timeline->wait_objects);
	array_free(&timeline->running);
	array_free(&timeline->hit_lines);
	array_free(&timeline->goroutines);
	array_free(&timeline->goroutine_wakers);
	array_free(&timeline->names);
	array_free(&timeline->facts);
	label_stacks_free(&timeline->stacks);
	array_free(&timeline->sightings);
	array_free(&timeline->switches);
	bundle_stores_free(&timeline->bundle_stores);
	spool_free(&timeline->spool);
	free(timeline);
}

void timeline_replace(struct timeline **place, struct timeline *copy)
{
	if (*place && (*place)->unfiltered)
		timeline_destroy(*place);
	*place = copy;
}

uint32_t timeline_thread_name(const struct timeline *timeline, uint32_t track, uint64_t time,
			      uint64_t *until)
{
	const struct timeline *whole = timeline->unfiltered ?: timeline;
	uint32_t span = timeline->tracks.items[track].span;
	uint32_t thread = span ? whole->spans.all.items[span - 1].track : track;
	size_t first = thread ? ARRAY_COUNT_UP_TO(&whole->names, thread - 1) : 0;
	size_t end = ARRAY_COUNT_UP_TO(&whole->names, thread);
	size_t next = BISECT(i, first + 1, end, whole->names.items[i].time <= time);

	if (until)
		*until = next < end ? whole->names.items[next].time : UINT64_MAX;
	return first < end ? whole->names.items[next - 1].name : timeline->tracks.items[track].name;
}

const struct timed_span *timeline_span_of(struct timeline *timeline, uint32_t track)
{
	uint32_t span = timeline->tracks.items[track].span;

	return span ? &timeline_unfiltered(timeline)->spans.all.items[span - 1] : NULL;
}

uint32_t timeline_thread_at(struct timeline *timeline, uint32_t track, uint64_t time)
{
	const struct timed_span *span = timeline_span_of(timeline, track);

	if (!span)
		return track;

	const struct run *runs = &timeline_unfiltered(timeline)->spans.runs.items[span->first_run];

	return runs[(count_up_to(runs, span->run_count, sizeof(*runs), time) ?: 1) - 1].track;
}

static void append_open_extent(struct timeline *timeline)
{
	struct track *track = &timeline->tracks.items[timeline->open_track];
	struct extent_link link = { .size = sizeof(struct extent_header) +
					    timeline->open_words * sizeof(uint32_t) };

	link.offset = spool_append(&timeline->spool, &timeline->open, link.size);
	if (track->first.size)
		spool_overwrite(&timeline->spool, track->last_offset, &link, sizeof(link));
	else
		track->first = link;
	track->last_offset = link.offset;
	timeline->open_words = 0;
}

void timeline_start_extent(struct timeline *timeline, uint64_t time)
{
	if (timeline->open_words)
		append_open_extent(timeline);
	timeline->open.header.time = timeline->open_clock = time;
}

int timeline_flush(struct error *err, struct timeline *timeline)
{
	timeline_start_extent(timeline, 0);
	if (timeline->labels->failed)
		return error_memory(err);
	return spool_check(err, &timeline->spool);
}

void timeline_select_fiber(struct timeline *timeline, uint32_t track, uint32_t snapshot,
			   uint32_t running_on)
{
	if (track == timeline->open_track && snapshot == timeline->open.header.snapshot &&
	    running_on == timeline->open.header.running_on)
		return;
	timeline_start_extent(timeline, 0);
	timeline->open_track = track;
	timeline->open.header.snapshot = snapshot;
	timeline->open.header.running_on = running_on;
}

void timeline_select(struct timeline *timeline, uint32_t track, uint32_t snapshot)
{
	timeline_select_fiber(timeline, track, snapshot, track);
}

void timeline_mark(struct timeline *timeline, uint64_t time, uint32_t label, const uint64_t *values,
		   size_t value_count)
{
	uint32_t *at = timeline_reserve(timeline, time, 1 + value_count * VALUE_WORDS);

	at = step_write(at, timeline->open_clock, time, step_code(STEP_MARK, label));
	timeline->last_mark = label;
	*at++ = value_count;
	for (size_t i = 0; i < value_count; i++)
		at = step_write_value(at, values[i]);
	timeline_commit(timeline, at, time);
}

void timeline_bundle(struct timeline *timeline, uint64_t time, const struct bundle *bundle)
{
	uint32_t *at = timeline_reserve(timeline, time, BUNDLE_WORDS);

	at = step_write(at, timeline->open_clock, time, step_code(STEP_OTHER, STEP_BUNDLE));
	memcpy(at, bundle, sizeof(*bundle));
	timeline_commit(timeline, at + BUNDLE_WORDS, time + bundle->duration);
}

int timeline_add_trigger(struct error *err, struct timeline *timeline, uint64_t time,
			 const uint64_t *values)
{
	uint64_t duration = min_u64(values[TRIGGER_CALL_DURATION], time);
	struct trigger_hit hit = { timeline->open_track, timeline->last_mark, time, duration };

	/* The mark is dated later than the hit if an earlier snapshot held later events of the
	 * thread. */
	if (values[TRIGGER_ENTRY_TIME])
		hit.time = min_u64(values[TRIGGER_ENTRY_TIME], time - duration) + duration;
	return ARRAY_PUSH(err, &timeline->triggers, hit);
}

int timeline_add_switch(struct error *err, struct timeline *timeline, uint32_t *ret)
{
	if (ARRAY_EXTEND(err, &timeline->switches, max_u64(timeline->switches.count, 1) + 1) < 0)
		return -1;
	*ret = timeline->switches.count - 1;
	return 0;
}

bool label_is_trigger(const struct labels *labels, uint32_t id, enum trigger_cause cause)
{
	const struct label *label = labels_get(labels, id);

	return label->kind == LABEL_TRIGGER &&
	       strcmp(labels_text(labels, label->detail), trigger_cause_name(cause)) == 0;
}

bool trigger_hit_is(const struct timeline *timeline, const struct trigger_hit *hit,
		    enum trigger_cause cause)
{
	return label_is_trigger(timeline->labels, hit->label, cause);
}

const struct trigger_hit *timeline_find_trigger(const struct timeline *timeline,
						enum trigger_cause cause)
{
	ARRAY_EACH(hit, &timeline->triggers)
		if (trigger_hit_is(timeline, hit, cause))
			return hit;
	return NULL;
}

void timeline_counts(struct timeline *timeline, uint64_t time, struct event_counts counts)
{
	uint32_t *at = timeline_reserve(timeline, time, 2 * (size_t)VALUE_WORDS);

	at = step_write(at, timeline->open_clock, time, step_code(STEP_OTHER, STEP_COUNTS));
	at = step_write_value(at, counts.instructions);
	timeline_commit(timeline, step_write_value(at, counts.cycles), time);
}

uint64_t timeline_anchor(struct timeline *timeline, uint64_t time)
{
	timeline_start_extent(timeline, time);
	append_open_extent(timeline);
	return timeline->tracks.items[timeline->open_track].last_offset;
}

void timeline_insert(struct timeline *timeline, uint64_t anchor, enum step_kind kind,
		     uint32_t payload)
{
	struct track *track = &timeline->tracks.items[timeline->open_track];
	struct {
		struct extent_header header;
		uint32_t words[WIDE_STEP_WORDS];
	} extent = { 0 };

	spool_read(&timeline->spool, anchor, &extent.header, sizeof(extent.header));

	const uint32_t *end = step_write(extent.words, extent.header.time, extent.header.time,
					 step_code(kind, payload));
	struct extent_link link = { .size = (const uint8_t *)end - (const uint8_t *)&extent };

	link.offset = spool_append(&timeline->spool, &extent, link.size);
	spool_overwrite(&timeline->spool, anchor, &link, sizeof(link));
	if (track->last_offset == anchor)
		track->last_offset = link.offset;
}

int refuse_deep_stack(struct error *err, uint32_t tid)
{
	return error_set(err,
			 "the stack of thread %d is deeper than the limit of %d frames; "
			 "decode a part of the trace with pt-decode --time",
			 (int)tid, STACK_DEPTH_LIMIT);
}

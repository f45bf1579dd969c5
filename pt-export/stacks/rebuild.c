#include "pt-export/stacks/rebuild.h"

#include "common/util/sort.h"
#include "pt-export/samples/join.h"
#include "pt-export/samples/span_paths.h"
#include "pt-export/samples/span_stages.h"
#include "pt-export/stacks/batch_line.h"
#include "pt-export/stacks/gaps.h"
#include "pt-export/stacks/merger.h"
#include "pt-export/stacks/parked.h"
#include "pt-export/stacks/sampled_events.h"

static uint32_t add_string(const struct rebuild *rebuild, uint32_t string)
{
	return labels_add_text(rebuild->timeline->labels, catalog_string(rebuild->catalog, string));
}

static int take_histogram(struct error *err, const struct event_reader *reader,
			  struct timeline *timeline, struct span_histogram *ret)
{
	const struct capture_histogram *all = &reader->histogram;
	struct capture_list rest = all->buckets;

	*ret = (struct span_histogram){ all->shortest,
					all->longest,
					all->untimed,
					all->probe_cost,
					timeline->buckets.count,
					.is_recorded = true,
					.is_whole =
						!(reader->histogram_flags & HISTOGRAM_LEFT_OUT) };
	for (struct capture_bucket each; capture_list_next(&rest, &each, sizeof(each));) {
		struct span_bucket bucket = { capture_bucket_middle(all, each), each.count };

		if (bucket.count && ARRAY_PUSH(err, &timeline->buckets, bucket) < 0)
			return -1;
	}
	ret->bucket_count = timeline->buckets.count - ret->first_bucket;
	return 0;
}

/* A later list of facts replaces an earlier one. */
static int take_facts(struct error *err, struct capture_list rest, struct timeline *timeline,
		      size_t first)
{
	timeline->facts.count = first;
	for (struct capture_fact fact; capture_list_next(&rest, &fact, sizeof(fact));) {
		if (ARRAY_PUSH(err, &timeline->facts, fact) < 0)
			return -1;
	}
	return 0;
}

static bool times_requests(const struct timeline *timeline, const struct recording *recording)
{
	for (size_t i = recording->first_fact; i < timeline->facts.count; i++) {
		if (timeline->facts.items[i].kind == FACT_TIMES_REQUESTS)
			return timeline->facts.items[i].value;
	}
	return false;
}

static void name_spans(const struct rebuild *rebuild, struct recording *recording)
{
	struct timeline *timeline = rebuild->timeline;
	const char *trigger = labels_text(timeline->labels, recording->trigger);
	bool has_none = timeline->spans.all.count == rebuild->observations.first_span;

	if (strcmp(trigger, REQUEST_TRIGGER) == 0 || times_requests(timeline, recording))
		recording->trigger = labels_add_text(timeline->labels, REQUEST_SPAN);
	else if (strcmp(trigger, BUSY_TRIGGER) == 0 || strcmp(trigger, UNDECIDED_TRIGGER) == 0)
		recording->trigger = labels_add_text(timeline->labels, BUSY_SPAN);
	if (rebuild_has_spans(rebuild))
		recording->span_name = recording->trigger;
	recording->lacks_spans =
		!recording->trigger || (rebuild_has_indicator(rebuild) && has_none);
	if (recording->lacks_spans || rebuild_has_indicator(rebuild))
		recording->span_name = labels_add_text(
			timeline->labels, recording->lacks_spans ? BUSY_SPAN : "[span]");
}

static int end_stream(struct rebuild *rebuild, struct span_histogram spans, size_t first_fact)
{
	struct timeline *timeline = rebuild->timeline;
	const struct source *source = catalog_source(rebuild->catalog);
	struct recording recording = { .flags = source->flags,
				       .name = add_string(rebuild, source->name),
				       .command = add_string(rebuild, source->command),
				       .engine = add_string(rebuild, source->engine),
				       .trigger = add_string(rebuild, source->trigger),
				       .host = add_string(rebuild, source->host),
				       .counted_event = rebuild->observations.counted_event,
				       .slower_than = source->slower_than,
				       .spans = spans,
				       .first_fact = first_fact,
				       .fact_count = timeline->facts.count - first_fact,
				       .has_names = rebuild->catalog->places.count > 1,
				       .anchor_time = source->anchor_time,
				       .anchor_realtime = source->anchor_realtime };

	name_spans(rebuild, &recording);
	recording.hides_waits =
		!rebuild->observations.has_trace && !rebuild->observations.has_switches &&
		strcmp(catalog_string(rebuild->catalog, source->engine), "perf") == 0;
	if (rebuild->trigger_label)
		recording.trigger_function =
			labels_get(timeline->labels, rebuild->trigger_label)->name;
	ARRAY_EACH(stack, &rebuild->stacks) {
		const struct thread *thread =
			&rebuild->catalog->threads.items[stack - rebuild->stacks.items];

		if (!stack->has_track)
			continue;
		rebuild->stack = stack;
		timeline_select(timeline, stack->track, stack->snapshot);
		gap_end_stack(rebuild, CALL_UNFINISHED);
		timeline->tracks.items[stack->track].name = add_string(rebuild, thread->name);
		timeline->tracks.items[stack->track].process_name =
			add_string(rebuild, thread->process_name);
	}
	timeline->source_flags |= source->flags;
	if (rebuild->failed || ARRAY_SORT_BY_START(rebuild->err, &timeline->names) < 0 ||
	    span_stages_take(rebuild->err, &rebuild->observations) < 0 ||
	    spans_complete(rebuild->err, &rebuild->observations) < 0 ||
	    join_samples(rebuild->err, &rebuild->observations,
			 rebuild->options.tail_calls == TAIL_CALLS_NESTED, &recording) < 0 ||
	    ARRAY_PUSH(rebuild->err, &timeline->recordings, recording) < 0)
		return -1;
	return timeline_flush(rebuild->err, timeline);
}

static void rebuild_free(struct rebuild *rebuild)
{
	ARRAY_EACH(stack, &rebuild->stacks) {
		array_free(&stack->frames);
		array_free(&stack->transaction);
		array_free(&stack->doubt.returned);
		free(stack->guess);
	}
	array_free(&rebuild->stacks);
	array_free(&rebuild->inlined_chain);
	map_free(&rebuild->failed_searches);
	parked_free_all(rebuild);
	array_free(&rebuild->slow_hits);
	observations_free(&rebuild->observations);
	map_free(&rebuild->sampled_stacks);
	edge_actions_free(&rebuild->actions);
	bundler_destroy(rebuild->bundler);
}

static int take_batch(struct rebuild *rebuild, struct batch_line *line, struct merger *merger,
		      const struct event_reader *reader, uint32_t damage_count)
{
	const struct catalog *catalog = &reader->catalog;
	uint32_t thread = reader->batch.header.thread;
	struct batch_context context = { catalog->threads.items[thread], damage_count,
					 catalog->inlined_calls.count > 1 };

	if (merger_is_needed(merger, catalog))
		return merger_add(rebuild->err, merger, thread, reader->chunk.payload, context);
	return batch_line_add(line, rebuild, reader->chunk.payload, context);
}

static int rebuild_stream(struct error *err, struct event_reader *reader,
			  struct rebuild_options options, struct timeline *timeline)
{
	AUTO(rebuild_free)
	struct rebuild rebuild = {
		.err = err,
		.options = options,
		.timeline = timeline,
		.catalog = &reader->catalog,
		.actions = { .catalog = &reader->catalog, .labels = timeline->labels },
	};
	AUTO(batch_line_free) struct batch_line line = { 0 };
	AUTO(merger_free) struct merger merger = { 0 };
	struct span_histogram spans = { 0 };
	size_t first_fact = timeline->facts.count;
	uint32_t damage_count = 0;
	int step;

	observations_init(&rebuild.observations, timeline);
	if (bundler_create(err, timeline, options, &rebuild.bundler) < 0)
		return -1;
	while ((step = event_reader_next(err, reader)) > 0 && step != STREAM_ENDS) {
		damage_count += step == STREAM_DAMAGE;
		if (step == STREAM_HISTOGRAM && take_histogram(err, reader, timeline, &spans) < 0)
			return -1;
		if (step == STREAM_FACTS &&
		    take_facts(err, reader->facts, timeline, first_fact) < 0)
			return -1;
		if (step == STREAM_BATCH &&
		    take_batch(&rebuild, &line, &merger, reader, damage_count) < 0)
			return -1;
	}
	if (step < 0 || batch_line_follow_all(&line, &rebuild) < 0 ||
	    merger_follow(&merger, &rebuild) < 0)
		return -1;
	return end_stream(&rebuild, spans, first_fact);
}

int rebuild_file(struct error *err, const char *path, struct rebuild_options options,
		 struct timeline *timeline)
{
	AUTO(event_reader_deinit) struct event_reader reader = { 0 };
	int step;

	if (event_reader_open(err, &reader, path) < 0)
		return -1;
	while ((step = event_reader_next(err, &reader)) > 0)
		if (step == STREAM_BEGINS && rebuild_stream(err, &reader, options, timeline) < 0)
			return -1;
	return step < 0 ? -1 : reader.chunks.damaged;
}

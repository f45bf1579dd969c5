/* Filters that keep threads, or windows of time. Calls that reach over an edge are clipped. */
#include <fnmatch.h>
#include <inttypes.h>

#include "common/util/text.h"
#include "pt-export/filters/copier.h"
#include "pt-export/timeline/name_set.h"

/* `state` is when the thread is next renamed. */
static void visit_renames(struct copier *copier, enum replay_step step, void *state)
{
	const struct replay *replay = &copier->replay;
	uint64_t *renamed = state;

	if (step == REPLAY_TRACK)
		timeline_thread_name(replay->timeline, replay->track_index, 0, renamed);
	while ((step == REPLAY_ENTER || step == REPLAY_LEAVE || step == REPLAY_MARK) &&
	       *renamed < replay->time + (step != REPLAY_LEAVE)) {
		copier_clip_close(copier, replay_call_before(replay, step), *renamed);
		copier_clip_open(copier, replay_call_before(replay, step), *renamed);
		timeline_thread_name(replay->timeline, replay->track_index, *renamed, renamed);
	}
	copier_pass(copier, step, true);
}

/* Cuts the open calls wherever their thread is renamed, so that each slice lies under one name. */
int filter_renames(struct error *err, const struct filter_options *filters,
		   struct timeline **timeline)
{
	const struct timeline *whole = timeline_unfiltered(*timeline);
	uint64_t renamed = 0;

	for (size_t i = 1; filters->cuts_at_renames && i < whole->names.count; i++) {
		if (whole->names.items[i].track == whole->names.items[i - 1].track)
			return copier_run(err, timeline, visit_renames, &renamed);
	}
	return 0;
}

/* The state of a filter that keeps windows of time. */
struct clipping {
	bool open, ever_open, over;
	uint64_t from, to, snapshot, last_time;
	name_set start, stop;
};

static void clipping_free(struct clipping *window)
{
	array_free(&window->start);
	array_free(&window->stop);
}

/* Opens or closes the window just before the current step. */
static void set_window(struct copier *copier, struct clipping *window, enum replay_step step,
		       bool open, uint64_t time)
{
	struct call *last = replay_call_before(&copier->replay, step);

	if (open && !window->open)
		copier_clip_open(copier, last, time);
	else if (!open && window->open)
		copier_clip_close(copier, last, time);
	window->open = open;
	window->ever_open |= open;
}

/* The threads (indexed by track) and the names (by text id) that --thread chooses. */
struct thread_choice {
	struct clipping window;
	name_set tracks, names;
};

static void thread_choice_free(struct thread_choice *choice)
{
	array_free(&choice->tracks);
	array_free(&choice->names);
}

/* A thread that is chosen by a name is kept for as long as it has that name. */
static void visit_threads(struct copier *copier, enum replay_step step, void *state)
{
	struct thread_choice *choice = state;
	struct clipping *window = &choice->window;
	const struct replay *replay = &copier->replay;

	if (step == REPLAY_TRACK)
		*window = (struct clipping){ 0 };
	if (step == REPLAY_BUNDLE && window->to <= replay_bundle_end(replay))
		copier_open_bundle(copier);
	else if (step == REPLAY_BUNDLE)
		copier_pass(copier, step, window->open);
	if (step != REPLAY_ENTER && step != REPLAY_LEAVE && step != REPLAY_MARK)
		return;
	for (uint64_t time; (time = window->to) <= replay->time;) {
		uint32_t name = timeline_thread_name(replay->timeline, replay->track_index, time,
						     &window->to);

		set_window(copier, window, step,
			   choice->tracks.items[replay->track_index] || choice->names.items[name],
			   time);
	}
	copier_pass(copier, step, window->open);
}

static bool choose_name(struct thread_choice *choice, const struct labels *labels, uint32_t name,
			const char *pattern)
{
	AUTO(buffer_free) struct buffer plain = { 0 };
	const char *text = labels_text(labels, name);

	unescape_text(&plain, pattern);

	bool fits = strcmp(buffer_text(&plain), text) == 0 || fnmatch(pattern, text, 0) == 0;

	choice->names.items[name] |= fits;
	return fits;
}

static bool choose_threads(struct thread_choice *choice, struct timeline *timeline,
			   const char *pattern)
{
	char *end;
	unsigned long tid = strtoul(pattern, &end, 10);
	bool is_id = *pattern && !*end, found = false;

	ARRAY_EACH(track, &timeline->tracks) {
		if (is_id && track->tid == tid)
			found = choice->tracks.items[track - timeline->tracks.items] = true;
		found |= !is_id && choose_name(choice, timeline->labels, track->name, pattern);
	}
	ARRAY_EACH(earlier, &timeline_unfiltered(timeline)->names)
		found |= !is_id && choose_name(choice, timeline->labels, earlier->name, pattern);
	return found;
}

int filter_threads(struct error *err, const struct filter_options *filters,
		   struct timeline **timeline)
{
	AUTO(thread_choice_free) struct thread_choice choice = { 0 };

	if (!filters->threads.count)
		return 0;
	if (ARRAY_EXTEND(err, &choice.tracks, (*timeline)->tracks.count) < 0 ||
	    ARRAY_EXTEND(err, &choice.names, labels_text_limit((*timeline)->labels)) < 0)
		return -1;
	ARRAY_EACH(pattern, &filters->threads) {
		if (!choose_threads(&choice, *timeline, *pattern))
			return error_set(err, "the trace has no thread with the id or name '%s'",
					 *pattern);
	}
	return copier_run_bundled(err, timeline, visit_threads, &choice);
}

static void visit_snapshot(struct copier *copier, enum replay_step step, void *state)
{
	struct clipping *window = state;
	const struct replay *replay = &copier->replay;
	bool wanted = replay->snapshot == window->snapshot;

	if (step == REPLAY_SNAPSHOT)
		set_window(copier, window, step, wanted, wanted ? replay->time : window->last_time);
	copier_pass(copier, step, window->open);
	window->last_time = step == REPLAY_BUNDLE ? replay_bundle_end(replay) : replay->time;
}

int filter_snapshot(struct error *err, const struct filter_options *filters,
		    struct timeline **timeline)
{
	struct clipping window = { .snapshot = filters->snapshot };

	if (filters->snapshot == NO_LIMIT)
		return 0;
	if (copier_run_bundled(err, timeline, visit_snapshot, &window) < 0)
		return -1;
	if (!window.ever_open)
		return error_set(err,
				 "the trace has no snapshot %" PRIu64 "; pt-record info lists them",
				 filters->snapshot);
	return 0;
}

static void visit_time(struct copier *copier, enum replay_step step, void *state)
{
	struct clipping *window = state;
	uint64_t time = copier->replay.time;

	if (step == REPLAY_TRACK)
		window->open = window->over = false;
	if (step == REPLAY_BUNDLE && !window->over) {
		uint64_t end = replay_bundle_end(&copier->replay);

		if (window->open ? end > window->to : end >= window->from)
			copier_open_bundle(copier);
		else
			copier_pass(copier, step, window->open);
	}
	if (window->over || (step != REPLAY_ENTER && step != REPLAY_LEAVE && step != REPLAY_MARK))
		return;
	if (time >= window->from)
		set_window(copier, window, step, true, window->from);
	if (time > window->to) {
		set_window(copier, window, step, false, window->to);
		window->over = true;
	}
	copier_pass(copier, step, window->open);
}

int filter_time(struct error *err, const struct filter_options *filters, struct timeline **timeline)
{
	uint64_t start = (*timeline)->start, end = (*timeline)->end;
	struct clipping window = { .from = time_bound_resolve(filters->time.from, start, end),
				   .to = time_bound_resolve(filters->time.to, start, end) };

	if (!filters->has_time || start > end)
		return 0;
	if (window.from > window.to || window.from > end || window.to < start)
		return error_set(err,
				 "--time selects nothing: the trace covers %" PRIu64 "..%" PRIu64
				 " (%s)",
				 start, end, format_duration(end - start).text);
	return copier_run_bundled(err, timeline, visit_time, &window);
}

static void visit_between(struct copier *copier, enum replay_step step, void *state)
{
	struct clipping *window = state;
	const struct replay *replay = &copier->replay;

	if (step == REPLAY_TRACK)
		window->open = false;
	if (step == REPLAY_ENTER && name_set_has(&window->stop, replay->call->name))
		set_window(copier, window, step, false, replay->time);
	if (step == REPLAY_ENTER && name_set_has(&window->start, replay->call->name))
		set_window(copier, window, step, true, replay->time);
	copier_pass(copier, step, window->open);
}

int filter_between(struct error *err, const struct filter_options *filters,
		   struct timeline **timeline)
{
	AUTO(clipping_free) struct clipping window = { 0 };

	if (!filters->between_start)
		return 0;
	if (name_set_require(err, &window.start, (*timeline)->labels, filters->between_start) < 0 ||
	    name_set_require(err, &window.stop, (*timeline)->labels, filters->between_stop) < 0)
		return -1;
	return copier_run(err, timeline, visit_between, &window);
}

/* Filters that keep threads, or stretches of time. Calls that reach over an edge are clipped. */
#include <fnmatch.h>
#include <inttypes.h>

#include "common/util/text.h"
#include "pt-export/filters/copier.h"
#include "pt-export/timeline/name_set.h"

static bool names_thread(const struct timeline *timeline, const struct track *track,
			 const char *pattern)
{
	AUTO(buffer_free) struct buffer plain = { 0 };
	const char *name = labels_text(timeline->labels, track->name);
	char *end;
	unsigned long tid = strtoul(pattern, &end, 10);

	if (*pattern && !*end)
		return track->tid == tid;
	unescape_text(&plain, pattern);
	return strcmp(buffer_text(&plain), name) == 0 || fnmatch(pattern, name, 0) == 0;
}

static void visit_threads(struct copier *copier, enum replay_step step, void *state)
{
	const bool *chosen = state;

	copier_pass(copier, step, step != REPLAY_TRACK_END && chosen[copier->replay.track_index]);
}

int filter_threads(struct error *err, const struct filter_options *filters,
		   struct timeline **timeline)
{
	AUTO(array_free) ARRAY(bool) chosen = { 0 };

	if (!filters->threads.count)
		return 0;
	if (ARRAY_EXTEND(err, &chosen, (*timeline)->tracks.count) < 0)
		return -1;
	ARRAY_EACH(pattern, &filters->threads) {
		bool found = false;

		for (size_t i = 0; i < chosen.count; i++)
			if (names_thread(*timeline, &(*timeline)->tracks.items[i], *pattern))
				found = chosen.items[i] = true;
		if (!found)
			return error_set(err, "the trace has no thread with the id or name '%s'",
					 *pattern);
	}
	return copier_run(err, timeline, visit_threads, chosen.items);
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

/* Opens or closes the window just before the step at hand. */
static void set_window(struct copier *copier, struct clipping *window, enum replay_step step,
		       bool open, uint64_t time)
{
	struct call *last = copier->replay.top - (step == REPLAY_ENTER) + (step == REPLAY_LEAVE);

	if (open && !window->open)
		copier_clip_open(copier, last, time);
	else if (!open && window->open)
		copier_clip_close(copier, last, time);
	window->open = open;
	window->ever_open |= open;
}

static void visit_snapshot(struct copier *copier, enum replay_step step, void *state)
{
	struct clipping *window = state;
	const struct replay *replay = &copier->replay;
	bool wanted = replay->snapshot == window->snapshot;

	if (step == REPLAY_SNAPSHOT)
		set_window(copier, window, step, wanted, wanted ? replay->time : window->last_time);
	copier_pass(copier, step, window->open);
	window->last_time = replay->time;
}

int filter_snapshot(struct error *err, const struct filter_options *filters,
		    struct timeline **timeline)
{
	struct clipping window = { .snapshot = filters->snapshot };

	if (filters->snapshot == NO_LIMIT)
		return 0;
	if (copier_run(err, timeline, visit_snapshot, &window) < 0)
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
	return copier_run(err, timeline, visit_time, &window);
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

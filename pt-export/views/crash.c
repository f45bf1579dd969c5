/* --crash: the signal, the stack and the last calls of the thread that took it, and where the other
 * threads were. */
#include "pt-export/analysis/crash.h"

#include <inttypes.h>
#include <stdio.h>

#include "pt-export/formats/quoting.h"

#include "pt-export/formats/wait_wording.h"
#include "pt-export/formats/wording.h"
#include "pt-export/views/view.h"
#include "pt-export/waits/thread_places.h"
#include "pt-export/waits/wait_indexing.h"

/* Of a deeper stack, as after a runaway recursion, the middle is left out. */
#define INNER_FRAMES 20
#define OUTER_FRAMES 10
#define DEEPEST_INDENT 12
#define THREADS_NAMED 4
#define INDENT 4

struct crash_view {
	struct output *out;
	const struct timeline *timeline;
	const struct labels *labels;
	struct wait_index waits;
	struct prose prose;
	struct quoter fields, frames;
	/* For the current crash. */
	const struct trigger_hit *hit;
	struct crash crash;
	thread_place_list places;
};

static void crash_view_free(struct crash_view *view)
{
	wait_index_free(&view->waits);
	prose_free(&view->prose);
	quoter_free(&view->fields);
	quoter_free(&view->frames);
	crash_free(&view->crash);
	array_free(&view->places);
}

static const struct track *track_of(const struct crash_view *view, uint32_t index)
{
	return &view->timeline->tracks.items[index];
}

static bool is_other_thread(const struct crash_view *view, const struct thread_place *place)
{
	return !place->is_asked &&
	       track_of(view, place->track)->pid == track_of(view, view->hit->track)->pid;
}

/* Only the exit status was seen, which the recorder puts on the main thread. */
static bool thread_is_unknown(const struct crash_view *view)
{
	ARRAY_EACH(place, &view->places)
		if (is_other_thread(view, place))
			return !view->crash.is_exact &&
			       !labels_get(view->labels, view->hit->label)->object;
	return false;
}

/* ---- In words */

static void describe_quoted(struct prose *prose, uint32_t name)
{
	if (!name)
		return;
	prose_phrase(prose, " \"");
	prose_name(prose, name);
	prose_printf(prose, "\"");
}

static void put_headline(struct crash_view *view)
{
	const struct track *track = track_of(view, view->hit->track);
	struct caveats caveats = caveats_of(view->timeline, NULL);
	struct prose *prose = &view->prose;

	prose_printf(prose, "Process %d", (int)track->pid);
	describe_quoted(prose, track->process_name);
	prose_printf(prose, " crashed with %s", format_signal(view->crash.signal).text);
	if (sigdescr_np((int)view->crash.signal))
		prose_printf(prose, " (%s)", sigdescr_np((int)view->crash.signal));
	if (!thread_is_unknown(view)) {
		prose_printf(prose, " on ");
		describe_track(prose, view->timeline, view->hit->track, 0);
	}
	prose_printf(prose, ".");
	if (trigger_hit_is(view->timeline, view->hit, TRIGGER_FAULT))
		prose_printf(prose, " Its handler for the signal ran after this.");
	prose_write(prose, 0, 0);
	if (thread_is_unknown(view))
		prose_printf(prose, "the recorder saw only the exit status, so any thread may have "
				    "taken the signal. The main thread is shown first");
	write_note(prose);
	write_caveats(prose, &caveats);
	if (!view->labels->have_lines)
		prose_printf(prose, "pt-symbolize --lines adds source lines, where the program has "
				    "debug information");
	write_note(prose);
}

static void describe_slice(struct prose *prose, const struct label *label)
{
	prose_name(prose, label->name);
	if (label->kind == LABEL_SYSCALL && label->detail &&
	    strcmp(labels_text(prose->labels, label->name), "[syscall]") == 0)
		prose_phrase(prose, " %s", labels_text(prose->labels, label->detail));
	if (label->flags & (CALL_INLINED | CALL_SIGNAL))
		prose_phrase(prose,
			     label->flags & CALL_INLINED ? " (inlined)" : " (signal handler)");
}

static void put_frame(struct crash_view *view, size_t number)
{
	const struct crash_frame *frame = &ARRAY_LAST(&view->crash.stack) - number;

	prose_phrase(&view->prose, "  #%-2zu ", number);
	describe_slice(&view->prose, labels_get(view->labels, frame->label));
	describe_line(&view->prose, frame->file, frame->line);
	prose_write(&view->prose, 0, 2 * INDENT);
}

static void put_stack(struct crash_view *view)
{
	const struct crash *crash = &view->crash;
	size_t count = crash->stack.count;

	output_char(view->out, '\n');
	if (!count)
		prose_printf(&view->prose, "The trace does not show its stack.");
	else if (crash->is_exact)
		prose_printf(&view->prose, "Its stack, innermost first:");
	else
		prose_printf(&view->prose,
			     "Its stack at the crash is not known. %s, %s before, it was:",
			     crash->is_sampled ? "At its last sample" : "Where its trace ends",
			     format_duration(view->hit->time -
					     min_u64(crash->stack_time, view->hit->time))
				     .text);
	prose_write(&view->prose, 0, 0);
	for (size_t number = 0; number < count; number++) {
		if (number < INNER_FRAMES || number + OUTER_FRAMES >= count)
			put_frame(view, number);
		else if (number == INNER_FRAMES)
			output_printf(view->out, "      ... %zu more\n",
				      count - INNER_FRAMES - OUTER_FRAMES);
	}
}

static void put_last_calls(struct crash_view *view)
{
	const struct recent_call *calls = view->crash.last_calls;
	const struct recent_call *end = calls + view->crash.last_call_count;
	struct prose *prose = &view->prose;
	uint64_t least_depth = UINT64_MAX;

	if (calls == end) {
		output_text(view->out,
			    view->crash.is_sampled
				    ? "\nSamples do not show the last calls that led there.\n"
				    : "");
		return;
	}
	for (const struct recent_call *call = calls; call != end; call++)
		least_depth = min_u64(least_depth, call->depth);
	output_text(
		view->out,
		"\nThe last calls that led there: how long before the crash, and from where.\n");
	for (const struct recent_call *call = calls; call != end; call++) {
		const struct label *label = labels_get(view->labels, call->label);

		prose_phrase(
			prose, "%9s  %*s",
			format_duration(view->hit->time - min_u64(call->start, view->hit->time))
				.text,
			2 * (int)min_u64(call->depth - least_depth, DEEPEST_INDENT), "");

		size_t indent = prose_width(prose) + INDENT;

		describe_slice(prose, label);
		if (call->repeats > 1)
			prose_phrase(prose, " x%" PRIu64, call->repeats);
		describe_line(prose, label->call_file, label->call_line);
		prose_write(prose, 0, indent);
	}
}

static const char *state_phrase(const struct crash_view *view, const struct thread_place *place)
{
	if (place->state == THREAD_WAITING)
		return time_kinds[place->path.kind.own].phrase;
	if (place->state == THREAD_RUNNING && track_of(view, place->track)->has_short_waits)
		return RUNNING_OR_WAITING;
	return place->state == THREAD_RUNNING ? "running" : "last seen";
}

static void put_other_threads(struct crash_view *view)
{
	struct prose *prose = &view->prose;
	bool has_heading = false;
	size_t alike = 0;

	ARRAY_EACH(place, &view->places) {
		if (!is_other_thread(view, place))
			continue;
		output_text(view->out, has_heading ? "" : "\nThe other threads:\n");
		has_heading = true;
		if (alike++ < THREADS_NAMED) {
			prose_printf(prose, alike > 1 ? ", " : "  ");
			prose_phrase(prose, "thread %d", (int)track_of(view, place->track)->tid);
			describe_quoted(prose, track_of(view, place->track)->name);
		}
		if (place != &ARRAY_LAST(&view->places) && is_other_thread(view, place + 1) &&
		    thread_places_alike(place, place + 1))
			continue;
		if (alike > THREADS_NAMED)
			prose_printf(prose, " and %zu more", alike - THREADS_NAMED);
		prose_write(prose, 0, 2);
		prose_printf(prose, "%*s%s%s", INDENT, "", state_phrase(view, place),
			     place->path.path ? " in " : "");
		prose_path(prose, &view->waits.paths.tree, 0, place->path.path, 2 * PROSE_WIDTH);
		prose_write(prose, 0, INDENT + 2);
		alike = 0;
	}
}

static void put_text(struct crash_view *view)
{
	put_headline(view);
	put_stack(view);
	put_last_calls(view);
	put_other_threads(view);
}

/* ---- Tab-separated */

static void start_row(struct crash_view *view, const char *kind, uint32_t track, uint64_t time)
{
	output_printf(view->out, "%s\t%d\t%d\t%" PRIu64 "\t", kind, (int)track_of(view, track)->pid,
		      (int)track_of(view, track)->tid, time);
}

static void end_row(struct crash_view *view, uint32_t file, uint32_t line, const char *detail)
{
	uint32_t recording = track_of(view, view->hit->track)->recording;

	output_char(view->out, '\t');
	quoter_write(&view->fields, view->out, file);
	if (file)
		output_printf(view->out, "\t%u\t%s\t", line, detail);
	else
		output_printf(view->out, "\t-\t%s\t", detail);
	quoter_write(&view->fields, view->out, view->timeline->recordings.items[recording].name);
	output_char(view->out, '\n');
}

static void put_call_rows(struct crash_view *view)
{
	const struct crash *crash = &view->crash;
	const char *certainty = crash->is_exact	    ? "-"
				: crash->is_sampled ? "earlier,sampled"
						    : "earlier";
	struct short_text repeats;

	for (size_t depth = crash->stack.count; depth--;) {
		const struct crash_frame *frame = &crash->stack.items[depth];

		start_row(view, "frame", view->hit->track, crash->stack_time);
		output_printf(view->out, "%zu\t", depth);
		quoter_write(&view->fields, view->out,
			     labels_get(view->labels, frame->label)->name);
		end_row(view, frame->file, frame->line, certainty);
	}
	for (size_t i = 0; i < crash->last_call_count; i++) {
		const struct recent_call *call = &crash->last_calls[i];
		const struct label *label = labels_get(view->labels, call->label);

		snprintf(repeats.text, sizeof(repeats.text), "calls=%" PRIu64, call->repeats);
		start_row(view, "call", view->hit->track, call->start);
		output_printf(view->out, "%u\t", call->depth);
		quoter_write(&view->fields, view->out, label->name);
		end_row(view, label->call_file, label->call_line, repeats.text);
	}
}

static void put_rows(struct crash_view *view)
{
	static const char *const states[] = { [THREAD_WAITING] = "waiting",
					      [THREAD_RUNNING] = "running",
					      [THREAD_UNSEEN] = "last-seen" };

	start_row(view, "signal", view->hit->track, view->hit->time);
	output_printf(view->out, "-\t%s", format_signal(view->crash.signal).text);
	end_row(view, 0, 0, thread_is_unknown(view) ? "thread-unknown" : "-");
	put_call_rows(view);
	ARRAY_EACH(place, &view->places) {
		if (!is_other_thread(view, place))
			continue;
		start_row(view, "thread", place->track, place->since);
		output_text(view->out, place->path.path ? "-\t" : "-\t-");
		quoter_write_path(&view->frames, view->out, &view->waits.paths.tree,
				  place->path.path);
		end_row(view, 0, 0, states[place->state]);
	}
}

static int write_crashes(struct error *err, const struct view_request *request, const char *header,
			 const char *separator, void (*put)(struct crash_view *view))
{
	struct timeline *timeline = request->timeline;
	const struct labels *labels = timeline->labels;
	const struct trigger_hit *first = crash_find_first(timeline);
	AUTO(crash_view_free)
	struct crash_view view = { request->out,
				   timeline,
				   labels,
				   .waits = wait_index_init(timeline),
				   .prose = prose_init(request->out, labels),
				   .fields = quoter_init(labels, escape_field),
				   .frames = quoter_init(labels, quote_frame) };

	if (!first)
		return error_set(err, crash_find_first(view.waits.timeline)
					      ? "the filters leave out the crash"
					      : "the trace holds no crash; pt-record info says why "
						"each snapshot was taken");
	if (wait_index_build(err, &view.waits) < 0)
		return -1;
	ARRAY_EACH(hit, &timeline->triggers) {
		if (!crash_begins_at(timeline, hit))
			continue;
		crash_free(&view.crash);
		view.crash = (struct crash){ 0 };
		view.places.count = 0;
		view.hit = hit;
		if (crash_describe(err, &view.crash, timeline, hit) < 0 ||
		    thread_places_find(err, &view.waits, hit->track, hit->time, &view.places) < 0)
			return -1;
		output_text(view.out, hit == first ? header : separator);
		put(&view);
	}
	if (quoter_check(err, &view.fields) < 0 || quoter_check(err, &view.frames) < 0)
		return -1;
	return prose_check(err, &view.prose);
}

int write_crash(struct error *err, const struct view_request *request)
{
	return write_crashes(err, request, "", "\n", put_text);
}

int write_crash_table(struct error *err, const struct view_request *request)
{
	return write_crashes(
		err, request,
		"kind\tpid\ttid\ttime_ns\tdepth\tname\tfile\tline\tdetail\trecording\n", "",
		put_rows);
}

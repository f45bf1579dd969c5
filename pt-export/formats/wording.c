#include "pt-export/formats/wording.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "common/util/notice.h"
#include "common/util/text.h"

#define NOTE_START "Note: "

struct short_text format_change(int64_t ns)
{
	struct short_text change;

	snprintf(change.text, sizeof(change.text), "%s%.30s",
		 ns < 0 ? "-"
		 : ns	? "+"
			: "",
		 format_duration(ns < 0 ? -(uint64_t)ns : (uint64_t)ns).text);
	return change;
}

struct short_text format_signal(uint64_t number)
{
	const char *name = number < NSIG ? sigabbrev_np((int)number) : NULL;
	struct short_text text;

	if (name)
		snprintf(text.text, sizeof(text.text), "SIG%s", name);
	else
		snprintf(text.text, sizeof(text.text), "signal %u", (unsigned)number);
	return text;
}

double percent(int64_t part, int64_t whole)
{
	double share = whole > 0 ? 100.0 * (double)part / (double)whole : 0;

	/* A part can exceed its whole, where another part is less than in typical calls. */
	return share < 0 ? 0 : share > 100 ? 100 : share;
}

const char *calls_noun(const struct labels *labels, uint32_t name)
{
	const char *text = labels_text(labels, name);

	return strcmp(text, REQUEST_SPAN) == 0 ? "requests"
	       : strcmp(text, BUSY_SPAN) == 0  ? "stretches"
					       : "calls";
}

void describe_coverage(const struct function_call *call, struct buffer *text)
{
	if (call->duration > call->seen + call->duration / 200)
		buffer_printf(
			text, "only the %s %s of the slowest call's %s (%.*f%%) are in the trace",
			call->flags & CALL_INFERRED ? "last" : "first",
			format_duration(call->seen).text, format_duration(call->duration).text,
			call->seen < call->duration / 10,
			percent((int64_t)call->seen, (int64_t)call->duration));
	else if (call->flags & CALL_PARTIAL && !call->is_stuck && call->duration == call->seen &&
		 !(call->flags & CALL_TIMED && call->hit && call->hit->duration == call->seen))
		buffer_printf(text,
			      "the slowest call is only partly in the trace: it took %s or more",
			      format_duration(call->seen).text);
}

void describe_thinning(const struct comparison *comparison, struct buffer *text)
{
	if (comparison->is_thinned && comparison->typical_count)
		buffer_printf(text,
			      "causes and extra times are against the mean of %" PRIu64
			      " typical calls, picked at random",
			      comparison->typical_count);
}

void describe_unmatched_hit(const struct census *census, struct buffer *text)
{
	const struct trigger_hit *hit = census->unmatched_hit;

	if (hit && !census->timeline->leaves_out_waits)
		buffer_printf(text,
			      "the recorder timed a call of %s on thread %d, but the longest that "
			      "the trace and the filters leave is %s, so this may be another call",
			      format_duration(hit->duration).text,
			      (int)census->timeline->tracks.items[hit->track].tid,
			      format_duration(census->slowest.duration).text);
}

void write_note(struct prose *prose)
{
	if (!prose->text.size)
		return;
	output_text(prose->out, NOTE_START);
	prose_printf(prose, ".");
	prose_write(prose, strlen(NOTE_START), strlen(NOTE_START));
}

void tell_note(struct buffer *text)
{
	if (text->size)
		notice("%s", buffer_text(text));
	text->size = 0;
}

void write_caveats(struct prose *prose, const struct caveats *caveats)
{
	for (size_t kind = 0; kind < CAVEAT_KIND_COUNT; kind++) {
		prose_printf(prose, "%s", caveats->text[kind]);
		write_note(prose);
	}
}

void tell_trigger_figures(enum latency_basis basis)
{
	if (basis == LATENCY_BIASED)
		notice(BIAS_NOTE);
	if (basis == LATENCY_OF_HISTOGRAM)
		notice("the trigger's calls and percentiles are of the whole recording; its total and self time, of the snapshots");
}

void describe_track(struct prose *prose, const struct timeline *timeline, uint32_t track,
		    uint32_t snapshot)
{
	const struct track *thread = &timeline->tracks.items[track];

	prose_phrase(prose, "thread %d", (int)thread->tid);
	if (snapshot)
		prose_printf(prose, ", in snapshot %u", snapshot);
	if (timeline->recordings.count > 1) {
		prose_printf(prose, " of ");
		prose_name(prose, timeline->recordings.items[thread->recording].name);
	}
}

void describe_line(struct prose *prose, uint32_t file, uint32_t line)
{
	if (!file)
		return;
	prose_printf(prose, " ");
	prose_phrase(prose, "at ");
	escape_text(&prose->text, path_last_part(labels_text(prose->labels, file)));
	prose_printf(prose, ":%u", line);
}

uint32_t hit_arguments(const struct labels *labels, const struct trigger_hit *hit)
{
	return hit ? labels_get(labels, hit->label)->arguments : 0;
}

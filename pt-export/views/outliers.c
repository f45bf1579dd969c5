/* --outliers: a function's unusually slow calls, grouped by cause. */
#include "pt-export/verdicts/outliers.h"

#include <inttypes.h>

#include "pt-export/formats/loss_wording.h"
#include "pt-export/formats/quoting.h"
#include "pt-export/formats/stage_wording.h"
#include "pt-export/formats/verdict_wording.h"
#include "pt-export/formats/wording.h"
#include "pt-export/timeline/stages.h"
#include "pt-export/views/view.h"

#define GROUPS_IN_TEXT 10
#define CALLS_IN_TEXT 16
#define INDENT 7

struct outlier_view {
	struct output *out;
	const struct timeline *timeline;
	struct outliers outliers;
	struct prose prose;
	struct quoter fields, frames;
};

static void outlier_view_free(struct outlier_view *view)
{
	outliers_free(&view->outliers);
	prose_free(&view->prose);
	quoter_free(&view->fields);
	quoter_free(&view->frames);
}

/* The options that show just this call. A traced one that parked may have run on several threads.
 */
static void describe_options(struct outlier_view *view, const struct function_call *call)
{
	uint32_t tid = view->timeline->tracks.items[call->track].tid;

	if (tid != UNKNOWN_ID && !call->has_moved) {
		prose_phrase(&view->prose, "--thread %u", tid);
		prose_printf(&view->prose, " ");
	}
	prose_phrase(&view->prose, "--time %" PRIu64 "..%" PRIu64, call->start, call->end);
}

static const struct recording *recording_of(const struct outlier_view *view,
					    const struct function_call *call)
{
	return timeline_recording_of(view->timeline, call->track);
}

/* ---- As text */

static void describe_cause(struct prose *prose, const struct outlier_group *group)
{
	const struct verdict *verdict = &group->calls->verdict;
	const char *phrase = time_kinds[verdict->kind].phrase;

	if (!verdict->path)
		phrase = group->calls->call.flags & CALL_SAMPLED
				 ? "with too few samples to tell"
				 : "with too little in the trace to tell";
	else if (verdict->is_summed)
		phrase = "waiting briefly and often";
	/* A phrase that starts with "of" is made to follow a duration. */
	if (starts_with(phrase, "of "))
		prose_printf(prose, "slow because ");
	prose_printf(prose, "%s", phrase);
	if (!group->path)
		return;
	if (!*phrase || !is_stage_frame(labels_text(prose->labels, group->name))) {
		prose_printf(prose, "%s%s ", *phrase ? " " : "",
			     group->is_named_by_holder ? "behind" : "in");
		prose_name(prose, group->name);
	}
	describe_stage_of(prose, verdict);
}

static void write_detail(struct prose *prose)
{
	output_printf(prose->out, "%*s", INDENT, "");
	prose_write(prose, INDENT, INDENT + 2);
}

static void put_path(struct outlier_view *view, uint32_t path)
{
	prose_path(&view->prose, &view->outliers.slowest.comparison.tallier.paths, 0, path,
		   5 * PROSE_WIDTH / 2);
	write_detail(&view->prose);
}

static void put_figures(struct prose *prose, const struct outlier_group *group)
{
	prose_printf(prose, "%s extra", format_duration(group->total_extra).text);
	if (group->count > 1)
		prose_printf(prose, " in all, %s at worst",
			     format_duration(group->calls->extra).text);
	if (!time_kind_is_imposed(group->calls->verdict.kind) &&
	    group->preempted > group->total_extra / 10)
		prose_printf(prose, "; %.0f%% of it preempted",
			     percent((int64_t)group->preempted, (int64_t)group->total_extra));
	if (group->is_sampled)
		prose_printf(prose, "; %" PRIu64 " sample%s%s", group->samples,
			     plural(group->samples),
			     group->samples < FEWEST_SURE_SAMPLES ? ", too few to be sure" : "");
	write_detail(prose);
}

static void put_call(struct outlier_view *view, const struct function_call *call, bool is_worst)
{
	struct prose *prose = &view->prose;

	prose_printf(prose, "%s%s: ", is_worst ? "worst" : "also",
		     call->is_stuck ? ", and stuck" : "");
	describe_options(view, call);
	if (view->timeline->recordings.count > 1) {
		prose_printf(prose, " in ");
		prose_name(prose, recording_of(view, call)->name);
	}
	write_detail(prose);
	if (hit_arguments(prose->labels, call->hit)) {
		prose_printf(prose, "its %s: ", arguments_noun(call->span));
		prose_name(prose, hit_arguments(prose->labels, call->hit));
		write_detail(prose);
	}
}

/* Whether other calls were slow at the same time as the worst. */
static bool has_victims(const struct outlier_group *group)
{
	for (size_t i = 1; i < group->count; i++) {
		if (outliers_overlap(group->calls, &group->calls[i]))
			return true;
	}
	return false;
}

/* Lists the worst call for each path at which the group's calls waited. If calls were slow at the
 * same time, lists them all. */
static void put_calls(struct outlier_view *view, const struct outlier_group *group)
{
	bool has_one_place = group->calls->place == group->calls[group->count - 1].place;
	bool lists_all = has_victims(group);
	size_t shown = 0, left_out = 0;

	for (const struct outlier *each = group->calls; each < group->calls + group->count;
	     each++) {
		bool is_worst = each == group->calls || each->place != each[-1].place;

		if (!is_worst && !lists_all)
			continue;
		if (shown++ >= CALLS_IN_TEXT) {
			left_out++;
			continue;
		}
		if (is_worst && !has_one_place)
			put_path(view, each->verdict.path);
		put_call(view, &each->call, is_worst);
	}
	if (left_out)
		output_printf(view->out, "%*sand %zu more; --format tsv lists their arguments\n",
			      INDENT, "", left_out);
}

static void put_group(struct outlier_view *view, const struct outlier_group *group)
{
	struct prose *prose = &view->prose;
	const struct outlier *worst = group->calls;

	output_char(view->out, '\n');
	prose_phrase(prose, "%*zu ", INDENT - 1, group->count);
	describe_cause(prose, group);
	prose_write(prose, 0, INDENT);
	if (group->path > ROOT_PATH && worst->place == worst[group->count - 1].place)
		put_path(view, group->path);
	if (describe_culprit(prose, &view->outliers.slowest.waits, &worst->verdict,
			     view->timeline->tracks.items[worst->call.track].pid, false))
		write_detail(prose);
	if (describe_wait_object(prose, &worst->verdict, false))
		write_detail(prose);
	if (describe_span_doubt(prose, &worst->call, &worst->verdict))
		write_detail(prose);
	put_figures(prose, group);
	put_calls(view, group);
}

static void put_summary(struct outlier_view *view)
{
	struct census *census = &view->outliers.slowest.census;
	struct caveats caveats = caveats_of(view->timeline, NULL);
	bool has_all = census->latency.basis == LATENCY_OF_HISTOGRAM && !census->has_only_stretches;
	struct distribution *typical =
		has_all ? &census->latency.all : &view->outliers.slowest.typical->ordinary;
	uint64_t kept = view->outliers.calls.count,
		 count = has_all ? view->outliers.count_of_all : kept;
	/* A stuck call is in no histogram. */
	uint64_t total = has_all ? max_u64(typical->count, count)
				 : census->others.count + census->partial_count + 1;
	struct prose *prose = &view->prose;

	prose_name(prose, census->slowest.name);
	if (count)
		prose_printf(prose, ": %s%" PRIu64, count > kept ? "about " : "", count);
	else
		prose_printf(prose, ": none");
	prose_printf(prose, " of %" PRIu64 " %s %s unusually slow", total,
		     census->has_only_stretches ? "sampled stretches"
		     : census->has_uncounted_calls && !has_all
			     ? "timed calls"
			     : calls_noun(prose->labels, census->slowest.name),
		     count > 1 ? "were" : "was");
	if (count > kept)
		prose_printf(prose, ", and the snapshots hold %" PRIu64 " of them", kept);
	prose_printf(prose, ". ");
	if (typical->count)
		prose_phrase(prose, "A typical one takes %s.",
			     format_duration(distribution_percentile(typical, 50)).text);
	else
		prose_phrase(prose, "There is no typical one to compare with.");
	prose_write(prose, 0, 0);
	if (describe_silence(prose, census))
		prose_write(prose, 0, 0);
	describe_unmatched_hit(census, &prose->text);
	write_note(prose);
	describe_thinning(&view->outliers.slowest.comparison, &prose->text);
	write_note(prose);
	if (census->latency.basis == LATENCY_BIASED)
		prose_printf(prose, BIAS_NOTE);
	write_note(prose);
	write_losses(prose, census, NULL);
	write_caveats(prose, &caveats);
}

static void put_text(struct outlier_view *view)
{
	uint64_t other_calls = 0, other_extra = 0;

	put_summary(view);
	for (size_t i = 0; i < view->outliers.groups.count; i++) {
		const struct outlier_group *group = &view->outliers.groups.items[i];

		if (i < GROUPS_IN_TEXT || view->outliers.groups.count == GROUPS_IN_TEXT + 1) {
			put_group(view, group);
		} else {
			other_calls += group->count;
			other_extra += group->total_extra;
		}
	}
	if (other_calls)
		output_printf(view->out,
			      "\n%*" PRIu64
			      " with other causes, %s extra in all; --format tsv lists them\n",
			      INDENT - 1, other_calls, format_duration(other_extra).text);
}

/* ---- Tab-separated */

static void put_field(struct outlier_view *view, uint32_t text)
{
	quoter_write(&view->fields, view->out, text);
	output_char(view->out, '\t');
}

static void put_folded(struct outlier_view *view, const struct path_tree *paths, uint32_t path)
{
	if (path)
		quoter_write_path(&view->frames, view->out, paths, path);
	output_text(view->out, path ? "\t" : "-\t");
}

static void put_other_arguments(struct outlier_view *view, const struct outlier_group *group)
{
	const char *separator = "";

	for (size_t i = 1; i < group->count; i++) {
		uint32_t arguments = hit_arguments(view->prose.labels, group->calls[i].call.hit);

		if (!arguments)
			continue;
		output_text(view->out, separator);
		quoter_write(&view->frames, view->out, arguments);
		separator = ";";
	}
	output_text(view->out, *separator ? "\t" : "-\t");
}

static const char *kind_word(const struct verdict *verdict)
{
	if (!verdict->path)
		return "unknown";
	if (verdict->kind == TIME_PREEMPTED || verdict->kind == TIME_THROTTLED)
		return "preempted";
	return verdict->is_wait ? "waiting" : "running";
}

static void put_row(struct outlier_view *view, const struct outlier_group *group)
{
	static const char *const flags[2][2] = { { "-", "inferred" },
						 { "unsure", "inferred,unsure" } };
	const struct slowest_call *slowest = &view->outliers.slowest;
	const struct function_call *worst = &group->calls->call;
	const struct verdict *verdict = &group->calls->verdict;
	const struct waker *waker = &verdict->culprit.waker;
	struct output *out = view->out;

	output_printf(out, "%s\t", kind_word(verdict));
	put_field(view, group->name);
	put_folded(view, &slowest->comparison.tallier.paths, group->path);
	output_printf(out, "%zu\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t", group->count,
		      group->total_extra, group->calls->extra, group->preempted);
	if (group->is_sampled)
		output_decimal(out, group->samples);
	output_printf(out, "%s\t%s\t", group->is_sampled ? "" : "-",
		      waker->cause ? wait_cause_name(waker->cause) : "-");
	put_field(view, waker->name);
	put_field(view, recording_of(view, worst)->name);
	output_printf(out, "%u\t%d\t%" PRIu64 "\t%" PRIu64 "\t", worst->snapshot,
		      (int)view->timeline->tracks.items[worst->track].tid, worst->start,
		      worst->duration);
	put_field(view, hit_arguments(view->prose.labels, worst->hit));
	/* A field that began with a dash would be a formula in a spreadsheet. */
	prose_printf(&view->prose, "pt-export ");
	describe_options(view, worst);
	prose_write_unwrapped(&view->prose);
	output_printf(out, "\t%s\t", time_kinds[verdict->kind].word);
	put_folded(view, &slowest->waits.paths.tree,
		   verdict->culprit.is_at_release ? 0 : verdict->culprit.path);
	put_other_arguments(view, group);
	quoter_write(&view->fields, out, verdict->object);
	output_printf(out, "\t%s\n",
		      flags[span_is_in_doubt(worst, verdict)][verdict_is_inferred(verdict)]);
}

static void put_rows(struct outlier_view *view)
{
	AUTO(buffer_free) struct buffer note = { 0 };

	describe_thinning(&view->outliers.slowest.comparison, &note);
	tell_note(&note);
	tell_losses(&view->outliers.slowest.census, NULL);
	output_text(
		view->out,
		"kind\tname\tpath\tcalls\ttotal_extra_ns\tworst_extra_ns\tpreempted_ns\tsamples\t"
		"woken_by\twaker_name\trecording\tsnapshot\ttid\tstart_ns\tdur_ns\t"
		"arguments\tcommand\tphrase\tholder_path\tother_arguments\tobject\tflags\n");
	ARRAY_EACH(group, &view->outliers.groups)
		put_row(view, group);
}

static int write_groups(struct error *err, const struct view_request *request,
			void (*put)(struct outlier_view *view))
{
	const struct labels *labels = request->timeline->labels;
	AUTO(outlier_view_free)
	struct outlier_view view = { .out = request->out,
				     .timeline = request->timeline,
				     .prose = prose_init(request->out, labels),
				     .fields = quoter_init(labels, escape_field),
				     .frames = quoter_init(labels, quote_frame) };

	if (outliers_find(err, &view.outliers, question_of(request)) < 0)
		return -1;
	put(&view);
	if (quoter_check(err, &view.fields) < 0 || quoter_check(err, &view.frames) < 0)
		return -1;
	return prose_check(err, &view.prose);
}

int write_outliers(struct error *err, const struct view_request *request)
{
	return write_groups(err, request, put_text);
}

int write_outlier_table(struct error *err, const struct view_request *request)
{
	return write_groups(err, request, put_rows);
}

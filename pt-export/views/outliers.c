/* --outliers: a function's unusually slow calls, grouped by cause. */
#include "pt-export/analysis/outliers.h"

#include <inttypes.h>

#include "pt-export/formats/quoting.h"
#include "pt-export/formats/wording.h"
#include "pt-export/views/view.h"
#include "pt-export/waits/wait_index.h"

#define GROUPS_IN_TEXT 10
#define INDENT 7

struct outlier_view {
	struct output *out;
	const struct timeline *timeline;
	struct outliers outliers;
	struct wait_index waits;
	struct prose prose;
	struct quoter fields, frames;
};

static void outlier_view_free(struct outlier_view *view)
{
	outliers_free(&view->outliers);
	wait_index_free(&view->waits);
	prose_free(&view->prose);
	quoter_free(&view->fields);
	quoter_free(&view->frames);
}

static int find_waker(struct error *err, const struct longest_slice *slice,
		      struct outlier_waker *ret, void *state)
{
	struct wait_index *index = state;

	if (wait_index_build(err, index) < 0)
		return -1;

	const struct wait *wait = wait_index_first_after(index, slice->track, slice->start);

	if (wait && wait->start <= slice->start + slice->duration)
		*ret = (struct outlier_waker){ wait->waker.cause, wait->waker.cause == WAIT_THREAD
									  ? wait->waker.name
									  : 0 };
	return 0;
}

/* The options that show just this call. One that parked may have run on several threads. */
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
	return &view->timeline->recordings
			.items[view->timeline->tracks.items[call->track].recording];
}

/* ---- In words */

static void describe_wait(struct prose *prose, const struct outlier_group *group)
{
	static const char *const sources[] = {
		[WAIT_TIMER] = "a timer", [WAIT_DISK] = "a disk", [WAIT_NETWORK] = "the network"
	};
	struct outlier_waker waker = group->cause.waker;

	prose_printf(prose, "waiting ");
	if (waker.name) {
		prose_printf(prose, "for ");
		prose_name(prose, waker.name);
		prose_printf(prose, " ");
	} else if (waker.cause == WAIT_SUMMED) {
		prose_printf(prose, "briefly and often ");
	} else if (waker.cause < COUNT_OF(sources) && sources[waker.cause]) {
		prose_printf(prose, "for %s ", sources[waker.cause]);
	}
}

static void describe_cause(struct prose *prose, const struct outlier_group *group)
{
	if (group->cause.kind == OUTLIER_PREEMPTED) {
		prose_printf(prose, "preempted");
	} else if (group->cause.kind == OUTLIER_UNKNOWN) {
		prose_printf(prose, group->worst.flags & CALL_SAMPLED
					    ? "with too few samples to tell"
					    : "with too little in the trace to tell");
	} else {
		if (group->cause.kind == OUTLIER_WAITING)
			describe_wait(prose, group);
		prose_printf(prose, "in ");
		prose_name(prose, group->name);
	}
}

static void write_detail(struct prose *prose)
{
	output_printf(prose->out, "%*s", INDENT, "");
	prose_write(prose, INDENT, INDENT + 2);
}

static void put_group(struct outlier_view *view, const struct outlier_group *group)
{
	struct prose *prose = &view->prose;
	uint32_t arguments = hit_arguments(prose->labels, group->worst.hit);

	output_char(view->out, '\n');
	prose_phrase(prose, "%*" PRIu64 " ", INDENT - 1, group->count);
	describe_cause(prose, group);
	prose_write(prose, 0, INDENT);
	if (group->cause.path > ROOT_PATH) {
		prose_path(prose, &view->outliers.slowest.comparison.tallier.paths, 0,
			   group->cause.path, 5 * PROSE_WIDTH / 2);
		write_detail(prose);
	}
	prose_printf(prose, "%s extra", format_duration(group->total_extra).text);
	if (group->count > 1)
		prose_printf(prose, " in all, %s at worst",
			     format_duration(group->worst_extra).text);
	if (group->cause.kind != OUTLIER_PREEMPTED && group->preempted > group->total_extra / 10)
		prose_printf(prose, "; %.0f%% of it preempted",
			     percent((int64_t)min_u64(group->preempted, group->total_extra),
				     (int64_t)group->total_extra));
	if (group->is_sampled)
		prose_printf(prose, "; %" PRIu64 " sample%s%s", group->samples,
			     plural(group->samples),
			     group->samples < FEWEST_SURE_SAMPLES ? ", too few to be sure" : "");
	write_detail(prose);
	prose_printf(prose, "worst%s: ", group->worst.is_stuck ? ", and stuck" : "");
	describe_options(view, &group->worst);
	if (view->timeline->recordings.count > 1) {
		prose_printf(prose, " in ");
		prose_name(prose, recording_of(view, &group->worst)->name);
	}
	write_detail(prose);
	if (arguments) {
		prose_printf(prose, "its arguments: ");
		prose_name(prose, arguments);
		write_detail(prose);
	}
}

static void put_summary(struct outlier_view *view)
{
	struct census *census = &view->outliers.slowest.census;
	struct caveats caveats = caveats_of(view->timeline, NULL);
	bool has_all = census->latency.basis == LATENCY_OF_HISTOGRAM && !census->has_only_stretches;
	struct distribution *typical = has_all ? &census->latency.all : &census->ordinary;
	uint64_t kept = view->outliers.count, count = has_all ? view->outliers.count_of_all : kept;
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
		     census->has_only_stretches		       ? "sampled stretches"
		     : census->has_uncounted_calls && !has_all ? "timed calls"
							       : "calls",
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
	describe_unmatched_hit(census, &prose->text);
	write_note(prose);
	if (census->latency.basis == LATENCY_BIASED)
		prose_printf(prose, BIAS_NOTE);
	write_note(prose);
	write_caveats(prose, &caveats);
}

static void put_text(struct outlier_view *view)
{
	uint64_t other_calls = 0, other_extra = 0;

	put_summary(view);
	for (size_t i = 0; i < view->outliers.groups.count; i++) {
		const struct outlier_group *group = &view->outliers.groups.items[i];

		if (i < GROUPS_IN_TEXT) {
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

static void put_row(struct outlier_view *view, const struct outlier_group *group)
{
	static const char *const kinds[] = { "running", "waiting", "preempted", "unknown" };
	const struct function_call *worst = &group->worst;
	struct output *out = view->out;

	output_printf(out, "%s\t", kinds[group->cause.kind]);
	put_field(view, group->name);
	if (group->cause.path)
		quoter_write_path(&view->frames, out,
				  &view->outliers.slowest.comparison.tallier.paths,
				  group->cause.path);
	output_printf(out, "%s\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t",
		      group->cause.path ? "" : "-", group->count, group->total_extra,
		      group->worst_extra);
	output_printf(out, "%" PRIu64 "\t", group->preempted);
	if (group->is_sampled)
		output_decimal(out, group->samples);
	output_printf(out, "%s\t%s\t", group->is_sampled ? "" : "-",
		      group->cause.waker.cause ? wait_cause_name(group->cause.waker.cause) : "-");
	put_field(view, group->cause.waker.name);
	put_field(view, recording_of(view, worst)->name);
	output_printf(out, "%u\t%d\t%" PRIu64 "\t%" PRIu64 "\t", worst->snapshot,
		      (int)view->timeline->tracks.items[worst->track].tid, worst->start,
		      worst->duration);
	put_field(view, hit_arguments(view->prose.labels, worst->hit));
	/* A field that began with a dash would be a formula in a spreadsheet. */
	prose_printf(&view->prose, "pt-export ");
	describe_options(view, worst);
	prose_write_unwrapped(&view->prose);
}

static void put_rows(struct outlier_view *view)
{
	output_text(
		view->out,
		"kind\tname\tpath\tcalls\ttotal_extra_ns\tworst_extra_ns\tpreempted_ns\tsamples\t"
		"woken_by\twaker_name\trecording\tsnapshot\ttid\tstart_ns\tdur_ns\t"
		"arguments\tcommand\n");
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
				     .waits = { .timeline = timeline_unfiltered(request->threads) },
				     .prose = { .out = request->out, .labels = labels },
				     .fields = { labels, .rule = escape_field },
				     .frames = { labels, .rule = quote_frame } };

	if (outliers_find(err, &view.outliers, request->timeline, request->operand, find_waker,
			  &view.waits) < 0)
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

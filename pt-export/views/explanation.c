/* --explain: why the slowest call was slow, in words. */
#include <inttypes.h>

#include "common/util/text.h"
#include "pt-export/analysis/crash.h"
#include "pt-export/formats/bars.h"
#include "pt-export/formats/blame_table.h"
#include "pt-export/formats/loss_wording.h"
#include "pt-export/formats/stage_wording.h"
#include "pt-export/formats/verdict_wording.h"
#include "pt-export/formats/wait_wording.h"
#include "pt-export/formats/wording.h"
#include "pt-export/views/explain_waits.h"
#include "pt-export/views/view.h"

#define MOST_BINS 10
#define INDENT 2

struct explanation {
	struct error *err;
	struct output *out;
	struct timeline *timeline;
	struct prose prose;
	struct slowest_call result;
	struct wait_chain waits;
	/* Shorthands into the result. */
	struct census *census;
	const struct function_call *slow;
	const struct comparison *comparison;
};

static void explanation_free(struct explanation *explanation)
{
	prose_free(&explanation->prose);
	wait_chain_free(&explanation->waits);
	slowest_call_free(&explanation->result);
}

/* The snapshots need not hold the slowest call of all. */
static bool is_slowest_of(const struct function_call *slow, const struct distribution *all)
{
	uint64_t duration = max_u64(slow->duration, slow->hit ? slow->hit->duration : 0);

	return duration + duration / 100 >= all->max;
}

static void put_headline(struct explanation *explanation)
{
	struct census *census = explanation->result.typical;
	struct prose *prose = &explanation->prose;
	struct short_text duration = format_duration(explanation->slow->duration);
	struct distribution *all = &census->latency.all;
	bool has_all = all->count > 1 && !census->has_only_stretches;
	const char *calls = calls_noun(prose->labels, explanation->slow->name);
	uint64_t median = distribution_percentile(has_all ? all : &census->others, 50);

	prose_function(prose, explanation->slow->name);
	if (explanation->slow->is_stuck)
		prose_printf(prose, ": a call was stuck, still running after %s", duration.text);
	else if (census != explanation->census && census->others.count)
		prose_printf(prose, ": the slowest call that the filters leave took %s",
			     duration.text);
	else if (census->has_only_stretches)
		prose_printf(prose, ": the longest of %" PRIu64 " sampled stretches took %s",
			     census->others.count + census->partial_count + 1, duration.text);
	else if (has_all && is_slowest_of(explanation->slow, all))
		prose_printf(prose, ": the slowest of %" PRIu64 " %s took %s", all->count, calls,
			     duration.text);
	else if (has_all)
		prose_printf(prose, ": of %" PRIu64 " %s, the slowest in the snapshots took %s",
			     all->count, calls, duration.text);
	else if (census->others.count)
		prose_printf(prose, ": the slowest of %" PRIu64 " %s%s took %s",
			     census->others.count + 1, census->has_uncounted_calls ? "timed " : "",
			     calls, duration.text);
	else
		prose_printf(prose,
			     ": %s, so there is no typical call to compare it with. It took %s",
			     census->partial_count ? "no other call is whole"
						   : "the trace has a single call",
			     duration.text);
	/* A median of slow calls alone would mislead. */
	if (has_all || census->ordinary.count) {
		prose_printf(prose, ", ");
		prose_phrase(prose, "%.1f times the median of %s",
			     (double)explanation->slow->duration / (double)max_u64(median, 1),
			     format_duration(median).text);
	}
	prose_printf(prose, ".");
	prose_write(prose, 0, 0);
}

/* What runs before main is of no interest. */
static void put_callers(struct explanation *explanation)
{
	const uint32_t *callers = explanation->census->callers.items;
	size_t count = explanation->census->callers.count, first = 0;

	for (size_t i = count; i--;)
		if (strcmp(labels_text(explanation->timeline->labels, callers[i]), "main") == 0)
			first = i;
	if (!count)
		return;
	prose_printf(&explanation->prose, "Called from ");
	prose_names(&explanation->prose, callers + first, count - first, 3 * PROSE_WIDTH / 2);
	prose_write(&explanation->prose, 0, INDENT);
}

static void put_identity(struct explanation *explanation)
{
	const struct function_call *slow = explanation->slow;
	struct prose *prose = &explanation->prose;
	uint32_t arguments = hit_arguments(prose->labels, slow->hit);

	output_char(explanation->out, '\n');
	prose_printf(prose, slow->span && slow->span->stage_count ? "It began on " : "It ran on ");
	describe_track(prose, explanation->timeline, slow->track, slow->snapshot);
	prose_printf(prose, ": ");
	prose_phrase(prose, "--time %" PRIu64 "..%" PRIu64, slow->start, slow->end);
	prose_write(prose, 0, INDENT);
	if (arguments) {
		prose_printf(prose, "Its %s: ", arguments_noun(slow->span));
		prose_name(prose, arguments);
		prose_write(prose, 0, INDENT);
	}
	put_callers(explanation);
}

static void put_latency_notes(struct explanation *explanation)
{
	const struct census *census = explanation->census;
	struct prose *prose = &explanation->prose;

	if (census->latency.basis == LATENCY_BIASED && census->others.count)
		prose_printf(prose, BIAS_NOTE);
	if (census->latency.all.count > 1 && !explanation->comparison->typical_count)
		prose_printf(prose, "the snapshots hold no typical call to compare it with");
	write_note(prose);
}

static void put_notes(struct explanation *explanation)
{
	struct caveats caveats = caveats_of(explanation->timeline, NULL);
	const struct function_call *slow = explanation->slow;
	uint64_t trace_begins = explanation->comparison->trace_begins;
	struct prose *prose = &explanation->prose;

	describe_coverage(slow, &prose->text);
	/* A larger ring reaches further back, but not past the snapshot. */
	if (prose->text.size)
		prose_printf(prose, ". What follows is about that part%s",
			     slow->flags & CALL_INFERRED ? "; a larger --snapshot-size holds more"
							 : "");
	write_note(prose);
	describe_unmatched_hit(explanation->census, &prose->text);
	write_note(prose);
	if (slow->flags & CALL_UNCERTAIN)
		prose_printf(prose, "the trace cannot tell this call's stack from another, so some "
				    "of its time and paths may be another call's");
	write_note(prose);
	if (census_may_be_two_calls(slow))
		prose_printf(
			prose,
			"the trace has a gap in it, so its start and its end may be parts of two calls");
	write_note(prose);
	if (explanation->census->has_namesakes)
		prose_printf(prose, NAMESAKES_NOTE);
	write_note(prose);
	put_latency_notes(explanation);
	write_losses(prose, explanation->census, slow);
	write_caveats(prose, &caveats);
	if (trace_begins)
		prose_printf(prose, "its first %s are sampled, and its last %s traced exactly",
			     format_duration(trace_begins - slow->start).text,
			     format_duration(slow->end - trace_begins).text);
	if (explanation->census->has_only_stretches)
		prose_printf(prose,
			     "%ssamples do not tell one call from the next, so a stretch may "
			     "hold many. pt-record --trigger with --slower-than times each call",
			     trace_begins ? ". The " : "");
	write_note(prose);
	if (crash_find_first(explanation->timeline))
		prose_printf(prose, "the program crashed; pt-export --crash shows where");
	write_note(prose);
}

static int put_distribution(struct explanation *explanation)
{
	AUTO(array_free) histogram bins = { 0 };
	struct census *census = explanation->census;
	enum latency_basis basis = census->latency.basis;
	bool has_all = basis == LATENCY_OF_HISTOGRAM;
	struct distribution *durations = has_all ? &census->latency.all : &census->others;

	if (!durations->count)
		return 0;
	if ((!has_all &&
	     distribution_add(explanation->err, durations, census->slowest.duration) < 0) ||
	    histogram_build(explanation->err, &bins, durations, MOST_BINS) < 0)
		return -1;
	output_text(explanation->out, basis == LATENCY_BIASED ? "\nCalls kept: " : "\nLatency: ");
	bars_write_percentiles(explanation->out, durations, basis);
	if (explanation->result.stands_out)
		bars_draw(explanation->out, &bins);
	return 0;
}

static void put_kinds(struct explanation *explanation)
{
	const struct comparison *comparison = explanation->comparison;
	int64_t whole = 0;

	for (enum time_kind kind = 0; kind < TIME_KIND_COUNT; kind++)
		whole += comparison_kind_extra(comparison, kind) > 0
				 ? comparison_kind_extra(comparison, kind)
				 : 0;
	output_text(explanation->out, comparison->typical_count ? "\nThe extra time by kind:\n"
								: "\nIts time by kind:\n");
	for (enum time_kind kind = 0; kind < TIME_KIND_COUNT; kind++) {
		const struct tally *slow = &comparison->slow_by_kind[kind];
		int64_t extra = comparison_kind_extra(comparison, kind);

		if (percent(extra, whole) < 1)
			continue;
		output_printf(explanation->out, "%9s %4.0f%%  %s",
			      format_extra(comparison, extra).text, percent(extra, whole),
			      time_kinds[kind].noun);
		if (slow->samples)
			output_printf(explanation->out, " (%" PRIu64 " sample%s)", slow->samples,
				      plural(slow->samples));
		output_char(explanation->out, '\n');
	}
}

static void put_first_branch(struct explanation *explanation)
{
	uint32_t branch = explanation->result.first_branch;
	const char *which = explanation->comparison->is_thinned ? " that was picked" : "";
	const struct path_facts *facts = comparison_facts(explanation->comparison, branch);

	if (!branch)
		return;
	output_text(explanation->out, "\nThe first branch that left the usual path:\n  ");
	escape_text(&explanation->prose.text,
		    labels_text(explanation->timeline->labels,
				comparison_path(explanation->comparison, branch)->name));
	prose_write(&explanation->prose, INDENT, INDENT);
	if (facts->typical.calls)
		output_printf(explanation->out,
			      "  %" PRIu64 " times in the slow call, and at most %" PRIu64
			      " in a typical one%s.\n",
			      facts->slow.sum.calls, facts->most_typical_calls, which);
	else
		output_printf(explanation->out, "  No typical call%s went that way.\n", which);
}

static void put_stuck_place(struct explanation *explanation)
{
	const struct comparison *comparison = explanation->comparison;
	struct prose *prose = &explanation->prose;

	if (!explanation->slow->is_stuck || !comparison->last_path)
		return;

	const struct label *label = comparison_label(comparison, comparison->last_path);
	bool is_summed = label->kind == LABEL_SHORT_WAITS;
	const char *state =
		explanation->timeline->tracks.items[explanation->slow->track].has_short_waits
			? RUNNING_OR_WAITING
			: "running";

	output_char(explanation->out, '\n');
	prose_printf(prose, "At the snapshot it was %s in ",
		     label_is_wait(label) && !is_summed ? "waiting" : state);
	prose_path(prose, &comparison->tallier.paths, 0,
		   is_summed ? comparison_path(comparison, comparison->last_path)->parent
			     : comparison->last_path,
		   3 * PROSE_WIDTH);
	prose_write(prose, 0, INDENT);
}

static int put_stuck_threads(struct explanation *explanation)
{
	const struct function_call *slow = explanation->slow;
	const struct trigger_hit *hit =
		slow->is_stuck ? slow->hit
			       : timeline_find_trigger(explanation->timeline, TRIGGER_STUCK);

	put_stuck_place(explanation);
	return hit ? explain_stuck_threads(
			     explanation->err, explanation->out, &explanation->result.waits, hit,
			     slow->is_stuck && (slow->parks || slow->flags & CALL_PARKED))
		   : 0;
}

static int put_evidence(struct explanation *explanation)
{
	const struct comparison *comparison = explanation->comparison;
	const struct evidence *whole = &comparison_facts(comparison, ROOT_PATH)->total;
	uint32_t cause = explanation->result.verdict.path;

	if (evidence_extra(whole) > 0 && (cause || whole->slow_samples)) {
		if (blame_table_write(explanation->err, &explanation->prose, comparison, cause) < 0)
			return -1;
		put_kinds(explanation);
	}
	put_first_branch(explanation);
	if (evidence_extra(whole) > 0 && explain_waits(explanation->err, explanation->out,
						       &explanation->waits, explanation->slow) < 0)
		return -1;
	return put_stuck_threads(explanation);
}

int write_explanation(struct error *err, const struct view_request *request)
{
	AUTO(explanation_free)
	struct explanation explanation = {
		.err = err,
		.out = request->out,
		.timeline = request->timeline,
		.prose = prose_init(request->out, request->timeline->labels),
		.census = &explanation.result.census,
		.slow = &explanation.result.census.slowest,
		.comparison = &explanation.result.comparison,
	};

	explanation.waits = wait_chain_init(&explanation.result.waits, false);
	if (slowest_call_explain(err, &explanation.result, question_of(request),
				 &explanation.waits) < 0) {
		if (crash_find_first(request->timeline))
			error_append(err, ". The program crashed; pt-export --crash shows where");
		return -1;
	}
	if (!explanation.slow->span || !explanation.slow->span->stage_count)
		put_headline(&explanation);
	else if (stages_write(err, &explanation.prose, &explanation.result) < 0)
		return -1;
	verdict_write(&explanation.prose, &explanation.result);
	put_identity(&explanation);
	put_notes(&explanation);
	if (put_distribution(&explanation) < 0 ||
	    (explanation.result.stands_out && put_evidence(&explanation) < 0))
		return -1;
	return prose_check(err, &explanation.prose);
}

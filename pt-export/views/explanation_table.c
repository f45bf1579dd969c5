/* --explain --format tsv: the self time of every path in the slow call and in a typical one. */
#include <inttypes.h>

#include "common/util/notice.h"
#include "pt-export/analysis/outcome.h"
#include "pt-export/formats/loss_wording.h"
#include "pt-export/formats/quoting.h"
#include "pt-export/formats/wording.h"
#include "pt-export/views/view.h"

static void tell_notes(const struct slowest_call *slowest)
{
	AUTO(buffer_free) struct buffer text = { 0 };
	const struct comparison *comparison = &slowest->comparison;
	const struct verdict *verdict = &slowest->verdict;

	describe_coverage(&slowest->census.slowest, &text);
	tell_note(&text);
	describe_unmatched_hit(&slowest->census, &text);
	tell_note(&text);
	if (slowest->census.has_namesakes)
		notice(NAMESAKES_NOTE);
	if (!comparison->typical_count)
		notice("the trace has a single whole call at most, so there is no typical call");
	describe_thinning(comparison, &text);
	tell_note(&text);
	tell_losses(&slowest->census, &slowest->census.slowest);
	if (slowest->census.trigger_name &&
	    outcome_never_fired(slowest->census.timeline, slowest->census.slowest.duration))
		notice("%s",
		       slowest->census.timeline->is_damaged
			       ? DAMAGE_MAY_HIDE_HIT
			       : "the trigger never fired, so this call was not slow by its measure");
	else if (!slowest->stands_out)
		notice("no call stands out from the typical ones");
	else if (verdict->path ? verdict->is_sampled && verdict->samples < FEWEST_SURE_SAMPLES
			       : tally_is_sampled(&comparison->slow_sum))
		notice("the samples are too few to be sure of the cause");
}

static void put_calls(struct output *out, bool is_known, uint64_t sum, uint64_t count)
{
	if (!is_known)
		output_text(out, "\t-");
	else if (sum % count == 0)
		output_printf(out, "\t%" PRIu64, sum / count);
	else
		output_printf(out, sum < count ? "\t%.2g" : "\t%.1f", (double)sum / (double)count);
}

static void put_figures(struct output *out, const struct slowest_call *slowest,
			const struct ranked_path *path)
{
	const struct comparison *comparison = &slowest->comparison;
	const struct path_facts *facts = comparison_facts(comparison, path->id);
	bool has_calls = !slowest->census.has_only_stretches;

	output_printf(out, "\t%" PRId64 "\t%" PRIu64 "\t%" PRId64, path->extra,
		      facts->slow.sum.self_time, facts->typical_self_time);
	put_calls(out, has_calls && comparison_knows_calls(&comparison->slow_sum, path->id),
		  facts->slow.sum.calls, 1);
	put_calls(out, has_calls && comparison_knows_calls(&comparison->typical_sum, path->id),
		  facts->typical.calls, max_u64(comparison->typical_count, 1));
}

int write_explanation_table(struct error *err, const struct view_request *request)
{
	AUTO(slowest_call_free) struct slowest_call slowest = { 0 };
	AUTO(array_free) path_ranking ranking = { 0 };
	AUTO(quoter_free) struct quoter names = quoter_init(request->timeline->labels, quote_frame);
	const struct comparison *comparison = &slowest.comparison;
	bool has_samples = sampling_of(request->timeline).is_used;
	struct output *out = request->out;

	if (slowest_call_explain(err, &slowest, question_of(request), NULL) < 0 ||
	    comparison_rank(err, &slowest.comparison, &ranking) < 0)
		return -1;
	tell_notes(&slowest);
	output_text(out, "path\textra_ns\tslow_ns\ttypical_ns\tslow_calls\ttypical_calls");
	output_text(out, has_samples ? "\tslow_samples\ttypical_samples\torigin\n" : "\torigin\n");
	ARRAY_EACH(path, &ranking) {
		const struct path_facts *facts = comparison_facts(comparison, path->id);

		quoter_write_path(&names, out, &comparison->tallier.paths, path->id);
		put_figures(out, &slowest, path);
		if (has_samples)
			output_printf(out, "\t%" PRIu64 "\t%" PRIu64, facts->slow.sum.samples,
				      facts->typical.samples);
		quoter_write_origin(&names, out, comparison_path(comparison, path->id)->name);
		output_char(out, '\n');
	}
	return quoter_check(err, &names);
}

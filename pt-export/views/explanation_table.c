/* --explain --format tsv: the self time of every path in the slow call and in a typical one. */
#include <inttypes.h>

#include "common/util/notice.h"
#include "pt-export/formats/quoting.h"
#include "pt-export/formats/wording.h"
#include "pt-export/views/view.h"

int write_explanation_table(struct error *err, const struct view_request *request)
{
	AUTO(comparison_free) struct comparison comparison = { 0 };
	AUTO(array_free) path_ranking ranked = { 0 };
	AUTO(quoter_free) struct quoter names = { request->timeline->labels, .rule = quote_frame };
	AUTO(buffer_free) struct buffer coverage = { 0 };

	if (comparison_build(err, &comparison, request->timeline, request->operand) < 0 ||
	    comparison_rank_all(err, &comparison, &ranked) < 0)
		return -1;
	describe_coverage(&comparison.slow, &coverage);
	if (coverage.size)
		notice("%s", buffer_text(&coverage));
	if (!comparison.typical_count)
		notice("the trace has a single whole call at most, so there is no typical call");

	output_text(request->out,
		    "path\textra_ns\tslow_ns\ttypical_ns\tslow_calls\ttypical_calls\n");
	ARRAY_EACH(path, &ranked) {
		const struct path_facts *facts = &comparison.facts.items[path->id];

		quoter_write_path(&names, request->out, &comparison.paths, path->id);
		output_printf(
			request->out, "\t%" PRId64 "\t%" PRIu64 "\t%" PRId64 "\t%" PRIu64 "\t%s\n",
			path->extra, facts->slow.self_time,
			comparison_mean(&comparison, facts->typical.self_time), facts->slow.calls,
			format_mean_calls(&comparison, facts->typical.calls).text);
	}
	return quoter_check(err, &names);
}

/* --histogram: how long a function's calls took. */
#include <inttypes.h>

#include "common/util/notice.h"
#include "pt-export/formats/bars.h"
#include "pt-export/formats/wording.h"
#include "pt-export/views/view.h"

#define MOST_BINS 24

int write_histogram(struct error *err, const struct view_request *request)
{
	AUTO(call_durations_free) struct call_durations all = { 0 };
	AUTO(array_free) histogram bins = { 0 };
	struct output *out = request->out;

	if (call_durations_gather(err, &all, request->timeline, request->operand) < 0)
		return -1;

	bool has_all = all.latency.basis == LATENCY_OF_HISTOGRAM;
	bool has_calls = has_all || all.calls.count || all.cut.count;
	struct distribution *durations = has_all	   ? &all.latency.all
					 : all.calls.count ? &all.calls
					 : has_calls	   ? &all.cut
							   : &all.stretches;

	if (histogram_build(err, &bins, durations, MOST_BINS) < 0)
		return -1;
	if (all.mixes_namesakes)
		notice("several functions have this name; NAME@ORIGIN, as the report has it, picks one");
	if (durations == &all.cut)
		notice("no call is whole in the trace, so these are only the parts that were seen");
	else if (durations == &all.calls && all.cut.count)
		notice("calls that are only partly in the trace are left out: %" PRIu64
		       ", of which the longest took at least %s",
		       all.cut.count, format_duration(all.cut.max).text);
	if (!has_calls)
		notice("samples do not tell one call from the next, so these are stretches of samples");
	else if (all.latency.basis == LATENCY_BIASED)
		notice(BIAS_NOTE);
	else if (all.stretches.count && !has_all)
		notice("only the calls that were timed or traced are counted; samples show more");
	if (out->is_terminal && !request->is_tsv) {
		output_escaped(out, request->operand);
		output_printf(out, ": %" PRIu64 " %s, ", durations->count,
			      has_calls ? "calls" : "stretches");
		bars_write_percentiles(out, durations, all.latency.basis);
		bars_draw(out, &bins);
		return 0;
	}
	output_printf(out, "from_ns\tto_ns\tcalls%s\n", has_calls ? "" : "\tstretches");
	ARRAY_EACH(bin, &bins)
		output_printf(out, "%" PRIu64 "\t%" PRIu64 "\t%s%" PRIu64 "\n", bin->from, bin->to,
			      has_calls ? "" : "-\t", bin->count);
	return 0;
}

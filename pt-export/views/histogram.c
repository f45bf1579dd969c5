/* --histogram: how long a function's calls took. */
#include <inttypes.h>

#include "pt-export/formats/bars.h"
#include "pt-export/views/view.h"

#define MOST_BINS 24

int write_histogram(struct error *err, const struct view_request *request)
{
	AUTO(distribution_free) struct distribution durations = { 0 };
	AUTO(array_free) histogram bins = { 0 };
	struct output *out = request->out;

	if (gather_durations(err, &durations, request->timeline, request->operand) < 0 ||
	    histogram_build(err, &bins, &durations, MOST_BINS) < 0)
		return -1;
	if (out->is_terminal) {
		output_escaped(out, request->operand);
		output_printf(out, ": %" PRIu64 " calls, ", durations.count);
		bars_write_percentiles(out, &durations);
		bars_draw(out, &bins);
		return 0;
	}
	output_text(out, "from_ns\tto_ns\tcalls\n");
	ARRAY_EACH(bin, &bins)
		output_printf(out, "%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\n", bin->from, bin->to,
			      bin->count);
	return 0;
}

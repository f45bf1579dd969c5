#include "pt-export/formats/bars.h"

#include <inttypes.h>

#include "common/util/units.h"

#define BAR_WIDTH 40

void bars_draw(struct output *out, const histogram *bins)
{
	static const char bar[BAR_WIDTH + 1] = "########################################";
	uint64_t tallest = 1;
	bool was_empty = false;

	ARRAY_EACH(bin, bins)
		tallest = max_u64(tallest, bin->count);
	ARRAY_EACH(bin, bins) {
		if (bin->count)
			output_printf(out, "  %9s .. %-9s %9" PRIu64 "  %.*s\n",
				      format_duration(bin->from).text,
				      format_duration(bin->to).text, bin->count,
				      (int)((bin->count * BAR_WIDTH + tallest - 1) / tallest), bar);
		else if (!was_empty)
			output_printf(out, "  %12s\n", ":");
		was_empty = !bin->count;
	}
}

void bars_write_percentiles(struct output *out, struct distribution *durations,
			    enum latency_basis basis)
{
	output_printf(out, "min %s, p50 %s, ", format_duration(durations->min).text,
		      format_duration(distribution_percentile(durations, 50)).text);
	if (basis != LATENCY_BIASED)
		output_printf(out, "p99 %s, ",
			      format_duration(distribution_percentile(durations, 99)).text);
	output_printf(out, "max %s\n", format_duration(durations->max).text);
}

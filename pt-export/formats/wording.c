#include "pt-export/formats/wording.h"

#include <inttypes.h>
#include <stdio.h>

struct short_text format_mean_calls(const struct comparison *comparison, uint64_t sum)
{
	uint64_t count = max_u64(comparison->typical_count, 1);
	struct short_text calls;

	if (sum % count == 0)
		snprintf(calls.text, sizeof(calls.text), "%" PRIu64, sum / count);
	else
		snprintf(calls.text, sizeof(calls.text), sum < count ? "%.2g" : "%.1f",
			 (double)sum / (double)count);
	return calls;
}

double percent(int64_t part, int64_t whole)
{
	double share = whole > 0 ? 100.0 * (double)part / (double)whole : 0;

	/* It would be rounded to -0. */
	return share < 0 && share >= -0.5 ? 0 : share;
}

void describe_coverage(const struct slow_call *slow, struct buffer *text)
{
	if (slow->duration > slow->seen)
		buffer_printf(
			text, "only the last %s of the slowest call's %s (%.*f%%) are in the trace",
			format_duration(slow->seen).text, format_duration(slow->duration).text,
			slow->seen < slow->duration / 10,
			percent((int64_t)slow->seen, (int64_t)slow->duration));
	else if (slow->flags & CALL_PARTIAL)
		buffer_printf(text,
			      "the slowest call is only partly in the trace: it took %s or more",
			      format_duration(slow->seen).text);
}

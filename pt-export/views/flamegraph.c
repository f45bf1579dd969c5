/* --format flamegraph. */
#include "pt-export/formats/flame_svg.h"
#include "pt-export/timeline/event_counts.h"
#include "pt-export/views/view.h"

int write_flamegraph(struct error *err, const struct view_request *request)
{
	AUTO(profile_free) struct profile profile = { 0 };
	struct flame_picture picture = {
		.profile = &profile,
		.labels = request->timeline->labels,
		.unit = request->weight == WEIGHT_CALLS ? "calls"
							: event_counts_unit(request->timeline),
		.caveats = caveats_of(request->timeline, NULL),
	};

	if (profile_build(err, &profile, request->timeline, request->weight, request->per_thread) <
	    0)
		return -1;
	return flame_svg_write(err, request->out, &picture);
}

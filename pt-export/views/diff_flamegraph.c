/* --diff to an SVG: this stream's flame graph, coloured by how each path changed. */
#include "pt-export/formats/diff_wording.h"
#include "pt-export/formats/flame_svg.h"
#include "pt-export/views/view.h"

int write_diff_flamegraph(struct error *err, const struct view_request *request)
{
	AUTO(stream_diff_free) struct stream_diff diff = { 0 };
	AUTO(profile_free) struct profile profile = { 0 };
	AUTO(array_free) path_totals other_totals = { 0 };

	if (stream_diff_build(err, &diff, request->timeline, request->other) < 0 ||
	    stream_diff_profile(err, &diff, &profile, &other_totals) < 0)
		return -1;

	struct flame_picture picture = {
		.profile = &profile,
		.labels = request->timeline->labels,
		.unit = diff.counts_instructions ? "instructions" : NULL,
		.caveats = caveats_of(request->timeline, request->other),
		.other_totals = other_totals.items,
	};

	if (diff_tell_mismatches(err, request->timeline, request->other, request->has_limit) < 0 ||
	    flame_svg_write(err, request->out, &picture) < 0)
		return -1;
	return request->has_limit ? diff_check_limit(err, &diff, picture.labels, request->limit)
				  : 0;
}

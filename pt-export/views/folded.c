/* --format folded: one line for each call path, as flamegraph.pl reads them. */
#include "common/util/notice.h"
#include "pt-export/formats/quoting.h"
#include "pt-export/views/view.h"

int write_folded(struct error *err, const struct view_request *request)
{
	AUTO(profile_free) struct profile profile = { 0 };
	AUTO(quoter_free) struct quoter names = quoter_init(request->timeline->labels, quote_frame);

	if (profile_build(err, &profile, request->timeline, request->weight, request->per_thread) <
	    0)
		return -1;
	if (profile.has_uncounted_calls)
		notice(UNCOUNTED_CALLS_NOTE);
	for (size_t path = 1; path < profile.weights.count && !request->out->errno_value; path++) {
		if (!profile.weights.items[path])
			continue;
		quoter_write_path(&names, request->out, &profile.paths, path);
		output_char(request->out, ' ');
		output_decimal(request->out, profile.weights.items[path]);
		output_char(request->out, '\n');
	}
	return quoter_check(err, &names);
}

/* One line for each call path, as flamegraph.pl reads them. */
#include "pt-export/formats/quoting.h"
#include "pt-export/formats/views.h"

int write_folded(struct error *err, const struct view *view)
{
	AUTO(profile_free) struct profile profile = { 0 };
	AUTO(quoter_free) struct quoter names = { view->timeline->labels, .rule = quote_frame };

	if (profile_build(err, &profile, view->timeline, view->weight, view->per_thread) < 0)
		return -1;
	for (size_t path = 1; path < profile.weights.count && !view->out->errno_value; path++) {
		if (!profile.weights.items[path])
			continue;
		quoter_write_path(&names, view->out, &profile.paths, path);
		output_char(view->out, ' ');
		output_decimal(view->out, profile.weights.items[path]);
		output_char(view->out, '\n');
	}
	return quoter_check(err, &names);
}

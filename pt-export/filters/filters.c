#include "pt-export/filters/filters.h"

#include "common/util/notice.h"
#include "pt-export/filters/copier.h"

static bool is_empty(const struct timeline *timeline)
{
	ARRAY_EACH(track, &timeline->tracks)
		if (track->first.size)
			return false;
	return true;
}

static bool chooses_calls(const struct filter_options *filters)
{
	return filters->threads.count || filters->snapshot != NO_LIMIT || filters->has_time ||
	       filters->between_start || filters->on_cpu || filters->slowest_function ||
	       filters->only.count || filters->min_duration;
}

int filters_apply(struct error *err, const struct filter_options *filters,
		  struct timeline **timeline)
{
	static filter_stage *const stages[] = {
		filter_spans,	 filter_syscall_names, filter_renames,	      filter_threads,
		filter_snapshot, filter_time,	       filter_between,	      filter_on_cpu,
		filter_slowest,	 filter_only,	       filter_only_jit,	      filter_hidden,
		filter_short,	 filter_max_slices,    filter_split_at_waits,
	};
	bool was_empty = is_empty(*timeline);

	for (size_t i = 0; i < COUNT_OF(stages); i++)
		if (stages[i](err, filters, timeline) < 0)
			return -1;
	(*timeline)->has_chosen_calls = chooses_calls(filters);
	if (is_empty(*timeline))
		notice(was_empty ? "the input has no calls" : "the filters leave no calls");
	return 0;
}

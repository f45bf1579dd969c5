#include "pt-export/analysis/function_stats.h"

#include "pt-export/timeline/weights.h"

void function_stats_free(function_stats *stats)
{
	ARRAY_EACH(function, stats) {
		distribution_free(&function->durations);
		distribution_free(&function->cut);
	}
	array_free(stats);
}

bool figure_is_known(const struct function_figures *function, enum figure figure)
{
	if (figure == FIGURE_CALLS && function->has_histogram)
		return true;
	if (figure >= FIGURE_MIN && figure <= FIGURE_MAX)
		return function->durations.count || function->cut.count || !function->has_stretches;
	return !function->has_stretches || figure == FIGURE_TOTAL || figure == FIGURE_SELF ||
	       figure == FIGURE_SAMPLES;
}

/* A call's note sums the weights of its callees. */
static int count_call(struct error *err, struct function_figures *function,
		      const struct replay *replay, struct weight weight, uint64_t samples)
{
	struct call *call = replay->call;
	bool is_call = is_one_call(call->flags) &&
		       labels_get(replay->timeline->labels, call->label)->kind != LABEL_UNSAMPLED;

	function->values[FIGURE_SELF] += weight_time(weight);
	call->note += weight_time(weight);
	call[-1].note += call->note;
	/* An inner call of a recursion is part of the outer one. */
	if (!--function->open_calls) {
		function->values[FIGURE_TOTAL] += is_call ? call->duration : call->note;
		function->values[FIGURE_INSTRUCTIONS] += replay_call_counts(replay).instructions;
		function->values[FIGURE_CYCLES] += replay_call_counts(replay).cycles;
		function->values[FIGURE_SAMPLES] += samples - function->samples_before;
	}
	function->has_stretches |= !is_call;
	if (!is_call)
		return 0;
	function->values[FIGURE_CALLS] += !(call->flags & CALL_RESUMED);
	return distribution_add(err, call->flags & CALL_CUT ? &function->cut : &function->durations,
				call->duration);
}

static int count_steps(struct error *err, function_stats *stats, struct replay *replay)
{
	AUTO(weigher_free) struct weigher weigher = { 0 };
	uint64_t samples = 0;
	int step;

	while ((step = replay_next(err, replay)) > 0) {
		if (weigher_follow(err, &weigher, replay, step) < 0)
			return -1;
		if (step == REPLAY_ENTER) {
			struct function_figures *function = &stats->items[replay->call->name];

			if (!function->open_calls++)
				function->samples_before = samples;
		} else if (step == REPLAY_LEAVE) {
			struct weight weight = weigher_weight(&weigher, replay);

			samples += weight.samples;
			if (count_call(err, &stats->items[replay->call->name], replay, weight,
				       samples) < 0)
				return -1;
		}
	}
	return step;
}

static int use_histogram(struct error *err, function_stats *stats, const struct timeline *timeline,
			 enum latency_basis *basis)
{
	AUTO(latency_free) struct latency latency = { 0 };
	uint32_t name;

	if (latency_find_for_trigger(err, &latency, timeline, &name) < 0)
		return -1;

	struct function_figures *function = &stats->items[name];
	struct distribution kept = function->durations;

	*basis = name && !function_ran(function) ? LATENCY_OF_TIMELINE : latency.basis;
	if (*basis != LATENCY_OF_HISTOGRAM)
		return 0;
	function->durations = latency.all;
	function->values[FIGURE_CALLS] = latency.all.count;
	function->has_histogram = true;
	latency.all = kept;
	return 0;
}

int function_stats_build(struct error *err, function_stats *stats, struct timeline *timeline,
			 enum latency_basis *basis)
{
	AUTO(replay_deinit) struct replay replay = { 0 };

	if (replay_init(err, &replay, timeline) < 0)
		return -1;
	stats->items = calloc(labels_text_limit(timeline->labels), sizeof(*stats->items));
	if (!stats->items)
		return error_memory(err);
	stats->count = labels_text_limit(timeline->labels);
	if (count_steps(err, stats, &replay) < 0 || use_histogram(err, stats, timeline, basis) < 0)
		return -1;
	ARRAY_EACH(function, stats) {
		/* A cut call took at least its slice's time, which tells only about the maximum. */
		struct distribution *durations =
			function->durations.count ? &function->durations : &function->cut;

		function->values[FIGURE_MIN] = durations->min;
		function->values[FIGURE_P50] = distribution_percentile(durations, 50);
		function->values[FIGURE_P99] = distribution_percentile(durations, 99);
		function->values[FIGURE_MAX] =
			max_u64(durations->max, function->has_histogram ? 0 : function->cut.max);
	}
	return 0;
}

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked_function *a = left, *b = right;

	return a->sort_key != b->sort_key ? compare_u64(b->sort_key, a->sort_key)
					  : strcmp(a->text, b->text);
}

int function_stats_rank(struct error *err, const function_stats *stats, const function_stats *other,
			const struct labels *labels, enum function_order order,
			function_ranking *ranking)
{
	static const enum figure sorted_by[] = {
		[SORT_TOTAL] = FIGURE_TOTAL, [SORT_SELF] = FIGURE_SELF,
		[SORT_CALLS] = FIGURE_CALLS, [SORT_MIN] = FIGURE_MIN,
		[SORT_P50] = FIGURE_P50,     [SORT_P99] = FIGURE_P99,
		[SORT_MAX] = FIGURE_MAX,     [SORT_NAME] = FIGURE_CALLS,
	};
	enum figure figure = order != SORT_DEFAULT ? sorted_by[order]
			     : other		   ? FIGURE_SELF
						   : FIGURE_TOTAL;

	for (uint32_t name = 0; name < stats->count; name++) {
		uint64_t value = stats->items[name].values[figure];
		uint64_t other_value = other ? other->items[name].values[figure] : 0;
		struct ranked_function line = { labels_text(labels, name), name,
						distance_u64(value, other_value) };

		if (order == SORT_NAME)
			line.sort_key = 0;
		if ((function_ran(&stats->items[name]) ||
		     (other && function_ran(&other->items[name]))) &&
		    ARRAY_PUSH(err, ranking, line) < 0)
			return -1;
	}
	ARRAY_SORT(ranking, compare_ranked);
	return 0;
}

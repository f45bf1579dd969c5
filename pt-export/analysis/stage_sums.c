#include "pt-export/analysis/stage_sums.h"

#include "pt-export/timeline/stages.h"

static struct stage_sum *find_sum(const stage_sum_list *sums, const struct stage *stage)
{
	ARRAY_EACH(sum, sums) {
		if (stage_kind_of(sum->longest.kind) == stage_kind_of(stage->kind) &&
		    sum->longest.text == stage->text)
			return sum;
	}
	return NULL;
}

static void add_typical(const struct census *census, const struct timed_span *slow,
			stage_sum_list *sums)
{
	const struct spans *spans = &census->whole->spans;
	uint64_t count = 0;

	ARRAY_EACH(span, &spans->all) {
		if (span == slow || !span->stage_count || span->is_stuck ||
		    span->end - span->start < census->typical_from ||
		    span->end - span->start > census->typical_to)
			continue;
		count++;
		for (uint32_t i = 0; i < span->stage_count; i++) {
			const struct stage *stage = &spans->stages.items[span->first_stage + i];
			struct stage_sum *sum = find_sum(sums, stage);

			if (sum)
				sum->typical_time += stage->end - stage->start;
		}
	}
	ARRAY_EACH(sum, sums)
		sum->typical_time /= max_u64(count, 1);
}

static int longest_first(const void *left, const void *right)
{
	const struct stage_sum *a = left, *b = right;

	return compare_u64(b->time, a->time) ?: compare_u64(a->longest.start, b->longest.start);
}

int stage_sums_find(struct error *err, const struct census *typical,
		    const struct function_call *call, stage_sum_list *ret)
{
	const struct timed_span *span = call->span;
	/* --time may have cut the span. */
	bool is_cut = call->duration < span->end - span->start;

	for (uint32_t i = 0; i < span->stage_count; i++) {
		struct stage stage = typical->whole->spans.stages.items[span->first_stage + i];
		struct stage_sum first = { .name = stage_name(typical->whole->labels, &stage) };

		stage.start = is_cut ? max_u64(stage.start, call->start) : stage.start;
		stage.end = is_cut ? min_u64(stage.end, call->end) : stage.end;
		first.longest = stage;
		if (stage.start > stage.end)
			continue;
		if (!find_sum(ret, &stage) && ARRAY_PUSH(err, ret, first) < 0)
			return -1;

		struct stage_sum *sum = find_sum(ret, &stage);

		sum->time += stage.end - stage.start;
		if (stage.end - stage.start > sum->longest.end - sum->longest.start)
			sum->longest = stage;
	}
	add_typical(typical, span, ret);
	ARRAY_SORT(ret, longest_first);
	return 0;
}

#include "pt-export/timeline/traced_runs.h"

#include "common/util/sort.h"
#include "pt-export/timeline/replay.h"

struct switch_mark {
	uint64_t time;
	uint32_t track, id;
};

struct switch_index {
	ARRAY(struct switch_mark) marks; /* by track, and then in order of time */
	/* By the switch that parks a stack: a mark's index plus one, or 0. */
	ARRAY(size_t) resumed_at;
};

static void switch_index_free(struct switch_index *index)
{
	array_free(&index->marks);
	array_free(&index->resumed_at);
}

static int list_switches(struct error *err, struct timeline *timeline, struct switch_index *index)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	int step;

	if (ARRAY_EXTEND(err, &index->resumed_at, timeline->switches.count) < 0 ||
	    replay_init_passing(err, &replay, timeline) < 0)
		return -1;
	while ((step = replay_next(err, &replay)) > 0) {
		if (step != REPLAY_MARK || replay_mark_kind(&replay) != LABEL_STACK_SWITCH)
			continue;

		struct switch_mark mark = { replay.time, replay.track_index,
					    replay.mark.values[0] };

		if (ARRAY_PUSH(err, &index->marks, mark) < 0)
			return -1;
		ARRAY_ITEMS(&index->resumed_at)
		[timeline->switches.items[mark.id].resumes] = index->marks.count;
	}
	return step;
}

static size_t count_marks_before(const struct switch_index *index, uint32_t track, uint64_t time)
{
	const struct switch_mark *marks = index->marks.items;

	return BISECT(i, 0, index->marks.count,
		      (compare_u64(marks[i].track, track) ?: compare_u64(marks[i].time, time)) < 0);
}

static int follow_span(struct error *err, const struct switch_index *index, struct spans *spans,
		       struct timed_span *span)
{
	const struct switch_mark *marks = index->marks.items;
	struct run run = spans->runs.items[span->first_run];
	size_t next = count_marks_before(index, run.track, run.start);

	span->first_run = spans->runs.count;
	/* The links of a damaged stream may go round in a circle. */
	for (span->run_count = 1; span->run_count <= index->marks.count + 1; span->run_count++) {
		run.ends_at_switch = next < index->marks.count && marks[next].track == run.track &&
				     marks[next].time <= span->end;
		run.end = run.ends_at_switch ? marks[next].time : span->end;
		if (ARRAY_PUSH(err, &spans->runs, run) < 0)
			return -1;
		next = run.ends_at_switch ? index->resumed_at.items[marks[next].id] : 0;
		if (!next || marks[next - 1].time > span->end)
			break;
		run.start = marks[next - 1].time;
		run.track = marks[next - 1].track;
		run.after_switch = marks[next - 1].id;
	}
	span->run_count = spans->runs.count - span->first_run;
	return 0;
}

int traced_runs_find(struct error *err, struct timeline *timeline)
{
	AUTO(switch_index_free) struct switch_index index = { 0 };

	ARRAY_EACH(span, &timeline->spans.all) {
		if (span->function || span->run_count != 1 || !timeline->switches.count)
			continue;
		if ((!index.resumed_at.count && list_switches(err, timeline, &index) < 0) ||
		    follow_span(err, &index, &timeline->spans, span) < 0)
			return -1;
	}
	return 0;
}

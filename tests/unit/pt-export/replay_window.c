/* A window gives what a whole replay gives between the same two times. */
#include "pt-export/timeline/replay_window.h"

#include "tests/unit_check.h"

#define TRACKS 3 /* the second stays empty */
#define STEPS 60000
#define WINDOWS 60

struct summary {
	uint64_t calls, marks, self_time, numbers;
};

static struct error err;

static uint64_t random_below(uint64_t limit)
{
	static uint64_t state = 1;

	state = state * UINT64_C(6364136223846793005) + 1;
	return (state >> 33) % limit;
}

static uint64_t fill_track(struct timeline *timeline, uint32_t track, uint32_t label)
{
	uint64_t time = 1000, depth = 0;

	for (size_t i = 0; i < STEPS || depth; i++) {
		uint64_t choice = i < STEPS ? random_below(5) : 0;

		timeline_select(timeline, track, i / 25000);
		time += random_below(100) ? random_below(3) : random_below(10000);
		if (choice == 4) {
			timeline_mark(timeline, time, label, &time, 1);
		} else if (choice >= 2 || !depth) {
			timeline_enter(timeline, time, label);
			depth++;
		} else {
			timeline_leave(timeline, time, 0);
			depth--;
		}
	}
	return time;
}

static struct summary by_whole_replay(struct timeline *timeline, uint32_t track, uint64_t from,
				      uint64_t to)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	struct summary summary = { 0 };

	CHECK(replay_init(&err, &replay, timeline) == 0);
	for (int step; (step = replay_next(&err, &replay)) > 0;) {
		if (replay.track_index != track || replay.time < from)
			continue;
		summary.marks += step == REPLAY_MARK && replay.time <= to;
		if (step != REPLAY_LEAVE || replay.call->start > to)
			continue;
		summary.calls++;
		summary.numbers += replay.call->number;
		if (!replay_depth(&replay))
			summary.self_time +=
				min_u64(replay.time, to) - max_u64(replay.call->start, from);
	}
	return summary;
}

static struct summary by_window(struct replay_window *window)
{
	struct summary summary = { 0 };
	int step;

	while ((step = replay_window_next(&err, window)) > 0) {
		const struct call *call = window->replay.call;

		summary.marks += step == REPLAY_MARK;
		if (step == REPLAY_ENTER)
			CHECK_EQUAL(!!(call->flags & CALL_CLIPPED),
				    window->entered_at < window->from);
		if (step != REPLAY_LEAVE)
			continue;
		summary.calls++;
		summary.numbers += call->number;
		summary.self_time += call_self_time(call);
	}
	CHECK_EQUAL(step, REPLAY_DONE);
	return summary;
}

int main(void)
{
	AUTO(labels_free) struct labels labels = { 0 };
	AUTO(timeline_destroyp) struct timeline *timeline = NULL;
	AUTO(replay_window_free) struct replay_window window = { 0 };
	uint32_t label =
		labels_add(&labels, (struct label){ .name = labels_add_text(&labels, "f") });

	CHECK(timeline_create(&err, &labels, &timeline) == 0);
	CHECK(ARRAY_EXTEND(&err, &timeline->tracks, TRACKS) == 0);
	fill_track(timeline, 0, label);

	AUTO(replay_index_free) struct replay_index index = replay_index_init(timeline);
	uint64_t end = fill_track(timeline, 2, label);

	for (uint32_t i = 0; i < WINDOWS; i++) {
		uint64_t from = i < TRACKS ? 0 : random_below(end + end / 10);
		uint64_t to = i < TRACKS ? UINT64_MAX : from + random_below(i % 2 ? 10 : end / 4);
		struct summary wanted = by_whole_replay(timeline, i % TRACKS, from, to);

		CHECK(replay_window_aim(&err, &window, &index, i % TRACKS, from, to) == 0);

		struct summary got = by_window(&window);

		CHECK_EQUAL(got.calls, wanted.calls);
		CHECK_EQUAL(got.marks, wanted.marks);
		CHECK_EQUAL(got.numbers, wanted.numbers);
		CHECK_EQUAL(got.self_time, wanted.self_time);
	}
	CHECK(index.checkpoints.count > 2 * TRACKS);
	return 0;
}

/* pt-record --until times the way from one place to another, which need not be any call. For the
 * views that explain calls, each such span becomes a call, named as the trigger is. It is the
 * outermost one: the calls that are open at its edges are cut there. */
#include "pt-export/filters/copier.h"

/* Traps and timing packets put a span's edges this far from the trace's, at most. */
#define EDGE_SLACK 1000

struct framing {
	const struct timed_span *next, *end; /* of all tracks, in order */
	const struct timed_span *open;
	uint32_t flags; /* of the open one */
	uint64_t time; /* of the last step written */
};

static int compare_spans(const void *left, const void *right)
{
	const struct timed_span *a = left, *b = right;

	return compare_u64(a->track, b->track)
		       ?: compare_u64(a->start, b->start)
				  ?: compare_u64(b->end, a->end) ?: b->is_stuck - a->is_stuck;
}

static uint32_t sampling_flags(const struct call *call)
{
	return call->flags & CALL_SAMPLED ? CALL_SAMPLED | CALL_TIMED : 0;
}

static void open_span(struct copier *copier, struct framing *framing, struct call *last,
		      const struct timed_span *span)
{
	struct replay *replay = &copier->replay;
	/* With nothing open, the trace has not begun. */
	uint64_t time =
		last == replay->stack.items ? replay->time : max_u64(span->start, framing->time);
	struct label label = { LABEL_FUNCTION, .name = replay_recording(replay)->trigger };

	label.flags = sampling_flags(last) | (time > span->start + EDGE_SLACK ? CALL_INFERRED : 0);
	timeline_select(copier->copy, replay->track_index, replay->snapshot);
	copier_clip_close(copier, last, time);
	timeline_enter(copier->copy, time, labels_add(copier->copy->labels, label));
	copier_clip_open(copier, last, time);
	*framing = (struct framing){ framing->next, framing->end, span, .time = time };
}

static void close_span(struct copier *copier, struct framing *framing, struct call *last,
		       uint64_t time)
{
	const struct timed_span *span = TAKE(framing->open);
	bool is_cut = span->is_stuck || time + EDGE_SLACK < span->end;

	framing->time = max_u64(time, framing->time);
	copier_clip_close(copier, last, framing->time);
	timeline_leave(copier->copy, framing->time,
		       framing->flags | (is_cut ? CALL_UNFINISHED : 0));
	copier_clip_open(copier, last, framing->time);
}

/* Writes the edges that come before the step at hand. Of spans that overlap, the first is kept. */
static void pass_edges(struct copier *copier, struct framing *framing, struct call *last)
{
	const struct replay *replay = &copier->replay;
	bool is_covered = last != replay->stack.items;

	for (;;) {
		if (framing->open && framing->open->end >= replay->time)
			return;
		if (framing->open)
			close_span(copier, framing, last,
				   is_covered ? framing->open->end : framing->time);
		if (framing->next == framing->end || framing->next->track != replay->track_index ||
		    framing->next->start > replay->time)
			return;

		const struct timed_span *span = framing->next++;

		if (span->end > framing->time && (is_covered || span->end >= replay->time))
			open_span(copier, framing, last, span);
	}
}

static void visit(struct copier *copier, enum replay_step step, void *state)
{
	struct framing *framing = state;
	struct replay *replay = &copier->replay;
	struct call *last = replay->top - (step == REPLAY_ENTER) + (step == REPLAY_LEAVE);
	/* A span belongs to a thread, and says nothing of the next fiber that it runs. */
	bool ends_fiber = step == REPLAY_MARK && replay_mark_kind(replay) == LABEL_STACK_SWITCH;

	if (step == REPLAY_TRACK) {
		framing->time = 0;
		while (framing->next != framing->end && framing->next->track < replay->track_index)
			framing->next++;
	} else if (step == REPLAY_TRACK_END || ends_fiber) {
		if (framing->open)
			close_span(copier, framing, last, framing->time);
	} else if (step != REPLAY_SNAPSHOT) {
		pass_edges(copier, framing, last);
		framing->time = replay->time;
	}
	if (step == REPLAY_ENTER)
		framing->flags |= sampling_flags(replay->call);
	copier_pass(copier, step, true);
}

int filter_spans(struct error *err, const struct filter_options *filters,
		 struct timeline **timeline)
{
	struct timeline *input = timeline_unfiltered(*timeline);

	if (!filters->frames_spans || !input->spans.count)
		return 0;
	ARRAY_SORT(&input->spans, compare_spans);

	struct framing framing = { input->spans.items,
				   .end = input->spans.items + input->spans.count };

	return copier_run(err, timeline, visit, &framing);
}

#include "pt-export/analysis/crash.h"

#include "pt-export/timeline/replay.h"
#include "pt-export/timeline/system_code.h"

/* A stack that the recorder took this close to the signal was taken because of it. */
#define SAME_MOMENT_NS 100000

bool crash_begins_at(const struct timeline *timeline, const struct trigger_hit *hit)
{
	const struct track *own = &timeline->tracks.items[hit->track];

	if (!trigger_hit_is(timeline, hit, TRIGGER_CRASH))
		return trigger_hit_is(timeline, hit, TRIGGER_FAULT);
	ARRAY_EACH(other, &timeline->triggers) {
		const struct track *track = &timeline->tracks.items[other->track];

		if (track->recording == own->recording && track->pid == own->pid &&
		    trigger_hit_is(timeline, other, TRIGGER_FAULT))
			return false;
	}
	return true;
}

const struct trigger_hit *crash_find_first(const struct timeline *timeline)
{
	ARRAY_EACH(hit, &timeline->triggers)
		if (crash_begins_at(timeline, hit))
			return hit;
	return NULL;
}

void crash_free(struct crash *crash)
{
	array_free(&crash->stack);
}

static int take_stack(struct error *err, struct crash *crash, const struct replay *replay,
		      const struct call *top, bool is_sampled)
{
	crash->stack.count = 0;
	crash->stack_time = replay->time;
	crash->is_sampled = is_sampled;
	crash->is_exact = false;
	for (const struct call *call = replay->stack.items + 1; call <= top; call++)
		if (ARRAY_PUSH(err, &crash->stack,
			       (struct crash_frame){ call->start, .label = call->label }) < 0)
			return -1;
	return 0;
}

static bool is_traced(const struct replay *replay, const struct call *call)
{
	/* A wait is exact even among samples, so its caller decides. */
	while (call != replay->stack.items &&
	       label_is_wait(labels_get(replay->timeline->labels, call->label)))
		call--;
	return call != replay->stack.items && !(call->flags & CALL_SAMPLED);
}

static void note_call(struct crash *crash, const struct replay *replay)
{
	const struct labels *labels = replay->timeline->labels;
	const struct call *call = replay->call;
	const struct label *label = labels_get(labels, call->label);
	struct recent_call recent = { call->start, 1, call->label, (uint32_t)replay_depth(replay) };
	struct recent_call *calls = crash->last_calls;
	size_t count = crash->last_call_count;

	if (call->flags & (CALL_SAMPLED | CALL_INFERRED | CALL_CLIPPED | CALL_RESUMED) ||
	    label->kind != LABEL_FUNCTION ||
	    starts_with(path_last_part(labels_text(labels, label->object)), "ld-") ||
	    (recent.depth && is_system_code(labels, label) &&
	     is_system_code(labels, labels_get(labels, call[-1].label))))
		return;
	if (count && calls[count - 1].label == recent.label &&
	    calls[count - 1].depth == recent.depth)
		recent.repeats += calls[--count].repeats;
	if (count == LAST_CALLS)
		memmove(calls, calls + 1, --count * sizeof(*calls));
	calls[count] = recent;
	crash->last_call_count = count + 1;
}

/* The thread that dumps core is the one that took the signal, and its user stack is still as it was
 * then. */
static bool is_dumping_core(const struct crash *crash, const struct labels *labels)
{
	ARRAY_EACH(frame, &crash->stack)
		if (strcmp(labels_name(labels, frame->label), "do_coredump") == 0 ||
		    strcmp(labels_name(labels, frame->label), "vfs_coredump") == 0)
			return true;
	return false;
}

/* Returns 1 at the crash's own mark. `seen` is the time of the thread's previous step. */
static int follow_mark(struct error *err, struct crash *crash, const struct replay *replay,
		       const struct trigger_hit *hit, uint64_t seen)
{
	if (replay_mark_kind(replay) == LABEL_SAMPLE && replay->top != replay->stack.items &&
	    !crash->is_exact) {
		if (take_stack(err, crash, replay, replay->top, true) < 0)
			return -1;
		crash->is_exact = (replay->mark.values[0] == SAMPLE_HIT &&
				   replay->time + SAME_MOMENT_NS >= hit->time) ||
				  is_dumping_core(crash, replay->timeline->labels);
	}
	if (replay->mark.label != hit->label || replay->time < hit->time)
		return 0;
	crash->signal = replay->mark.values[TRIGGER_SIGNAL];
	if (!is_traced(replay, replay->top) ||
	    (crash->is_exact && crash->stack_time == replay->time))
		return 1;
	if (take_stack(err, crash, replay, replay->top, false) < 0)
		return -1;
	/* With no address, the recorder saw only the exit status, and the trace may end earlier. */
	crash->is_exact = labels_get(replay->timeline->labels, hit->label)->object ||
			  seen + SAME_MOMENT_NS >= hit->time;
	if (!crash->is_exact)
		crash->stack_time = seen;
	return 1;
}

static int replay_to_crash(struct error *err, struct crash *crash, struct timeline *timeline,
			   const struct trigger_hit *hit)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	uint64_t seen = 0;
	bool was_closing = false;
	int step, result = 0;

	if (replay_init(err, &replay, timeline) < 0)
		return -1;
	replay.track_index = hit->track;
	while ((step = replay_next(err, &replay)) > 0 && replay.track_index == hit->track &&
	       (step == REPLAY_TRACK || replay.time <= hit->time + SAME_MOMENT_NS)) {
		bool is_closing = step == REPLAY_LEAVE && replay.call->flags & CALL_UNFINISHED;

		/* A crash that is known only by the exit status comes after the thread's end. */
		if (!result && is_closing && !was_closing && is_traced(&replay, replay.call) &&
		    take_stack(err, crash, &replay, replay.call, false) < 0)
			return -1;
		was_closing = is_closing;
		if (!result && step == REPLAY_ENTER)
			note_call(crash, &replay);
		/* The stack that the recorder took for the crash may follow its mark. */
		if (step == REPLAY_MARK && !(result && crash->is_exact) &&
		    (result |= follow_mark(err, crash, &replay, hit, seen)) < 0)
			return -1;
		seen = replay.time;
	}
	return step < 0 ? -1 : 0;
}

/* How the kernel delivered the signal is of no interest. A signal handler's frames are the
 * program's, even below an entry to the kernel. */
static size_t count_user_frames(const struct crash *crash, const struct labels *labels)
{
	size_t count = crash->stack.count;

	for (; count; count--) {
		const struct label *label = labels_get(labels, crash->stack.items[count - 1].label);

		if (label->kind == LABEL_FUNCTION && !is_kernel_code(labels, label))
			break;
	}
	return count;
}

/* A frame is at the line where it called the next. The innermost is where the signal came. */
static void find_lines(struct crash *crash, const struct labels *labels, const struct label *site)
{
	bool is_innermost = crash->is_exact;

	for (size_t i = count_user_frames(crash, labels); i--;) {
		struct crash_frame *frame = &ARRAY_ITEMS(&crash->stack)[i];
		const struct label *label = labels_get(labels, frame->label);

		if (label->kind != LABEL_FUNCTION)
			continue;
		if (is_innermost && site->file) {
			frame->file = site->file;
			frame->line = site->line;
		} else if (i + 1 < crash->stack.count) {
			frame->file = labels_get(labels, frame[1].label)->call_file;
			frame->line = labels_get(labels, frame[1].label)->call_line;
		}
		is_innermost = false;
	}
}

/* The stack and the lines of its sample run in step, but frames without a line have no entry. */
static void take_sampled_lines(struct crash *crash, const struct timeline *timeline, uint32_t track)
{
	size_t next = crash->stack.count;

	ARRAY_EACH(line, &timeline->hit_lines) {
		if (line->track != track || line->time != crash->stack_time)
			continue;
		for (size_t i = next; i--;) {
			struct crash_frame *frame = &crash->stack.items[i];

			if (labels_get(timeline->labels, frame->label)->name == line->name) {
				frame->file = line->file;
				frame->line = line->line;
				next = i;
				break;
			}
		}
	}
}

static void copy_lines(struct crash *crash, const struct crash *whole, const struct labels *labels)
{
	size_t next = 0;

	ARRAY_EACH(frame, &crash->stack)
		while (next < whole->stack.count) {
			const struct crash_frame *same = &whole->stack.items[next++];

			if (same->start <= frame->start &&
			    (same->start == frame->start ||
			     labels_get(labels, frame->label)->flags & CALL_CLIPPED) &&
			    labels_get(labels, same->label)->name ==
				    labels_get(labels, frame->label)->name) {
				frame->file = same->file;
				frame->line = same->line;
				break;
			}
		}
}

int crash_describe(struct error *err, struct crash *crash, struct timeline *timeline,
		   const struct trigger_hit *hit)
{
	AUTO(crash_free) struct crash whole = { 0 };

	if (replay_to_crash(err, crash, timeline, hit) < 0 ||
	    replay_to_crash(err, &whole, timeline_unfiltered(timeline), hit) < 0)
		return -1;
	find_lines(&whole, timeline->labels, labels_get(timeline->labels, hit->label));
	take_sampled_lines(&whole, timeline_unfiltered(timeline), hit->track);
	copy_lines(crash, &whole, timeline->labels);
	crash->stack.count = count_user_frames(crash, timeline->labels);
	return 0;
}

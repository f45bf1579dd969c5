#include "pt-export/samples/canvas.h"

#include "pt-export/timeline/weights.h"

void canvas_init(struct canvas *canvas, struct timeline *timeline, uint32_t track, uint64_t period)
{
	*canvas = (struct canvas){ timeline, &timeline_unfiltered(timeline)->stacks, track,
				   .period = period };
}

void canvas_free(struct canvas *canvas)
{
	array_free(&canvas->open);
	map_free(&canvas->flagged_labels);
}

/* A long unsampled time is not running time: samples were due and none came, so no sample stands
 * for it. */
static bool is_running_time(const struct canvas *canvas, uint64_t length)
{
	const struct label *label = labels_get(canvas->timeline->labels, canvas->estimate);

	return label->kind == LABEL_UNSAMPLED ? length < 2 * canvas->period : !label_is_wait(label);
}

static void close_ending(struct canvas *canvas)
{
	canvas_close_to(canvas, canvas->open.count - canvas->ending, 0);
}

void canvas_move_to(struct canvas *canvas, uint64_t time, uint32_t snapshot)
{
	struct error ignored;

	if (time > canvas->time)
		close_ending(canvas);
	if (canvas->estimate && time > canvas->time &&
	    is_running_time(canvas, time - canvas->time) &&
	    running_time_add(&ignored, canvas->timeline, canvas->track, canvas->time, time) < 0)
		canvas->timeline->labels->failed = true;
	canvas->time = max_u64(canvas->time, time);
	timeline_select(canvas->timeline, canvas->track, snapshot);
}

void canvas_open(struct canvas *canvas, struct open_slice slice)
{
	struct error ignored;

	close_ending(canvas);
	if (ARRAY_PUSH(&ignored, &canvas->open, slice) < 0)
		canvas->timeline->labels->failed = true;
	else
		timeline_enter(canvas->timeline, canvas->time, slice.label);
}

int canvas_take_bundle(struct error *err, struct canvas *canvas, struct replay *replay)
{
	if (canvas->time != replay->time)
		return replay_open_bundle(err, replay);
	close_ending(canvas);
	timeline_bundle(canvas->timeline, canvas->time, &replay->bundle);
	canvas->time = replay_bundle_end(replay);
	return 0;
}

void canvas_close_to(struct canvas *canvas, size_t count, uint32_t flags)
{
	while (canvas->open.count > count) {
		const struct open_slice *slice = &canvas->open.items[--canvas->open.count];
		bool is_early =
			slice->call && !slice->is_traced && canvas->time < call_end(slice->call);

		timeline_leave(canvas->timeline, canvas->time,
			       slice->leave_flags | (canvas->ending ? 0 : flags) |
				       (is_early ? CALL_UNFINISHED : 0));
		canvas->ending -= !!canvas->ending;
	}
}

static bool is_estimate(const struct canvas *canvas, uint32_t label)
{
	return !is_one_call(labels_get(canvas->timeline->labels, label)->flags);
}

void canvas_end(struct canvas *canvas, uint32_t flags)
{
	struct open_slice *slice = &canvas->open.items[canvas->open.count - ++canvas->ending];

	slice->leave_flags |= flags;
	if (!is_estimate(canvas, slice->label))
		close_ending(canvas);
}

void canvas_begin(struct canvas *canvas, uint32_t label)
{
	struct open_slice *ending =
		canvas->ending ? &canvas->open.items[canvas->open.count - canvas->ending] : NULL;

	if (ending && is_estimate(canvas, label) &&
	    is_same_frame(canvas->timeline->labels, ending->label, label)) {
		ending->leave_flags = 0;
		canvas->ending--;
	} else {
		canvas_open(canvas, (struct open_slice){ .label = label });
	}
}

void canvas_mark(struct canvas *canvas, const struct replay_mark *mark)
{
	close_ending(canvas);
	timeline_mark(canvas->timeline, canvas->time, mark->label, mark->values, mark->value_count);
}

static uint32_t add_flags(struct canvas *canvas, uint32_t label, uint32_t flags)
{
	uint64_t key = (uint64_t)flags << 32 | label;
	uint32_t flagged = (uint32_t)map_get(&canvas->flagged_labels, key);
	struct error ignored;

	if (flagged)
		return flagged;
	flagged = labels_add_flags(canvas->timeline->labels, label, flags);
	if (flagged && map_put(&ignored, &canvas->flagged_labels, key, flagged) < 0)
		canvas->timeline->labels->failed = true;
	return flagged;
}

static const struct observation *call_at(const struct interval *interval, size_t index)
{
	return index == interval->call_depth ? interval->call : NULL;
}

/* The edges of time off the CPU are exact, whatever is above them. */
static uint32_t sampled_flags(struct canvas *canvas, uint32_t label, const struct observation *call)
{
	canvas->has_sampled_slices = true;
	if (labels_get(canvas->timeline->labels, label)->kind == LABEL_OFF_CPU)
		return 0;
	return call ? CALL_SAMPLED | CALL_TIMED : CALL_SAMPLED;
}

/* How many frames from index `first` are open already, as loose slices. */
static size_t count_open(const struct canvas *canvas, const struct interval *interval,
			 struct label_stack stack, size_t first)
{
	size_t count = 0;

	for (; first + count < stack.count && canvas->held + count < canvas->open.count; count++) {
		const struct open_slice *slice = &canvas->open.items[canvas->held + count];

		if (!is_same_frame(canvas->timeline->labels, slice->label,
				   stack.labels[first + count]) ||
		    (slice->call != call_at(interval, first + count) && !slice->is_traced))
			break;
	}
	return count;
}

size_t canvas_find_held(const struct canvas *canvas, struct label_stack stack)
{
	const struct labels *labels = canvas->timeline->labels;
	size_t held = canvas->held, after = 0;

	while (held && !is_real_frame(labels, canvas->open.items[held - 1].label))
		held--;
	for (size_t i = 0; i < held; i++) {
		uint32_t innermost = canvas->open.items[held - 1].label;

		if (!is_same_frame(labels, canvas->open.items[i].label, innermost))
			continue;
		after = find_frame(labels, stack, after, innermost);
		if (after++ == NOT_IN_STACK)
			return NOT_IN_STACK;
	}
	for (; held < canvas->held && after < stack.count &&
	       is_same_frame(labels, canvas->open.items[held].label, stack.labels[after]);
	     held++)
		after++;
	return after;
}

static void mark_sample(struct canvas *canvas, const struct observation *sample)
{
	struct labels *labels = canvas->timeline->labels;

	if (!canvas->sample_label)
		canvas->sample_label = labels_add(
			labels, (struct label){ .kind = LABEL_SAMPLE,
						.name = labels_add_text(labels, "sample") });
	timeline_mark(canvas->timeline, canvas->time, canvas->sample_label,
		      (uint64_t[]){ sample->kind, sample->length }, 2);
	canvas->sample_count += sample->kind == OBSERVED_TIMER_SAMPLE;
	canvas->period_sum += sample->length;
}

/* Only the callers of a timed call can have begun before it. */
static uint32_t entry_flags(const struct canvas *canvas, const struct interval *interval,
			    size_t index)
{
	const struct observation *call = interval->call;

	if (call && index <= interval->call_depth && call->flags & CALL_RESUMED &&
	    call->time == canvas->time)
		return CALL_RESUMED;
	if (call_at(interval, index))
		return call->time < canvas->time ? CALL_INFERRED : 0;
	return interval->is_first && (!call || index < interval->call_depth) ? CALL_INFERRED : 0;
}

void canvas_draw(struct canvas *canvas, const struct interval *interval, size_t first)
{
	struct label_stack stack = label_stacks_get(canvas->stacks, interval->stack);
	size_t kept = count_open(canvas, interval, stack, first);

	canvas_close_to(canvas, canvas->held + kept, interval->is_last ? CALL_UNFINISHED : 0);
	for (; canvas->ending; canvas->ending--)
		canvas->open.items[canvas->open.count - canvas->ending].leave_flags = 0;
	for (size_t i = first; i < first + kept; i++) {
		struct open_slice *slice = &canvas->open.items[canvas->held + i - first];

		if (!slice->is_traced)
			continue;
		slice->is_traced = false;
		slice->call = call_at(interval, i);
		slice->leave_flags &= ~CALL_UNFINISHED;
		slice->leave_flags |= sampled_flags(canvas, slice->label, slice->call);
	}
	for (size_t i = first + kept; i < stack.count; i++) {
		const struct observation *call = call_at(interval, i);
		uint32_t flags = sampled_flags(canvas, stack.labels[i], call) |
				 entry_flags(canvas, interval, i);

		canvas_open(canvas,
			    (struct open_slice){ .label = add_flags(canvas, stack.labels[i], flags),
						 .call = call });
	}
	canvas->estimate = innermost_frame(stack);
	if (interval->sample)
		mark_sample(canvas, interval->sample);
}

void canvas_draw_whole(struct canvas *canvas, const struct interval *interval)
{
	bool is_open = false;

	for (size_t i = 0; i < canvas->open.count; i++) {
		const struct open_slice *slice = &canvas->open.items[i];

		if (slice->call == interval->call) {
			is_open = true;
		} else if (slice->call && slice->call->flags && !slice->is_traced) {
			canvas_close_to(canvas, i + 1, 0);
			canvas_close_to(canvas, 0, slice->call->flags & CALL_PARKED);
		}
	}
	if (interval->call && interval->call->flags && !is_open &&
	    interval->call->time == canvas->time)
		canvas_close_to(canvas, 0, 0);
	canvas_draw(canvas, interval, 0);
}

void canvas_hold_callers(struct canvas *canvas, const struct interval *interval, size_t count)
{
	struct label_stack callers = { label_stacks_get(canvas->stacks, interval->stack).labels,
				       count };
	size_t kept = count_open(canvas, interval, callers, 0);

	if (kept < count)
		canvas_close_to(canvas, kept, 0);
	/* The callers were on the stack the whole time, so they are not marked as sampled. */
	for (size_t i = kept; i < count; i++)
		canvas_open(canvas,
			    (struct open_slice){
				    .label = add_flags(canvas, callers.labels[i], CALL_INFERRED),
				    .call = call_at(interval, i) });
	canvas->held = min_u64(count, canvas->open.count);
}

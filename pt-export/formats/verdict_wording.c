#include "pt-export/formats/verdict_wording.h"

#include <inttypes.h>

#include "pt-export/analysis/outcome.h"
#include "pt-export/formats/loss_wording.h"
#include "pt-export/formats/stage_wording.h"
#include "pt-export/formats/wait_wording.h"
#include "pt-export/formats/wording.h"
#include "pt-export/timeline/system_code.h"

#define INDENT 2
#define PATH_ROOM (3 * PROSE_WIDTH)
/* With this many, the samples of typical calls are not what is lacking. */
#define PLENTY_OF_SAMPLES 100

/* Whether a JIT may move the function to new code. Python's functions keep their trampolines. */
static bool may_be_recompiled(const struct labels *labels, uint32_t name)
{
	ARRAY_EACH(label, &labels->by_id) {
		if (label->name == name && is_scripted_code(labels, label))
			return !starts_with(labels_text(labels, name), "py::");
	}
	return false;
}

static bool may_hide_slow_span(enum fact_kind loss)
{
	return loss != LOSS_SPANS_END_UNSEEN_QUICK && loss != LOSS_ARGUMENTS &&
	       loss != LOSS_SNAPSHOTS;
}

bool describe_silence(struct prose *prose, const struct census *census)
{
	struct timeline *timeline = census->timeline;
	uint64_t threshold = UINT64_MAX;

	if (!census->trigger_name || !outcome_never_fired(timeline, census->slowest.duration))
		return false;
	if (timeline->is_damaged) {
		prose_printf(prose, "Cause unknown: " DAMAGE_MAY_HIDE_HIT ".");
		return true;
	}
	ARRAY_EACH(recording, &timeline->recordings)
		threshold = min_u64(threshold, recording->slower_than);
	prose_printf(prose, "No call was slow: ");
	if (threshold)
		prose_printf(prose, "none that was timed reached the threshold of %s, so ",
			     format_duration(threshold).text);
	prose_printf(
		prose,
		"the trigger never fired. If something stalled, it was not in a call that was timed; "
		"--format report shows where the time went.");
	if (may_be_recompiled(timeline->labels, census->slowest.name))
		prose_printf(
			prose,
			" Unsure: a JIT may have gone on to run the function in its interpreter or in new code, where it was not timed.");
	for (enum fact_kind kind = LOSS_TRIGGER_SITES; kind < LOSS_END; kind++) {
		uint64_t count = may_hide_slow_span(kind) ? outcome_total(timeline, kind) : 0;

		if (!count)
			continue;
		prose_printf(prose, " Unsure: ");
		describe_loss(&prose->text, kind, count);
		prose_printf(prose, ".");
	}
	return true;
}

static void describe_holder(struct prose *prose, const struct wait_index *waits,
			    const struct culprit *culprit, uint32_t own_pid)
{
	const char *phrase = time_kinds[culprit->kind].phrase;

	if (culprit->is_one_of_several)
		prose_printf(prose, "several in turn");
	else
		describe_thread(&prose->text, prose->labels, &culprit->holder, own_pid);
	if (culprit->holder.is_inferred)
		prose_printf(prose, " (inferred)");
	if (culprit->is_indirect && !culprit->is_one_of_several) {
		prose_printf(prose, ", through ");
		if (culprit->waker.goroutine)
			prose_printf(prose, "another");
		else
			describe_thread(&prose->text, prose->labels, &culprit->waker, own_pid);
	}
	if (!waker_is_recorded(&culprit->holder))
		prose_printf(prose, ", outside the recording");
	if (!culprit->path)
		return;
	if (culprit->is_at_release)
		prose_printf(prose, ", which ended the wait in ");
	else if (culprit->kind == TIME_GC)
		prose_printf(prose, ", in ");
	else
		prose_printf(prose, ", %s%sin ", phrase, *phrase ? " " : "");
	describe_path(&prose->text, &waits->paths, culprit->path, 0, PATH_ROOM);
}

bool describe_culprit(struct prose *prose, const struct wait_index *waits,
		      const struct verdict *verdict, uint32_t own_pid, bool is_sentence)
{
	const struct waker *holder = &verdict->culprit.holder;

	if (verdict->kind == TIME_PREEMPTED && holder->cause) {
		prose_printf(prose, "%can instead: ", is_sentence ? 'R' : 'r');
		describe_thread(&prose->text, prose->labels, holder, own_pid);
		prose_printf(prose, "%s", holder->is_approximate ? " and others" : "");
	} else if (holder->cause == WAIT_THREAD &&
		   (holder->tid != UNKNOWN_ID || holder->goroutine)) {
		prose_printf(prose, "%celd up by ", is_sentence ? 'H' : 'h');
		describe_holder(prose, waits, &verdict->culprit, own_pid);
	} else if (holder->cause != WAIT_THREAD && wait_source_name(holder->cause) &&
		   !verdict->culprit.is_one_of_several) {
		prose_printf(prose, "%cnded by %s%s", is_sentence ? 'E' : 'e',
			     wait_source_name(holder->cause),
			     holder->is_inferred ? " (inferred)" : "");
	} else {
		return false;
	}
	return true;
}

bool describe_wait_object(struct prose *prose, const struct verdict *verdict, bool is_sentence)
{
	if (!verdict->object)
		return false;
	prose_printf(prose, "%caited on ", is_sentence ? 'W' : 'w');
	prose_name(prose, verdict->object);
	if (is_sentence && verdict->kind == TIME_UPSTREAM && verdict_is_inferred(verdict))
		prose_printf(prose, " (inferred)");
	return true;
}

static void put_too_few(struct prose *prose, const char *for_what, uint64_t samples)
{
	prose_printf(prose,
		     "Too few samples %s: %" PRIu64 ". Record with a higher --sample-rate, or let "
		     "--outliers pool the samples of several slow calls.",
		     for_what, samples);
	prose_write(prose, 0, 0);
}

static void put_unknown(struct prose *prose, const struct slowest_call *slowest)
{
	const struct comparison *comparison = &slowest->comparison;
	const struct evidence *whole = &comparison_facts(comparison, ROOT_PATH)->total;
	const struct verdict *verdict = &slowest->verdict;

	prose_printf(prose, "Cause unknown: ");
	if (evidence_extra(whole) <= 0) {
		prose_printf(prose, "what the trace holds of it has no extra time to explain.");
	} else if (verdict->path) {
		prose_printf(prose,
			     verdict->kind == TIME_LOST ? "the trace lacks %s in "
							: "no sample covers %s in ",
			     format_duration(verdict->time).text);
		prose_path(prose, &comparison->tallier.paths, 0, verdict->path, PATH_ROOM);
		prose_printf(prose, ".");
		if (verdict->kind == TIME_UNSAMPLED)
			prose_printf(
				prose,
				" That time may be older than the samples that were kept. It may also be a "
				"hypervisor's, or the kernel's, which only root can sample.");
	} else {
		prose_printf(prose, "no path stands out from chance.");
		prose_write(prose, 0, 0);
		if (whole->slow_samples < FEWEST_SURE_SAMPLES ||
		    comparison->typical_sum.samples >= PLENTY_OF_SAMPLES)
			put_too_few(prose, "of the slow call to name a cause",
				    (uint64_t)whole->slow_samples);
		else
			put_too_few(prose, "of typical calls to name a cause",
				    (uint64_t)whole->typical_samples);
		return;
	}
	prose_write(prose, 0, 0);
}

static void put_cause_start(struct prose *prose, const struct slowest_call *slowest)
{
	const struct verdict *verdict = &slowest->verdict;
	const char *phrase = time_kinds[verdict->kind].phrase;

	prose_printf(prose, "%s: %s",
		     slowest->comparison.typical_count ? "Largest cause" : "Largest part",
		     format_duration(verdict->time).text);
	if (verdict->samples)
		prose_printf(prose, " (%" PRIu64 " sample%s)", verdict->samples,
			     plural(verdict->samples));
	prose_printf(prose, "%s%s in ", *phrase ? " " : "", phrase);
}

/* If the whole path does not fit in two lines, the part that typical calls do not take is printed
 * first. */
static void put_cause(struct prose *prose, const struct slowest_call *slowest)
{
	const struct comparison *comparison = &slowest->comparison;
	const struct path_tree *paths = &comparison->tallier.paths;
	uint32_t cause = slowest->verdict.path, named = blame_find_departure(comparison, cause);

	while (named != ROOT_PATH && blame_is_beneath_program(comparison, named))
		named = comparison_path(comparison, named)->parent;
	put_cause_start(prose, slowest);
	prose_path(prose, paths, 0, cause, SIZE_MAX);
	if (prose_width(prose) > 2 * PROSE_WIDTH) {
		prose->text.size = 0;
		put_cause_start(prose, slowest);
		prose_path(prose, paths, named, cause, PATH_ROOM);
		if (named != ROOT_PATH) {
			prose_printf(prose, ",");
			prose_write(prose, 0, INDENT);
			prose_printf(prose, "%*sunder ", INDENT, "");
			prose_path(prose, paths, 0, comparison_path(comparison, named)->parent,
				   PROSE_WIDTH - prose_width(prose));
		}
	}
	prose_write(prose, 0, INDENT);
}

static void put_doubts(struct prose *prose, const struct slowest_call *slowest)
{
	const struct function_call *slow = &slowest->census.slowest;
	const struct verdict *verdict = &slowest->verdict;

	if (verdict->is_sampled && verdict->samples < FEWEST_SURE_SAMPLES)
		put_too_few(prose, "to be sure of that", verdict->samples);
	if (slow->seen < slow->duration / 2)
		prose_printf(prose, "Unsure: most of the call is not in the trace.");
	else if (verdict->is_summed)
		prose_printf(prose,
			     "Unsure: the recorder only summed those waits, so where they were "
			     "and what ended them is not known.");
	else if (verdict->kind == TIME_BLOCKED && verdict->path == ROOT_PATH &&
		 slow->flags & CALL_SAMPLED)
		prose_printf(prose, "Unsure: the recording may lack the stacks of those waits.");
	else
		return;
	prose_write(prose, 0, 0);
}

/* Whether the snapshots hold only calls that were too short for the trigger. */
static bool lacks_slow_calls(const struct census *census)
{
	const struct timeline *timeline = census->timeline;
	const struct function_call *slow = &census->slowest;
	const struct recording *recording = timeline_recording_of(timeline, slow->track);

	return census->trigger_name && !timeline->has_chosen_calls && !slow->hit &&
	       slow->duration + slow->duration / 10 < recording->slower_than;
}

void verdict_write(struct prose *prose, struct slowest_call *slowest)
{
	const struct verdict *verdict = &slowest->verdict;
	const struct census *census = &slowest->census;
	bool is_slow = slowest->stands_out;

	if (describe_silence(prose, census)) {
		prose_write(prose, 0, 0);
		is_slow = false;
	} else if (lacks_slow_calls(census)) {
		prose_printf(prose,
			     "Cause unknown: the input holds no call that was slow enough for "
			     "the trigger.");
		prose_write(prose, 0, 0);
	} else if (!slowest->stands_out && census->slowest.is_busy) {
		prose_printf(
			prose,
			"Cause unknown: the thread had only just left its idle wait, so the delay may have been in such a wait. "
			"Give the indicator the TSC value at which the work began.");
		prose_write(prose, 0, 0);
	} else if (!slowest->stands_out) {
		output_text(prose->out,
			    "No call stands out, so there is no extra time to explain.\n");
	} else if (verdict_is_unknown(verdict)) {
		put_unknown(prose, slowest);
	} else {
		put_cause(prose, slowest);
		if (describe_wait_object(prose, verdict, true))
			prose_write(prose, 0, INDENT);
		if (describe_culprit(prose, &slowest->waits, verdict,
				     census->timeline->tracks.items[census->slowest.track].pid,
				     true))
			prose_write(prose, 0, INDENT);
		if (verdict->lesser_time >
		    (verdict->time - min_u64(verdict->preempted, verdict->time)) / 4) {
			prose_printf(
				prose, "For %s of that time it was %s.",
				format_duration(min_u64(verdict->lesser_time, verdict->time)).text,
				time_kinds[verdict->lesser_kind].phrase);
			prose_write(prose, 0, 0);
		}
		if (verdict->preempted > verdict->time / 4) {
			prose_printf(
				prose, "For %s of that time it waited for a CPU.",
				format_duration(min_u64(verdict->preempted, verdict->time)).text);
			prose_write(prose, 0, 0);
		}
		put_doubts(prose, slowest);
	}
	if (is_slow && describe_span_doubt(prose, &census->slowest, verdict))
		prose_write(prose, 0, 0);
}

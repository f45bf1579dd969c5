#include "pt-export/analysis/census.h"

#include "common/elf/demangle.h"
#include "pt-export/analysis/outcome.h"

#define FEWEST_TRACED 4
/* The trigger's clock and the trace's may differ by a slow call's duration divided by this. */
#define SLACK_DIVISOR 16
/* A hit with no duration is at most this far from the entry of its call. */
#define HIT_SLACK_NS 100000

static void forget_calls(struct census *census)
{
	distribution_free(&census->others);
	distribution_free(&census->ordinary);
	distribution_free(&census->traced);
	map_free(&census->callees);
	map_free(&census->matched_hits);
	census->others = census->ordinary = census->traced = (struct distribution){ 0 };
	census->callees = census->matched_hits = (struct map){ 0 };
	array_free(&census->search);
	census->partial_count = census->inner_count = 0;
	census->has_slowest = false;
}

void census_free(struct census *census)
{
	forget_calls(census);
	latency_free(&census->latency);
	array_free(&census->callers);
	array_free(&census->names);
}

/* ---- Which hit belongs to a call */

static bool is_near(uint64_t a, uint64_t b, uint64_t slack)
{
	return distance_u64(a, b) <= slack;
}

static bool fits_hit(const struct census *census, const struct function_call *call,
		     const struct trigger_hit *hit)
{
	uint64_t slack = hit->duration / SLACK_DIVISOR, entry = hit->time - hit->duration;

	if (!hit->duration && call->is_busy)
		return hit->time >= call->start && is_near(call->end, hit->time, HIT_SLACK_NS);
	if (!hit->duration)
		return !(call->flags & CALL_INFERRED) && call->end >= hit->time &&
		       is_near(call->start, hit->time,
			       min_u64(call->end - call->start, HIT_SLACK_NS)) &&
		       trigger_hit_is(census->timeline, hit, TRIGGER_HIT);
	/* A span was timed by the hit's own clock, so a near miss is another fiber's hit. */
	if (call->span && !call->is_busy && call->span->start != entry)
		return false;
	if (call->flags & (CALL_INFERRED | CALL_CLIPPED) ? call->start + slack < entry
							 : !is_near(call->start, entry, slack))
		return false;
	if (call->start > hit->time)
		return false;
	/* The call parked where only samples cover it, and resumed in a trace that cannot tell
	 * whose stack it is on. So only its start can be compared. */
	if (call->flags & CALL_PARKED && call->flags & CALL_TIMED)
		return call->start == entry;
	if (trigger_hit_is(census->timeline, hit, TRIGGER_STUCK))
		return call->end + slack >= hit->time;
	return is_near(call->end, hit->time, slack);
}

/* How badly the hit fits the call. A stuck call may have a second hit, at its return, and that hit
 * is preferred. */
static uint64_t misfit(const struct census *census, const struct function_call *call,
		       const struct trigger_hit *hit)
{
	bool is_stuck = trigger_hit_is(census->timeline, hit, TRIGGER_STUCK);

	return (is_stuck ? UINT64_MAX / 2 : 0) +
	       (hit->duration && !is_stuck ? distance_u64(call->end, hit->time) : 0) +
	       (call->flags & (CALL_INFERRED | CALL_CLIPPED) || call->is_busy
			? 0
			: distance_u64(call->start, hit->time - hit->duration));
}

/* Fibers that queue on one thread begin and end together, so several hits may fit. */
static const struct trigger_hit *find_hit(const struct census *census,
					  const struct function_call *call, uint32_t last_track)
{
	const struct trigger_hit *best = NULL;

	if (!census->trigger_name ||
	    (call->end - call->start < census->shortest_hit / 2 && !(call->flags & CALL_PARTIAL)))
		return NULL;
	ARRAY_EACH(hit, &census->whole->triggers) {
		if ((hit->track == last_track || hit->track == call->track) &&
		    fits_hit(census, call, hit) &&
		    (!best || misfit(census, call, hit) < misfit(census, call, best)))
			best = hit;
	}
	return best;
}

struct function_call census_describe(const struct census *census, const struct replay *replay,
				     uint32_t entry_track)
{
	const struct call *call = replay->call;
	bool is_callee = !name_set_has(&census->names, call->name);
	const struct timed_span *span = timeline_span_of(census->timeline, entry_track);
	struct function_call result = {
		.number = call->number,
		.start = call->start,
		.end = replay->time,
		.seen = call->duration,
		.duration = call->duration,
		.track = span && span->stage_count
				 ? span->track
				 : timeline_thread_at(census->timeline, entry_track, 0),
		.span = span,
		.parks = entry_track != replay->running_on || (span && span_parks(span)),
		.has_moved = entry_track != replay->running_on,
		.snapshot = call->snapshot,
		.name = is_callee ? census->trigger_name : call->name,
		.flags = call->flags,
		.is_callee = is_callee,
		.is_busy = span && span->is_busy,
	};
	struct function_call timed = result;

	/* However late samples first show a span, the recorder saw it begin. */
	if (span && !span->function && !span->is_busy && call->flags & CALL_INFERRED &&
	    call->flags & CALL_SAMPLED) {
		timed.start = span->start;
		timed.flags &= ~CALL_INFERRED;
	}
	result.hit = find_hit(census, &timed,
			      timeline_thread_at(census->timeline, replay->running_on, result.end));
	if (!result.hit)
		return result;
	result.is_stuck = trigger_hit_is(census->timeline, result.hit, TRIGGER_STUCK);
	if (call->flags & (CALL_INFERRED | CALL_PARKED) && !census->timeline->leaves_out_waits)
		result.duration = max_u64(call->duration, result.hit->duration);
	return result;
}

/* ---- Counting the calls */

bool census_may_be_two_calls(const struct function_call *call)
{
	return call->flags & CALL_GAP && !(call->flags & CALL_TIMED) && !call->hit && !call->span;
}

bool census_counts(const struct census *census, const struct function_call *call)
{
	/* Had this been one call, the trigger would have fired on it. */
	if (census->has_slow_hits && census_may_be_two_calls(call) &&
	    call->duration >= timeline_recording_of(census->timeline, call->track)->slower_than)
		return census->has_only_stretches;
	/* A child that forked inside the call has its frame, but never began it. */
	if (census->has_slow_hits && !call->hit &&
	    (call->flags & (CALL_INFERRED | CALL_UNFINISHED)) == (CALL_INFERRED | CALL_UNFINISHED))
		return census->has_only_stretches;
	return census->has_only_stretches || is_one_call(call->flags);
}

static bool fired_as_slow(const struct function_call *call)
{
	return call->hit && call->hit->duration;
}

static int count_other(struct error *err, struct census *census, const struct function_call *call)
{
	if (call->is_callee)
		return 0;
	if (call->flags & CALL_PARTIAL) {
		census->partial_count++;
		return 0;
	}
	if (!fired_as_slow(call) && (distribution_add(err, &census->ordinary, call->seen) < 0 ||
				     (!(call->flags & CALL_SAMPLED) &&
				      distribution_add(err, &census->traced, call->seen) < 0)))
		return -1;
	return distribution_add(err, &census->others, call->seen);
}

static bool outranks(const struct function_call *call, const struct function_call *slowest)
{
	if (call->is_stuck != slowest->is_stuck)
		return call->is_stuck;
	/* A hit on a busy span means that the program itself called that span slow. */
	if (call->is_busy && !call->hit != !slowest->hit)
		return call->hit;
	if (call->duration != slowest->duration)
		return call->duration > slowest->duration;
	if ((call->flags ^ slowest->flags) & CALL_CLIPPED)
		return slowest->flags & CALL_CLIPPED;
	return slowest->is_callee || (!call->is_callee && call->seen > slowest->seen);
}

static int note_callers(struct error *err, struct census *census, const struct replay *replay)
{
	census->callers.count = 0;
	for (const struct call *call = replay->stack.items + 1; call != replay->call; call++)
		if (ARRAY_PUSH(err, &census->callers, call->name) < 0)
			return -1;
	return 0;
}

static int count_call(struct error *err, const struct replay *replay, uint32_t entry_track,
		      void *state)
{
	struct census *census = state;
	struct function_call call = census_describe(census, replay, entry_track);
	uint64_t hit = call.hit ? (uint64_t)(call.hit - census->whole->triggers.items) : 0;

	if (!call.is_callee)
		census->inner_count += replay->calls_entered - call.number;
	if (!census_counts(census, &call)) {
		census->has_uncounted_calls |= !call.is_callee;
		return 0;
	}
	/* A function that ends in a tail call leaves no sign in a trace that begins later. Its
	 * stand-in is the outermost call that ended by the time of the trigger. */
	if (call.is_callee && (!call.hit || call.is_stuck || call.flags & CALL_UNFINISHED ||
			       call.end > call.hit->time || map_get(&census->matched_hits, hit)))
		return 0;
	if (call.hit && !call.is_callee)
		map_remove(&census->callees, hit);
	if (call.hit && map_put(err, call.is_callee ? &census->callees : &census->matched_hits, hit,
				call.number + 1) < 0)
		return -1;
	if (census->has_slowest && !outranks(&call, &census->slowest))
		return count_other(err, census, &call);
	if (census->has_slowest && count_other(err, census, &census->slowest) < 0)
		return -1;
	census->slowest = call;
	census->has_slowest = true;
	return note_callers(err, census, replay);
}

/* A call's note says whether it is a call of the function, or lies inside one. */
int census_walk(struct error *err, const struct census *census, census_step *take, void *state)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	uint32_t entry_track = 0;
	int step;

	if (replay_init_passing(err, &replay, census->timeline) < 0)
		return -1;
	while ((step = replay_next(err, &replay)) > 0) {
		struct call *call = replay.call;

		if (step == REPLAY_BUNDLE && !replay.top->note &&
		    replay_search_bundle(err, &replay, &census->search, 1) < 0)
			return -1;
		if (step == REPLAY_ENTER && !call[-1].note)
			entry_track = replay.running_on;
		if (step == REPLAY_ENTER)
			call->note = call[-1].note || name_set_has(&census->names, call->name);
		else if (step == REPLAY_LEAVE && !call[-1].note &&
			 (call->note || call->flags & CALL_INFERRED) &&
			 take(err, &replay, call->note ? entry_track : replay.running_on, state) <
				 0)
			return -1;
	}
	return step;
}

static int count_calls(struct error *err, struct census *census)
{
	const struct labels *labels = census->timeline->labels;

	forget_calls(census);
	for (uint32_t label = 1; label < labels_limit(labels); label++)
		if (name_set_has(&census->names, labels_get(labels, label)->name) &&
		    bundle_search_add(err, &census->search, &census->whole->bundle_stores, label) <
			    0)
			return -1;
	return census_walk(err, census, count_call, census);
}

/* Keeps only the slowest call's function among those with its name. Returns whether any was
 * dropped. */
static bool drop_namesakes(struct census *census)
{
	const struct labels *labels = census->timeline->labels;
	uint32_t kept = census->slowest.name;

	for (uint32_t name = 1; name < census->names.count && !census->slowest.is_callee; name++)
		if (census->names.items[name] && name != kept &&
		    strcmp(labels_text(labels, name), labels_text(labels, kept)) == 0) {
			census->names.items[name] = false;
			census->has_namesakes = true;
		}
	return census->has_namesakes;
}

static bool prefers_traced(const struct census *census)
{
	return census->traced.count >= FEWEST_TRACED;
}

static void find_typical_range(struct census *census)
{
	struct distribution *pool = prefers_traced(census) ? &census->traced : &census->ordinary;
	uint64_t from = distribution_percentile(pool, 25);
	uint64_t to = distribution_percentile(pool, pool->count < 4 ? 50 : 75);

	census->pool_count = pool->count;
	/* With room for the error of a percentile. */
	census->typical_from = from - from / 100;
	census->typical_to = to + to / 100;
}

/* A snapshot may hold only calls that shared the slow one's trouble. By the recorder's count of all
 * calls, one that is nearer to the slowest than to the median is not typical. */
static void cap_typical_range(struct census *census)
{
	if (census->latency.basis != LATENCY_OF_HISTOGRAM)
		return;

	uint64_t median = distribution_percentile(&census->latency.all, 50);
	uint64_t halfway = (median + census->slowest.duration) / 2;

	if (census->slowest.duration < least_standing_out(median))
		return;
	census->typical_from = census->typical_from > halfway ? 0 : census->typical_from;
	census->typical_to = min_u64(census->typical_to, halfway);
}

bool census_is_typical(const struct census *census, const struct function_call *call)
{
	return call->number != census->slowest.number && !(call->flags & CALL_PARTIAL) &&
	       !fired_as_slow(call) && census_counts(census, call) &&
	       !(call->flags & CALL_SAMPLED && prefers_traced(census)) &&
	       call->seen >= census->typical_from && call->seen <= census->typical_to;
}

static void find_unmatched_hit(struct census *census)
{
	const struct trigger_hit *own = census->slowest.hit;
	uint64_t longest = max_u64(census->slowest.duration, own ? own->duration : 0);

	longest += longest / 10;
	ARRAY_EACH(hit, &census->timeline->triggers) {
		if (census->trigger_name && hit->duration > longest) {
			census->unmatched_hit = hit;
			longest = hit->duration;
		}
	}
}

/* ---- Names */

/* Appends the name of the trigger's function, or nothing if there is no trigger. A trigger given as
 * an address, a line or an alias names no frame, so it stands for the function that it fired in. */
static int find_trigger_function(struct error *err, const struct timeline *timeline,
				 struct buffer *name)
{
	ARRAY_EACH(recording, &timeline->recordings) {
		AUTO(array_free) name_set names = { 0 };
		const char *trigger =
			labels_text(timeline->labels, recording->span_name ?: recording->trigger);

		if (!recording->trigger)
			continue;

		int found = name_set_add_functions(err, &names, timeline->labels, trigger);

		if (!found && recording->trigger_function)
			trigger = labels_text(timeline->labels, recording->trigger_function);
		buffer_printf(name, "%s", trigger);
		return found < 0 ? -1 : buffer_check(err, name);
	}
	return 0;
}

static int find_names(struct error *err, struct census *census, const char *function,
		      const char *trigger)
{
	AUTO(array_free) name_set trigger_names = { 0 };
	AUTO(buffer_free) struct buffer name = { 0 };
	struct labels *labels = census->timeline->labels;
	bool is_trigger = strcmp(function, trigger) == 0;

	if (name_set_add_functions(err, &census->names, labels, function) < 0 ||
	    name_set_add_functions(err, &trigger_names, labels, trigger) < 0)
		return -1;
	for (size_t i = 0; i < trigger_names.count; i++)
		is_trigger |= trigger_names.items[i] && name_set_has(&census->names, i);
	demangle(&name, trigger, DEMANGLE_FULL);
	if (is_trigger)
		census->trigger_name = labels_add_text(labels, buffer_text(&name));
	return 0;
}

static int refuse_silence(struct error *err, struct timeline *timeline, const char *trigger)
{
	const char *reason = "it was never reached";

	if (timeline->is_damaged)
		return error_set(err, "no call of '%s' is left: " DAMAGE_MAY_HIDE_HIT, trigger);
	if (outcome_total(timeline, FACT_TRIGGER_NOT_LOADED))
		reason = "no code that the program loaded has it";
	else if (outcome_total(timeline, FACT_SPANS_ENDED))
		reason = "none of its calls was slow, and the snapshots hold none";
	else if (outcome_total(timeline, FACT_SPANS_BEGUN))
		reason = "it was reached, but the end of a span never was";
	return error_set(
		err,
		"the trigger '%s' never fired: %s. To explain other calls, name a function "
		"after the option",
		trigger, reason);
}

int census_take(struct error *err, struct census *census, struct timeline *timeline,
		const char *function)
{
	AUTO(buffer_free) struct buffer trigger = { 0 };

	census->timeline = timeline;
	census->whole = timeline_unfiltered(timeline);
	census->shortest_hit = UINT64_MAX;
	ARRAY_EACH(hit, &census->whole->triggers)
		census->shortest_hit = min_u64(census->shortest_hit, hit->duration);
	if (find_trigger_function(err, timeline, &trigger) < 0)
		return -1;
	if (!*function)
		function = trigger.size ? buffer_text(&trigger) : BUSY_SPAN;
	if (find_names(err, census, function, buffer_text(&trigger)) < 0)
		return -1;
	census->has_slow_hits =
		census->trigger_name && timeline_find_trigger(census->whole, TRIGGER_SLOW_CALL);
	if (count_calls(err, census) < 0)
		return -1;
	census->has_only_stretches = !census->has_slowest;
	if (census->has_only_stretches && count_calls(err, census) < 0)
		return -1;
	if (!census->has_slowest) {
		if (census->trigger_name && outcome_never_fired(timeline, UINT64_MAX))
			return refuse_silence(err, timeline, function);
		if (!trigger.size && strcmp(function, BUSY_SPAN) == 0)
			return error_set(
				err,
				"the recording has no trigger, and the filters leave no time in which a thread was busy; name a function after the option");
		if (name_set_require(err, &census->names, timeline->labels, function) < 0)
			return -1;
		return error_set(err, "the filters leave no call of '%s'", function);
	}
	if (drop_namesakes(census) && count_calls(err, census) < 0)
		return -1;
	if (latency_find(err, &census->latency, timeline, &census->names) < 0)
		return -1;
	find_typical_range(census);
	cap_typical_range(census);
	find_unmatched_hit(census);
	return 0;
}

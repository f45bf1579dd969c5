#include "pt-record/engines/instrument/hook_spans.h"

#include "common/util/sort.h"
#include "pt-record/system/clock.h"

#define RATE_WINDOW (20 * NS_PER_MS)
#define REPORTS_PER_WINDOW 40
#define SAVING_INTERVAL (250 * NS_PER_MS)

_Static_assert(sizeof((struct hook_counts){ 0 }.buckets) ==
		       sizeof((struct span_counts){ 0 }.buckets),
	       "the runtime must count as the tracker does");

bool hook_spans_suit(const struct settings *settings, const struct target *target,
		     bool is_yet_to_start)
{
	for (const struct target *end = target; end; end = end->until) {
		if (end->run_time_address || end->kind == TARGET_LINE || end->is_jit ||
		    target_is_probe(end) || !(end->found_at_start || is_yet_to_start))
			return false;
	}
	return target && !settings->has_key && !arguments_count_strings(settings);
}

/* ---- Checking what the target says */

static size_t table_index(size_t arena, size_t index)
{
	return (arena * OPEN_SPAN_LIMIT + index) % SPAN_LIMIT;
}

/* `site` may be NULL. */
static struct argument_values arguments_of(const struct hook_span *told, const struct site *site)
{
	struct site plain = site_of_function(0, CONVENTION_SYSTEM_V);
	struct call_event event = { 0 };

	for (size_t i = 0; i < ARGUMENT_LIMIT; i++)
		event.registers[plain.arguments[i].general_register] = told->arguments[i];
	return arguments_at(site ?: &plain, &event);
}

/* False if the span is of a thread that is not recorded, or makes no sense. */
static bool read_span(const struct hook_spans *spans, const struct arena *arena,
		      const struct hook_span *told, struct open_span *ret)
{
	const struct engine_context *context = &spans->tenants->monitor->context;
	const struct ring_state *ring =
		&arena->rings[told->ring % arena->shared.geometry.ring_count];
	uint64_t address = hook_record_address(&(struct hook_record){ .place = told->place });
	const struct site *site = NULL;

	if (!ring->is_recorded || !told->start)
		return false;
	/* The function begins with its site, or with an endbr64 before that. */
	address -= SITE_SIZE;
	for (uint64_t before = 0; !site && before <= 4; before += 4)
		site = site_table_find(recorder_sites(context->recorder), address - before);
	*ret = (struct open_span){ tsc_clock_time(spans->tenants->clock, told->start),
				   site ? site->address : address,
				   .slot = told->slot,
				   .return_address = told->return_address,
				   .arguments = arguments_of(told, site),
				   .pid = ring->pid,
				   .tid = ring->tid,
				   .cpu = UNKNOWN_ID,
				   .kind = context->settings->until ? SPAN_ON_THREAD : SPAN_CALL };
	ret->site = ret->function;
	ret->seen_at = ret->start;
	return ret->start && ret->start <= clock_ns(CLOCK_MONOTONIC) + NS_PER_MS;
}

/* ---- Open spans */

static void copy_open_span(struct hook_spans *spans, const struct arena *arena,
			   const struct hook_span *shared, size_t index)
{
	struct span_table *table = spans->source.table;
	struct hook_span told = *shared;
	struct open_span span;

	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	/* The thread must be verified, because the tracker reads the stack of an open span's
	 * thread. */
	if (SHARED_GET(shared->start) != told.start || !read_span(spans, arena, &told, &span) ||
	    !arena->rings[told.ring % arena->shared.geometry.ring_count].is_verified)
		return;
	span.index = (uint32_t)index;
	table->keys[index] = told.key | 1;
	if (table->spans[index].start != span.start)
		table->spans[index] = span;
	if (!told.end)
		return;
	table->spans[index].gone_start = span.start;
	table->spans[index].gone_by = tsc_clock_time(spans->tenants->clock, told.end);
}

static void copy_open_spans(struct hook_spans *spans)
{
	const struct tenants *tenants = spans->tenants;

	memset(spans->source.table->keys, 0, sizeof(spans->source.table->keys));
	for (size_t i = 0; i < tenants->arenas.count; i++) {
		const struct arena *arena = tenants->arenas.items[i];

		for (size_t k = 0; k < OPEN_SPAN_LIMIT; k++) {
			if (SHARED_GET(arena->shared.open_spans[k].key))
				copy_open_span(spans, arena, &arena->shared.open_spans[k],
					       table_index(i, k));
		}
	}
}

/* ---- What the tracker asks */

static void add_counts(struct span_counts *sum, const struct hook_counts *shared)
{
	struct span_totals totals = { .started = shared->started,
				      .untimed = shared->untimed,
				      .untimed_quick = shared->untimed_quick,
				      .without_room = shared->without_room,
				      .unreported = shared->unreported,
				      .stray_ends = shared->stray_ends,
				      .shortest = shared->shortest,
				      .longest = shared->longest };

	for (size_t i = 0; totals.started + totals.longest && i < BUCKET_COUNT; i++) {
		uint64_t count = min_u64(SHARED_GET(shared->buckets[i]), UINT64_MAX >> 16);

		/* A duration is in its bucket a moment before it is the shortest or the longest. */
		if (count && bucket_start(i) <= totals.longest &&
		    bucket_start(i + 1) > totals.shortest) {
			sum->buckets[i] += count;
			totals.timed += count;
		}
	}
	if (!totals.timed)
		totals.shortest = totals.longest = 0;
	span_totals_add(&sum->totals, &totals);
}

void hook_spans_retire(struct hook_spans *spans, const struct hook_ring *ring)
{
	add_counts(&spans->retired, &ring->counts);
}

static void save_counts(struct hook_spans *spans)
{
	struct span_counts counts = spans->retired;

	ARRAY_EACH(arena, &spans->tenants->arenas) {
		ARENA_EACH_RING(ring, *arena)
		{
			if (ring->is_recorded)
				add_counts(&counts, &arena_shared_ring(*arena, ring)->counts);
		}
	}
	if (tenants_beat(spans->tenants))
		spans->saved = counts;
	else
		spans->source.has_blind_spots = true;
	spans->next_saving = clock_ns(CLOCK_MONOTONIC) + SAVING_INTERVAL;
}

static void count(void *context, struct span_counts *ret)
{
	struct hook_spans *spans = context;

	save_counts(spans);
	span_counts_add(ret, &spans->saved);
	copy_open_spans(spans);
}

static uint64_t read_clock(void *context)
{
	(void)context;
	return clock_ns(CLOCK_MONOTONIC);
}

static void raise_threshold(void *context, uint64_t threshold)
{
	struct tenants *tenants = ((struct hook_spans *)context)->tenants;

	tenants->rules.threshold =
		max_u64(tenants->rules.threshold, tsc_clock_ticks(tenants->clock, threshold));
	ARRAY_EACH(arena, &tenants->arenas)
		(*arena)->shared.header->threshold = tenants->rules.threshold;
}

/* ---- Ended spans */

struct told_end {
	uint64_t time; /* when the target reported it */
	struct ended_span ended;
};

typedef ARRAY(struct told_end) end_list;

/* The span's index in the table, by which the tracker recognises a span that it has reported as
 * stuck. */
static uint32_t index_of(const struct hook_spans *spans, size_t arena, uint64_t key, uint64_t start)
{
	for (unsigned attempt = 0; attempt < SPAN_PLACES; attempt++) {
		size_t index = table_index(arena, span_place(key, attempt));

		if (spans->source.table->spans[index].start == start)
			return (uint32_t)index;
	}
	return 0;
}

static int collect(struct error *err, struct hook_spans *spans, size_t arena_index,
		   struct ring_state *ring, end_list *ends)
{
	const struct arena *arena = spans->tenants->arenas.items[arena_index];
	struct hook_ring *shared = arena_shared_ring(arena, ring);
	uint64_t posted = SHARED_GET(shared->reports_posted);

	for (uint64_t left = min_u64(posted - ring->reports_taken, REPORT_LIMIT); left; left--) {
		struct hook_span told = shared->reports[(posted - left) % REPORT_LIMIT];
		struct told_end end = { tsc_clock_time(spans->tenants->clock,
						       max_u64(told.reported_at, told.end)),
					{ .end_tid = ring->tid, .end_cpu = UNKNOWN_ID } };

		end.ended.end = tsc_clock_time(spans->tenants->clock, told.end);
		if (!ring->is_recorded || !read_span(spans, arena, &told, &end.ended.span) ||
		    end.ended.end < end.ended.span.start || end.ended.end > end.time ||
		    end.time > read_clock(spans) + NS_PER_MS)
			continue;
		end.ended.span.index = index_of(spans, arena_index, told.key, end.ended.span.start);
		if (ARRAY_PUSH(err, ends, end) < 0)
			return -1;
	}
	if (ring->reports_taken != posted)
		SHARED_SET(shared->reports_taken, ring->reports_taken = posted);
	return 0;
}

/* Keeps the ordinary spans that are reported to about two thousand a second. */
static void adapt_sampling(struct hook_spans *spans, uint64_t now)
{
	struct span_totals sum = spans->retired.totals;

	if (now < spans->window_start + RATE_WINDOW)
		return;
	ARRAY_EACH(arena, &spans->tenants->arenas) {
		ARENA_EACH_RING(ring, *arena)
		sum.started += arena_shared_ring(*arena, ring)->counts.started;
	}

	uint64_t allowed = REPORTS_PER_WINDOW * (now - spans->window_start) / RATE_WINDOW;
	uint64_t ratio = min_u64((sum.started - spans->started_before) / allowed, UINT16_MAX);

	ARRAY_EACH(arena, &spans->tenants->arenas)
		(*arena)->shared.header->sampling_mask =
			ratio ? UINT64_MAX >> __builtin_clzll(ratio) : 0;
	spans->window_start = now;
	spans->started_before = sum.started;
}

/* Passes the ended spans on one at a time and in order, because each snapshot ends where its span
 * does. */
static int take_ends(struct error *err, struct hook_spans *spans)
{
	struct tenants *tenants = spans->tenants;
	AUTO(array_free) end_list ends = { 0 };
	int result = 0;

	for (size_t i = 0; i < tenants->arenas.count; i++) {
		struct arena *arena = tenants->arenas.items[i];

		arena->hits_seen = SHARED_GET(arena->shared.header->hits);
	}
	/* A hit may have come from a thread that is new. */
	if (tenants_follow(err, tenants) < 0)
		return -1;
	for (size_t i = 0; i < tenants->arenas.count; i++) {
		ARENA_EACH_RING(ring, tenants->arenas.items[i])
		{
			if (collect(err, spans, i, ring, &ends) < 0)
				return -1;
		}
	}
	if (ARRAY_SORT_BY_START(err, &ends) < 0)
		return -1;
	for (size_t i = 0; result == 0 && i < ends.count; i++) {
		spans->reporting = ends.items[i].time;
		result = tracker_take(err, spans->tracker, &ends.items[i].ended, 1);
		tenants_beat(tenants);
	}
	spans->reporting = 0;
	ARRAY_EACH(arena, &tenants->arenas) {
		if ((*arena)->shared.header->hits_handled != (*arena)->hits_seen)
			SHARED_SET((*arena)->shared.header->hits_handled, (*arena)->hits_seen);
	}
	return result;
}

int hook_spans_report(struct error *err, struct hook_spans *spans)
{
	if (!spans->tracker)
		return tenants_follow(err, spans->tenants);
	if (take_ends(err, spans) < 0)
		return -1;

	uint64_t now = read_clock(spans);

	adapt_sampling(spans, now);
	if (now >= spans->next_saving)
		save_counts(spans);
	if (now < tracker_next_look(spans->tracker))
		return 0;
	copy_open_spans(spans);
	return tracker_look(err, spans->tracker, now);
}

int hook_spans_init(struct error *err, struct hook_spans *spans, struct tenants *tenants)
{
	const struct engine_context *context = &tenants->monitor->context;
	const struct settings *settings = context->settings;

	spans->tenants = tenants;
	tenants->rules.span_mode = MODE_NONE;
	if (!tenants->times_trigger)
		return 0;
	spans->source = (struct span_source){ spans, calloc(1, sizeof(struct span_table)),
					      .count = count, .read_clock = read_clock,
					      .raise_threshold = raise_threshold };
	if (!spans->source.table)
		return error_memory(err);
	spans->tracker = context->tracker;
	spans->window_start = read_clock(spans);
	tenants->rules.span_mode = !settings_time_calls(settings) ? MODE_HIT
				   : settings->until		  ? MODE_UNTIL
								  : MODE_CALL;
	raise_threshold(spans, settings_threshold(settings));
	tracker_set_source(spans->tracker, &spans->source);
	return 0;
}

void hook_spans_free(struct hook_spans *spans)
{
	if (spans->tracker)
		tracker_set_source(spans->tracker, NULL);
	free(spans->source.table);
}

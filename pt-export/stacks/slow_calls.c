#include "pt-export/stacks/slow_calls.h"

#include "common/util/sort.h"
#include "pt-export/stacks/event_time.h"

static uint32_t source_function(const struct catalog *catalog, const struct edge *edge)
{
	return catalog->locations.items[edge->from].function;
}

static bool switches_stacks(const struct catalog *catalog, const struct edge *edge)
{
	return catalog->functions.items[source_function(catalog, edge)].flags &
		       FUNCTION_SWITCHES_STACKS &&
	       (edge->kind == EVENT_RETURN || edge->flags & EDGE_INDIRECT);
}

static bool is_slow_hit(const struct edge *edge)
{
	return edge->kind == EVENT_TRIGGER && edge->detail == TRIGGER_SLOW_CALL;
}

bool slow_calls_begin_scan(struct slow_call_scan *scan, const struct catalog *catalog)
{
	ARRAY_EACH(edge, &catalog->edges)
		if (is_slow_hit(edge))
			scan->function = source_function(catalog, edge);
	return scan->function;
}

static int add_hit(struct rebuild *rebuild, const struct slow_call_scan *scan, uint32_t thread,
		   struct span values)
{
	struct cursor cursor = cursor_over(values);
	struct slow_hit hit = { .function = scan->function, .entry_thread = thread };

	cursor_take(&cursor, TRIGGER_ENTRY_TIME * sizeof(uint64_t));
	hit.entry_time = cursor_u64(&cursor);
	hit.return_time = hit.entry_time + cursor_u64(&cursor);
	return ARRAY_PUSH(rebuild->err, &rebuild->slow_hits, hit);
}

int slow_calls_scan(struct rebuild *rebuild, struct slow_call_scan *scan, const struct batch *batch)
{
	const struct catalog *catalog = rebuild->catalog;
	struct cursor values = cursor_over(batch->values);
	uint32_t thread = batch->header.thread;

	if (scan->last_switch.thread != thread)
		scan->last_switch = (struct due_switch){ 0, thread };
	for (size_t i = 0; i < batch->header.event_count; i++) {
		const struct edge *edge = &catalog->edges.items[batch->events[i].edge];
		struct span own = cursor_span(&values, edge->value_count * sizeof(uint64_t));
		struct trigger_return end = { event_time(batch, i), scan->last_switch };

		if (switches_stacks(catalog, edge))
			scan->last_switch.time = end.time;
		if (is_slow_hit(edge) && add_hit(rebuild, scan, thread, own) < 0)
			return -1;
		if (edge->kind == EVENT_RETURN &&
		    source_function(catalog, edge) == scan->function &&
		    ARRAY_PUSH(rebuild->err, &scan->returns, end) < 0)
			return -1;
	}
	return 0;
}

/* Hits and returns both begin with the time that they are sorted by. */
static int compare_times(const void *a, const void *b)
{
	return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

static size_t first_from(const void *items, size_t count, size_t item_size, uint64_t time)
{
	return BISECT(i, 0, count, compare_times((const char *)items + i * item_size, &time) < 0);
}

#define FIRST_FROM(array, time) \
	first_from((array)->items, (array)->count, sizeof(*(array)->items), time)

/* The return nearest to `time`, since the recorder's clock and the trace's differ a little. */
static const struct trigger_return *return_near(const struct slow_call_scan *scan, uint64_t time)
{
	const struct trigger_return *returns = scan->returns.items;
	size_t next = FIRST_FROM(&scan->returns, time);

	if (next == scan->returns.count ||
	    (next && time - returns[next - 1].time < returns[next].time - time))
		next--;
	return &returns[next];
}

void slow_calls_finish_scan(struct rebuild *rebuild, struct slow_call_scan *scan)
{
	ARRAY_SORT(&rebuild->slow_hits, compare_times);
	ARRAY_SORT(&scan->returns, compare_times);
	for (size_t i = 0; scan->returns.count && i < rebuild->slow_hits.count; i++) {
		struct slow_hit *hit = &rebuild->slow_hits.items[i];

		hit->due = return_near(scan, hit->return_time)->after;
	}
}

void slow_call_scan_free(struct slow_call_scan *scan)
{
	array_free(&scan->returns);
}

struct due_switch slow_calls_due(const struct rebuild *rebuild)
{
	const struct stack *stack = rebuild->stack;
	const slow_hit_list *hits = &rebuild->slow_hits;

	if (stack->guess && stack->guess->parking.due.time > stack->time)
		return stack->guess->parking.due;
	for (size_t i = FIRST_FROM(hits, max_u64(stack->switch_time, stack->trace_start));
	     i < hits->count && hits->items[i].entry_time <= stack->time; i++) {
		const struct slow_hit *hit = &hits->items[i];

		if (hit->entry_thread == stack - rebuild->stacks.items &&
		    find_function(stack->frames.items, 0, stack->frames.count, hit->function) !=
			    NO_FRAME)
			return hit->due;
	}
	return (struct due_switch){ 0 };
}

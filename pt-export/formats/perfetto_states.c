#include "pt-export/formats/perfetto_states.h"

#include "pt-export/waits/wait_index.h"
#include "pt-export/waits/wait_indexing.h"

struct state_writer {
	struct packet_writer *writer;
	const shown_range_list *ranges;
	struct wait_index index;
	ARRAY(uint64_t) uuids; /* of the state tracks, by track */
};

static void state_writer_free(struct state_writer *states)
{
	wait_index_free(&states->index);
	array_free(&states->uuids);
}

const struct shown_range *shown_range_at(const shown_range_list *ranges, uint32_t track,
					 uint64_t time)
{
	size_t low = 0, high = ranges->count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		const struct shown_range *range = &ranges->items[middle];

		if (range->track == track && range->from <= time && time <= range->to)
			return range;
		if (range->track < track || (range->track == track && range->to < time))
			low = middle + 1;
		else
			high = middle;
	}
	return NULL;
}

static void write_event(struct state_writer *states, const struct shown_range *range,
			struct perfetto_event *event, const char *name, uint64_t time)
{
	uint64_t *uuid = &states->uuids.items[range->track];

	if (!*uuid) {
		Perfetto__Track track = PERFETTO__TRACK__INIT;

		track.name = "State";
		track.has_parent_uuid = true;
		track.parent_uuid = range->thread_uuid;
		*uuid = packet_write_track(states->writer, &track);
	}
	event->event.has_track_uuid = true;
	event->event.track_uuid = *uuid;
	event->event.name = (char *)name;
	event->event.n_categories = name != NULL;
	event->event.categories = (char *[]){ "state" };
	packet_write_event(states->writer, event, MARKER_SEQUENCE, time);
}

/* The id of the arrow that ends this wait, or 0 unless both its ends are shown. */
static uint64_t flow_of(const struct state_writer *states, const struct wait *wait)
{
	const struct shown_range *own = shown_range_at(states->ranges, wait->track, wait->woken);

	if (wait->waker.cause != WAIT_THREAD || !own || own->to == wait->woken ||
	    !shown_range_at(states->ranges, wait->waker.track, wait->woken))
		return 0;
	return (uint64_t)(wait - states->index.waits.items) + 1;
}

static void write_wakeup(struct state_writer *states, const struct wait *wait)
{
	uint64_t flow = flow_of(states, wait);
	struct perfetto_event event;

	if (!flow)
		return;
	event_init(&event, PERFETTO__TRACK_EVENT__TYPE__INSTANT);
	event.event.n_flow_ids = 1;
	event.event.flow_ids = &flow;
	event_add_number(&event, "woken_tid",
			 states->index.timeline->tracks.items[wait->track].tid);
	write_event(states, shown_range_at(states->ranges, wait->waker.track, wait->woken), &event,
		    wait->waker.is_inferred ? "Wake-up (inferred)" : "Wake-up", wait->woken);
}

static void annotate_wait(const struct state_writer *states, struct perfetto_event *event,
			  const struct wait *wait)
{
	event_add_text(event, "kind", time_kinds[wait->path.kind.own].word);
	event_add_text(event, "cause", wait->waker.cause ? wait_cause_name(wait->waker.cause) : "");
	event_add_text(event, "object", labels_text(states->index.timeline->labels, wait->object));
	if (wait->waker.tid != UNKNOWN_ID)
		event_add_number(event, "by_tid", wait->waker.tid);
	event_add_text(event, "by_name",
		       labels_text(states->index.timeline->labels, wait->waker.name));
}

/* How far one thread's state slices have been written. */
struct state_cursor {
	const struct shown_range *range;
	uint64_t time;
	uint64_t flow; /* the arrow that ends on the next slice, or 0 */
};

/* `wait` is the wait that the slice describes, or NULL. */
static void write_state(struct state_writer *states, struct state_cursor *at, const char *name,
			const struct wait *wait, uint64_t until)
{
	struct perfetto_event event;

	until = min_u64(until, at->range->to);
	if (until <= at->time)
		return;
	event_init(&event, PERFETTO__TRACK_EVENT__TYPE__BEGIN);
	event.event.n_terminating_flow_ids = at->flow != 0;
	event.event.terminating_flow_ids = &at->flow;
	if (wait)
		annotate_wait(states, &event, wait);
	write_event(states, at->range, &event, name, at->time);
	event_init(&event, PERFETTO__TRACK_EVENT__TYPE__END);
	write_event(states, at->range, &event, NULL, until);
	at->time = until;
	at->flow = 0;
}

static void write_range(struct state_writer *states, const struct shown_range *range)
{
	struct state_cursor at = { range, range->from, 0 };
	const char *running = states->index.timeline->tracks.items[range->track].has_short_waits
				      ? "Running or short waits"
				      : "Running";

	for (const struct wait *wait =
		     wait_index_first_after(&states->index, range->track, range->from);
	     wait && wait->start < range->to; wait = wait_index_next(&states->index, wait)) {
		write_state(states, &at, running, NULL, wait->start);
		write_state(states, &at, "Blocked", wait, wait->woken);
		at.flow = flow_of(states, wait);
		write_state(states, &at, "Runnable", wait->flags & CALL_PREEMPTED ? wait : NULL,
			    wait->end);
	}
	write_state(states, &at, running, NULL, range->to);
}

static bool has_waits(const struct labels *labels)
{
	ARRAY_EACH(label, &labels->by_id) {
		if (label->kind == LABEL_OFF_CPU)
			return true;
	}
	return false;
}

int perfetto_write_states(struct error *err, struct packet_writer *writer,
			  struct timeline *timeline, const shown_range_list *ranges)
{
	AUTO(state_writer_free)
	struct state_writer states = { writer, ranges, .index = wait_index_init(timeline) };
	AUTO(array_free) ARRAY(bool) has_switches = { 0 };

	if (!has_waits(timeline->labels))
		return 0;
	if (wait_index_build(err, &states.index) < 0 ||
	    ARRAY_EXTEND(err, &states.uuids, timeline->tracks.count) < 0 ||
	    ARRAY_EXTEND(err, &has_switches, timeline->recordings.count) < 0)
		return -1;
	/* Perfetto keeps events of one time in the file's order, and an arrow must start first. */
	ARRAY_EACH(wait, &states.index.waits) {
		ARRAY_ITEMS(&has_switches)[wait->recording] = true;
		write_wakeup(&states, wait);
	}
	/* A recording with no context switches cannot tell that a thread was running. */
	ARRAY_EACH(range, ranges) {
		if (ARRAY_ITEMS(&has_switches)[timeline->tracks.items[range->track].recording])
			write_range(&states, range);
	}
	return 0;
}

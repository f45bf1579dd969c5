/* The one owner of spans. It pairs the hits of sources that see only the two ends, by the rules in
 * pairing.h. For every source it finds the spans that are stuck or gone, and reports each span
 * once. It uses the kernel only to read the target's memory. */
#pragma once

#include "pt-record/spans/source.h"

/* The times are the recording's. */
struct span_report {
	enum trigger_cause cause; /* 0 for an ordinary span */
	struct capture_call call;
	uint32_t cpu, end_cpu;
	uint64_t arguments[2];
	uint8_t known_arguments; /* a bit for each */
	const struct shown_arguments *shown; /* NULL for an ordinary span */
	const struct call_event *end_event; /* or NULL */
};

/* Of a batch of spans, all are noted before the first is acted on. So a snapshot has the spans that
 * ended while the recorder was off the CPU. */
struct span_listener {
	void *context;
	int (*note)(struct error *err, void *context, const struct capture_call *call);
	int (*note_stage)(struct error *err, void *context, const struct capture_note *stage);
	int (*act)(struct error *err, void *context, const struct span_report *report);
	/* Called after the last `act` of a batch. May be NULL. */
	int (*settle)(struct error *err, void *context);
};

struct span_census {
	struct span_counts counts;
	uint64_t running, running_late; /* still open; of those, the ones that are slow already */
	uint64_t probe_cost;
	bool has_blind_spots;
};

static inline uint64_t census_untimed(const struct span_census *census)
{
	const struct span_totals *totals = &census->counts.totals;

	return totals->untimed + totals->untimed_quick + totals->without_room + totals->lost +
	       totals->irregular + totals->held;
}

struct tracker;

int tracker_create(struct error *err, const struct settings *settings,
		   struct span_listener listener, struct tracker **ret);
void tracker_destroy(struct tracker *tracker);
DEFINE_CLEANUP(struct tracker *, tracker_destroy)

/* ---- For sources. Times are on the clock of the spans. */

/* `source` must stay until another one, or NULL, is set. */
void tracker_set_source(struct tracker *tracker, const struct span_source *source);
/* `site` is NULL at a return address. Hits must come in order of time. */
int tracker_hit(struct error *err, struct tracker *tracker, const struct site *site,
		const struct call_event *event);
/* Hits between those times may be missing. No hit after `from` may have been passed in yet. */
void tracker_lose_hits(struct tracker *tracker, uint64_t from, uint64_t until);
/* For a source that pairs the ends itself. */
int tracker_take(struct error *err, struct tracker *tracker, const struct ended_span *spans,
		 size_t count);
/* That return address is no longer watched. */
void tracker_unwatch(struct tracker *tracker, uint64_t return_address);
/* The source has changed how it sees ends, so it is asked again about each open call.
 * Its old probes must stay in place until this returns. */
void tracker_watch_again(struct tracker *tracker);
/* Calls of the process may have ended unseen. */
void tracker_distrust(struct tracker *tracker, uint32_t pid);
/* Makes the next tracker_look due at once. */
void tracker_hasten(struct tracker *tracker);
/* Examines the open spans, if that is due. All hits before `now` must have been passed in. */
int tracker_look(struct error *err, struct tracker *tracker, uint64_t now);
uint64_t tracker_next_look(const struct tracker *tracker);

/* ---- For the recorder. Times are the recording's. */

/* After an exit or an exec. */
void tracker_thread_ended(struct tracker *tracker, uint32_t tid, uint64_t time);
/* At `time` the thread had that stack pointer, and `stack` is a copy of its stack. */
void tracker_see_stack(struct tracker *tracker, uint32_t tid, uint64_t time, uint64_t stack_pointer,
		       struct span stack);
void tracker_raise_threshold(struct tracker *tracker, uint64_t threshold);
/* No span that may yet be reported began earlier, unless it is less than a second old. */
uint64_t tracker_oldest_start(const struct tracker *tracker);
/* Whether a span is still open that was already slow at `time`. */
bool tracker_awaits_slow_span(const struct tracker *tracker, uint64_t time);
void tracker_count(const struct tracker *tracker, struct span_census *ret);

/* A span is what a trigger times: a call, the way from one place to another, a request, or a
 * thread's time between idle waits. Sources differ only in how they learn of its two ends, and all
 * of them report to the tracker:
 *
 *   BPF, on uprobes or breakpoints --ended spans; its table and counts--> tracker --> recorder
 *   breakpoints, the software engine --each hit----------------------------^
 *   BPF, on sockets or the scheduler; context switches: as the first --------^
 */
#pragma once

#include "pt-record/spans/runtimes.h"
#include "pt-record/spans/stages.h"
#include "pt-record/trigger/arguments.h"

/* What a hit at the site means, where calls are timed. */
static inline enum probe_kind probe_kind_of(const struct site *site)
{
	static const enum probe_kind kinds[] = { [SITE_ENTRY] = PROBE_ENTRY,
						 [SITE_FROM] = PROBE_FROM,
						 [SITE_UNTIL] = PROBE_UNTIL,
						 [SITE_RET] = PROBE_RET,
						 [SITE_NONLOCAL_JUMP] = PROBE_NONLOCAL_JUMP,
						 [SITE_GO_RECOVERY] = PROBE_GO_RECOVERY };

	return kinds[site->role];
}

/* A span that was timed, or is still running at `end`. A hit that times nothing has no length. */
struct ended_span {
	struct open_span span;
	uint64_t end;
	uint32_t end_tid, end_cpu; /* UNKNOWN_ID while it runs */
	struct argument_strings *strings; /* the strings that were read while it ran, or NULL */
	const struct call_event *end_event; /* or NULL */
	size_t number; /* for the source's own use */
};

/* What is reported of a span besides its two ends. */
struct span_story {
	struct stages stages;
	struct shown_arguments shown; /* of a request: its connection */
	uint64_t arguments[2];
	uint8_t known_arguments; /* a bit for each */
};

/* What the tracker may ask of a source. Any function may be NULL. */
struct span_source {
	void *context;
	/* Set by a source that pairs the ends itself. Otherwise the tracker uses a table of its
	 * own. */
	struct span_table *table;
	const struct argument_string *strings; /* for each span of `table`, as many as are shown */
	/* Adds the counts of such a source. */
	void (*count)(void *context, struct span_counts *ret);
	/* The clock of the spans, if it can be read. */
	uint64_t (*read_clock)(void *context);
	/* From the clock of the spans to that of the recording. */
	uint64_t (*convert_time)(void *context, uint64_t time);
	/* Raises the duration from which a span is reported as slow. */
	void (*raise_threshold)(void *context, uint64_t threshold);

	/* These two are for spans that name no code. `examine` says whether an open span is real,
	 * and updates its trail. EVIDENCE_NONE keeps the span from being reported as stuck. */
	enum span_evidence (*examine)(void *context, struct open_span *span, uint64_t now);
	void (*tell_story)(void *context, const struct ended_span *span, struct span_story *ret);

	/* Starts to watch for the end of a call. Returns since when it is watched, or
	 * NEVER_WATCHED. A source without this function sees every return. */
	uint64_t (*watch_return)(void *context, const struct open_span *span);
	/* Samples a goroutine if it is parked. Sets `next` to when that is due again. */
	int (*look_at_goroutine)(struct error *err, void *context, const struct open_span *span,
				 uint64_t now, uint64_t *next);
	uint64_t probe_cost; /* how much of each duration is the probes' own */
	bool has_goroutines;
	bool has_blind_spots; /* some site or thread is not watched */
};

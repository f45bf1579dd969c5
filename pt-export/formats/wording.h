/* Phrases and figures that several views share. */
#pragma once

#include "common/util/units.h"
#include "pt-export/analysis/census.h"
#include "pt-export/analysis/comparison.h"
#include "pt-export/formats/prose.h"
#include "pt-export/timeline/caveats.h"

/* "+4.20 ms" */
struct short_text format_change(int64_t ns);
/* "SIGSEGV" */
struct short_text format_signal(uint64_t number);
/* From 0 to 100, and 0 unless `whole` is positive. */
double percent(int64_t part, int64_t whole);

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* "calls", "requests" or "stretches", by the name of a function or a span. */
const char *calls_noun(const struct labels *labels, uint32_t name);

static inline const char *arguments_noun(const struct timed_span *span)
{
	return span && span->socket ? "connection" : "arguments";
}

/* Appends nothing unless the call is only partly in the trace. */
void describe_coverage(const struct function_call *call, struct buffer *text);
/* Appends nothing unless the recorder timed a longer call than any that the trace shows. */
void describe_unmatched_hit(const struct census *census, struct buffer *text);
/* Appends a note if the typical calls are only a random sample. */
void describe_thinning(const struct comparison *comparison, struct buffer *text);

/* Writes the paragraph as a note, if it is not empty. Give it no capital and no full stop. */
void write_note(struct prose *prose);
/* The same on standard error, for a table. It empties `text`. */
void tell_note(struct buffer *text);
void write_caveats(struct prose *prose, const struct caveats *caveats);
/* "thread 9431, in snapshot 1 of spike.ptrec" */
void describe_track(struct prose *prose, const struct timeline *timeline, uint32_t track,
		    uint32_t snapshot);
/* Appends " at server.c:12", or nothing if the text id `file` is 0. */
void describe_line(struct prose *prose, uint32_t file, uint32_t line);
/* The text id of the values of --show-arg at a hit; 0 if there are none. `hit` may be NULL. */
uint32_t hit_arguments(const struct labels *labels, const struct trigger_hit *hit);

#define BIAS_NOTE \
	"the trigger's counts and percentiles are of the calls that were kept, which may favour slow ones"

/* For a table of functions: says on standard error where the figures of the trigger's row come
 * from. */
void tell_trigger_figures(enum latency_basis basis);

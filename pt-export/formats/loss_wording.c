#include "pt-export/formats/loss_wording.h"

#include <inttypes.h>

#include "pt-export/analysis/outcome.h"
#include "pt-export/formats/wording.h"

void describe_loss(struct buffer *text, enum fact_kind kind, uint64_t count)
{
	buffer_printf(text, "%s", loss_description(kind));
	if (kind >= LOSS_REQUESTS_IRREGULAR && kind != LOSS_QUICK_POLLS)
		buffer_printf(text, " (%" PRIu64 " in all)", count);
}

/* Says nothing for requests: those that were not timed get a note for each reason instead. */
static void describe_untimed(const struct census *census, struct buffer *text)
{
	uint64_t untimed = census->latency.untimed;

	if (untimed && !(census->slowest.span && census->slowest.span->socket))
		buffer_printf(text,
			      "%" PRIu64
			      " call%s could not be timed: the recorder saw no end of %s",
			      untimed, plural(untimed), untimed == 1 ? "it" : "them");
}

/* Skips untimed spans and missing wake-ups, which have notes of their own where they matter.
 * Late sends may hide other slow requests, but take nothing from the one that is explained. */
static void describe_kind(const struct census *census, const struct function_call *call,
			  enum fact_kind kind, struct buffer *text)
{
	struct timeline *timeline = census->timeline;
	uint64_t total = outcome_total(timeline, kind);

	if (!total || kind == LOSS_WAKEUPS_DENIED || (kind == LOSS_LATE_SENDS && call) ||
	    (kind >= LOSS_SPANS_NO_UNTIL && kind <= LOSS_SPANS_STILL_OPEN))
		return;
	if (!call || outcome_fact(timeline, timeline_recording_of(timeline, call->track), kind,
				  call->end - min_u64(call->duration, call->end), call->end))
		describe_loss(text, kind, total);
}

void write_losses(struct prose *prose, const struct census *census,
		  const struct function_call *call)
{
	/* If the trigger never fired, the verdict has already listed the losses that may hide a
	 * slow span. */
	bool has_fired = !outcome_never_fired(census->timeline, census->slowest.duration);

	describe_untimed(census, &prose->text);
	write_note(prose);
	for (enum fact_kind kind = LOSS_FIRST;
	     kind < (has_fired ? LOSS_END : LOSS_REQUESTS_IRREGULAR); kind++) {
		describe_kind(census, call, kind, &prose->text);
		write_note(prose);
	}
}

void tell_losses(const struct census *census, const struct function_call *call)
{
	AUTO(buffer_free) struct buffer text = { 0 };

	describe_untimed(census, &text);
	tell_note(&text);
	for (enum fact_kind kind = LOSS_FIRST; kind < LOSS_END; kind++) {
		describe_kind(census, call, kind, &text);
		tell_note(&text);
	}
}

/* Decodes one recording into one event stream. */
#pragma once

#include "common/io/output.h"
#include "pt-decode/code/code_history.h"
#include "pt-decode/settings/settings.h"

struct decoder;

/* What all the recordings of a run came to. */
struct decode_totals {
	uint64_t gap_counts[GAP_CAUSE_COUNT];
	bool damaged;
};

/* `name` must outlive the decoder; it is "" for standard input. */
int decoder_create(struct error *err, const struct decode_options *options,
		   const struct capture_info *info, const char *name, struct output *out,
		   struct decoder **ret);
void decoder_destroy(struct decoder *decoder);
DEFINE_CLEANUP(struct decoder *, decoder_destroy)

/* For input that brings its code in another way than as items. */
struct code_history *decoder_code(struct decoder *decoder);

bool decoder_has_trace(const struct decoder *decoder);

int decoder_take(struct error *err, struct decoder *decoder, const struct capture_item *item);
/* Writes all that can be written, before a wait for more input. */
int decoder_catch_up(struct error *err, struct decoder *decoder);
int decoder_finish(struct error *err, struct decoder *decoder, bool input_damaged,
		   struct decode_totals *totals);

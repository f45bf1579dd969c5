/* Cuts raw trace into the pieces that a recording stores. */
#pragma once

#include "common/ptrec/capture.h"

/* Cuts `whole`, whose data is plain, at PSBs into pieces of about TRACE_PIECE_SIZE, narrows each
 * one's time range by the time stamps at the cuts, and hands them to `take`. */
int trace_split(struct error *err, const struct capture_trace *whole,
		const struct tsc_conversion *conversion,
		int (*take)(struct error *err, void *context, const struct capture_trace *piece),
		void *context);

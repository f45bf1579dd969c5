/* Synchronisation points in raw trace: the PSB packet and the TSC that follows it. */
#pragma once

#include "common/capture.h"

#define PSB_SIZE 16

/* Offsets; trace.size if there is none. */
size_t psb_find(struct span trace, size_t from);
size_t psb_find_last(struct span trace);

/* The time stamp in the PSB+ at `offset`, widened to the value nearest `reference`; else 0. */
uint64_t psb_tsc(struct span trace, size_t offset, uint64_t reference);
/* A TSC packet holds only the low 56 bits. */
uint64_t tsc_widen(uint64_t low_bits, uint64_t reference);

/* Cuts `whole`, whose data is plain, at PSBs into pieces of about TRACE_PIECE_SIZE, narrows each
 * one's time range by the time stamps at the cuts, and hands them to `take`. */
int trace_split(struct error *err, const struct capture_trace *whole,
		const struct tsc_conversion *conversion,
		int (*take)(struct error *err, void *context, const struct capture_trace *piece),
		void *context);

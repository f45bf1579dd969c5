/* Synchronisation points in raw trace: the PSB packet and the TSC that follows it. */
#pragma once

#include "common/pt/config.h"

#define PSB_SIZE 16

bool psb_is_at(struct span trace, size_t offset);
/* Both return an offset, or trace.size if there is no PSB. */
size_t psb_find(struct span trace, size_t from);
size_t psb_find_last(struct span trace);

/* The time stamp in the PSB+ at `offset`, widened to the value nearest `reference`; else 0. */
uint64_t psb_tsc(struct span trace, size_t offset, uint64_t reference);
/* A TSC packet holds only the low 56 bits. */
uint64_t tsc_widen(uint64_t low_bits, uint64_t reference);

/* The PT configuration word, in the terms that perf uses for it. */
#pragma once

#include "common/util/buffer.h"

/* Applies "TERM[=N],..." to `config`. */
int pt_terms_parse(struct error *err, const char *text, uint64_t *config);
/* Appends the terms that are not 0. */
void pt_terms_format(struct buffer *text, uint64_t config);
/* `name` must be a term. */
uint64_t pt_term_get(uint64_t config, const char *name);
void pt_term_set(uint64_t *config, const char *name, uint64_t value);

/* The psb_period that suits a ring of this size; 0 stands for a large one. */
unsigned pt_psb_period_for(uint64_t ring_size);

static inline uint64_t pt_psb_period_bytes(unsigned period)
{
	return 2 * KIB << period;
}

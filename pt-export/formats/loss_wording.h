/* What the recorder lost, as notes to an answer. */
#pragma once

#include "pt-export/analysis/census.h"
#include "pt-export/formats/prose.h"

/* Writes notes on the losses during `call`, or on all losses if `call` is NULL. */
void write_losses(struct prose *prose, const struct census *census,
		  const struct function_call *call);
/* The same on standard error, for a table. */
void tell_losses(const struct census *census, const struct function_call *call);

/* Appends the loss's description, and its count if the loss is one of spans. */
void describe_loss(struct buffer *text, enum fact_kind kind, uint64_t count);

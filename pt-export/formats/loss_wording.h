/* What the recorder lost, as notes to an answer. */
#pragma once

#include "pt-export/analysis/census.h"
#include "pt-export/formats/prose.h"

/* Both tell of the losses during `call`. An answer about all of the census's calls gives NULL. */
void write_losses(struct prose *prose, const struct census *census,
		  const struct function_call *call);
/* For a table: on standard error. */
void tell_losses(const struct census *census, const struct function_call *call);

/* Appends the loss's description, with its count where that is one of spans. */
void describe_loss(struct buffer *text, enum fact_kind kind, uint64_t count);

/* Words for a span that has stages: where its time went, and whether it is a request at all. */
#pragma once

#include "pt-export/formats/prose.h"
#include "pt-export/verdicts/slowest_call.h"

/* Whether the span may not be one request, or its cause cannot be seen. */
bool span_is_in_doubt(const struct function_call *call, const struct verdict *verdict);
/* Appends the reasons for that doubt. False if there are none. */
bool describe_span_doubt(struct prose *prose, const struct function_call *call,
			 const struct verdict *verdict);
/* Appends the stage that the cause lies in, unless the call was plainly being served. */
void describe_stage_of(struct prose *prose, const struct verdict *verdict);
/* Writes the headline and the stages of the slowest call, which must have stages. */
int stages_write(struct error *err, struct prose *prose, struct slowest_call *slowest);

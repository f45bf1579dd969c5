/* Words for a span that has stages: where its time went, and whether it is a request at all. */
#pragma once

#include "pt-export/formats/prose.h"
#include "pt-export/verdicts/slowest_call.h"

/* Whether what was timed may be no request's time, or its cause cannot be seen. */
bool span_is_in_doubt(const struct function_call *call, const struct verdict *verdict);
/* Appends the reason. False if there is none. */
bool describe_span_doubt(struct prose *prose, const struct function_call *call,
			 const struct verdict *verdict);
/* Appends nothing unless the path lies in a stage in which the call was not being served. */
void describe_stage_of_path(struct prose *prose, const struct slowest_call *slowest,
			    const struct function_call *call, uint32_t path);
/* Writes the headline and the stages of the slowest call, which must have some. */
int stages_write(struct error *err, struct prose *prose, struct slowest_call *slowest);

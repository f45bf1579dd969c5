/* Gives the stream's spans the stages that the recorder told of. */
#pragma once

#include "pt-export/samples/observations.h"

/* Before their runs are found. */
int span_stages_take(struct error *err, struct observations *observations);

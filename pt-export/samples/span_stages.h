/* Gives the stream's spans the stages that the recorder reported. */
#pragma once

#include "pt-export/samples/observations.h"

/* Call this before the spans' runs are found. */
int span_stages_take(struct error *err, struct observations *observations);

/* Tells a language's own functions from the machinery that its runtime generates beside them. */
#pragma once

#include "pt-export/timeline/name_set.h"

/* Fails if the trace has none. */
int jit_frames_find(struct error *err, name_set *names, const struct labels *labels);

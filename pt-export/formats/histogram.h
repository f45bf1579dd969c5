/* How durations are spread, in buckets that grow with the duration. */
#pragma once

#include "common/io/output.h"
#include "pt-export/analysis/distribution.h"

/* Draws bars, about `rows` of them. A run of empty buckets takes one line. */
void histogram_draw(struct output *out, const struct distribution *durations, unsigned rows);

/* The table of --explain: the call tree down to the blamed paths, with the evidence for each. */
#pragma once

#include "common/util/units.h"
#include "pt-export/analysis/comparison.h"
#include "pt-export/formats/prose.h"

int blame_table_write(struct error *err, struct prose *prose, const struct comparison *comparison,
		      uint32_t cause);
/* Extra time with a sign. With no typical call all time is extra, and has no sign. */
struct short_text format_extra(const struct comparison *comparison, int64_t ns);

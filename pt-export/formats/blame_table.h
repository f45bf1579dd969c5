/* The table of --explain: the ways to the blamed paths, with the evidence for each. */
#pragma once

#include "common/util/units.h"
#include "pt-export/analysis/comparison.h"
#include "pt-export/formats/prose.h"

int blame_table_write(struct error *err, struct prose *prose, const struct comparison *comparison,
		      uint32_t cause);
/* With a sign, unless there is no typical call and so all of the time is extra. */
struct short_text format_extra(const struct comparison *comparison, int64_t ns);

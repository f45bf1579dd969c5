/* What the views of a diff share: its figures in words, its warnings, and --fail-above's verdict.
 */
#pragma once

#include "pt-export/analysis/stream_diff.h"
#include "pt-export/formats/wording.h"

/* `before` must not be 0. */
double growth_percent(uint64_t now, uint64_t before);
/* "+12.5%", or "new" if there was nothing before. */
struct short_text format_growth(uint64_t now, uint64_t before);
/* A time, or a number of instructions. */
struct short_text format_cost(const struct stream_diff *diff, uint64_t cost);
/* The change's path below the root, which stands for the stream. */
void describe_change_path(struct prose *prose, const struct path_change *change, size_t room);

/* Warns on standard error of anything that makes two streams unfit to compare. */
int diff_tell_mismatches(struct error *err, struct timeline *timeline, struct timeline *other,
			 bool is_gate);
/* Says on standard error whether the cost grew by more than `limit` percent. Returns 1 if it did, 0
 * if not, or -1 if there is nothing to compare. */
int diff_check_limit(struct error *err, const struct stream_diff *diff, const struct labels *labels,
		     double limit);

/* The rows of --explain's tree, from the root to the blamed paths. */
#pragma once

#include "pt-export/analysis/blame.h"

/* What sets a path apart from the typical calls, where its caller's row has not said so. */
enum path_remark {
	REMARK_NONE,
	REMARK_ONLY_IN_SLOW,
	REMARK_NOT_IN_TYPICAL,
	REMARK_NOT_IN_TYPICAL_SAMPLES,
	REMARK_RARE_IN_TYPICAL,
	REMARK_MORE_CALLS,
	REMARK_UNSAMPLED,
};

/* A chain of paths with the same time and no remarks is one row. */
struct blame_row {
	uint32_t first, last; /* the outermost path and the innermost, whose figures it shows */
	uint32_t depth; /* in rows */
	bool is_marked;
	enum path_remark remark;
};

typedef ARRAY(struct blame_row) blame_row_list;

/* Lists the rows in reading order, the largest first. The cause is marked like the blamed paths. If
 * `cause` is 0, the rows lead to the doubted paths too. */
int blame_rows_build(struct error *err, const struct comparison *comparison, uint32_t cause,
		     blame_row_list *rows);

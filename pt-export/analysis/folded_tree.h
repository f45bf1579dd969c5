/* The call tree, with repeats folded. Siblings that repeat with the same subtree, alone or in a
 * short cycle, make one line each, and below that line is the subtree of the slowest of them. */
#pragma once

#include "pt-export/analysis/call_rows.h"

/* A line of the tree. If `repeats` is 0, it is instead the rows from `first` up to `end`, still to
 * be folded. */
struct tree_line {
	uint64_t first; /* the row of the slowest repeat */
	uint64_t end;
	uint64_t repeats, total, slowest;
};

/* Zero it to start. */
struct folded_tree {
	struct tree_line line;
	struct call_row row; /* the slowest of the line's repeats */

	struct call_rows rows;
	ARRAY(struct tree_line) pending; /* the next one last */
};

int folded_tree_init(struct error *err, struct folded_tree *tree, struct timeline *timeline);
void folded_tree_free(struct folded_tree *tree);
/* Sets `line` and `row` to the next in reading order. Returns 1, 0 at the end, or -1. */
int folded_tree_next(struct error *err, struct folded_tree *tree);

#include "pt-export/analysis/folded_tree.h"

#define LONGEST_CYCLE 8

void folded_tree_free(struct folded_tree *tree)
{
	call_rows_free(&tree->rows);
	array_free(&tree->pending);
}

int folded_tree_init(struct error *err, struct folded_tree *tree, struct timeline *timeline)
{
	if (call_rows_build(err, &tree->rows, timeline) < 0)
		return -1;
	if (!tree->rows.count)
		return 0;
	return ARRAY_PUSH(err, &tree->pending, (struct tree_line){ .end = tree->rows.count });
}

/* Reads the shapes of up to `limit` siblings, and returns how many there are. */
static size_t read_shapes(struct folded_tree *tree, struct tree_line range, uint64_t *shapes,
			  size_t limit)
{
	struct call_row first = *call_rows_get(&tree->rows, range.first);
	size_t count = 0;

	while (count < limit && range.first < range.end) {
		const struct call_row *row = call_rows_get(&tree->rows, range.first);

		if (row->track != first.track || row->snapshot != first.snapshot)
			break;
		shapes[count++] = row->shape;
		range.first += 1 + row->descendants;
	}
	return count;
}

static size_t shortest_cycle(const uint64_t *shapes, size_t count)
{
	for (size_t length = 1; 2 * length <= count; length++)
		if (memcmp(shapes, shapes + length, length * sizeof(*shapes)) == 0)
			return length;
	return 1;
}

static void take_cycle(struct folded_tree *tree, struct tree_line *range, struct tree_line *lines,
		       size_t length)
{
	for (struct tree_line *line = lines; line < lines + length; line++) {
		const struct call_row *row = call_rows_get(&tree->rows, range->first);

		if (!line->repeats++ || row->duration > line->slowest) {
			line->first = range->first;
			line->slowest = row->duration;
		}
		line->total += row->duration;
		range->first += 1 + row->descendants;
	}
}

/* Folds the first cycle of a range of siblings into lines, and leaves the rest for later. */
static int split_range(struct error *err, struct folded_tree *tree, struct tree_line range)
{
	uint64_t shapes[2 * LONGEST_CYCLE], next[LONGEST_CYCLE];
	struct tree_line lines[LONGEST_CYCLE] = { 0 };
	size_t length = shortest_cycle(shapes, read_shapes(tree, range, shapes, COUNT_OF(shapes)));
	struct call_row first = *call_rows_get(&tree->rows, range.first);

	do
		take_cycle(tree, &range, lines, length);
	while (range.first < range.end &&
	       call_rows_get(&tree->rows, range.first)->track == first.track &&
	       call_rows_get(&tree->rows, range.first)->snapshot == first.snapshot &&
	       read_shapes(tree, range, next, length) == length &&
	       memcmp(shapes, next, length * sizeof(*next)) == 0);

	if (range.first < range.end && ARRAY_PUSH(err, &tree->pending, range) < 0)
		return -1;
	while (length--)
		if (ARRAY_PUSH(err, &tree->pending, lines[length]) < 0)
			return -1;
	return 0;
}

int folded_tree_next(struct error *err, struct folded_tree *tree)
{
	while (tree->pending.count && !ARRAY_LAST(&tree->pending).repeats)
		if (split_range(err, tree, tree->pending.items[--tree->pending.count]) < 0)
			return -1;
	if (!tree->pending.count)
		return 0;
	tree->line = tree->pending.items[--tree->pending.count];
	tree->row = *call_rows_get(&tree->rows, tree->line.first);

	struct tree_line callees = { .first = tree->line.first + 1,
				     .end = tree->line.first + 1 + tree->row.descendants };

	if (spool_check(err, &tree->rows.spool) < 0 ||
	    (tree->row.descendants && ARRAY_PUSH(err, &tree->pending, callees) < 0))
		return -1;
	return 1;
}

/* Indented calls with their durations. Siblings that repeat, alone or in a short cycle, are folded
 * into one line each, and the slowest of them is the one that is opened. */
#include <inttypes.h>

#include "common/util/units.h"
#include "pt-export/analysis/call_rows.h"
#include "pt-export/views/view.h"

#define LONGEST_CYCLE 8
#define DEEPEST_INDENT 100

/* A line to print, or with no repeats the rows from `first` up to `end`. */
struct task {
	uint64_t first, end;
	uint64_t repeats, total, slowest;
};

struct tree {
	struct error *err;
	struct output *out;
	const struct timeline *timeline;
	struct call_rows rows;
	ARRAY(struct task) tasks; /* the next one last */
	struct buffer flags;
	const struct track *track;
	uint32_t snapshot;
};

static void tree_free(struct tree *tree)
{
	call_rows_free(&tree->rows);
	array_free(&tree->tasks);
	buffer_free(&tree->flags);
}

/* Reads the shapes of up to `limit` siblings, and returns how many there are. */
static size_t read_shapes(struct tree *tree, struct task range, uint64_t *shapes, size_t limit)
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

static void take_cycle(struct tree *tree, struct task *range, struct task *lines, size_t length)
{
	for (struct task *line = lines; line < lines + length; line++) {
		const struct call_row *row = call_rows_get(&tree->rows, range->first);

		if (!line->repeats++ || row->duration > line->slowest) {
			line->first = range->first;
			line->slowest = row->duration;
		}
		line->total += row->duration;
		range->first += 1 + row->descendants;
	}
}

/* Turns the start of a range into lines. */
static int split_range(struct tree *tree, struct task range)
{
	uint64_t shapes[2 * LONGEST_CYCLE], next[LONGEST_CYCLE];
	struct task lines[LONGEST_CYCLE] = { 0 };
	size_t length = shortest_cycle(shapes, read_shapes(tree, range, shapes, COUNT_OF(shapes)));
	struct call_row first = *call_rows_get(&tree->rows, range.first);

	do
		take_cycle(tree, &range, lines, length);
	while (range.first < range.end &&
	       call_rows_get(&tree->rows, range.first)->track == first.track &&
	       call_rows_get(&tree->rows, range.first)->snapshot == first.snapshot &&
	       read_shapes(tree, range, next, length) == length &&
	       memcmp(shapes, next, length * sizeof(*next)) == 0);

	if (range.first < range.end && ARRAY_PUSH(tree->err, &tree->tasks, range) < 0)
		return -1;
	while (length--)
		if (ARRAY_PUSH(tree->err, &tree->tasks, lines[length]) < 0)
			return -1;
	return 0;
}

static void put_heading(struct tree *tree, const struct call_row *row)
{
	const struct timeline *timeline = tree->timeline;
	const struct track *track = &timeline->tracks.items[row->track];

	if (track == tree->track && (row->depth || row->snapshot == tree->snapshot))
		return;
	output_text(tree->out, tree->track ? "\n" : "");
	if (track->tid == UNKNOWN_ID) {
		output_text(tree->out, "# unknown thread");
	} else {
		output_printf(tree->out, "# thread %u ", track->tid);
		output_escaped(tree->out, labels_text(timeline->labels, track->name));
		output_printf(tree->out, ", process %d", (int)track->pid);
	}
	if (row->snapshot)
		output_printf(tree->out, ", snapshot %u", row->snapshot);
	if (timeline->recordings.count > 1) {
		output_text(tree->out, ", ");
		output_escaped(tree->out,
			       labels_text(timeline->labels,
					   timeline->recordings.items[track->recording].name));
	}
	output_char(tree->out, '\n');
	tree->track = track;
	tree->snapshot = row->snapshot;
}

static int put_line(struct tree *tree, struct task line)
{
	const struct labels *labels = tree->timeline->labels;
	const struct call_row *row = call_rows_get(&tree->rows, line.first);
	struct task callees = { .first = line.first + 1, .end = line.first + 1 + row->descendants };

	if (spool_check(tree->err, &tree->rows.spool) < 0)
		return -1;
	put_heading(tree, row);
	output_printf(tree->out, "%10s  %*s", format_duration(line.total).text,
		      2 * (int)min_u64(row->depth, DEEPEST_INDENT), "");
	if (row->depth > DEEPEST_INDENT)
		output_printf(tree->out, "(depth %u) ", row->depth);
	output_escaped(tree->out, labels_name(labels, row->label));
	if (line.repeats > 1)
		output_printf(tree->out, "  x%" PRIu64 ", slowest %s", line.repeats,
			      format_duration(line.slowest).text);
	tree->flags.size = 0;
	labels_describe(labels, row->label, row->flags, &tree->flags);
	if (tree->flags.size)
		output_printf(tree->out, "  (%s)", buffer_text(&tree->flags));
	output_char(tree->out, '\n');
	return row->descendants ? ARRAY_PUSH(tree->err, &tree->tasks, callees) : 0;
}

int write_tree(struct error *err, const struct view_request *request)
{
	AUTO(tree_free)
	struct tree tree = { .err = err, .out = request->out, .timeline = request->timeline };
	const char *caveat = time_caveat(request->timeline->source_flags);

	if (call_rows_build(err, &tree.rows, request->timeline) < 0)
		return -1;
	if (caveat)
		output_printf(request->out, "# %s\n", caveat);
	if (tree.rows.count && split_range(&tree, (struct task){ .end = tree.rows.count }) < 0)
		return -1;
	while (tree.tasks.count && !request->out->errno_value) {
		struct task task = tree.tasks.items[--tree.tasks.count];

		if ((task.repeats ? put_line(&tree, task) : split_range(&tree, task)) < 0)
			return -1;
	}
	return buffer_check(err, &tree.flags);
}

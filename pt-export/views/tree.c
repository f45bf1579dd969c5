/* --format tree: indented calls with their durations. */
#include <inttypes.h>

#include "common/util/units.h"
#include "pt-export/analysis/crash.h"
#include "pt-export/analysis/folded_tree.h"
#include "pt-export/formats/wording.h"
#include "pt-export/views/view.h"

#define DEEPEST_INDENT 100

struct tree {
	struct output *out;
	struct timeline *timeline;
	struct folded_tree folded;
	struct buffer flags;
	const struct trigger_hit *crash; /* of the current thread, until it has been marked */
	/* What the last heading named. */
	const struct track *track;
	uint32_t snapshot, name;
};

static void tree_free(struct tree *tree)
{
	folded_tree_free(&tree->folded);
	buffer_free(&tree->flags);
}

static const struct trigger_hit *find_crash(const struct timeline *timeline, uint32_t track)
{
	ARRAY_EACH(hit, &timeline->triggers)
		if (hit->track == track && crash_begins_at(timeline, hit))
			return hit;
	return NULL;
}

static void put_source_line(struct tree *tree, uint32_t file, uint32_t line)
{
	if (!file)
		return;
	output_text(tree->out, " at ");
	output_escaped(tree->out, path_last_part(labels_text(tree->timeline->labels, file)));
	output_printf(tree->out, ":%u", line);
}

/* Marks the current thread's crash if it comes before `next`, which is NULL at the end. */
static int put_crash(struct error *err, struct tree *tree, const struct call_row *next)
{
	AUTO(crash_free) struct crash crash = { 0 };
	const struct trigger_hit *hit = tree->crash;

	if (!hit || (next && next->track == hit->track && next->start <= hit->time))
		return 0;
	if (crash_describe(err, &crash, tree->timeline, hit) < 0)
		return -1;

	const struct label *site = labels_get(tree->timeline->labels, hit->label);
	size_t depth = crash.is_exact ? crash.stack.count : 0;

	output_printf(tree->out, "%10s  %*s<- crash: %s", "",
		      2 * (int)min_u64(depth, DEEPEST_INDENT), "",
		      format_signal(crash.signal).text);
	put_source_line(tree, site->file, site->line);
	output_char(tree->out, '\n');
	tree->crash = NULL;
	return 0;
}

static void put_heading(struct tree *tree, const struct call_row *row)
{
	const struct timeline *timeline = tree->timeline;
	const struct track *track = &timeline->tracks.items[row->track];
	/* A thread often names itself just after its outermost call began. */
	uint32_t name =
		timeline_thread_name(timeline, row->track, row->start + row->duration / 2, NULL);

	if (track == tree->track &&
	    (row->depth || (row->snapshot == tree->snapshot && name == tree->name)))
		return;
	output_text(tree->out, tree->track ? "\n" : "");
	if (track->tid == UNKNOWN_ID) {
		output_text(tree->out, "# unknown thread");
	} else {
		output_printf(tree->out, "# thread %u ", track->tid);
		output_escaped(tree->out, labels_text(timeline->labels, name));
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
	if (track != tree->track)
		tree->crash = find_crash(timeline, row->track);
	tree->track = track;
	tree->name = name;
	tree->snapshot = row->snapshot;
}

static void put_line(struct tree *tree, struct tree_line line, const struct call_row *row)
{
	const struct labels *labels = tree->timeline->labels;

	put_heading(tree, row);
	output_printf(tree->out, "%10s  %*s", format_duration(line.total).text,
		      2 * (int)min_u64(row->depth, DEEPEST_INDENT), "");
	if (row->depth > DEEPEST_INDENT)
		output_printf(tree->out, "(depth %u) ", row->depth);
	output_escaped(tree->out, labels_name(labels, row->label));
	put_source_line(tree, labels_get(labels, row->label)->call_file,
			labels_get(labels, row->label)->call_line);
	if (line.repeats > 1)
		output_printf(tree->out,
			      is_one_call(row->flags) ? "  x%" PRIu64 ", slowest %s"
						      : "  in %" PRIu64 " stretches, longest %s",
			      line.repeats, format_duration(line.slowest).text);
	tree->flags.size = 0;
	labels_describe(labels, row->label, row->flags, &tree->flags);
	if (tree->flags.size)
		output_printf(tree->out, "  (%s)", buffer_text(&tree->flags));
	output_char(tree->out, '\n');
}

int write_tree(struct error *err, const struct view_request *request)
{
	AUTO(tree_free)
	struct tree tree = { .out = request->out, .timeline = request->timeline };
	struct caveats caveats = caveats_of(request->timeline, NULL);
	int more = 0;

	if (folded_tree_init(err, &tree.folded, request->timeline) < 0)
		return -1;
	for (size_t kind = 0; kind < CAVEAT_KIND_COUNT; kind++)
		if (*caveats.text[kind])
			output_printf(request->out, "# %s\n", caveats.text[kind]);
	while (!tree.out->errno_value && (more = folded_tree_next(err, &tree.folded)) > 0) {
		if (put_crash(err, &tree, &tree.folded.row) < 0)
			return -1;
		put_line(&tree, tree.folded.line, &tree.folded.row);
	}
	return more < 0 || put_crash(err, &tree, NULL) < 0 ? -1 : buffer_check(err, &tree.flags);
}

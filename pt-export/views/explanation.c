/* --explain: why the slowest call was slow, in words. */
#include <inttypes.h>

#include "pt-export/analysis/comparison.h"
#include "pt-export/formats/bars.h"
#include "pt-export/formats/table.h"
#include "pt-export/formats/wording.h"
#include "pt-export/timeline/caveats.h"
#include "pt-export/views/view.h"

#define HISTOGRAM_ROWS 10
#define DEEPEST_INDENT 24
/* Of a longer path, the middle is left out. */
#define LONGEST_PATH 40

struct explanation {
	struct error *err;
	struct output *out;
	const struct timeline *timeline;
	struct comparison comparison;
	path_ranking ranked;
	path_chain chain;
	ARRAY(bool) shown;
};

static void explanation_free(struct explanation *explanation)
{
	comparison_free(&explanation->comparison);
	array_free(&explanation->ranked);
	array_free(&explanation->chain);
	array_free(&explanation->shown);
}

static void put_name(struct explanation *explanation, uint32_t path)
{
	output_escaped(explanation->out,
		       labels_text(explanation->timeline->labels,
				   explanation->comparison.paths.by_id.items[path].name));
}

static void put_summary(struct explanation *explanation)
{
	struct comparison *comparison = &explanation->comparison;
	const struct slow_call *slow = &comparison->slow;
	const struct track *track = &explanation->timeline->tracks.items[slow->track];
	uint64_t median = distribution_percentile(&comparison->others, 50);
	struct output *out = explanation->out;

	put_name(explanation, COMPARED_ROOT);
	if (comparison->others.count)
		output_printf(out,
			      ": the slowest of %" PRIu64
			      " calls took %s, %.1f times the median of %s.\n",
			      comparison->others.count + 1, format_duration(slow->duration).text,
			      (double)slow->duration / (double)max_u64(median, 1),
			      format_duration(median).text);
	else
		output_printf(out,
			      ": %s, so there is no typical call to compare it with. It took %s.\n",
			      comparison->partial_count ? "no other call is whole"
							: "the trace has a single call",
			      format_duration(slow->duration).text);
	output_printf(out, "It ran on thread %d", (int)track->tid);
	if (slow->snapshot)
		output_printf(out, ", in snapshot %u", slow->snapshot);
	if (explanation->timeline->recordings.count > 1) {
		output_text(out, " of ");
		output_escaped(
			out,
			labels_text(
				explanation->timeline->labels,
				explanation->timeline->recordings.items[track->recording].name));
	}
	output_printf(out, ": --time %" PRIu64 "..%" PRIu64 "\n", slow->start,
		      slow->start + slow->seen);
}

static int put_notes(struct explanation *explanation)
{
	AUTO(buffer_free) struct buffer coverage = { 0 };
	const char *caveat = time_caveat(explanation->timeline->source_flags);

	describe_coverage(&explanation->comparison.slow, &coverage);
	/* A larger ring reaches further back, but not past the snapshot. */
	if (coverage.size)
		output_printf(explanation->out,
			      "Note: %s.\n      What follows is about that part%s.\n",
			      buffer_text(&coverage),
			      explanation->comparison.slow.flags & CALL_INFERRED
				      ? "; a larger --snapshot-size holds more"
				      : "");
	if (caveat)
		output_printf(explanation->out, "Note: %s.\n", caveat);
	return buffer_check(explanation->err, &coverage);
}

static int put_distribution(struct explanation *explanation)
{
	struct comparison *comparison = &explanation->comparison;
	AUTO(array_free) histogram bins = { 0 };

	if (!comparison->others.count)
		return 0;
	if (distribution_add(explanation->err, &comparison->others, comparison->slow.duration) <
		    0 ||
	    histogram_build(explanation->err, &bins, &comparison->others, HISTOGRAM_ROWS) < 0)
		return -1;
	output_text(explanation->out, "\nLatency: ");
	bars_write_percentiles(explanation->out, &comparison->others);
	bars_draw(explanation->out, &bins);
	return 0;
}

/* What sets a path apart, if its caller's line has not said so already. */
static void put_remarks(struct explanation *explanation, uint32_t path)
{
	const struct comparison *comparison = &explanation->comparison;
	const struct labels *labels = explanation->timeline->labels;
	const struct path_facts *facts = &comparison->facts.items[path];
	const struct path_facts *parent =
		&comparison->facts.items[comparison->paths.by_id.items[path].parent];
	const struct label *label = facts->label ? labels_get(labels, facts->label) : NULL;

	if (label && label->detail)
		output_printf(explanation->out, " %s", labels_text(labels, label->detail));
	if (label && label->flags & (CALL_SIGNAL | CALL_BLOCKED | CALL_PREEMPTED))
		output_text(explanation->out, label->flags & CALL_SIGNAL    ? " (signal handler)"
					      : label->flags & CALL_BLOCKED ? " blocked"
									    : " preempted");
	if (label && label->call_file) {
		output_text(explanation->out, " at ");
		output_escaped(explanation->out,
			       path_last_part(labels_text(labels, label->call_file)));
		output_printf(explanation->out, ":%u", label->call_line);
	}
	if (!parent->typical.calls)
		return;
	if (!facts->typical.calls)
		output_text(explanation->out, facts->in_other_calls ? "  <- not in typical calls"
								    : "  <- only in the slow call");
	else if (facts->slow.calls >= 2 * facts->most_typical_calls &&
		 parent->slow.calls < 2 * parent->most_typical_calls)
		output_printf(explanation->out, "  <- %.0f times as many calls",
			      (double)facts->slow.calls * (double)comparison->typical_count /
				      (double)facts->typical.calls);
}

static void put_path_line(struct explanation *explanation, uint32_t path, size_t depth)
{
	const struct comparison *comparison = &explanation->comparison;
	const struct path_facts *facts = &comparison->facts.items[path];
	int64_t extra = path_extra_time(facts);

	output_printf(
		explanation->out, "%11s %5.0f%% %11" PRIu64,
		(comparison->typical_count ? format_change(extra) : format_duration(extra)).text,
		percent(extra, path_extra_time(&comparison->facts.items[COMPARED_ROOT])),
		facts->slow.calls);
	if (comparison->typical_count)
		output_printf(explanation->out, " %8s",
			      format_mean_calls(comparison, facts->typical.calls).text);
	output_printf(explanation->out, "  %c %*s", facts->blamed ? '*' : ' ',
		      2 * (int)min_u64(depth, DEEPEST_INDENT), "");
	put_name(explanation, path);
	put_remarks(explanation, path);
	output_char(explanation->out, '\n');
}

static bool is_left_out(size_t depth, size_t length)
{
	return depth >= LONGEST_PATH / 2 && length - depth > LONGEST_PATH / 2;
}

/* The largest blamed path that is not shown yet, below the innermost line that has one. */
static uint32_t next_blamed(const struct explanation *explanation, uint32_t last)
{
	const struct path_tree *paths = &explanation->comparison.paths;

	for (; last; last = paths->by_id.items[last].parent)
		ARRAY_EACH(ranked, &explanation->ranked)
			if (!explanation->shown.items[ranked->id] &&
			    path_tree_leads_through(paths, ranked->id, last))
				return ranked->id;
	return 0;
}

static int put_way_to(struct explanation *explanation, uint32_t path)
{
	path_chain *chain = &explanation->chain;

	if (path_tree_chain(explanation->err, &explanation->comparison.paths, path, chain) < 0)
		return -1;
	for (size_t depth = 0; depth < chain->count; depth++) {
		uint32_t id = chain->items[chain->count - 1 - depth];

		if (explanation->shown.items[id])
			continue;
		explanation->shown.items[id] = true;
		if (!is_left_out(depth, chain->count))
			put_path_line(explanation, id, depth);
		else if (!is_left_out(depth - 1, chain->count))
			output_printf(explanation->out, "%*s...\n", 43 + LONGEST_PATH, "");
	}
	return 0;
}

static int put_paths(struct explanation *explanation)
{
	const struct comparison *comparison = &explanation->comparison;

	if (ARRAY_EXTEND(explanation->err, &explanation->shown, comparison->facts.count) < 0)
		return -1;
	if (comparison_rank_blamed(explanation->err, comparison, &explanation->ranked) < 0)
		return -1;
	if (comparison->typical_count)
		output_printf(explanation->out,
			      "\nAgainst the mean of %" PRIu64
			      " typical calls (* is where the time went):\n"
			      "      extra  share  slow calls  typical    path\n",
			      comparison->typical_count);
	else
		output_text(explanation->out, "\nIts breakdown (* is where the time went):\n"
					      "       time  share       calls    path\n");
	for (uint32_t path = COMPARED_ROOT; path; path = next_blamed(explanation, path))
		if (put_way_to(explanation, path) < 0)
			return -1;
	return 0;
}

static int64_t extra_of_kind(const struct comparison *comparison, enum time_kind kind)
{
	return (int64_t)comparison->slow_by_kind[kind] -
	       comparison_mean(comparison, comparison->typical_by_kind[kind]);
}

static void put_kinds(struct explanation *explanation)
{
	static const char *const names[TIME_KIND_COUNT] = {
		"compute", "system call", "lock wait", "preempted", "interrupt", "lost trace"
	};
	const struct comparison *comparison = &explanation->comparison;
	int64_t whole = path_extra_time(&comparison->facts.items[COMPARED_ROOT]);

	output_text(explanation->out, comparison->typical_count ? "\nThe extra time by kind:\n"
								: "\nIts time by kind:\n");
	for (enum time_kind kind = 0; kind < TIME_KIND_COUNT; kind++) {
		int64_t extra = extra_of_kind(comparison, kind);

		if (extra)
			output_printf(explanation->out, "%11s %5.0f%%  %s\n",
				      (comparison->typical_count ? format_change(extra)
								 : format_duration(extra))
					      .text,
				      percent(extra, whole), names[kind]);
	}
}

static void put_first_branch(struct explanation *explanation)
{
	const struct comparison *comparison = &explanation->comparison;
	const struct path_facts *facts = &comparison->facts.items[comparison->first_branch];

	output_text(explanation->out, "\nThe first branch that left the usual path:\n  ");
	put_name(explanation, comparison->first_branch);
	if (facts->typical.calls)
		output_printf(explanation->out,
			      "\n  %" PRIu64 " times in the slow call, and at most %" PRIu64
			      " in a typical one.\n",
			      facts->slow.calls, facts->most_typical_calls);
	else
		output_text(explanation->out, "\n  No typical call went that way.\n");
}

static int put_cause(struct explanation *explanation)
{
	const struct comparison *comparison = &explanation->comparison;
	path_chain *chain = &explanation->chain;

	if (path_tree_chain(explanation->err, &comparison->paths, comparison->cause, chain) < 0)
		return -1;
	output_printf(explanation->out, "\n%s: %s in ",
		      comparison->typical_count ? "Largest cause" : "Largest part",
		      format_duration(comparison->facts.items[comparison->cause].blamed).text);
	for (size_t depth = 0; depth < chain->count; depth++) {
		if (!is_left_out(depth, chain->count)) {
			output_text(explanation->out, depth ? " > " : "");
			put_name(explanation, chain->items[chain->count - 1 - depth]);
		} else if (!is_left_out(depth - 1, chain->count)) {
			output_text(explanation->out, " > ...");
		}
	}
	output_char(explanation->out, '\n');
	return 0;
}

int write_explanation(struct error *err, const struct view_request *request)
{
	AUTO(explanation_free)
	struct explanation explanation = { .err = err,
					   .out = request->out,
					   .timeline = request->timeline };

	if (comparison_build(err, &explanation.comparison, request->timeline, request->operand) < 0)
		return -1;
	put_summary(&explanation);
	if (put_notes(&explanation) < 0 || put_distribution(&explanation) < 0)
		return -1;
	if (!explanation.comparison.cause) {
		output_text(request->out,
			    "\nWhat the trace holds of it has no extra time to explain.\n");
		return 0;
	}
	if (put_paths(&explanation) < 0)
		return -1;
	put_kinds(&explanation);
	if (explanation.comparison.first_branch)
		put_first_branch(&explanation);
	return put_cause(&explanation);
}

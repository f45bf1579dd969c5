#include "pt-export/analysis/blame_rows.h"

#include "pt-export/timeline/system_code.h"

/* Paths share a row if their extra times differ by less than the whole divided by this. */
#define FOLD_DIVISOR 50
/* With fewer samples of typical calls, a path's absence from them means nothing. */
#define FEWEST_TYPICAL_SAMPLES 10

struct shown_path {
	bool is_shown;
	uint32_t first_callee, next_sibling;
};

struct row_builder {
	const struct comparison *comparison;
	uint32_t cause;
	ARRAY(struct shown_path) shown; /* by path */
	blame_row_list pending; /* the next one last */
};

static void row_builder_free(struct row_builder *builder)
{
	array_free(&builder->shown);
	array_free(&builder->pending);
}

static enum path_remark remark_on(const struct comparison *comparison, uint32_t path)
{
	const struct path_facts *facts = comparison_facts(comparison, path);
	const struct path_facts *outer =
		comparison_facts(comparison, comparison_path(comparison, path)->parent);
	const struct label *label = comparison_label(comparison, path);

	if (label->kind == LABEL_UNSAMPLED)
		return REMARK_UNSAMPLED;
	if (path == ROOT_PATH || !(outer->typical.calls || outer->total.typical_samples))
		return REMARK_NONE;
	if (!comparison_knows_calls(&comparison->typical_sum, path))
		return outer->total.typical_samples >= FEWEST_TYPICAL_SAMPLES &&
				       !facts->total.typical_samples && facts->total.slow_samples
			       ? REMARK_NOT_IN_TYPICAL_SAMPLES
			       : REMARK_NONE;
	/* Samples have kernel frames that a trace of the typical calls lacks. */
	if (outer->total.slow_samples &&
	    (label->kind == LABEL_PAGE_FAULT || is_kernel_code(comparison->tallier.labels, label)))
		return REMARK_NONE;
	if (!facts->typical.calls && comparison->is_thinned)
		return REMARK_NOT_IN_TYPICAL_SAMPLES;
	if (!facts->typical.calls)
		return facts->in_other_calls ? REMARK_NOT_IN_TYPICAL : REMARK_ONLY_IN_SLOW;
	if (facts->total.slow_samples)
		return REMARK_NONE;
	if (2 * facts->typical.calls < comparison->typical_count)
		return 2 * outer->typical.calls < comparison->typical_count
			       ? REMARK_NONE
			       : REMARK_RARE_IN_TYPICAL;
	return facts->slow.sum.calls >= 2 * facts->most_typical_calls &&
			       outer->slow.sum.calls < 2 * outer->most_typical_calls
		       ? REMARK_MORE_CALLS
		       : REMARK_NONE;
}

static struct blame_row row_of(const struct row_builder *builder, uint32_t path, uint32_t depth)
{
	bool is_blamed = comparison_facts(builder->comparison, path)->blamed;

	return (struct blame_row){ path, path, depth, is_blamed || path == builder->cause,
				   remark_on(builder->comparison, path) };
}

static bool is_plain(const struct row_builder *builder, struct blame_row row)
{
	const struct label *label = comparison_label(builder->comparison, row.last);

	return !row.is_marked && !row.remark && !label->detail && !(label->flags & CALL_SIGNAL);
}

static struct blame_row fold_chain(const struct row_builder *builder, struct blame_row row)
{
	const struct comparison *comparison = builder->comparison;
	int64_t slack = comparison_extra(comparison, ROOT_PATH) / FOLD_DIVISOR;

	for (uint32_t callee;
	     is_plain(builder, row) && (callee = builder->shown.items[row.last].first_callee);
	     row.last = callee)
		if (builder->shown.items[callee].next_sibling ||
		    !is_plain(builder, row_of(builder, callee, 0)) ||
		    llabs(comparison_extra(comparison, row.first) -
			  comparison_extra(comparison, callee)) > slack)
			break;
	return row;
}

/* The kernel's way from a system call to the scheduler is the same for every wait. */
static bool only_leads_to_wait(const struct row_builder *builder, struct blame_row row)
{
	const struct comparison *comparison = builder->comparison;
	uint32_t callee = builder->shown.items[row.last].first_callee;

	return is_plain(builder, row) && callee && !builder->shown.items[callee].next_sibling &&
	       is_kernel_code(comparison->tallier.labels,
			      comparison_label(comparison, row.first)) &&
	       label_is_wait(comparison_label(comparison, callee));
}

/* Links each path to be shown into its caller's list, which ends up with the smallest first. */
static int choose_paths(struct error *err, struct row_builder *builder)
{
	AUTO(array_free) path_ranking ranking = { 0 };
	const struct comparison *comparison = builder->comparison;

	if (ARRAY_EXTEND(err, &builder->shown, comparison->facts.count) < 0)
		return -1;
	for (size_t i = comparison->slow_paths.count; i--;) {
		uint32_t path = comparison->slow_paths.items[i];
		const struct path_facts *facts = comparison_facts(comparison, path);

		if (!ARRAY_ITEMS(&builder->shown)[path].is_shown && !facts->blamed &&
		    path != builder->cause && (builder->cause || !facts->is_doubted))
			continue;
		builder->shown.items[comparison_path(comparison, path)->parent].is_shown = true;
		if (ARRAY_PUSH(err, &ranking,
			       (struct ranked_path){ comparison_extra(comparison, path), path }) <
		    0)
			return -1;
	}
	path_ranking_sort(&ranking);
	ARRAY_EACH(path, &ranking) {
		struct shown_path *outer = &ARRAY_ITEMS(
			&builder->shown)[comparison_path(comparison, path->id)->parent];

		builder->shown.items[path->id].next_sibling = outer->first_callee;
		outer->first_callee = path->id;
	}
	return 0;
}

int blame_rows_build(struct error *err, const struct comparison *comparison, uint32_t cause,
		     blame_row_list *rows)
{
	AUTO(row_builder_free) struct row_builder builder = { comparison, .cause = cause };

	if (choose_paths(err, &builder) < 0 ||
	    ARRAY_PUSH(err, &builder.pending, row_of(&builder, ROOT_PATH, 0)) < 0)
		return -1;
	while (builder.pending.count) {
		struct blame_row row =
			fold_chain(&builder, builder.pending.items[--builder.pending.count]);

		if (only_leads_to_wait(&builder, row))
			row.depth--;
		else if (ARRAY_PUSH(err, rows, row) < 0)
			return -1;
		for (uint32_t callee = builder.shown.items[row.last].first_callee; callee;
		     callee = builder.shown.items[callee].next_sibling)
			if (ARRAY_PUSH(err, &builder.pending,
				       row_of(&builder, callee, row.depth + 1)) < 0)
				return -1;
	}
	return 0;
}

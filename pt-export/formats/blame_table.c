#include "pt-export/formats/blame_table.h"

#include <inttypes.h>
#include <stdio.h>

#include "pt-export/analysis/blame_rows.h"
#include "pt-export/formats/wording.h"

#define DEEPEST_INDENT 8
#define LINES_PER_ROW 3

struct short_text format_extra(const struct comparison *comparison, int64_t ns)
{
	return comparison->typical_count ? format_change(ns) : format_duration((uint64_t)ns);
}

static bool shows_samples(const struct comparison *comparison)
{
	return !comparison_knows_calls(&comparison->slow_sum, 0);
}

/* What the slow call had on the path: calls, or the samples behind a sampled time. */
static struct short_text format_slow(const struct comparison *comparison, uint32_t path)
{
	const struct path_facts *facts = comparison_facts(comparison, path);
	struct short_text cell = { "exact" };

	if (comparison_label(comparison, path)->kind == LABEL_SHORT_WAITS)
		cell = (struct short_text){ "summed" };
	else if (!shows_samples(comparison))
		snprintf(cell.text, sizeof(cell.text), "%" PRIu64, facts->slow.sum.calls);
	else if (facts->total.slow_samples || facts->total.slow_sampled_time ||
		 comparison_label(comparison, path)->kind == LABEL_UNSAMPLED)
		snprintf(cell.text, sizeof(cell.text), "%" PRId64, facts->total.slow_samples);
	else if (facts->total.slow_sampled_parks)
		cell = (struct short_text){ "approx" };
	return cell;
}

/* What a typical call had on the path: its calls, or its time if the table shows samples. */
static struct short_text format_typical(const struct comparison *comparison, uint32_t path)
{
	const struct path_facts *facts = comparison_facts(comparison, path);
	uint64_t sum = facts->typical.calls, count = comparison->typical_count;
	bool is_known = comparison_knows_calls(&comparison->typical_sum, path);
	struct short_text cell = { "-" };

	if (shows_samples(comparison))
		return is_known || facts->total.typical_time
			       ? format_duration((uint64_t)facts->total.typical_time)
			       : cell;
	if (!is_known)
		return cell;
	if (sum % count == 0)
		snprintf(cell.text, sizeof(cell.text), "%" PRIu64, sum / count);
	else if (sum < count)
		snprintf(cell.text, sizeof(cell.text), "<1");
	else
		snprintf(cell.text, sizeof(cell.text), "%.*f", sum < 100 * count,
			 (double)sum / (double)count);
	return cell;
}

static void describe_slice(struct prose *prose, const struct label *label)
{
	const char *detail = labels_text(prose->labels, label->detail);

	/* With --syscall-names, the name already includes the detail. */
	if (*detail && !strstr(labels_text(prose->labels, label->name), detail))
		prose_phrase(prose, " %s", detail);
	if (label->flags & (CALL_SIGNAL | CALL_BLOCKED | CALL_PREEMPTED))
		prose_phrase(prose, "%s",
			     label->flags & CALL_SIGNAL	   ? " (signal handler)"
			     : label->flags & CALL_BLOCKED ? " blocked"
							   : " preempted");
	describe_line(prose, label->call_file, label->call_line);
}

static void describe_remark(struct prose *prose, const struct comparison *comparison,
			    const struct blame_row *row)
{
	static const char *const phrases[] = {
		[REMARK_ONLY_IN_SLOW] = "only in the slow call",
		[REMARK_NOT_IN_TYPICAL] = "not in typical calls",
		[REMARK_NOT_IN_TYPICAL_SAMPLES] = "not seen in typical calls",
		[REMARK_RARE_IN_TYPICAL] = "rare in typical calls",
		[REMARK_UNSAMPLED] = "no sample covers it",
	};
	const struct path_facts *facts = comparison_facts(comparison, row->last);

	if (!row->remark)
		return;
	prose_printf(prose, "  ");
	if (row->remark == REMARK_MORE_CALLS)
		prose_phrase(prose, "<- %.0f times as many calls",
			     (double)facts->slow.sum.calls * (double)comparison->typical_count /
				     (double)facts->typical.calls);
	else
		prose_phrase(prose, "<- %s", phrases[row->remark]);
}

static void put_row(struct prose *prose, const struct comparison *comparison,
		    const struct blame_row *row)
{
	int64_t extra = comparison_extra(comparison, row->last);

	prose_phrase(prose, "%9s %4.0f%% %7s", format_extra(comparison, extra).text,
		     percent(extra, comparison_extra(comparison, ROOT_PATH)),
		     format_slow(comparison, row->last).text);
	if (comparison->typical_count)
		prose_phrase(prose, " %7s", format_typical(comparison, row->last).text);
	prose_phrase(prose, " %c %*s", row->is_marked ? '*' : ' ',
		     (int)min_u64(row->depth, DEEPEST_INDENT), "");

	size_t indent = prose_width(prose);

	prose_path(prose, &comparison->tallier.paths, row->first, row->last,
		   LINES_PER_ROW * (PROSE_WIDTH - indent));
	describe_slice(prose, comparison_label(comparison, row->last));
	describe_remark(prose, comparison, row);
	prose_write(prose, 0, indent);
}

static void put_heading(struct prose *prose, const struct comparison *comparison)
{
	const struct tally *typical = &comparison->typical_sum;
	bool has_typical = comparison->typical_count;

	if (has_typical)
		prose_printf(prose, "Against the mean of %" PRIu64 " typical call%s",
			     comparison->typical_count, plural(comparison->typical_count));
	else
		prose_printf(prose, "Its breakdown");
	if (has_typical && comparison->is_thinned)
		prose_printf(prose, ", picked at random");
	if (has_typical && tally_is_sampled(typical))
		prose_printf(prose, ", known from %" PRIu64 " sample%s", typical->samples,
			     plural(typical->samples));
	prose_printf(prose, " ");
	prose_phrase(prose, "(* is where the time went):");
	output_char(prose->out, '\n');
	prose_write(prose, 0, 0);
	output_printf(prose->out, "%9s share %7s%s   path\n", has_typical ? "extra" : "time",
		      shows_samples(comparison) ? "samples" : "calls",
		      has_typical ? " typical" : "");
}

int blame_table_write(struct error *err, struct prose *prose, const struct comparison *comparison,
		      uint32_t cause)
{
	AUTO(array_free) blame_row_list rows = { 0 };

	if (blame_rows_build(err, comparison, cause, &rows) < 0)
		return -1;
	put_heading(prose, comparison);
	ARRAY_EACH(row, &rows)
		put_row(prose, comparison, row);
	return 0;
}

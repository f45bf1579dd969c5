#include "pt-export/formats/stage_wording.h"

#include "pt-export/analysis/outcome.h"
#include "pt-export/analysis/stage_sums.h"
#include "pt-export/formats/wait_wording.h"
#include "pt-export/formats/wording.h"
#include "pt-export/timeline/stages.h"
#include "pt-export/timeline/system_code.h"

#define INDENT 2
#define PATH_INDENT 19
#define LINES_LISTED 3
#define FEWEST_FRAMES 2
#define MOST_FRAMES 8
/* Stages under 1/N of the span share one line. */
#define SMALL_STAGE_DIVISOR 100

static const char *const phrases[STAGE_KIND_COUNT] = {
	[STAGE_SOCKET] = "waiting in the socket", [STAGE_QUEUE] = "waiting in a queue",
	[STAGE_LOOP] = "sharing an event loop",	  [STAGE_ASIDE] = "set aside",
	[STAGE_UPSTREAM] = "waiting for",
};

/* NULL where the span was plainly being served. */
static const char *phrase_of(const struct stage *stage)
{
	return stage->kind & STAGE_ON_LOOP ? "alone on an event loop"
					   : phrases[stage_kind_of(stage->kind)];
}

/* ---- Doubts */

enum doubt {
	DOUBT_PARTS = 1,
	DOUBT_CONTROL_FRAME = 2,
	DOUBT_ASIDE = 4,
	DOUBTS_OF_REQUEST = 7, /* the doubts on whether the span is a request at all */
	DOUBT_OWNER = 8,
	DOUBT_EXCHANGE = 16,
};

static unsigned find_doubts(const struct function_call *call, const struct verdict *verdict)
{
	const struct timed_span *span = call->span;
	uint32_t kind = verdict->stage ? verdict->stage->kind : 0;
	/* A thread that is held up makes any message late, whatever the protocol. */
	bool was_passed_on = stage_kind_of(kind) == STAGE_QUEUE ||
			     (kind & STAGE_INFERRED && !(kind & STAGE_ON_LOOP));
	/* If the parts came close together, the time is right whether they were one request or two.
	 */
	bool came_in_parts = span && span->first_part &&
			     span->start - span->first_part > call->duration / SMALLEST_SHARE;

	return (came_in_parts ? DOUBT_PARTS : 0) |
	       (span && span->is_like_control_frame && was_passed_on ? DOUBT_CONTROL_FRAME : 0) |
	       (verdict->kind == TIME_ASIDE ? DOUBT_ASIDE : 0) |
	       (kind & STAGE_MAY_FOLLOW_JOB ? DOUBT_OWNER : 0) |
	       (kind & STAGE_FITS_LOOSELY ? DOUBT_EXCHANGE : 0);
}

bool span_is_in_doubt(const struct function_call *call, const struct verdict *verdict)
{
	return find_doubts(call, verdict);
}

bool describe_span_doubt(struct prose *prose, const struct function_call *call,
			 const struct verdict *verdict)
{
	unsigned doubts = find_doubts(call, verdict);

	if (doubts & DOUBT_PARTS)
		prose_printf(
			prose,
			"Unsure: the client began to send %s earlier, and that time is left out as its own. If it sent several requests without waiting, as with pipelining or HTTP/2, this is no request's time. ",
			format_duration(call->span->start - call->span->first_part).text);
	if (doubts & DOUBT_CONTROL_FRAME)
		prose_printf(
			prose,
			"Unsure: the client's data has the size of an HTTP/2 control frame. If it was one, the reply was to an earlier request. ");
	if (doubts & DOUBT_OWNER)
		prose_printf(
			prose,
			"Unsure: that work may be the span's own, or that of a job which was ahead of it in the queue. ");
	if (doubts & DOUBT_EXCHANGE)
		prose_printf(
			prose,
			"Unsure: that exchange did not begin and end with the request, so it may be another's, or a health check. ");
	if (doubts & DOUBT_ASIDE)
		prose_printf(
			prose,
			"Unsure: what it waited for, such as a timer or another task, is not seen. %s",
			call->span && call->span->socket
				? "If it was a long poll, or a message that needed no reply, this is no request's time. "
				: "");
	prose->text.size -= doubts && prose->text.size;
	return doubts;
}

/* ---- Paths */

void describe_stage_of(struct prose *prose, const struct verdict *verdict)
{
	const struct stage *stage = verdict->stage;

	if (stage && phrase_of(stage) && stage_kind_of(stage->kind) < STAGE_ASIDE)
		prose_printf(prose, ", while %s", phrase_of(stage));
	if (verdict_is_inferred(verdict))
		prose_printf(prose, " (inferred)");
}

static bool is_in_sum(const struct slowest_call *slowest, const struct stage_sum *sum,
		      uint32_t path)
{
	const struct timeline *whole = slowest->census.whole;
	const struct stage *stage =
		verdict_stage(whole, &slowest->comparison, &slowest->census.slowest, path);

	return path > ROOT_PATH && stage && stage_name(whole->labels, stage) == sum->name &&
	       comparison_path(&slowest->comparison, path)->name != sum->name;
}

/* A line of a stage: the blamed paths at and below one path. */
struct cause_line {
	uint32_t path;
	int64_t time;
	enum time_kind kind; /* of the largest of them */
};

/* A wait and a preemption at one place have one path, whose kind is the wait's. */
static enum time_kind main_kind_at(const struct slowest_call *slowest, uint32_t path)
{
	const struct path_facts *facts = comparison_facts(&slowest->comparison, path);

	if (2 * facts->slow.sum.preempted <= facts->slow.sum.self_time)
		return facts->slow.kind.own;
	return slowest->verdict.kind == TIME_THROTTLED ? TIME_THROTTLED : TIME_PREEMPTED;
}

/* Adds a blamed path to a line. Paths must come largest first. Returns the new count of lines. */
static size_t add_line(const struct slowest_call *slowest, struct cause_line *lines, size_t count,
		       struct ranked_path blamed)
{
	const struct comparison *comparison = &slowest->comparison;
	const struct path_tree *tree = &comparison->tallier.paths;
	const struct verdict *verdict = &slowest->verdict;
	struct cause_line line = { verdict_trim_path(comparison, blamed.id), blamed.extra,
				   main_kind_at(slowest, blamed.id) };

	if (verdict->path > ROOT_PATH && verdict->path != comparison_top(comparison, blamed.id) &&
	    path_tree_leads_through(tree, blamed.id, verdict->path))
		line.path = verdict->path;
	else if (line.path <= comparison_top(comparison, blamed.id))
		line.path = blamed.id;
	for (size_t i = 0; i < count; i++) {
		if (path_tree_leads_through(tree, line.path, lines[i].path)) {
			lines[i].time += line.time;
			return count;
		}
	}
	if (count < LINES_LISTED)
		lines[count++] = line;
	return count;
}

/* Names only the program's own functions, from where the path leaves those of typical spans. */
static void put_line(struct prose *prose, const struct comparison *comparison,
		     const struct stage_sum *sum, struct cause_line line)
{
	uint32_t first = blame_find_departure(comparison, line.path), names[MOST_FRAMES];
	size_t start = MOST_FRAMES;

	for (uint32_t path = line.path;
	     start && path > ROOT_PATH && (path >= first || start > MOST_FRAMES - FEWEST_FRAMES);
	     path = comparison_path(comparison, path)->parent) {
		const struct label *label = comparison_label(comparison, path);

		if (path == line.path ||
		    (label->name != sum->name && !blame_is_beneath_program(comparison, path) &&
		     !is_start_up_frame(labels_text(prose->labels, label->name)) &&
		     !is_nameless(prose->labels, label)))
			names[--start] = comparison_path(comparison, path)->name;
	}
	prose_phrase(prose, "%*s%8s %3.0f%%  ", 2 * INDENT, "",
		     format_duration(min_u64((uint64_t)line.time, sum->time)).text,
		     percent(line.time, (int64_t)sum->time));
	prose_names(prose, names + start, MOST_FRAMES - start, 3 * (PROSE_WIDTH - PATH_INDENT));
	if (*time_kinds[line.kind].phrase && line.kind != TIME_UPSTREAM)
		prose_printf(prose, " (%s)", time_kinds[line.kind].noun);
	prose_write(prose, 0, PATH_INDENT);
}

/* ---- Stages */

static void describe_server(struct prose *prose, const struct slowest_call *slowest,
			    const struct stage *stage)
{
	const struct timeline *whole = slowest->census.whole;
	struct waker thread = waker_of_track(whole, stage->track, stage->start);

	describe_thread(&prose->text, prose->labels, &thread, thread.pid);
}

static void describe_stage(struct prose *prose, const struct slowest_call *slowest,
			   const struct stage_sum *sum, bool has_paths)
{
	const struct stage *stage = &sum->longest;
	enum stage_kind kind = stage_kind_of(stage->kind);
	const char *phrase = phrase_of(stage);
	bool is_goroutine = slowest->census.slowest.span->is_goroutine && kind != STAGE_SOCKET;

	prose_printf(prose, "%s", phrase ?: is_goroutine ? "on its goroutine" : "being served");
	if (kind == STAGE_UPSTREAM) {
		prose_printf(prose, " ");
		prose_name(prose, stage->text);
	} else if (!phrase && !is_goroutine && stage->track != NO_TRACK) {
		prose_printf(prose, " by ");
		describe_server(prose, slowest, stage);
	}
	if (stage->kind & STAGE_INFERRED)
		prose_printf(prose, " (inferred)");
	if (slowest->comparison.typical_count)
		prose_printf(prose, ", typically %s", format_duration(sum->typical_time).text);
	if (!phrase || kind == STAGE_UPSTREAM || (stage->track == NO_TRACK && !is_goroutine) ||
	    (!has_paths && kind != STAGE_ASIDE)) {
		prose_printf(prose, has_paths ? ", in" : "");
		return;
	}
	prose_printf(prose, ", while %s", is_goroutine ? "the goroutine that took it" : "");
	if (!is_goroutine)
		describe_server(prose, slowest, stage);
	prose_printf(prose, kind == STAGE_ASIDE ? " served others or was idle" : " was in");
}

static void put_stage(struct prose *prose, const struct slowest_call *slowest,
		      const struct stage_sum *sum, const path_ranking *blamed)
{
	struct cause_line lines[LINES_LISTED];
	size_t count = 0;

	ARRAY_EACH(path, blamed) {
		if (is_in_sum(slowest, sum, path->id))
			count = add_line(slowest, lines, count, *path);
	}
	prose_phrase(prose, "%*s%s ", INDENT, "", format_duration(sum->time).text);
	describe_stage(prose, slowest, sum, count);
	prose_write(prose, 0, 2 * INDENT);
	for (size_t i = 0; i < count; i++)
		put_line(prose, &slowest->comparison, sum, lines[i]);
}

static void put_headline(struct prose *prose, struct slowest_call *slowest, bool has_fired)
{
	const struct function_call *slow = &slowest->census.slowest;
	struct census *census = slowest->typical;
	struct distribution *typical =
		census->latency.all.count > 1 ? &census->latency.all : &census->ordinary;

	prose_function(prose, slow->name);
	if (slow->span->socket) {
		prose_printf(prose, " on ");
		prose_name(prose, slow->span->socket);
	}
	prose_printf(
		prose, " %s %s",
		slow->is_stuck			    ? "was stuck, and had not ended after"
		: !slow->span->socket || !has_fired ? "took"
		: find_doubts(slow, &slowest->verdict) & DOUBTS_OF_REQUEST
			? "may be no single request. From the client's last data, the server's next took"
			: "took",
		format_duration(slow->duration).text);
	if (census->ordinary.count)
		prose_printf(prose, ", where %s is typical",
			     format_duration(distribution_percentile(typical, 50)).text);
	prose_printf(prose, ".");
	prose_write(prose, 0, 0);
}

int stages_write(struct error *err, struct prose *prose, struct slowest_call *slowest)
{
	const struct function_call *slow = &slowest->census.slowest;
	AUTO(array_free) stage_sum_list sums = { 0 };
	AUTO(array_free) path_ranking blamed = { 0 };
	bool has_fired = !outcome_never_fired(slowest->census.timeline, slow->duration);
	uint64_t rest = 0;

	put_headline(prose, slowest, has_fired);
	if (!has_fired)
		return 0;
	if (stage_sums_find(err, slowest->typical, slow, &sums) < 0 ||
	    blame_rank(err, &slowest->comparison, &blamed) < 0)
		return -1;
	ARRAY_EACH(sum, &sums) {
		if (sum->time < slow->duration / SMALL_STAGE_DIVISOR)
			rest += sum->time;
		else
			put_stage(prose, slowest, sum, &blamed);
	}
	if (!rest)
		return 0;
	prose_phrase(prose, "%*s%s elsewhere", INDENT, "", format_duration(rest).text);
	prose_write(prose, 0, 0);
	return 0;
}

#include "pt-export/formats/stage_wording.h"

#include "pt-export/analysis/stage_sums.h"
#include "pt-export/formats/wait_wording.h"
#include "pt-export/formats/wording.h"
#include "pt-export/timeline/stages.h"
#include "pt-export/timeline/system_code.h"

#define INDENT 2
#define PATH_INDENT 19
#define PATHS_LISTED 3
#define LAST_FRAMES 4
/* Stages under this part of the span share one line. */
#define SMALL_STAGE_DIVISOR 100

static const char *const phrases[STAGE_KIND_COUNT] = {
	[STAGE_SOCKET] = "waiting in the socket", [STAGE_QUEUE] = "waiting in a queue",
	[STAGE_LOOP] = "sharing an event loop",	  [STAGE_ASIDE] = "set aside",
	[STAGE_UPSTREAM] = "waiting for",
};

/* ---- Doubts */

/* If the parts came close together, the time is right whether they were one request or two. */
static bool came_in_parts(const struct function_call *call)
{
	return call->span && call->span->first_part &&
	       call->span->start - call->span->first_part > call->duration / SMALLEST_SHARE;
}

bool span_is_in_doubt(const struct function_call *call, const struct verdict *verdict)
{
	return came_in_parts(call) || verdict->kind == TIME_ASIDE;
}

bool describe_span_doubt(struct prose *prose, const struct function_call *call,
			 const struct verdict *verdict)
{
	if (!span_is_in_doubt(call, verdict))
		return false;
	prose_printf(prose, "Unsure:");
	if (came_in_parts(call))
		prose_printf(
			prose,
			" the client began to send %s earlier, and that time is left out as its own. If it sent several requests without waiting, as with pipelining or HTTP/2, this is no request's time.",
			format_duration(call->span->start - call->span->first_part).text);
	if (verdict->kind == TIME_ASIDE)
		prose_printf(
			prose, " %s it waited for, such as a timer or another task, is not seen.%s",
			came_in_parts(call) ? "What" : "what",
			call->span && call->span->socket
				? " If it was a long poll, or a message that needed no reply, this is no request's time."
				: "");
	return true;
}

/* ---- Paths */

/* The path that is directly below the root, on the way to this one. */
static uint32_t top_of(const struct comparison *comparison, uint32_t path)
{
	while (path > ROOT_PATH && comparison_path(comparison, path)->parent != ROOT_PATH)
		path = comparison_path(comparison, path)->parent;
	return path;
}

/* The span's stage whose frame the path is under, or NULL. */
static const struct stage *stage_of_path(const struct slowest_call *slowest,
					 const struct timed_span *span, uint32_t path)
{
	const struct comparison *comparison = &slowest->comparison;
	const struct timeline *whole = slowest->census.whole;

	for (uint32_t i = 0; span && path > ROOT_PATH && i < span->stage_count; i++) {
		const struct stage *stage = &whole->spans.stages.items[span->first_stage + i];

		if (stage_name(whole->labels, stage) ==
		    comparison_path(comparison, top_of(comparison, path))->name)
			return stage;
	}
	return NULL;
}

void describe_stage_of_path(struct prose *prose, const struct slowest_call *slowest,
			    const struct function_call *call, uint32_t path)
{
	const struct stage *stage = stage_of_path(slowest, call->span, path);

	if (!stage || stage_kind_of(stage->kind) >= STAGE_ASIDE)
		return;
	prose_printf(prose, ", while %s%s", phrases[stage_kind_of(stage->kind)],
		     stage->kind & STAGE_INFERRED ? " (inferred)" : "");
}

static bool is_in_sum(const struct slowest_call *slowest, const struct stage_sum *sum,
		      uint32_t path)
{
	const struct stage *stage = stage_of_path(slowest, slowest->census.slowest.span, path);

	return path > ROOT_PATH &&
	       (stage ? stage_name(slowest->census.whole->labels, stage) : 0) == sum->name;
}

/* Its last few frames, which for a wait end at its place. */
static void put_path(struct prose *prose, const struct slowest_call *slowest,
		     const struct stage_sum *sum, struct ranked_path blamed)
{
	const struct comparison *comparison = &slowest->comparison;
	enum time_kind kind = comparison_facts(comparison, blamed.id)->slow.kind.own;
	uint32_t last = verdict_trim_path(comparison, blamed.id), first = last;
	uint32_t outer = sum->name ? top_of(comparison, blamed.id) : ROOT_PATH;

	if (last <= outer)
		last = first = blamed.id;
	if (last == outer)
		return;
	for (size_t count = 1; comparison_path(comparison, first)->parent != outer &&
			       (count < LAST_FRAMES || blame_is_beneath_program(comparison, first));
	     count++)
		first = comparison_path(comparison, first)->parent;
	prose_phrase(prose, "%*s%8s %3.0f%%  ", 2 * INDENT, "",
		     format_duration(min_u64((uint64_t)blamed.extra, sum->time)).text,
		     percent(blamed.extra, (int64_t)sum->time));
	prose_path(prose, &comparison->tallier.paths, first, last, 2 * (PROSE_WIDTH - PATH_INDENT));
	if (*time_kinds[kind].phrase && kind != TIME_UPSTREAM)
		prose_printf(prose, " (%s)", time_kinds[kind].noun);
	prose_write(prose, 0, PATH_INDENT);
}

/* ---- Stages */

static void describe_server(struct prose *prose, const struct slowest_call *slowest,
			    const struct stage *stage)
{
	const struct timeline *whole = slowest->census.whole;
	struct waker thread = waker_of_track(whole, stage->track, WAIT_THREAD, stage->start);

	describe_thread(&prose->text, prose->labels, &thread, thread.pid);
}

static void describe_stage(struct prose *prose, const struct slowest_call *slowest,
			   const struct stage_sum *sum, bool has_paths)
{
	const struct stage *stage = &sum->longest;
	enum stage_kind kind = stage_kind_of(stage->kind);
	bool is_goroutine = slowest->census.slowest.span->is_goroutine && kind != STAGE_SOCKET;

	prose_printf(prose, "%s",
		     phrases[kind]
			     ?: is_goroutine ? "on its goroutine"
					     : "being served");
	if (kind == STAGE_UPSTREAM) {
		prose_printf(prose, " ");
		prose_name(prose, stage->text);
	} else if (!phrases[kind] && !is_goroutine && stage->track != NO_TRACK) {
		prose_printf(prose, " by ");
		describe_server(prose, slowest, stage);
	}
	if (stage->kind & STAGE_INFERRED)
		prose_printf(prose, " (inferred)");
	if (slowest->comparison.typical_count)
		prose_printf(prose, ", typically %s", format_duration(sum->typical_time).text);
	if (!phrases[kind] || kind == STAGE_UPSTREAM || stage->track == NO_TRACK ||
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
	struct ranked_path paths[PATHS_LISTED];
	size_t count = 0;

	ARRAY_EACH(path, blamed) {
		if (count < PATHS_LISTED && is_in_sum(slowest, sum, path->id) &&
		    (!sum->name || top_of(&slowest->comparison, path->id) != path->id))
			paths[count++] = *path;
	}
	prose_phrase(prose, "%*s%s ", INDENT, "", format_duration(sum->time).text);
	describe_stage(prose, slowest, sum, count);
	prose_write(prose, 0, 2 * INDENT);
	for (size_t i = 0; i < count; i++)
		put_path(prose, slowest, sum, paths[i]);
}

static void put_headline(struct prose *prose, struct slowest_call *slowest)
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
		slow->is_stuck	      ? "was stuck, and had not ended after"
		: !slow->span->socket ? "took"
		: span_is_in_doubt(slow, &slowest->verdict)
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
	const struct timed_span *span = slowest->census.slowest.span;
	AUTO(array_free) stage_sum_list sums = { 0 };
	AUTO(array_free) path_ranking blamed = { 0 };
	uint64_t rest = 0;

	if (stage_sums_find(err, slowest->typical, span, &sums) < 0 ||
	    blame_rank(err, &slowest->comparison, &blamed) < 0)
		return -1;
	put_headline(prose, slowest);
	ARRAY_EACH(sum, &sums) {
		if (sum->time < (span->end - span->start) / SMALL_STAGE_DIVISOR)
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

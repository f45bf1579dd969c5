#include "pt-record/spans/sources/upstreams.h"

#include "common/util/sort.h"
#include "pt-record/bpf/addresses.h"

#define KEPT_WAITS ((size_t)16384)
/* An inferred exchange is at least 1/N of its request. */
#define MOST_INFERRED 8
#define MOST_CANDIDATES 256
/* How long a server may take to pass a message on. */
#define TIGHT_FIT 1000000ULL

struct matcher {
	const struct open_span *span;
	uint64_t end, shortest;
	struct stages *stages;
	struct upstream_wait *candidates[MOST_CANDIDATES];
	size_t count;
};

int upstreams_add(struct error *err, struct upstreams *upstreams,
		  const struct exchange_record *record)
{
	const struct record_head *head = &record->head;
	upstream_list *list =
		head->time - record->since >= upstreams->programs->state->threshold / STALL_DIVISOR
			? &upstreams->lengthy
			: &upstreams->brief;

	if (list->count == 2 * KEPT_WAITS)
		ARRAY_REMOVE(list, 0, KEPT_WAITS);
	return ARRAY_PUSH(err, list,
			  (struct upstream_wait){ head->time, record->since, head->pid, head->tid,
						  record->peer, record->blocked_thread,
						  .had_span = record->had_span });
}

static void overlay(struct matcher *matcher, const struct upstream_wait *wait, uint32_t flags,
		    uint32_t tid)
{
	struct stage stage = { wait->from, min_u64(wait->to, matcher->end), STAGE_UPSTREAM | flags,
			       .tid = tid };

	memcpy(stage.text, peer_format(&wait->peer).text, sizeof(stage.text));
	stages_overlay(matcher->stages, &stage);
}

/* The stage in which the thread served the request at that time, or NULL. */
static const struct stage *find_served(const struct matcher *matcher,
				       const struct upstream_wait *wait)
{
	const struct stages *stages = matcher->stages;

	for (const struct stage *stage = stages->all; stage < stages->all + stages->count;
	     stage++) {
		if (stage_kind_of(stage->kind) == STAGE_SERVED && stage->tid == wait->tid &&
		    stage->from <= wait->from && wait->from < stage->to)
			return stage;
	}
	return NULL;
}

static void consider(struct matcher *matcher, struct upstream_wait *wait)
{
	const struct open_span *span = matcher->span;

	if (wait->pid != span->pid || wait->from < span->trail.taken_at ||
	    wait->from >= matcher->end)
		return;

	const struct stage *served = span->is_in_go ? NULL : find_served(matcher, wait);

	if (served && wait->blocked_thread)
		overlay(matcher, wait, served->kind & STAGE_INFERRED, wait->tid);
	else if (!(wait->blocked_thread && wait->had_span) && !wait->is_claimed &&
		 matcher->count < MOST_CANDIDATES &&
		 min_u64(wait->to, matcher->end) - wait->from >= matcher->shortest)
		matcher->candidates[matcher->count++] = wait;
}

static void consider_list(struct matcher *matcher, const upstream_list *list, uint64_t slack)
{
	for (size_t i = ARRAY_COUNT_UP_TO(list, matcher->span->trail.taken_at);
	     i < list->count && list->items[i].to <= matcher->end + slack; i++)
		consider(matcher, &list->items[i]);
}

static int longest_first(const void *left, const void *right)
{
	const struct upstream_wait *a = *(struct upstream_wait *const *)left;
	const struct upstream_wait *b = *(struct upstream_wait *const *)right;

	return compare_u64(b->to - b->from, a->to - a->from);
}

/* Keeps the longest candidates that do not overlap, and returns their total time. */
static uint64_t choose(struct matcher *matcher)
{
	struct upstream_wait **all = matcher->candidates;
	uint64_t time = 0;
	size_t kept = 0;

	qsort(all, matcher->count, sizeof(struct upstream_wait *), longest_first);
	for (size_t i = 0; i < matcher->count; i++) {
		bool overlaps = false;

		for (size_t k = 0; k < kept; k++)
			overlaps |= all[k]->from < all[i]->to && all[i]->from < all[k]->to;
		if (overlaps)
			continue;
		time += min_u64(all[i]->to, matcher->end) - all[i]->from;
		all[kept++] = all[i];
	}
	matcher->count = kept;
	return time;
}

/* From the start of the first candidate to the end of the last. */
static struct upstream_wait hull_of(const struct matcher *matcher)
{
	struct upstream_wait hull = { .from = UINT64_MAX };

	for (size_t i = 0; i < matcher->count; i++) {
		hull.from = min_u64(hull.from, matcher->candidates[i]->from);
		hull.to = max_u64(hull.to, matcher->candidates[i]->to);
	}
	return hull;
}

/* Lists the open exchanges that began during the request, and returns their number. */
static size_t list_unanswered(const struct upstreams *upstreams, const struct matcher *matcher,
			      struct upstream_wait *ret, size_t room)
{
	const struct programs *programs = upstreams->programs;
	size_t count = 0;

	for (size_t i = 0; i < SOCKET_SLOTS && count < room; i++) {
		const struct exchange *open = &programs->exchanges[i];
		uint64_t since = open->since;

		if (since >= matcher->span->trail.taken_at &&
		    since + matcher->shortest < matcher->end)
			ret[count++] = (struct upstream_wait){ matcher->end, since, open->pid,
							       open->tid, .peer = open->peer };
	}
	return count;
}

void upstreams_match(struct upstreams *upstreams, const struct open_span *span, uint64_t end,
		     bool claims, struct stages *stages)
{
	uint64_t length = end - min_u64(span->trail.taken_at, end);
	struct matcher matcher = { span, end, length / MOST_INFERRED, .stages = stages };
	struct upstream_wait unanswered[MOST_INFERRED];
	/* The request's thread has only ever had one request at a time. */
	bool is_plain = !span->is_in_go && stages->count &&
			stages->all[stages->count - 1].kind == STAGE_SERVED;

	if (!span->trail.taken_at)
		return;
	consider_list(&matcher, &upstreams->brief, 0);
	/* A server that gives up on another may answer first, and close that connection after. */
	consider_list(&matcher, &upstreams->lengthy, length / 64);
	if (3 * choose(&matcher) < 2 * length && length >= upstreams->programs->state->threshold &&
	    !stages_time_in(stages, STAGE_UPSTREAM)) {
		for (size_t i = list_unanswered(upstreams, &matcher, unanswered, MOST_INFERRED);
		     i--;)
			consider(&matcher, &unanswered[i]);
	}
	/* An ordinary request is only a yardstick, so its longest exchange is kept even if that
	 * fills little of it. */
	if (3 * choose(&matcher) < 2 * length)
		matcher.count =
			end - span->start < upstreams->programs->state->threshold && matcher.count;

	struct upstream_wait all = hull_of(&matcher);
	uint64_t called_at = span->trail.turns.called_at;
	bool is_tight = all.from <= span->trail.taken_at + max_u64(length / 16, 2 * TIGHT_FIT) &&
			all.to + max_u64(length / 64, TIGHT_FIT) >= end;

	if (is_plain &&
	    (called_at < all.to || called_at > all.to + max_u64(length / 16, TIGHT_FIT)))
		return;
	for (size_t i = 0; i < matcher.count; i++) {
		matcher.candidates[i]->is_claimed = claims && (is_tight || is_plain);
		overlay(&matcher, matcher.candidates[i],
			STAGE_INFERRED | (is_tight || is_plain ? 0 : STAGE_FITS_LOOSELY),
			is_plain ? span->tid : UNKNOWN_ID);
	}
}

void upstreams_free(struct upstreams *upstreams)
{
	array_free(&upstreams->brief);
	array_free(&upstreams->lengthy);
}

#include "pt-record/spans/stages.h"

/* A worker with nothing else to do takes its next job sooner than this. */
#define LONGEST_TURNAROUND 100000

struct stager {
	struct stages *stages;
	uint64_t time, end;
	uint64_t shortest_aside;
	uint64_t taken_at;
};

/* Adds a stage from the end of the previous one to `until`. */
static void add(struct stager *stager, uint32_t kind, uint32_t tid, uint64_t until)
{
	struct stages *stages = stager->stages;
	struct stage *last = stages->count ? &stages->all[stages->count - 1] : NULL;

	until = min_u64(until, stager->end);
	if (until <= stager->time)
		return;
	if (kind == STAGE_ASIDE && until - stager->time < stager->shortest_aside)
		kind = STAGE_LOOP;
	if (last && last->kind == kind && last->tid == tid)
		last->to = until;
	else
		stages->all[stages->count++] = (struct stage){ stager->time, until, kind, tid, "" };
	stager->time = until;
}

/* A worker cannot have taken the span before `free_at`, when it was done with its previous span. */
static void add_worker(struct stager *stager, uint32_t tid, uint64_t free_at, uint64_t until,
		       uint32_t doubt)
{
	doubt |= stage_gap_bits(stager->taken_at - min_u64(free_at, stager->taken_at));
	add(stager, STAGE_QUEUE, tid, min_u64(free_at, until));
	add(stager, STAGE_SERVED | STAGE_INFERRED | doubt, tid, until);
}

static void add_loop(struct stager *stager, const struct trail *trail, uint32_t tid)
{
	const struct turns *turns = &trail->turns;
	const struct helper *helper = &trail->helper;

	/* Of several replies in one turn, a later one may be from a worker that woke nobody. */
	if (helper->tid && helper->has_peers && helper->since == helper->until)
		add(stager, STAGE_QUEUE | STAGE_INFERRED | STAGE_MAY_FOLLOW_JOB, helper->tid,
		    helper->until);
	else if (helper->tid)
		add_worker(stager, helper->tid, helper->since, helper->until, 0);
	for (size_t i = 0; i < KEPT_STALLS; i++) {
		add(stager, STAGE_ASIDE, tid, turns->stalls[i].from);
		add(stager, STAGE_LOOP, tid, turns->stalls[i].to);
	}
	add(stager, STAGE_ASIDE, tid, turns->is_in_poll ? stager->end : turns->last_turn);
	add(stager, STAGE_LOOP, tid, stager->end);
}

static uint32_t find_earlier_job(const struct trail *trail)
{
	const struct turns *turns = &trail->turns;

	if (turns->last_event < turns->called_at && turns->called_at < trail->taken_at &&
	    turns->was_called_for_job)
		return STAGE_FOLLOWS_JOB;
	return max_u64(turns->last_event, turns->called_at) + LONGEST_TURNAROUND < trail->taken_at
		       ? STAGE_MAY_FOLLOW_JOB
		       : 0;
}

void stages_find(const struct open_span *span, uint64_t end, uint32_t end_tid, uint64_t threshold,
		 struct stages *ret)
{
	const struct trail *trail = &span->trail;
	struct stager stager = { ret, span->start, end, threshold / STALL_DIVISOR,
				 trail->taken_at };
	uint32_t last_tid = end_tid == UNKNOWN_ID ? span->tid : end_tid;
	/* If the span changed threads, the first thread let go of it by the time that it
	 * blocked. */
	uint64_t left_at = min_u64(trail->left_at ?: UINT64_MAX, trail->paused_at ?: UINT64_MAX);

	ret->count = 0;
	add(&stager, STAGE_SOCKET, span->tid, trail->taken_at ?: end);
	if (span->is_in_go && trail->changed_goroutine) {
		add_worker(&stager, UNKNOWN_ID, trail->turns.last_event, end,
			   find_earlier_job(trail));
	} else if (span->is_in_go) {
		add(&stager, STAGE_SERVED, last_tid, end);
	} else if (last_tid == span->tid && !trail->left_at) {
		add(&stager,
		    STAGE_SERVED | (trail->turns.is_loop ? STAGE_INFERRED | STAGE_ON_LOOP : 0),
		    last_tid, end);
	} else if (last_tid == span->tid) {
		add(&stager,
		    trail->left_for_poll && !trail->turns.is_loop ? STAGE_SERVED | STAGE_INFERRED
								  : STAGE_LOOP,
		    span->tid, trail->left_at);
		add_loop(&stager, trail, last_tid);
	} else {
		if (span->kind == SPAN_REQUEST && left_at < end)
			add(&stager, STAGE_LOOP, span->tid, left_at);
		if (trail->turns.starts_spans)
			add_loop(&stager, trail, last_tid);
		else
			add_worker(&stager, last_tid, trail->turns.last_event, end,
				   find_earlier_job(trail));
	}
}

bool stages_overlay(struct stages *stages, const struct stage *stage)
{
	size_t first = 0, end;

	if (stages->count + 2 >= STAGE_LIMIT || stage->from >= stage->to)
		return false;
	while (first < stages->count && stages->all[first].to <= stage->from)
		first++;
	for (end = first; end < stages->count && stages->all[end].from < stage->to;)
		end++;
	if (first == end)
		return false;

	struct stage pieces[] = { stages->all[first], *stage, stages->all[end - 1] };
	bool has_before = pieces[0].from < stage->from;
	bool has_after = stage->to < pieces[2].to;
	size_t count = 1 + has_before + has_after;

	pieces[0].to = stage->from;
	pieces[2].from = stage->to;
	pieces[2].kind =
		stage_kind_of(pieces[2].kind) | (pieces[2].kind & (STAGE_INFERRED | STAGE_ON_LOOP));
	memmove(&stages->all[first + count], &stages->all[end],
		(stages->count - end) * sizeof(*stage));
	memcpy(&stages->all[first], &pieces[!has_before], count * sizeof(*stage));
	stages->count = stages->count - (end - first) + count;
	return true;
}

uint64_t stages_time_in(const struct stages *stages, enum stage_kind kind)
{
	uint64_t time = 0;

	for (const struct stage *stage = stages->all; stage < stages->all + stages->count; stage++)
		time += stage_kind_of(stage->kind) == kind ? stage->to - stage->from : 0;
	return time;
}

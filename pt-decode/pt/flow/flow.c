#include "pt-decode/pt/flow/flow.h"

#include <inttypes.h>

#include "common/util/notice.h"
#include "pt-decode/pt/flow/follow.h"
#include "pt-decode/pt/flow/gap.h"
#include "pt-decode/pt/flow/graph_run.h"

struct edge_key known_code_edge(const struct known_code *code, const struct raw_event *event)
{
	if (event->from)
		return graph_edge(&code->graph, event->from, event->to);
	return *(const struct edge_key *)intern_key(&code->edge_keys, event->to);
}

void flow_init(struct flow *flow, struct error *err, const struct settings *settings,
	       struct known_code *code)
{
	flow->settings = settings;
	flow->code = code;
	flow->view = (struct code_view){ .cache = &code->cache, .err = err };
	flow->track.view = flow->guide.view = &flow->view;
}

void flow_deinit(struct flow *flow)
{
	guide_leave_bytes(&flow->guide);
	tokens_deinit(&flow->track.tokens);
	array_free(&flow->track.returns);
	array_free(&flow->track.events);
	array_free(&flow->track.landings);
	array_free(&flow->values);
	array_free(&flow->instruction_counts);
	array_free(&flow->tenure_changes);
}

static void find_context_position(struct flow *flow)
{
	flow->context_position =
		flow->context + 1 < flow->contexts_end
			? marks_position_at(&flow->track.tokens.marks, flow->context[1].tsc)
			: SIZE_MAX;
}

static void enter_context(struct flow *flow)
{
	struct code_view *view = &flow->view;
	struct track *track = &flow->track;

	walk_set_view(flow, flow->context->user, flow->context->kernel, view->mode);
	if (!flow->tenure_changes.count ||
	    ARRAY_LAST(&flow->tenure_changes).context->tenure != flow->context->tenure)
		code_view_check(view, ARRAY_PUSH(view->err, &flow->tenure_changes,
						 (struct tenure_change){ track->events.count,
									 flow->context }));
	find_context_position(flow);
}

/* The trace's clock is only an estimate, so the next context waits for a point where it can be
 * true: user code cannot change threads, and the code before an item ran before that item. */
static bool may_change_context(const struct flow *flow)
{
	const struct track *track = &flow->track;
	bool is_item = track_token(track) == TOKEN_ITEM;

	if (is_item && track->tokens.items.items[track->next_item].type == ITEM_ENABLE)
		return true;
	if (flow->state == FLOW_ON && is_item)
		return false;
	return flow->state != FLOW_ON || is_kernel_address(track->address) ||
	       flow->context[1].tenure == flow->context->tenure;
}

static void change_context(struct flow *flow)
{
	bool ends_gap =
		flow->state == FLOW_LOST && flow->context[1].tenure != flow->context->tenure;
	enum gap_cause cause = flow->gap.edge.detail;
	uint32_t disabled_moment = flow->gap.disabled_moment;

	if (ends_gap)
		gap_close(flow, disabled_moment ?: flow_moment_before(flow), NULL);
	flow->context++;
	enter_context(flow);
	/* The thread that comes in is as lost as the one that left. */
	if (ends_gap && !disabled_moment) {
		gap_open(flow, cause, false);
		if (!flow->view.failed)
			ARRAY_LAST(&flow->track.events).moment = flow_moment_before(flow);
	}
}

static void begin_slice(struct flow *flow)
{
	struct track *track = &flow->track;
	const struct tokens *tokens = &track->tokens;

	track->position = track->next_target = track->next_item = track->events.count =
		track->returns.count = track->landings.count = 0;
	flow->values.count = flow->instruction_counts.count = flow->tenure_changes.count = 0;
	flow->state = FLOW_OFF;
	flow->view.mode = flow->next_mode = MODE_UNKNOWN;
	flow->first_deferral = SIZE_MAX;
	flow->gap = (struct open_gap){ 0 };
	if (flow->is_fresh)
		flow->unreported_ratio = tokens->first_ratio;
	while (track->returns.count < RETURN_STACK_FLOOR &&
	       code_view_check(&flow->view, ARRAY_PUSH(flow->view.err, &track->returns, 0)))
		continue;
	enter_context(flow);
	if (flow->settings->options.engine == ENGINE_LIBIPT)
		guide_begin(&flow->guide, &flow->slice, !tokens->needs_newer_libipt);
}

static void end_slice(struct flow *flow)
{
	struct track *track = &flow->track;

	track->position--;
	if (flow->state == FLOW_LOST && flow->is_last) {
		gap_close(flow, flow->gap.disabled_moment ?: flow_token_moment(flow), NULL);
	} else if (flow->state == FLOW_LOST) {
		track->events.count = flow->gap.event;
		flow->values.count = flow->gap.value;
	}
	if (flow->guide.lost_its_way)
		notice("libipt and pt-decode disagree about the trace after offset %" PRIu64
		       " (libipt: %s); please report this",
		       flow->slice.offset,
		       flow->guide.status < 0 ? pt_errstr(pt_errcode(flow->guide.status))
					      : "another instruction");
	guide_leave_bytes(&flow->guide);
}

static void update_context(struct flow *flow)
{
	while (flow->track.position >= flow->context_position && may_change_context(flow))
		change_context(flow);
}

/* Points the last branch at the code that replaced its target: see engine_quirks. */
static void retarget_last_branch(struct flow *flow)
{
	struct track *track = &flow->track;

	if (!flow->settings->quirks.reports_rewrites_late || flow->state != FLOW_ON ||
	    !track->events.count || track->position <= flow->context_position)
		return;
	struct raw_event *last = &ARRAY_LAST(&track->events);
	struct edge_key edge = known_code_edge(flow->code, last);

	if (!edge.has_to || edge.to.address != track->address)
		return;
	while (track->position > flow->context_position)
		change_context(flow);
	edge.to = code_view_site(&flow->view, track->address);
	last->from = 0;
	code_view_check(&flow->view, intern_add(flow->view.err, &flow->code->edge_keys, &edge,
						sizeof(edge), &last->to));
}

static bool try_graph(struct flow *flow)
{
	const struct decode_options *options = &flow->settings->options;
	struct track *track = &flow->track;
	size_t limit = track->tokens.list.count - 1;

	if (options->engine != ENGINE_FAST || options->level > LEVEL_BRANCHES || options->counts ||
	    flow->state != FLOW_ON || flow->next_mode != flow->view.mode ||
	    track_token(track) == TOKEN_ITEM)
		return false;
	if (flow->context_position > track->position)
		limit = min_u64(limit, flow->context_position);
	flow->graph_start = track->position;
	graph_enter(&flow->code->graph, track, limit);
	return true;
}

static int follow_slowly(struct flow *flow)
{
	follow_token(flow);
	if (flow->track.events.count > SLICE_EVENT_LIMIT)
		return error_set(
			flow->view.err,
			"the trace between two PSB packets holds more than the limit of %u events; record with a lower psb_period",
			SLICE_EVENT_LIMIT);
	return 0;
}

static int go_on(struct flow *flow)
{
	while (flow->track.position < flow->track.tokens.list.count && !flow->view.failed) {
		update_context(flow);
		if (try_graph(flow))
			return 1;
		if (follow_slowly(flow) < 0)
			return -1;
	}
	if (!flow->view.failed)
		retarget_last_branch(flow);
	if (!flow->view.failed)
		end_slice(flow);
	return flow->view.failed ? -1 : 0;
}

int flow_begin(struct flow *flow)
{
	begin_slice(flow);
	return go_on(flow);
}

int flow_resume(struct flow *flow)
{
	struct track *track = &flow->track;

	if (flow->view.failed)
		return -1;
	/* A target may lie in a kernel whose text is missing. */
	if (track->position > flow->graph_start &&
	    track->tokens.list.items[track->position - 1] == TOKEN_TARGET)
		walk_land(flow, track->address);
	update_context(flow);
	return follow_slowly(flow) < 0 ? -1 : go_on(flow);
}

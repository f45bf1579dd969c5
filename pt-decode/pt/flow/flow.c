#include "pt-decode/pt/flow/flow.h"

#include <inttypes.h>

#include "common/util/notice.h"
#include "pt-decode/pt/flow/checkpoint.h"
#include "pt-decode/pt/flow/follow.h"
#include "pt-decode/pt/flow/gap.h"
#include "pt-decode/pt/flow/graph_run.h"
#include "pt-decode/pt/flow/instruction_events.h"
#include "pt-decode/pt/packets/token_reader.h"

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
	flow->cursor.has_counts = settings->options.counts;
	flow->view = (struct code_view){ .cache = &code->cache, .err = err };
	flow->cursor.view = flow->libipt.view = &flow->view;
}

void flow_deinit(struct flow *flow)
{
	libipt_backend_drop_decoder(&flow->libipt);
	tokens_deinit(&flow->cursor.tokens);
	array_free(&flow->cursor.returns);
	array_free(&flow->cursor.events);
	array_free(&flow->cursor.tip_targets);
	array_free(&flow->values);
	array_free(&flow->cursor.instruction_counts);
	array_free(&flow->interval_changes);
}

static void find_next_context_token(struct flow *flow)
{
	flow->next_context_token =
		flow->context + 1 < flow->contexts_end
			? timestamps_token_at(&flow->cursor.tokens.timestamps, flow->context[1].tsc)
			: SIZE_MAX;
}

static void enter_context(struct flow *flow)
{
	struct code_view *view = &flow->view;
	struct decode_cursor *cursor = &flow->cursor;

	walk_set_view(flow, flow->context->user, flow->context->kernel, view->mode);
	if (!flow->interval_changes.count ||
	    ARRAY_LAST(&flow->interval_changes).context->interval != flow->context->interval)
		code_view_check(view, ARRAY_PUSH(view->err, &flow->interval_changes,
						 (struct interval_change){ cursor->events.count,
									   flow->context }));
	find_next_context_token(flow);
}

/* The trace's clock is only an estimate, so a change of context waits for a point where it is
 * possible: a thread is never switched while it runs user code, and the code that leads up to an
 * asynchronous event belongs to the old context. */
static bool may_change_context(const struct flow *flow)
{
	const struct decode_cursor *cursor = &flow->cursor;
	bool is_async = peek_token(cursor) == TOKEN_ASYNC;

	if (is_async && cursor->tokens.async_events.items[cursor->next_async].type == ASYNC_ENABLE)
		return true;
	if (flow->state == FLOW_ON && is_async)
		return false;
	return flow->state != FLOW_ON || is_kernel_address(cursor->address) ||
	       flow->context[1].interval == flow->context->interval;
}

static void change_context(struct flow *flow)
{
	bool ends_gap =
		flow->state == FLOW_LOST && flow->context[1].interval != flow->context->interval;
	enum gap_cause cause = flow->gap.edge.detail;
	uint32_t disabled_position = flow->gap.disabled_position;

	if (ends_gap)
		gap_close(flow, disabled_position ?: flow_position_before(flow), NULL);
	flow->context++;
	enter_context(flow);
	/* The flow is unknown for the incoming thread too. */
	if (ends_gap && !disabled_position) {
		gap_open(flow, cause, false);
		if (!flow->view.failed)
			ARRAY_LAST(&flow->cursor.events).position = flow_position_before(flow);
	}
}

static void begin_segment(struct flow *flow)
{
	struct decode_cursor *cursor = &flow->cursor;
	const struct tokens *tokens = &cursor->tokens;

	cursor->next_token = cursor->next_target = cursor->next_async = cursor->events.count =
		cursor->returns.count = cursor->tip_targets.count = 0;
	flow->values.count = flow->interval_changes.count = 0;
	flow->state = FLOW_OFF;
	flow->view.mode = flow->next_mode = MODE_UNKNOWN;
	flow->first_deferral = SIZE_MAX;
	flow->gap = (struct open_gap){ 0 };
	if (flow->is_fresh)
		flow->unreported_ratio = tokens->first_ratio;
	while (cursor->returns.count < RETURN_STACK_FLOOR &&
	       code_view_check(&flow->view, ARRAY_PUSH(flow->view.err, &cursor->returns, 0)))
		continue;
	cursor->instruction_count = 0;
	enter_context(flow);
	checkpoint_restore(flow);
	if (flow->settings->options.engine == ENGINE_LIBIPT)
		libipt_backend_begin(&flow->libipt, &flow->segment, !tokens->needs_newer_libipt);
}

static void end_segment(struct flow *flow)
{
	struct decode_cursor *cursor = &flow->cursor;

	cursor->next_token--;
	if (flow->state == FLOW_LOST && flow->is_last) {
		gap_close(flow, flow->gap.disabled_position ?: flow_token_position(flow), NULL);
	} else if (flow->state == FLOW_LOST) {
		cursor->events.count = flow->gap.event;
		flow->values.count = flow->gap.value;
	}
	if (flow->libipt.disagrees)
		notice("libipt and pt-decode disagree about the trace after offset %" PRIu64
		       " (libipt: %s); please report this",
		       flow->segment.offset,
		       flow->libipt.status < 0 ? pt_errstr(pt_errcode(flow->libipt.status))
					       : "another instruction");
	libipt_backend_drop_decoder(&flow->libipt);
}

static void update_context(struct flow *flow)
{
	while (flow->cursor.next_token >= flow->next_context_token && may_change_context(flow))
		change_context(flow);
}

/* Points the last branch at the code that replaced its target: see engine_quirks. */
static void retarget_last_branch(struct flow *flow)
{
	struct decode_cursor *cursor = &flow->cursor;

	if (!flow->settings->quirks.reports_rewrites_late || flow->state != FLOW_ON ||
	    !cursor->events.count || cursor->next_token <= flow->next_context_token)
		return;
	struct raw_event *last = &ARRAY_LAST(&cursor->events);
	struct edge_key edge = known_code_edge(flow->code, last);

	if (!edge.has_to || edge.to.address != cursor->address)
		return;
	while (cursor->next_token > flow->next_context_token)
		change_context(flow);
	edge.to = code_view_locate(&flow->view, cursor->address);
	last->from = 0;
	code_view_check(&flow->view, intern_add(flow->view.err, &flow->code->edge_keys, &edge,
						sizeof(edge), &last->to));
}

static bool try_graph(struct flow *flow)
{
	const struct decode_options *options = &flow->settings->options;
	struct decode_cursor *cursor = &flow->cursor;
	size_t limit = cursor->tokens.list.count - 1;

	if (options->engine != ENGINE_FAST || flow->state != FLOW_ON ||
	    flow->next_mode != flow->view.mode || peek_token(cursor) == TOKEN_ASYNC)
		return false;
	if (flow->next_context_token > cursor->next_token)
		limit = min_u64(limit, flow->next_context_token);
	flow->graph_first_event = cursor->events.count;
	flow->graph_start = cursor->next_token;
	graph_enter(&flow->code->graph, cursor, limit);
	return true;
}

static int follow_slowly(struct flow *flow)
{
	follow_token(flow);
	return flow->cursor.events.count > SEGMENT_EVENT_LIMIT ? refuse_long_segment(flow->view.err)
							       : 0;
}

static int go_on(struct flow *flow)
{
	while (flow->cursor.next_token < flow->cursor.tokens.list.count && !flow->view.failed) {
		update_context(flow);
		if (try_graph(flow))
			return 1;
		if (follow_slowly(flow) < 0)
			return -1;
	}
	if (!flow->view.failed)
		retarget_last_branch(flow);
	if (!flow->view.failed)
		end_segment(flow);
	return flow->view.failed ? -1 : 0;
}

int flow_begin(struct flow *flow)
{
	begin_segment(flow);
	return go_on(flow);
}

int flow_resume(struct flow *flow)
{
	struct decode_cursor *cursor = &flow->cursor;

	if (flow->view.failed)
		return -1;
	if (flow->settings->options.level == LEVEL_INSNS &&
	    instruction_events_insert(flow->view.err, &flow->code->graph, cursor,
				      flow->graph_first_event) < 0)
		return -1;
	/* A target may lie in a kernel whose text is missing. */
	if (cursor->next_token > flow->graph_start &&
	    cursor->tokens.list.items[cursor->next_token - 1] == TOKEN_TARGET)
		walk_continue_at(flow, cursor->address);
	checkpoint_save(flow);
	update_context(flow);
	return follow_slowly(flow) < 0 ? -1 : go_on(flow);
}

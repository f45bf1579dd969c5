#include "pt-decode/flow/flow.h"

#include <inttypes.h>

#include "common/tool.h"
#include "pt-decode/flow/walk.h"

#define SLICE_EVENT_LIMIT (UINT32_C(1) << 25)

enum {
	LONG_TNT_BITS = 47
};

void flow_init(struct flow *flow, struct error *err, const struct settings *settings)
{
	flow->settings = settings;
	flow->view.err = err;
	flow->graph.view = flow->guide.view = &flow->view;
	flow->graph.level = settings->options.level;
}

void flow_deinit(struct flow *flow)
{
	guide_leave_bytes(&flow->guide);
	graph_clear(&flow->graph);
	code_view_deinit(&flow->view);
	tokens_deinit(&flow->track.tokens);
	array_free(&flow->track.returns);
	array_free(&flow->track.events);
	intern_free(&flow->edge_keys);
	array_free(&flow->values);
	array_free(&flow->instruction_counts);
	array_free(&flow->thread_changes);
}

static void emit_now(struct flow *flow, struct edge_key edge)
{
	walk_emit(flow, flow_token_moment(flow), &edge);
}

/* The gap's event takes its place now, and gets its end in close_gap. */
static void open_gap(struct flow *flow, enum gap_cause cause, bool knows_address)
{
	struct track *track = &flow->track;

	guide_leave_bytes(&flow->guide);
	track->returns.count = RETURN_STACK_FLOOR;
	if (flow->state == FLOW_LOST)
		return;
	uint32_t start =
		flow_moment_before(flow) - (cause == GAP_OVERFLOW || cause == GAP_BAD_PACKET);

	flow->gap = (struct open_gap){ .event = track->events.count, .value = flow->values.count };
	flow->gap.edge =
		walk_edge(flow, EVENT_GAP,
			  flow->state == FLOW_ON && knows_address ? &track->address : NULL, NULL);
	flow->gap.edge.detail = cause;
	flow->gap.edge.value_count = 1;
	flow->state = FLOW_LOST;
	flow->is_fresh = false;
	walk_emit(flow, start, &flow->gap.edge);
	code_view_check(&flow->view, ARRAY_PUSH(flow->view.err, &flow->values, start));
}

static void close_gap(struct flow *flow, uint32_t moment, const uint64_t *address)
{
	struct code_view *view = &flow->view;
	struct edge_key *edge = &flow->gap.edge;

	flow->state = FLOW_OFF;
	if (view->failed)
		return;
	edge->has_to = address != NULL;
	if (address)
		edge->to = code_view_site(view, *address);
	flow->values.items[flow->gap.value] = moment;
	code_view_check(view, intern_add(view->err, &flow->edge_keys, edge, sizeof(*edge),
					 &flow->track.events.items[flow->gap.event].to));
}

static void open_gap_after(struct flow *flow, enum walk_end end)
{
	open_gap(flow, end == WALK_NO_CODE ? GAP_NO_CODE : GAP_MISMATCH, end != WALK_ENDLESS);
}

static void emit_frequency(struct flow *flow, uint64_t ratio)
{
	if (ratio && !flow->settings->info.modelled_time)
		emit_now(flow, (struct edge_key){ .kind = EVENT_FREQUENCY,
						  .detail = 100 * (uint32_t)ratio });
}

/* The trace has told where execution is, from whatever state. */
static void arrive(struct flow *flow, uint64_t address)
{
	if (flow->state == FLOW_LOST)
		close_gap(flow, flow_token_moment(flow), &address);
	else if (flow->state != FLOW_ON && !walk_is_blind_at(flow, address))
		emit_now(flow, walk_edge(flow, EVENT_RESUME, NULL, &address));
	walk_land(flow, address);
	if (flow->state == FLOW_ON) {
		emit_frequency(flow, flow->unreported_ratio);
		flow->unreported_ratio = 0;
	}
}

/* A gap is not worth closing where the next would open at once. */
static void arrive_if_useful(struct flow *flow, uint64_t address)
{
	if (flow->state != FLOW_LOST || walk_is_blind_at(flow, address) ||
	    code_view_site(&flow->view, address).function)
		arrive(flow, address);
}

/* The trace says that execution got to `address`. */
static void reach(struct flow *flow, uint64_t address)
{
	struct instruction stopped_at;

	if (flow->state == FLOW_ON) {
		enum walk_end end =
			walk_to(flow, (struct goal){ .address = &address }, &stopped_at);

		if (end == WALK_AT_GOAL)
			return;
		open_gap_after(flow, end);
	}
	arrive(flow, address);
}

/* The CPU may hold a TIP back until the TNT with the bits after it is full. This puts it in its
 * place, and returns -1 if it has yet to come, or 0 if there is none. */
static int fetch_deferred_target(struct flow *flow)
{
	uint32_t *tokens = flow->track.tokens.list.items + flow->track.position;
	const struct item *item = flow->track.tokens.items.items + flow->track.next_item;
	size_t at = 0;

	for (; (tokens[at] & TOKEN_TYPE_MASK) != TOKEN_TARGET; at++) {
		if ((tokens[at] & TOKEN_TYPE_MASK) == TOKEN_ITEM &&
		    (item++)->type != ITEM_FREQUENCY)
			return item[-1].type == ITEM_END ? -1 : 0;
		if (at == LONG_TNT_BITS)
			return 0;
	}
	/* Only the types move, so that times still rise. */
	for (; at; at--)
		tokens[at] = (tokens[at] & ~TOKEN_TYPE_MASK) | (tokens[at - 1] & TOKEN_TYPE_MASK);
	tokens[0] = (tokens[0] & ~TOKEN_TYPE_MASK) | TOKEN_TARGET;
	flow->first_deferral = min_u64(flow->first_deferral, flow->track.position);
	return 1;
}

static void follow_outcome(struct flow *flow)
{
	struct track *track = &flow->track;
	struct instruction branch;
	enum walk_end end = walk_to(flow, (struct goal){ 0 }, &branch);

	if (end != WALK_AT_BRANCH) {
		open_gap_after(flow, end);
		return;
	}
	if (branch.class > CLASS_RETURN && track_token(track) != TOKEN_TARGET &&
	    fetch_deferred_target(flow) < 0) {
		/* The bits that are left cannot be used without it. */
		guide_leave_bytes(&flow->guide);
		track->position = track->tokens.list.count - 1;
		return;
	}
	struct probe_outcome outcome = { PROBE_BIT, track_token(track) };

	if (track_token(track) == TOKEN_TARGET)
		outcome = (struct probe_outcome){ PROBE_TARGET,
						  track->tokens.targets.items[track->next_target] };
	if (!walk_branch(flow, branch, outcome))
		open_gap(flow, GAP_MISMATCH, true);
}

static void take_branch_token(struct flow *flow)
{
	struct track *track = &flow->track;
	bool was_on = flow->state == FLOW_ON;

	if (was_on)
		follow_outcome(flow);
	else if (flow->state == FLOW_OFF)
		open_gap(flow, GAP_BAD_PACKET, false);
	if (track_token(track) != TOKEN_TARGET)
		return;
	uint64_t target = track->tokens.targets.items[track->next_target++];
	/* After a deferred TIP, bits that belong past its target would be gone already. */
	bool may_be_deferred =
		track->position > min_u64(track->tokens.first_long_tnt, flow->first_deferral);

	if ((flow->state == FLOW_BLIND && !was_on) ||
	    (flow->state == FLOW_LOST && !may_be_deferred))
		arrive_if_useful(flow, target);
}

static void take_enable(struct flow *flow, const struct item *item)
{
	if (flow->state == FLOW_ON)
		open_gap(flow, GAP_BAD_PACKET, true);
	flow->gap.disabled_moment = 0;
	if (item->has_to)
		arrive_if_useful(flow, item->to);
}

static void take_disable(struct flow *flow, const struct item *item)
{
	struct goal goal = { .class = item->has_to ? CLASS_OTHER : CLASS_WRITES_CR3,
			     .disable = item };
	struct instruction last;

	if (flow->state == FLOW_ON) {
		enum walk_end end = walk_to(flow, goal, &last);

		if (end <= WALK_AT_GOAL)
			walk_out(flow, last, item);
		else
			open_gap_after(flow, end);
	}
	if (flow->state == FLOW_LOST)
		flow->gap.disabled_moment = flow_token_moment(flow);
	else
		flow->state = FLOW_OFF;
}

static void take_interrupt(struct flow *flow, const struct item *item)
{
	bool goes_on = !item->detail;

	if (walk_is_blind_at(flow, item->from) && flow->state != FLOW_ON) {
		if (goes_on)
			arrive(flow, item->to);
		else
			take_disable(flow, item);
		return;
	}
	/* BDM64: the last branch before an abort may have been given a wrong target. */
	if (item->type == ITEM_ABORT && flow->state == FLOW_ON)
		walk_if_reachable(flow, (struct goal){ .address = &item->from });
	else
		reach(flow, item->from);
	/* SKD022: a VM entry that stops the trace may look like an interrupt before it. */
	if (!goes_on && flow->settings->trace.errata.skd022 &&
	    code_view_fetch(&flow->view, item->from).class == CLASS_VM_ENTRY) {
		guide_leave_bytes(&flow->guide);
		take_disable(flow, item);
		return;
	}
	struct edge_key edge =
		walk_edge(flow, EVENT_INTERRUPT, &item->from, goes_on ? &item->to : NULL);

	if (item->type == ITEM_ABORT) {
		edge.kind = EVENT_TRANSACTION;
		edge.detail = TRANSACTION_ABORT;
		flow->guide.stacks_may_differ = true;
	} else if (goes_on && walk_is_blind_at(flow, item->to)) {
		edge.flags = EDGE_NO_KERNEL_TEXT;
	}
	emit_now(flow, edge);
	flow->state = FLOW_OFF;
	if (goes_on)
		walk_land(flow, item->to);
}

/* For an item that may tell an address, but leaves the flow as it is. */
static bool pass_through(struct flow *flow, const struct item *item)
{
	if (item->has_from && flow->state == FLOW_LOST && !flow->gap.disabled_moment &&
	    flow->gap.edge.detail != GAP_OVERFLOW)
		arrive_if_useful(flow, item->from);
	if (flow->state != FLOW_ON || item->type == ITEM_WAYPOINT)
		return false;
	if (item->has_from)
		return walk_if_reachable(flow, (struct goal){ .address = &item->from });
	return item->type == ITEM_PTWRITE &&
	       walk_if_reachable(flow, (struct goal){ .class = CLASS_PTWRITE });
}

static void take_ptwrite(struct flow *flow, const struct item *item)
{
	bool is_there = pass_through(flow, item);
	uint64_t address = is_there ? flow->track.address : item->from;

	if (is_there && code_view_fetch(&flow->view, address).class == CLASS_PTWRITE)
		walk_over(flow, code_view_fetch(&flow->view, address));
	walk_emit_value(
		flow,
		walk_edge(flow, EVENT_PTWRITE, is_there || item->has_from ? &address : NULL, NULL),
		item->value);
}

static void take_position(struct flow *flow, const struct item *item)
{
	/* The slice before has brought the flow up to this PSB. */
	if (flow->state == FLOW_OFF && !flow->is_fresh)
		walk_land(flow, item->to);
	else
		arrive_if_useful(flow, item->to);
}

static void take_next_psb(struct flow *flow, const struct item *item)
{
	if (item->has_to)
		reach(flow, item->to);
	else if (flow->state == FLOW_LOST)
		close_gap(flow, flow->gap.disabled_moment ?: flow_token_moment(flow), NULL);
}

static void take_item(struct flow *flow, const struct item *item)
{
	struct edge_key edge = { .detail = item->detail };

	switch (item->type) {
	case ITEM_POSITION:
		take_position(flow, item);
		break;
	case ITEM_ENABLE:
		take_enable(flow, item);
		break;
	case ITEM_DISABLE:
		take_disable(flow, item);
		break;
	case ITEM_INTERRUPT:
	case ITEM_ABORT:
		take_interrupt(flow, item);
		break;
	case ITEM_OVERFLOW:
	case ITEM_BAD_PACKET:
		open_gap(flow, item->type == ITEM_OVERFLOW ? GAP_OVERFLOW : GAP_BAD_PACKET, true);
		break;
	case ITEM_MODE:
		flow->next_mode = (enum cpu_mode)item->value;
		break;
	case ITEM_WAYPOINT:
		pass_through(flow, item);
		break;
	case ITEM_TRANSACTION:
		pass_through(flow, item);
		edge = walk_edge(flow, EVENT_TRANSACTION, item->has_from ? &item->from : NULL,
				 NULL);
		edge.detail = item->detail;
		emit_now(flow, edge);
		break;
	case ITEM_PTWRITE:
		take_ptwrite(flow, item);
		break;
	case ITEM_FREQUENCY:
		emit_frequency(flow, item->value);
		flow->unreported_ratio = 0;
		break;
	case ITEM_POWER:
	case ITEM_PAGING:
		pass_through(flow, item);
		edge.kind = item->type == ITEM_POWER ? EVENT_POWER : EVENT_PAGING;
		if (item->type == ITEM_POWER || flow->settings->options.level >= LEVEL_BRANCHES)
			walk_emit_value(flow, edge, item->value);
		break;
	case ITEM_NEXT_PSB:
		take_next_psb(flow, item);
		break;
	default:
		break;
	}
}

static void find_context_position(struct flow *flow)
{
	flow->context_position =
		flow->context + 1 < flow->contexts_end
			? tokens_position_at(&flow->track.tokens, flow->context[1].tsc)
			: SIZE_MAX;
}

static void enter_context(struct flow *flow)
{
	struct code_view *view = &flow->view;
	struct track *track = &flow->track;

	code_view_set(view, flow->context->user, flow->context->kernel, view->mode);
	for (size_t i = RETURN_STACK_FLOOR; i < track->returns.count && !view->failed; i++)
		track->returns.items[i] = graph_node_at(
			&flow->graph, flow->graph.details.items[track->returns.items[i]].address);
	if (!flow->thread_changes.count ||
	    ARRAY_LAST(&flow->thread_changes).thread != flow->context->thread)
		code_view_check(view, ARRAY_PUSH(view->err, &flow->thread_changes,
						 (struct thread_change){ track->events.count,
									 flow->context->thread }));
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
	       flow->context[1].thread == flow->context->thread;
}

static void change_context(struct flow *flow)
{
	bool ends_gap =
		flow->state == FLOW_LOST && flow->context[1].thread != flow->context->thread;
	enum gap_cause cause = flow->gap.edge.detail;
	uint32_t disabled_moment = flow->gap.disabled_moment;

	if (ends_gap)
		close_gap(flow, disabled_moment ?: flow_moment_before(flow), NULL);
	flow->context++;
	enter_context(flow);
	/* The thread that comes in is as lost as the one that left. */
	if (ends_gap && !disabled_moment) {
		open_gap(flow, cause, false);
		if (!flow->view.failed)
			ARRAY_LAST(&flow->track.events).moment = flow_moment_before(flow);
	}
}

static void begin_slice(struct flow *flow, const struct slice *slice)
{
	struct track *track = &flow->track;
	const struct tokens *tokens = &track->tokens;

	track->position = track->next_target = track->next_item = track->events.count =
		track->returns.count = 0;
	flow->values.count = flow->instruction_counts.count = flow->thread_changes.count = 0;
	flow->state = FLOW_OFF;
	flow->view.mode = flow->next_mode = MODE_UNKNOWN;
	flow->first_deferral = SIZE_MAX;
	if (flow->is_fresh)
		flow->unreported_ratio = tokens->first_ratio;
	while (track->returns.count < RETURN_STACK_FLOOR &&
	       code_view_check(&flow->view,
			       ARRAY_PUSH(flow->view.err, &track->returns, NODE_BAD_RETURN)))
		continue;
	while (flow->context + 1 < flow->contexts_end &&
	       flow->context[1].tsc <= tokens->marks.items[0].tsc)
		flow->context++;
	enter_context(flow);
	if (flow->settings->options.engine == ENGINE_LIBIPT)
		guide_begin(&flow->guide, slice, !tokens->needs_newer_libipt);
}

static void end_slice(struct flow *flow, const struct slice *slice, bool is_last)
{
	struct track *track = &flow->track;

	track->position--;
	if (flow->state == FLOW_LOST && is_last) {
		close_gap(flow, flow->gap.disabled_moment ?: flow_token_moment(flow), NULL);
	} else if (flow->state == FLOW_LOST) {
		track->events.count = flow->gap.event;
		flow->values.count = flow->gap.value;
	}
	if (flow->guide.lost_its_way)
		notice("libipt and pt-decode disagree about the trace after offset %" PRIu64
		       " (libipt: %s); please report this",
		       slice->offset,
		       flow->guide.status < 0 ? pt_errstr(pt_errcode(flow->guide.status))
					      : "another instruction");
	guide_leave_bytes(&flow->guide);
	flow->is_fresh = false;
}

static void update_context(struct flow *flow)
{
	while (flow->track.position >= flow->context_position && may_change_context(flow))
		change_context(flow);
}

/* The software engine sees that code was rewritten only once a branch has led there, and ends the
 * slice on the spot. That branch went to the new code. */
static void retarget_last_branch(struct flow *flow)
{
	struct track *track = &flow->track;

	if (!flow->settings->info.modelled_time || flow->state != FLOW_ON || !track->events.count ||
	    track->position <= flow->context_position)
		return;
	struct raw_event *last = &ARRAY_LAST(&track->events);
	struct edge_key edge =
		last->from ? graph_edge(&flow->graph, last->from, last->to)
			   : *(const struct edge_key *)intern_key(&flow->edge_keys, last->to);

	if (!edge.has_to || edge.to.address != track->address)
		return;
	while (track->position > flow->context_position)
		change_context(flow);
	edge.to = code_view_site(&flow->view, track->address);
	last->from = 0;
	code_view_check(&flow->view, intern_add(flow->view.err, &flow->edge_keys, &edge,
						sizeof(edge), &last->to));
}

static void run_graph(struct flow *flow)
{
	struct track *track = &flow->track;
	size_t limit = track->tokens.list.count - 1;

	if (flow->state != FLOW_ON || flow->next_mode != flow->view.mode ||
	    track_token(track) == TOKEN_ITEM)
		return;
	if (flow->context_position > track->position)
		limit = min_u64(limit, flow->context_position);
	graph_run(&flow->graph, track, limit);
	update_context(flow);
}

int flow_run(struct flow *flow, const struct slice *slice, bool is_last)
{
	const struct decode_options *options = &flow->settings->options;
	bool uses_graph = options->engine == ENGINE_FAST && options->level <= LEVEL_BRANCHES &&
			  !options->counts;
	struct track *track = &flow->track;

	begin_slice(flow, slice);
	for (; track->position < track->tokens.list.count && !flow->view.failed;
	     track->position++) {
		update_context(flow);
		if (uses_graph)
			run_graph(flow);
		if (track_token(track) == TOKEN_ITEM)
			take_item(flow, &track->tokens.items.items[track->next_item++]);
		else
			take_branch_token(flow);
		if (track->events.count > SLICE_EVENT_LIMIT)
			return error_set(
				flow->view.err,
				"the trace between two PSB packets holds more than the limit of %u events; record with a lower psb_period",
				SLICE_EVENT_LIMIT);
	}
	if (!flow->view.failed)
		retarget_last_branch(flow);
	if (!flow->view.failed)
		end_slice(flow, slice, is_last);
	return flow->view.failed ? -1 : 0;
}

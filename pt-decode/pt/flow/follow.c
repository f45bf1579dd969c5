#include "pt-decode/pt/flow/follow.h"

#include "common/pt/stack_packet.h"
#include "pt-decode/pt/flow/gap.h"

enum {
	LONG_TNT_BITS = 47
};

static void emit_now(struct flow *flow, struct edge_key edge)
{
	walk_emit(flow, flow_token_position(flow), &edge);
}

static void emit_frequency(struct flow *flow, uint64_t ratio)
{
	if (ratio && !flow->settings->quirks.has_no_frequency)
		emit_now(flow, (struct edge_key){ .kind = EVENT_FREQUENCY,
						  .detail = 100 * (uint32_t)ratio });
}

/* Call this when the trace gives the address of execution. Ends any gap or untraced stretch
 * there. */
static void arrive(struct flow *flow, uint64_t address)
{
	if (flow->state == FLOW_LOST)
		gap_close(flow, flow_token_position(flow), &address);
	else if (flow->state != FLOW_ON && !walk_is_blind_at(flow, address))
		emit_now(flow, walk_edge(flow, EVENT_RESUME, NULL, &address));
	walk_continue_at(flow, address);
	if (flow->state == FLOW_ON) {
		emit_frequency(flow, flow->unreported_ratio);
		flow->unreported_ratio = 0;
	}
}

/* Like arrive, but leaves a gap open if the address has no known code, where another gap would open
 * at once. */
static void arrive_if_useful(struct flow *flow, uint64_t address)
{
	if (flow->state != FLOW_LOST || walk_is_blind_at(flow, address) ||
	    code_view_locate(&flow->view, address).function)
		arrive(flow, address);
}

/* Walks to `address`, which the trace says was reached. If the code does not lead there, that is a
 * gap. */
static void reach(struct flow *flow, uint64_t address)
{
	struct instruction stopped_at;

	if (flow->state == FLOW_ON) {
		enum walk_end end =
			walk_to(flow, (struct goal){ .address = &address }, &stopped_at);

		if (end == WALK_AT_GOAL)
			return;
		if (end == WALK_AT_BRANCH)
			walk_into_mismatch(flow, stopped_at);
		gap_open_after(flow, end);
	}
	arrive(flow, address);
}

/* Walks to a goal that may lie beyond the next branch. Returns true if it was reached. */
static bool try_to_reach(struct flow *flow, struct goal goal)
{
	enum walk_end end = flow->state == FLOW_ON ? walk_tentatively(flow, goal) : WALK_AT_BRANCH;

	if (end > WALK_AT_GOAL)
		gap_open_after(flow, end);
	return end == WALK_AT_GOAL;
}

/* The CPU may defer a TIP until the TNT packet with the bits after it is full. This moves such a
 * TIP back to its place. Returns 1 if it did, -1 if the TIP is still to come, or 0 if there is
 * none. */
static int fetch_deferred_target(struct flow *flow)
{
	uint8_t *tokens = flow->cursor.tokens.list.items + flow->cursor.next_token;
	const struct async_event *async =
		flow->cursor.tokens.async_events.items + flow->cursor.next_async;
	size_t at = 0;

	for (; tokens[at] != TOKEN_TARGET; at++) {
		if (tokens[at] == TOKEN_ASYNC && (async++)->type != ASYNC_FREQUENCY)
			return async[-1].type == ASYNC_END ? -1 : 0;
		if (at == LONG_TNT_BITS)
			return 0;
	}
	memmove(tokens + 1, tokens, at);
	tokens[0] = TOKEN_TARGET;
	flow->first_deferral = min_u64(flow->first_deferral, flow->cursor.next_token);
	return 1;
}

static void follow_outcome(struct flow *flow)
{
	struct decode_cursor *cursor = &flow->cursor;
	struct instruction branch;
	enum walk_end end = walk_to(flow, (struct goal){ 0 }, &branch);

	if (end != WALK_AT_BRANCH) {
		gap_open_after(flow, end);
		return;
	}
	if (branch.class > CLASS_RETURN && peek_token(cursor) != TOKEN_TARGET &&
	    fetch_deferred_target(flow) < 0) {
		/* The remaining bits cannot be used without the TIP. */
		libipt_backend_drop_decoder(&flow->libipt);
		cursor->next_token = cursor->tokens.list.count - 1;
		return;
	}
	struct probe_outcome outcome = { PROBE_BIT, peek_token(cursor) == TOKEN_TAKEN };

	if (peek_token(cursor) == TOKEN_TARGET)
		outcome =
			(struct probe_outcome){ PROBE_TARGET,
						cursor->tokens.targets.items[cursor->next_target] };
	if (walk_branch(flow, branch, outcome))
		return;
	walk_into_mismatch(flow, branch);
	enum gap_cause earlier = flow->gap.edge.detail;

	/* If the return's call lay in an earlier gap, the code here is not at fault, so keep that
	 * gap's cause. */
	if (branch.class == CLASS_RETURN && outcome.value &&
	    (earlier == GAP_NO_CODE || earlier == GAP_MISMATCH))
		gap_open(flow, earlier, false);
	else
		gap_open(flow, GAP_MISMATCH, true);
}

static void take_branch(struct flow *flow)
{
	struct decode_cursor *cursor = &flow->cursor;
	bool was_on = flow->state == FLOW_ON;

	if (was_on)
		follow_outcome(flow);
	else if (flow->state == FLOW_OFF)
		gap_open(flow, GAP_BAD_PACKET, false);
	if (peek_token(cursor) != TOKEN_TARGET)
		return;
	uint64_t target = cursor->tokens.targets.items[cursor->next_target++];
	/* A TIP that may be deferred cannot end a gap: the bits that come after its target have
	 * been passed already. */
	bool may_be_deferred =
		cursor->next_token > min_u64(cursor->tokens.first_long_tnt, flow->first_deferral);

	if ((flow->state == FLOW_BLIND && !was_on) ||
	    (flow->state == FLOW_LOST && !may_be_deferred))
		arrive_if_useful(flow, target);
}

static void take_enable(struct flow *flow, const struct async_event *async)
{
	if (flow->state == FLOW_ON)
		gap_open(flow, GAP_BAD_PACKET, true);
	flow->gap.disabled_position = 0;
	if (async->has_to)
		arrive_if_useful(flow, async->to);
}

static void take_disable(struct flow *flow, const struct async_event *async)
{
	struct goal goal = { .class = async->has_to ? CLASS_OTHER : CLASS_WRITES_CR3,
			     .disable = async };
	struct instruction last;

	if (flow->state == FLOW_ON) {
		enum walk_end end = walk_to(flow, goal, &last);

		if (end <= WALK_AT_GOAL)
			walk_out(flow, last, async);
		else
			gap_open_after(flow, end);
	}
	if (flow->state == FLOW_LOST)
		flow->gap.disabled_position = flow_token_position(flow);
	else
		flow->state = FLOW_OFF;
}

static void take_interrupt(struct flow *flow, const struct async_event *async)
{
	bool goes_on = !async->disables;

	if (walk_is_blind_at(flow, async->from) && flow->state != FLOW_ON) {
		if (goes_on)
			arrive(flow, async->to);
		else
			take_disable(flow, async);
		return;
	}
	/* BDM64: the last branch before an abort may have been given a wrong target. */
	if (async->type == ASYNC_ABORT)
		try_to_reach(flow, (struct goal){ .address = &async->from });
	if (async->type != ASYNC_ABORT || flow->state != FLOW_ON)
		reach(flow, async->from);
	/* SKD022: a VM entry that stops the trace may look like an interrupt before it. */
	if (!goes_on && trace_config_of(flow->settings).errata.skd022 &&
	    code_view_fetch(&flow->view, async->from).class == CLASS_VM_ENTRY) {
		libipt_backend_drop_decoder(&flow->libipt);
		take_disable(flow, async);
		return;
	}
	struct edge_key edge =
		walk_edge(flow, EVENT_INTERRUPT, &async->from, goes_on ? &async->to : NULL);

	if (async->type == ASYNC_ABORT) {
		edge.kind = EVENT_TRANSACTION;
		edge.detail = TRANSACTION_ABORT;
		flow->libipt.stacks_may_differ = true;
	} else if (goes_on && walk_is_blind_at(flow, async->to)) {
		edge.flags = EDGE_NO_KERNEL_TEXT;
	}
	emit_now(flow, edge);
	flow->state = FLOW_OFF;
	if (goes_on)
		walk_continue_at(flow, async->to);
}

/* For an event that may give an address, but does not divert the flow. Returns true if the walk has
 * reached the event's instruction. */
static bool pass_through(struct flow *flow, const struct async_event *async,
			 enum instruction_class class)
{
	if (!async->has_from)
		return class && try_to_reach(flow, (struct goal){ .class = class });
	if (try_to_reach(flow, (struct goal){ .address = &async->from }))
		return true;
	/* After an overflow, such a packet may come while tracing is off. */
	if (flow->state != FLOW_LOST || flow->gap.disabled_position ||
	    flow->gap.edge.detail == GAP_OVERFLOW)
		return false;
	arrive_if_useful(flow, async->from);
	return flow->state == FLOW_ON;
}

static void run_if_class(struct flow *flow, enum instruction_class class)
{
	struct instruction next = code_view_fetch(&flow->view, flow->cursor.address);

	if (next.class == class)
		walk_over(flow, next);
}

static void take_ptwrite(struct flow *flow, const struct async_event *async)
{
	bool is_there = pass_through(flow, async, CLASS_PTWRITE);
	uint64_t address = is_there ? flow->cursor.address : async->from;

	if (is_there)
		run_if_class(flow, CLASS_PTWRITE);
	walk_emit_value(
		flow,
		walk_edge(flow, EVENT_PTWRITE, is_there || async->has_from ? &address : NULL, NULL),
		async->value);
}

static void take_paging(struct flow *flow, const struct async_event *async)
{
	/* The same write to CR3 may also turn tracing off. In that case take_disable runs the
	 * instruction. */
	if (async->is_synchronous && async[1].type != ASYNC_DISABLE &&
	    pass_through(flow, async, CLASS_WRITES_CR3))
		run_if_class(flow, CLASS_WRITES_CR3);
	if (flow->settings->options.level >= LEVEL_BRANCHES)
		walk_emit_value(flow,
				(struct edge_key){ .kind = EVENT_PAGING, .detail = async->detail },
				async->value);
}

static void take_maintenance(struct flow *flow, uint64_t payload)
{
	struct edge_key edge = { .kind = EVENT_STACK,
				 .detail = payload & STACK_PACKET_ENTERED ? STACK_ENTERED
									  : STACK_LEFT };

	if (flow->settings->quirks.names_stacks)
		walk_emit_value(flow, edge, payload & ~STACK_PACKET_ENTERED);
}

static void take_transaction(struct flow *flow, const struct async_event *async)
{
	pass_through(flow, async, CLASS_OTHER);
	struct edge_key edge =
		walk_edge(flow, EVENT_TRANSACTION, async->has_from ? &async->from : NULL, NULL);

	edge.detail = async->detail;
	emit_now(flow, edge);
}

static void take_at_address(struct flow *flow, const struct async_event *async)
{
	/* The previous segment has brought the flow up to this PSB, so no resume event is
	 * needed. */
	if (flow->state == FLOW_OFF && !flow->is_fresh)
		walk_continue_at(flow, async->to);
	else
		arrive_if_useful(flow, async->to);
}

static void take_next_psb(struct flow *flow, const struct async_event *async)
{
	if (async->has_to)
		reach(flow, async->to);
	else if (flow->state == FLOW_LOST)
		gap_close(flow, flow->gap.disabled_position ?: flow_token_position(flow), NULL);
}

static void take_async(struct flow *flow, const struct async_event *async)
{
	switch (async->type) {
	case ASYNC_AT_ADDRESS:
		take_at_address(flow, async);
		break;
	case ASYNC_ENABLE:
		take_enable(flow, async);
		break;
	case ASYNC_DISABLE:
		take_disable(flow, async);
		break;
	case ASYNC_INTERRUPT:
	case ASYNC_ABORT:
		take_interrupt(flow, async);
		break;
	case ASYNC_OVERFLOW:
	case ASYNC_BAD_PACKET:
		gap_open(flow, async->type == ASYNC_OVERFLOW ? GAP_OVERFLOW : GAP_BAD_PACKET, true);
		break;
	case ASYNC_MODE:
		flow->next_mode = (enum cpu_mode)async->value;
		break;
	case ASYNC_WAYPOINT:
		pass_through(flow, async, CLASS_OTHER);
		break;
	case ASYNC_TRANSACTION:
		take_transaction(flow, async);
		break;
	case ASYNC_PTWRITE:
		take_ptwrite(flow, async);
		break;
	case ASYNC_FREQUENCY:
		emit_frequency(flow, async->value);
		flow->unreported_ratio = 0;
		break;
	case ASYNC_POWER:
		pass_through(flow, async, CLASS_OTHER);
		walk_emit_value(flow,
				(struct edge_key){ .kind = EVENT_POWER, .detail = async->detail },
				async->value);
		break;
	case ASYNC_PAGING:
		take_paging(flow, async);
		break;
	case ASYNC_MAINTENANCE:
		take_maintenance(flow, async->value);
		break;
	case ASYNC_NEXT_PSB:
		take_next_psb(flow, async);
		break;
	default:
		break;
	}
}

void follow_token(struct flow *flow)
{
	struct decode_cursor *cursor = &flow->cursor;

	if (peek_token(cursor) == TOKEN_ASYNC)
		take_async(flow, &cursor->tokens.async_events.items[cursor->next_async++]);
	else
		take_branch(flow);
	cursor->next_token++;
}

#include "pt-decode/pt/flow/follow.h"

#include "pt-decode/pt/flow/gap.h"

enum {
	LONG_TNT_BITS = 47
};

static void emit_now(struct flow *flow, struct edge_key edge)
{
	walk_emit(flow, flow_token_moment(flow), &edge);
}

static void emit_frequency(struct flow *flow, uint64_t ratio)
{
	if (ratio && !flow->settings->quirks.has_no_frequency)
		emit_now(flow, (struct edge_key){ .kind = EVENT_FREQUENCY,
						  .detail = 100 * (uint32_t)ratio });
}

/* The trace has told where execution is, from whatever state. */
static void arrive(struct flow *flow, uint64_t address)
{
	if (flow->state == FLOW_LOST)
		gap_close(flow, flow_token_moment(flow), &address);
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
		if (end == WALK_AT_BRANCH)
			walk_into_mismatch(flow, stopped_at);
		gap_open_after(flow, end);
	}
	arrive(flow, address);
}

/* For a packet that need not lie on the path that the code shows. Returns true if it does. */
static bool try_to_reach(struct flow *flow, struct goal goal)
{
	enum walk_end end = flow->state == FLOW_ON ? walk_tentatively(flow, goal) : WALK_AT_BRANCH;

	if (end > WALK_AT_GOAL)
		gap_open_after(flow, end);
	return end == WALK_AT_GOAL;
}

/* The CPU may hold a TIP back until the TNT with the bits after it is full. This puts it in its
 * place, and returns -1 if it has yet to come, or 0 if there is none. */
static int fetch_deferred_target(struct flow *flow)
{
	uint8_t *tokens = flow->track.tokens.list.items + flow->track.position;
	const struct item *item = flow->track.tokens.items.items + flow->track.next_item;
	size_t at = 0;

	for (; tokens[at] != TOKEN_TARGET; at++) {
		if (tokens[at] == TOKEN_ITEM && (item++)->type != ITEM_FREQUENCY)
			return item[-1].type == ITEM_END ? -1 : 0;
		if (at == LONG_TNT_BITS)
			return 0;
	}
	memmove(tokens + 1, tokens, at);
	tokens[0] = TOKEN_TARGET;
	flow->first_deferral = min_u64(flow->first_deferral, flow->track.position);
	return 1;
}

static void follow_outcome(struct flow *flow)
{
	struct track *track = &flow->track;
	struct instruction branch;
	enum walk_end end = walk_to(flow, (struct goal){ 0 }, &branch);

	if (end != WALK_AT_BRANCH) {
		gap_open_after(flow, end);
		return;
	}
	if (branch.class > CLASS_RETURN && track_token(track) != TOKEN_TARGET &&
	    fetch_deferred_target(flow) < 0) {
		/* The bits that are left cannot be used without it. */
		guide_leave_bytes(&flow->guide);
		track->position = track->tokens.list.count - 1;
		return;
	}
	struct probe_outcome outcome = { PROBE_BIT, track_token(track) == TOKEN_TAKEN };

	if (track_token(track) == TOKEN_TARGET)
		outcome = (struct probe_outcome){ PROBE_TARGET,
						  track->tokens.targets.items[track->next_target] };
	if (walk_branch(flow, branch, outcome))
		return;
	walk_into_mismatch(flow, branch);
	enum gap_cause earlier = flow->gap.edge.detail;

	/* A return whose call lay in an earlier gap says nothing against the code here. */
	if (branch.class == CLASS_RETURN && outcome.value &&
	    (earlier == GAP_NO_CODE || earlier == GAP_MISMATCH))
		gap_open(flow, earlier, false);
	else
		gap_open(flow, GAP_MISMATCH, true);
}

static void take_branch(struct flow *flow)
{
	struct track *track = &flow->track;
	bool was_on = flow->state == FLOW_ON;

	if (was_on)
		follow_outcome(flow);
	else if (flow->state == FLOW_OFF)
		gap_open(flow, GAP_BAD_PACKET, false);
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
		gap_open(flow, GAP_BAD_PACKET, true);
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
			gap_open_after(flow, end);
	}
	if (flow->state == FLOW_LOST)
		flow->gap.disabled_moment = flow_token_moment(flow);
	else
		flow->state = FLOW_OFF;
}

static void take_interrupt(struct flow *flow, const struct item *item)
{
	bool goes_on = !item->disables;

	if (walk_is_blind_at(flow, item->from) && flow->state != FLOW_ON) {
		if (goes_on)
			arrive(flow, item->to);
		else
			take_disable(flow, item);
		return;
	}
	/* BDM64: the last branch before an abort may have been given a wrong target. */
	if (item->type == ITEM_ABORT)
		try_to_reach(flow, (struct goal){ .address = &item->from });
	if (item->type != ITEM_ABORT || flow->state != FLOW_ON)
		reach(flow, item->from);
	/* SKD022: a VM entry that stops the trace may look like an interrupt before it. */
	if (!goes_on && trace_config_of(flow->settings).errata.skd022 &&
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

/* For an item that may tell an address, but does not turn the flow. Returns true if the walk is at
 * the item's instruction. */
static bool pass_through(struct flow *flow, const struct item *item, enum instruction_class class)
{
	if (!item->has_from)
		return class && try_to_reach(flow, (struct goal){ .class = class });
	if (try_to_reach(flow, (struct goal){ .address = &item->from }))
		return true;
	/* After an overflow, such a packet may come while tracing is off. */
	if (flow->state != FLOW_LOST || flow->gap.disabled_moment ||
	    flow->gap.edge.detail == GAP_OVERFLOW)
		return false;
	arrive_if_useful(flow, item->from);
	return flow->state == FLOW_ON;
}

static void run_if_class(struct flow *flow, enum instruction_class class)
{
	struct instruction next = code_view_fetch(&flow->view, flow->track.address);

	if (next.class == class)
		walk_over(flow, next);
}

static void take_ptwrite(struct flow *flow, const struct item *item)
{
	bool is_there = pass_through(flow, item, CLASS_PTWRITE);
	uint64_t address = is_there ? flow->track.address : item->from;

	if (is_there)
		run_if_class(flow, CLASS_PTWRITE);
	walk_emit_value(
		flow,
		walk_edge(flow, EVENT_PTWRITE, is_there || item->has_from ? &address : NULL, NULL),
		item->value);
}

static void take_paging(struct flow *flow, const struct item *item)
{
	/* The same write to CR3 may also turn tracing off, and must then be left for that. */
	if (item->is_synchronous && item[1].type != ITEM_DISABLE &&
	    pass_through(flow, item, CLASS_WRITES_CR3))
		run_if_class(flow, CLASS_WRITES_CR3);
	if (flow->settings->options.level >= LEVEL_BRANCHES)
		walk_emit_value(flow,
				(struct edge_key){ .kind = EVENT_PAGING, .detail = item->detail },
				item->value);
}

static void take_transaction(struct flow *flow, const struct item *item)
{
	pass_through(flow, item, CLASS_OTHER);
	struct edge_key edge =
		walk_edge(flow, EVENT_TRANSACTION, item->has_from ? &item->from : NULL, NULL);

	edge.detail = item->detail;
	emit_now(flow, edge);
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
		gap_close(flow, flow->gap.disabled_moment ?: flow_token_moment(flow), NULL);
}

static void take_item(struct flow *flow, const struct item *item)
{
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
		gap_open(flow, item->type == ITEM_OVERFLOW ? GAP_OVERFLOW : GAP_BAD_PACKET, true);
		break;
	case ITEM_MODE:
		flow->next_mode = (enum cpu_mode)item->value;
		break;
	case ITEM_WAYPOINT:
		pass_through(flow, item, CLASS_OTHER);
		break;
	case ITEM_TRANSACTION:
		take_transaction(flow, item);
		break;
	case ITEM_PTWRITE:
		take_ptwrite(flow, item);
		break;
	case ITEM_FREQUENCY:
		emit_frequency(flow, item->value);
		flow->unreported_ratio = 0;
		break;
	case ITEM_POWER:
		pass_through(flow, item, CLASS_OTHER);
		walk_emit_value(flow,
				(struct edge_key){ .kind = EVENT_POWER, .detail = item->detail },
				item->value);
		break;
	case ITEM_PAGING:
		take_paging(flow, item);
		break;
	case ITEM_NEXT_PSB:
		take_next_psb(flow, item);
		break;
	default:
		break;
	}
}

void follow_token(struct flow *flow)
{
	struct track *track = &flow->track;

	if (track_token(track) == TOKEN_ITEM)
		take_item(flow, &track->tokens.items.items[track->next_item++]);
	else
		take_branch(flow);
	track->position++;
}

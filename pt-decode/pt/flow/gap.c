#include "pt-decode/pt/flow/gap.h"

void gap_open(struct flow *flow, enum gap_cause cause, bool knows_address)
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

void gap_close(struct flow *flow, uint32_t moment, const uint64_t *address)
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
	code_view_check(view, intern_add(view->err, &flow->code->edge_keys, edge, sizeof(*edge),
					 &flow->track.events.items[flow->gap.event].to));
}

void gap_open_after(struct flow *flow, enum walk_end end)
{
	gap_open(flow, end == WALK_NO_CODE ? GAP_NO_CODE : GAP_MISMATCH, end != WALK_ENDLESS);
}

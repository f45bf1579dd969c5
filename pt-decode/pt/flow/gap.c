#include "pt-decode/pt/flow/gap.h"

void gap_open(struct flow *flow, enum gap_cause cause, bool knows_address)
{
	struct decode_cursor *cursor = &flow->cursor;

	libipt_backend_drop_decoder(&flow->libipt);
	cursor->returns.count = RETURN_STACK_FLOOR;
	if (flow->state == FLOW_LOST)
		return;
	uint32_t start =
		flow_position_before(flow) - (cause == GAP_OVERFLOW || cause == GAP_BAD_PACKET);

	flow->gap = (struct open_gap){ .event = cursor->events.count, .value = flow->values.count };
	flow->gap.edge =
		walk_edge(flow, EVENT_GAP,
			  flow->state == FLOW_ON && knows_address ? &cursor->address : NULL, NULL);
	flow->gap.edge.detail = cause;
	flow->gap.edge.value_count = 1;
	flow->state = FLOW_LOST;
	flow->is_fresh = false;
	walk_emit(flow, start, &flow->gap.edge);
	code_view_check(&flow->view, ARRAY_PUSH(flow->view.err, &flow->values, start));
}

void gap_close(struct flow *flow, uint32_t position, const uint64_t *address)
{
	struct code_view *view = &flow->view;
	struct edge_key *edge = &flow->gap.edge;

	flow->state = FLOW_OFF;
	if (view->failed)
		return;
	edge->has_to = address != NULL;
	if (address)
		edge->to = code_view_locate(view, *address);
	flow->values.items[flow->gap.value] = position;
	code_view_check(view, intern_add(view->err, &flow->code->edge_keys, edge, sizeof(*edge),
					 &flow->cursor.events.items[flow->gap.event].to));
}

void gap_open_after(struct flow *flow, enum walk_end end)
{
	gap_open(flow, end == WALK_NO_CODE ? GAP_NO_CODE : GAP_MISMATCH, end != WALK_ENDLESS);
}

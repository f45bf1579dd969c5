#include "pt-decode/pt/flow/walk.h"

/* The most instructions in a row that use no trace. */
enum {
	LONGEST_WALK = 1 << 18
};

enum {
	CPU_RETURN_STACK_DEPTH = 64 /* SDM, RET compression */
};

void walk_emit(struct flow *flow, uint32_t position, const struct edge_key *edge)
{
	struct code_view *view = &flow->view;
	struct decode_cursor *cursor = &flow->cursor;
	struct raw_event event = { .position = position };

	if (!edge->kind || !code_view_check(view, intern_add(view->err, &flow->code->edge_keys,
							     edge, sizeof(*edge), &event.to)))
		return;
	if (cursor->has_counts) {
		if (!code_view_check(view, ARRAY_RESERVE(view->err, &cursor->instruction_counts,
							 cursor->events.count + 1)))
			return;
		cursor->instruction_counts.items[cursor->events.count] = cursor->instruction_count;
	}
	code_view_check(view, ARRAY_PUSH(view->err, &cursor->events, event));
}

struct edge_key walk_edge(struct flow *flow, enum event_kind kind, const uint64_t *from,
			  const uint64_t *to)
{
	struct edge_key edge = { .kind = kind, .has_from = from != NULL, .has_to = to != NULL };

	if (from)
		edge.from = code_view_locate(&flow->view, *from);
	if (to)
		edge.to = code_view_locate(&flow->view, *to);
	return edge;
}

void walk_emit_value(struct flow *flow, struct edge_key edge, uint64_t value)
{
	edge.value_count = 1;
	walk_emit(flow, flow_token_position(flow), &edge);
	code_view_check(&flow->view, ARRAY_PUSH(flow->view.err, &flow->values, value));
}

bool walk_is_blind_at(const struct flow *flow, uint64_t address)
{
	return is_kernel_address(address) && !(flow->view.kernel && flow->view.kernel->count) &&
	       !space_find(flow->view.user, address);
}

void walk_set_view(struct flow *flow, const struct space *user, const struct space *kernel,
		   enum cpu_mode mode)
{
	struct graph *graph = &flow->code->graph;
	struct code_view *view = &flow->view;
	struct decode_cursor *cursor = &flow->cursor;

	code_view_set(view, user, kernel, mode);
	for (size_t i = RETURN_STACK_FLOOR; i < cursor->returns.count && !view->failed; i++)
		cursor->returns.items[i] = graph_node_at(
			graph, view, graph->nodes.items[cursor->returns.items[i]].address);
}

static void change_mode(struct flow *flow)
{
	struct decode_cursor *cursor = &flow->cursor;
	const size_t most = RETURN_STACK_FLOOR + CPU_RETURN_STACK_DEPTH;

	/* The CPU has forgotten the older calls. Dropping them here saves looking each up again at
	 * every change of mode. */
	if (cursor->returns.count > most)
		ARRAY_REMOVE(&cursor->returns, RETURN_STACK_FLOOR, cursor->returns.count - most);
	walk_set_view(flow, flow->view.user, flow->view.kernel, flow->next_mode);
}

void walk_continue_at(struct flow *flow, uint64_t address)
{
	if (flow->next_mode != flow->view.mode)
		change_mode(flow);
	flow->cursor.address = address;
	flow->state = walk_is_blind_at(flow, address) ? FLOW_BLIND : FLOW_ON;
	if (flow->state == FLOW_BLIND)
		libipt_backend_drop_decoder(&flow->libipt);
}

/* Counts and lists the instruction, and returns where it leads. */
static uint64_t run(struct flow *flow, uint32_t position, struct instruction instruction,
		    struct probe_outcome outcome, uint64_t expected)
{
	uint64_t address = flow->cursor.address;

	flow->cursor.instruction_count++;
	if (flow->settings->options.level == LEVEL_INSNS) {
		struct edge_key edge = walk_edge(flow, EVENT_INSN, &address, NULL);

		edge.size = instruction.size;
		edge.mode = code_view_mode(&flow->view, address);
		walk_emit(flow, position, &edge);
	}
	if (flow->settings->options.engine == ENGINE_LIBIPT)
		return libipt_backend_run(&flow->libipt, address, instruction, outcome, expected);
	return expected;
}

void walk_over(struct flow *flow, struct instruction instruction)
{
	flow->cursor.address =
		run(flow, flow_position_before(flow), instruction, (struct probe_outcome){ 0 },
		    flow->cursor.address + instruction.size);
}

static void emit_branch(struct flow *flow, uint32_t position, struct instruction branch,
			const uint64_t *to, bool is_taken)
{
	enum detail_level level = flow->settings->options.level;
	uint64_t address = flow->cursor.address;

	if (!is_taken && level == LEVEL_CALLS)
		return;
	struct edge_key ends = walk_edge(flow, EVENT_NONE, &address, to);
	struct edge_key edge =
		edge_of_branch(level, &ends.from, branch, code_view_mode(&flow->view, address),
			       to ? &ends.to : NULL, is_taken);

	if (to && branch.class >= CLASS_SYSCALL && walk_is_blind_at(flow, *to))
		edge.flags |= EDGE_NO_KERNEL_TEXT;
	walk_emit(flow, position, &edge);
}

static void push_return(struct flow *flow, uint64_t address)
{
	uint32_t node = graph_target(&flow->code->graph, &flow->view, address).node;

	code_view_check(&flow->view, ARRAY_PUSH(flow->view.err, &flow->cursor.returns, node));
}

bool walk_branch(struct flow *flow, struct instruction branch, struct probe_outcome outcome)
{
	struct decode_cursor *cursor = &flow->cursor;
	uint32_t position = outcome.kind ? flow_token_position(flow) : flow_position_before(flow);
	uint64_t after = cursor->address + branch.size;
	uint64_t to = outcome.kind == PROBE_TARGET ? outcome.value : branch.target;
	bool has_call = cursor->returns.count > RETURN_STACK_FLOOR,
	     is_taken = outcome.kind != PROBE_BIT || outcome.value;

	if (outcome.kind == PROBE_BIT && branch.class == CLASS_RETURN) {
		if (!is_taken || !has_call || flow->view.failed)
			return false;
		to = flow->code->graph.nodes.items[ARRAY_LAST(&cursor->returns)].address;
	} else if ((outcome.kind == PROBE_BIT) != (branch.class == CLASS_CONDITIONAL)) {
		return false;
	}
	to = run(flow, position, branch, outcome, is_taken ? to : after);
	emit_branch(flow, position, branch, &to, is_taken);
	if (branch.class == CLASS_INDIRECT_CALL ||
	    (branch.class == CLASS_CALL && branch.target != after))
		push_return(flow, after);
	cursor->returns.count -= branch.class == CLASS_RETURN && has_call;
	if (outcome.kind == PROBE_TARGET)
		walk_continue_at(flow, to);
	else
		cursor->address = to;
	return true;
}

void walk_out(struct flow *flow, struct instruction branch, const struct async_event *disable)
{
	uint64_t after = flow->cursor.address + branch.size;
	bool is_direct = branch.class == CLASS_JUMP || branch.class == CLASS_CALL;
	bool enters_kernel = branch.class == CLASS_SYSCALL || branch.class == CLASS_TRAP;
	const uint64_t *to = disable->has_to && !enters_kernel ? &disable->to : NULL;
	struct edge_key untraced = { .kind = EVENT_UNTRACED };

	run(flow, flow_token_position(flow), branch, (struct probe_outcome){ 0 }, after);
	if (branch.class >= CLASS_JUMP)
		emit_branch(flow, flow_token_position(flow), branch,
			    is_direct ? &branch.target : to,
			    branch.class != CLASS_CONDITIONAL || !to || *to != after);
	if (!enters_kernel)
		walk_emit(flow, flow_token_position(flow), &untraced);
	if (branch.class == CLASS_RETURN && flow->cursor.returns.count > RETURN_STACK_FLOOR) {
		flow->cursor.returns.count--;
		flow->libipt.stacks_may_differ = true;
	}
	flow->state = FLOW_OFF;
}

static bool is_traced(struct flow *flow, uint64_t address)
{
	const struct mapping *mapping = code_view_mapping(&flow->view, address);
	bool has_ranges = false, is_in_range = false;

	ARRAY_EACH(filter, &flow->settings->filters) {
		bool is_file =
			filter->path && mapping && ends_with(filter->path, mapping->image->path);
		uint64_t filtered = is_file ? address - mapping->start + mapping->offset : address;
		bool is_inside =
			(is_file || !filter->path) && filtered - filter->start < filter->size;

		if (filter->stops && is_inside)
			return false;
		has_ranges |= !filter->stops;
		is_in_range |= is_inside;
	}
	return is_in_range || !has_ranges;
}

static bool turns_tracing_off(struct flow *flow, const struct async_event *disable, uint64_t target)
{
	if (disable->has_to)
		return disable->to == target;
	/* SKL014: the packet may lack the target of a direct branch that leaves the filter. */
	if (!is_traced(flow, flow->cursor.address) || is_traced(flow, target))
		return false;
	libipt_backend_drop_decoder(&flow->libipt);
	return true;
}

static void take_back_unproven_events(struct flow *flow)
{
	struct decode_cursor *cursor = &flow->cursor;

	while (cursor->events.count &&
	       ARRAY_LAST(&cursor->events).position == flow_position_before(flow))
		cursor->events.count--;
	/* The two engines notice an endless loop after different numbers of turns, so the count is
	 * taken back too. */
	if (cursor->has_counts)
		cursor->instruction_count =
			cursor->events.count
				? cursor->instruction_counts.items[cursor->events.count - 1]
				: 0;
}

enum walk_end walk_to(struct flow *flow, struct goal goal, struct instruction *stopped_at)
{
	struct decode_cursor *cursor = &flow->cursor;
	uint64_t remembered = 0;

	for (uint32_t steps = 1; steps < LONGEST_WALK && !flow->view.failed; steps++) {
		if (goal.address && cursor->address == *goal.address)
			return WALK_AT_GOAL;
		struct instruction next = *stopped_at =
			code_view_fetch(&flow->view, cursor->address);

		if (!next.size)
			return code_view_locate(&flow->view, cursor->address).function
				       ? WALK_BAD_CODE
				       : WALK_NO_CODE;
		if (goal.class && next.class == goal.class)
			return WALK_AT_GOAL;
		if (next.class >= CLASS_CONDITIONAL)
			return WALK_AT_BRANCH;
		if (goal.disable &&
		    (next.class >= CLASS_JUMP
			     ? turns_tracing_off(flow, goal.disable, next.target)
			     : goal.disable->has_to &&
				       goal.disable->to == cursor->address + next.size))
			return WALK_AT_BRANCH;
		/* Brent's test for a cycle: remember the address at each power of two. */
		if (steps > 1 && cursor->address == remembered)
			break;
		if (!(steps & (steps - 1)))
			remembered = cursor->address;
		if (next.class < CLASS_JUMP)
			walk_over(flow, next);
		else
			walk_branch(flow, next, (struct probe_outcome){ 0 });
	}
	take_back_unproven_events(flow);
	return WALK_ENDLESS;
}

enum walk_end walk_tentatively(struct flow *flow, struct goal goal)
{
	struct decode_cursor *cursor = &flow->cursor;
	uint64_t address = cursor->address, instruction_count = flow->cursor.instruction_count;
	size_t depth = cursor->returns.count;
	struct instruction stopped_at;
	enum walk_end end = walk_to(flow, goal, &stopped_at);

	if (end != WALK_AT_BRANCH && end != WALK_ENDLESS)
		return end;
	take_back_unproven_events(flow);
	libipt_backend_drop_decoder(&flow->libipt);
	cursor->address = address;
	cursor->returns.count = depth;
	flow->cursor.instruction_count = instruction_count;
	return WALK_AT_BRANCH;
}

void walk_into_mismatch(struct flow *flow, struct instruction branch)
{
	libipt_backend_drop_decoder(&flow->libipt);
	run(flow, flow_position_before(flow), branch, (struct probe_outcome){ 0 }, 0);
}

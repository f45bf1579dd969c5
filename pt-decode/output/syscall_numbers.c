#include "pt-decode/output/syscall_numbers.h"

#include <sys/syscall.h>

#include "common/arch/calls.h"

enum {
	SYSCALL_SIZE = 2,
	SIGRETURN_OFFSET = 8,
	RETURN_ADDRESS_SIZE = 8,
	NUMBER_LIMIT = 4096
};

/* Reads a thread's events backwards from one in a batch. It always sees the same number of events,
 * so that the answer does not depend on where batches end. */
struct look_back {
	const struct edge_registry *edges;
	const struct recent_edges *recent;
	const struct event *events;
	size_t index, distance;
	uint32_t id; /* the id of the current edge */
	const struct edge_key *edge;
};

void syscall_numbers_deinit(struct syscall_numbers *numbers)
{
	intern_free(&numbers->questions);
	array_free(&numbers->answers);
	map_free(&numbers->numbered_edges);
}

void recent_edges_add(struct recent_edges *recent, const struct batch *batch)
{
	size_t count = batch->header.event_count;

	for (size_t i = count - min_u64(count, RECENT_EDGE_COUNT); i < count; i++)
		recent->ids[recent->count++ % RECENT_EDGE_COUNT] = batch->events[i].edge;
}

/* False where the thread's known path ends. */
static bool step_back(struct look_back *look)
{
	if (++look->distance > min_u64(RECENT_EDGE_COUNT, look->index + look->recent->count))
		return false;
	look->id =
		look->distance <= look->index
			? look->events[look->index - look->distance].edge
			: look->recent->ids[(look->recent->count + look->index - look->distance) %
					    RECENT_EDGE_COUNT];
	look->edge = edge_registry_key(look->edges, look->id);
	return look->edge->kind != EVENT_GAP && look->edge->kind != EVENT_UNTRACED &&
	       look->edge->kind != EVENT_EXEC && !(look->edge->flags & EDGE_START);
}

static bool is_near(uint64_t address, uint64_t other)
{
	return address - other + SYSCALL_SIZE <= UINT64_C(2) * SYSCALL_SIZE;
}

/* Goes back from a resume to where the thread entered the kernel, past any signal handler. Returns
 * false if that is in doubt, as when a handler itself enters the kernel at the same place. */
static bool skip_kernel(struct look_back *look)
{
	uint64_t resumed_at = look->edge->to.address;

	while (step_back(look)) {
		const struct edge_key *edge = look->edge;

		if (edge->kind == EVENT_RESUME && is_near(edge->to.address, resumed_at))
			return false;
		if ((edge->kind == EVENT_INTERRUPT || edge->kind == EVENT_SYSCALL) &&
		    is_near(edge->from.address, resumed_at))
			return true;
	}
	return false;
}

/* Goes to the call or tail call that led to the function of the current edge. It does not pass a
 * return, since the thread may have changed stacks in the callee. */
static bool find_entry(struct look_back *look)
{
	uint64_t function = code_address_function_key(&look->edge->from);

	while (step_back(look)) {
		const struct edge_key *edge = look->edge;
		bool jumps = edge->kind == EVENT_JUMP || edge->kind == EVENT_TAKEN;

		if (edge->kind == EVENT_RETURN)
			return false;
		if (edge->kind == EVENT_CALL ||
		    (jumps && code_address_function_key(&edge->from) != function))
			return edge->to.address == function;
		if (edge->kind == EVENT_RESUME &&
		    (code_address_function_key(&edge->to) != function || !skip_kernel(look)))
			return false;
	}
	return false;
}

/* The unwind entry of glibc's trampoline begins a byte early, where its code would be misread. */
static bool is_signal_trampoline(const struct code_address *at)
{
	if (at->link_address != at->function->start + SIGRETURN_OFFSET)
		return false;
	struct cursor code = cursor_over(code_address_function_bytes(at));

	return cursor_take(&code, 1) && starts_with_sigreturn(cursor_rest(&code));
}

/* sysenter and int 0x80 have other numbers. */
static bool is_syscall_instruction(const struct code_address *at)
{
	struct cursor code = cursor_over(code_address_bytes(at, 0));

	return cursor_u16(&code) == 0x050f;
}

static int trace_in_code(struct error *err, const struct edge_key *edge, struct value *value)
{
	if (!edge->from.function || edge->mode != MODE_64_BIT ||
	    (edge->kind == EVENT_SYSCALL && !is_syscall_instruction(&edge->from)))
		*value = (struct value){ VALUE_UNKNOWN, 0 };
	else if (edge->kind == EVENT_SYSCALL && is_signal_trampoline(&edge->from))
		*value = (struct value){ VALUE_CONSTANT, SYS_rt_sigreturn };
	else
		return value_trace_to_entry(err, &edge->from, value);
	return 0;
}

/* From just before the current edge to the entry of its function. */
static int trace_to_entry(struct error *err, struct syscall_numbers *numbers,
			  const struct look_back *look, struct value *value)
{
	struct {
		uint32_t edge;
		struct value value;
	} question = { look->id, *value };
	uint32_t number;
	int is_new = intern_add(err, &numbers->questions, &question, sizeof(question), &number);

	if (is_new < 0 || (is_new && (trace_in_code(err, look->edge, value) < 0 ||
				      ARRAY_PUSH(err, &numbers->answers, *value) < 0)))
		return -1;
	*value = numbers->answers.items[number - 1];
	return 0;
}

/* Gives the number plus one, or 0 if there is any doubt. */
static int find_number(struct error *err, struct syscall_numbers *numbers, struct look_back look,
		       uint32_t *ret)
{
	struct value value = VALUE_IN_RAX;

	for (;;) {
		if (trace_to_entry(err, numbers, &look, &value) < 0)
			return -1;
		if (value.kind == VALUE_CONSTANT || value.kind == VALUE_UNKNOWN ||
		    !find_entry(&look))
			break;
		if (value.kind == VALUE_ON_STACK && look.edge->kind == EVENT_CALL)
			value.number -= RETURN_ADDRESS_SIZE;
	}
	*ret = value.kind == VALUE_CONSTANT && (uint32_t)value.number < NUMBER_LIMIT
		       ? (uint32_t)value.number + 1
		       : 0;
	return 0;
}

static int add_number(struct error *err, struct syscall_numbers *numbers,
		      struct definitions *definitions, uint32_t detail, struct event *event)
{
	uint64_t pair = (uint64_t)detail << 32 | event->edge;
	uint32_t id = (uint32_t)map_get(&numbers->numbered_edges, pair);

	if (!id) {
		struct edge_key key = *edge_registry_key(&definitions->edges, event->edge);

		key.detail = detail;
		if (definitions_add(err, definitions, &key, &id) < 0 ||
		    map_put(err, &numbers->numbered_edges, pair, id) < 0)
			return -1;
	}
	event->edge = id;
	return 0;
}

int syscall_numbers_fill(struct error *err, struct syscall_numbers *numbers,
			 struct definitions *definitions, const struct recent_edges *recent,
			 struct batch *batch)
{
	struct event *events = (struct event *)batch->events;

	for (size_t i = 0; i < batch->header.event_count; i++) {
		uint32_t id = events[i].edge, detail;

		if (definitions->catalog.edges.items[id].kind != EVENT_SYSCALL)
			continue;
		struct look_back look = { &definitions->edges,
					  recent,
					  events,
					  i,
					  0,
					  id,
					  edge_registry_key(&definitions->edges, id) };

		if (find_number(err, numbers, look, &detail) < 0 ||
		    (detail && add_number(err, numbers, definitions, detail, &events[i]) < 0))
			return -1;
	}
	return 0;
}

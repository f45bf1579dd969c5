#include "pt-export/stacks/moves.h"

#include <inttypes.h>

#define UNBOUNDED_FUNCTION_BIT UINT32_C(0x80000000)

void moves_free(struct moves *moves)
{
	array_free(&moves->by_edge);
	array_free(&moves->location_labels);
	array_free(&moves->inlined_labels);
	array_free(&moves->call_site_counts);
	map_free(&moves->call_sites);
	buffer_free(&moves->scratch);
}

int moves_grow(struct error *err, struct moves *moves)
{
	const struct catalog *catalog = moves->catalog;

	if (ARRAY_EXTEND(err, &moves->by_edge, catalog->edges.count) < 0 ||
	    ARRAY_EXTEND(err, &moves->location_labels, catalog->locations.count) < 0 ||
	    ARRAY_EXTEND(err, &moves->inlined_labels, catalog->inlined_calls.count) < 0)
		return -1;
	return ARRAY_EXTEND(err, &moves->call_site_counts, catalog->functions.count);
}

static const struct function *function_at(const struct catalog *catalog, uint32_t location)
{
	return &catalog->functions.items[catalog->locations.items[location].function];
}

struct spot moves_spot(const struct moves *moves, uint32_t location_id)
{
	const struct catalog *catalog = moves->catalog;
	const struct location *location = &catalog->locations.items[location_id];
	const struct function *function = function_at(catalog, location_id);
	uint32_t image_kind = catalog->images.items[location->image].kind;
	struct spot spot = { location->address, location_id, location->function, 0 };

	if (function->flags & FUNCTION_UNBOUNDED) {
		spot.function = location_id | UNBOUNDED_FUNCTION_BIT;
		spot.flags |= SPOT_UNBOUNDED;
	} else if (function->flags & FUNCTION_COLD ||
		   catalog_place(catalog, location_id)->flags & PLACE_COLD) {
		spot.flags |= SPOT_COLD;
	} else if (location->function && location->link_address == function->start) {
		spot.flags |= SPOT_ENTRY;
	}
	if (function->flags & (FUNCTION_STUB | FUNCTION_LAZY_STUB))
		spot.flags |= SPOT_STUB;
	if (function->flags & FUNCTION_LAZY_STUB)
		spot.flags |= SPOT_LAZY_STUB;
	if (image_kind == IMAGE_JIT || image_kind == IMAGE_RAW)
		spot.flags |= SPOT_GENERATED;
	return spot;
}

static uint32_t add_name(struct moves *moves, uint32_t name)
{
	return labels_add_text(moves->labels, catalog_name(moves->catalog, name));
}

static uint32_t add_scratch(struct moves *moves)
{
	uint32_t text = labels_add_text(moves->labels, buffer_text(&moves->scratch));

	moves->labels->failed |= moves->scratch.failed;
	moves->scratch.size = 0;
	return text;
}

static uint32_t add_function_name(struct moves *moves, uint32_t location)
{
	uint32_t name = add_name(moves, catalog_place(moves->catalog, location)->name);

	if (name)
		return name;
	catalog_nameless(moves->catalog, location, &moves->scratch);
	return add_scratch(moves);
}

uint32_t moves_function_label(struct moves *moves, uint32_t location, uint32_t flags)
{
	const struct catalog *catalog = moves->catalog;
	uint32_t *label = &moves->location_labels.items[location];

	if (!*label) {
		const struct place *place = catalog_place(catalog, location);
		uint32_t path =
			catalog->images.items[catalog->locations.items[location].image].path;

		*label = labels_add(moves->labels,
				    (struct label){
					    .name = add_function_name(moves, location),
					    .object = labels_add_text(
						    moves->labels, catalog_string(catalog, path)),
					    .file = add_name(moves, place->function_file),
					    .line = place->function_line,
				    });
	}
	return labels_add_flags(moves->labels, *label, flags);
}

uint32_t moves_inlined_label(struct moves *moves, uint32_t inlined_call)
{
	const struct inlined_call *call = &moves->catalog->inlined_calls.items[inlined_call];
	uint32_t *label = &moves->inlined_labels.items[inlined_call];

	if (!*label)
		*label = labels_add(moves->labels,
				    (struct label){ .flags = CALL_INLINED,
						    .name = add_name(moves, call->name),
						    .call_file = add_name(moves, call->call_file),
						    .call_line = call->call_line });
	return *label;
}

uint32_t moves_special_label(struct moves *moves, enum label_kind kind, const char *name,
			     const char *detail, uint32_t flags)
{
	struct labels *labels = moves->labels;

	return labels_add(
		labels, (struct label){ .kind = kind,
					.flags = flags,
					.name = labels_add_text(labels, name),
					.detail = labels_add_text(labels, detail ? detail : "") });
}

/* Appends name+0xoffset (file:line). */
static void describe_location(struct moves *moves, uint32_t name, uint32_t location)
{
	const struct catalog *catalog = moves->catalog;
	const struct place *place = catalog_place(catalog, location);

	buffer_printf(&moves->scratch, "%s", labels_text(moves->labels, name));
	if (!(moves_spot(moves, location).flags & SPOT_UNBOUNDED))
		buffer_printf(&moves->scratch, "%s+0x%" PRIx64,
			      moves_spot(moves, location).flags & SPOT_COLD ? ".cold" : "",
			      catalog->locations.items[location].link_address -
				      function_at(catalog, location)->start);
	if (place->file)
		buffer_printf(&moves->scratch, " (%s:%u)", catalog_name(catalog, place->file),
			      place->line);
}

uint32_t moves_branch_label(struct moves *moves, uint32_t edge_id)
{
	const struct edge *edge = &moves->catalog->edges.items[edge_id];
	struct move *move = &moves->by_edge.items[edge_id];
	bool conditional = edge->kind == EVENT_TAKEN || edge->kind == EVENT_NOT_TAKEN;
	bool indirect = (edge->kind == EVENT_CALL || edge->kind == EVENT_JUMP) &&
			edge->flags & EDGE_INDIRECT && !(move->from_flags & SPOT_STUB);

	if (move->branch_label || !(conditional || indirect))
		return move->branch_label;

	uint32_t from_name = add_function_name(moves, edge->from);
	uint32_t to_name = add_function_name(moves, edge->to);

	describe_location(moves, from_name, edge->from);
	buffer_printf(&moves->scratch, "%s",
		      indirect			  ? " went to "
		      : edge->kind == EVENT_TAKEN ? " was taken, to "
						  : " was not taken, and led to ");
	describe_location(moves, to_name, edge->to);
	move->branch_label = labels_add(
		moves->labels, (struct label){ .kind = LABEL_BRANCH, .name = add_scratch(moves) });
	return move->branch_label;
}

static uint64_t call_site_key(const struct location *location, uint64_t offset)
{
	return (location->link_address + offset) ^ (uint64_t)location->function << 40;
}

uint64_t moves_call_site_bit(const struct moves *moves, struct spot spot)
{
	return map_get(&moves->call_sites,
		       call_site_key(&moves->catalog->locations.items[spot.location], 0));
}

static int number_call_site(struct error *err, struct moves *moves, const struct edge *edge,
			    struct move *move)
{
	const struct location *from = &moves->catalog->locations.items[edge->from];
	uint64_t key = call_site_key(from, edge->size), bit = map_get(&moves->call_sites, key);

	move->call_site =
		bit ? __builtin_ctzll(bit) : moves->call_site_counts.items[from->function]++ % 64;
	return map_put(err, &moves->call_sites, key, UINT64_C(1) << move->call_site);
}

/* The label of the frame at an edge's target, with the line of the call. */
static uint32_t callee_label(struct moves *moves, const struct edge *edge, uint32_t flags)
{
	const struct place *site = catalog_place(moves->catalog, edge->from);
	uint32_t id = moves_function_label(moves, edge->to, flags);

	if (!id || !site->file)
		return id;

	struct label label = *labels_get(moves->labels, id);

	label.call_file = add_name(moves, site->file);
	label.call_line = site->line;
	return labels_add(moves->labels, label);
}

static enum move_action call_action(const struct edge *edge, const struct move *move,
				    bool same_function, bool switches)
{
	if (edge->flags & EDGE_PUSH_ONLY)
		return MOVE_WITHIN;
	/* A call into the middle of its own function is an inline retpoline. */
	if (move->to_flags & SPOT_STUB ||
	    (same_function && !(move->to_flags & (SPOT_ENTRY | SPOT_UNBOUNDED | SPOT_GENERATED))))
		return MOVE_CALL_STUB;
	return switches && edge->flags & EDGE_INDIRECT ? MOVE_SWITCH : MOVE_CALL;
}

static enum move_action jump_action(const struct edge *edge, const struct move *move,
				    bool same_function, bool switches)
{
	if (move->to_flags & SPOT_STUB || edge->flags & EDGE_INTO_COLD ||
	    (same_function && !(edge->flags & EDGE_RETPOLINE)))
		return MOVE_WITHIN;
	return switches && edge->flags & EDGE_INDIRECT ? MOVE_SWITCH : MOVE_JUMP;
}

static enum move_action action_of(const struct catalog *catalog, const struct edge *edge,
				  const struct move *move)
{
	uint32_t from_function = catalog->locations.items[edge->from].function;
	bool same = from_function && from_function == catalog->locations.items[edge->to].function;
	bool switches = function_at(catalog, edge->from)->flags & FUNCTION_SWITCHES_STACKS;

	switch (edge->kind) {
	case EVENT_CALL:
		return call_action(edge, move, same, switches);
	case EVENT_RETURN:
		if ((edge->flags & (EDGE_RETPOLINE | EDGE_RETURN_THUNK)) == EDGE_RETPOLINE)
			return jump_action(edge, move, same, false);
		return switches ? MOVE_SWITCH : MOVE_RETURN;
	case EVENT_JUMP:
	case EVENT_TAKEN:
		return jump_action(edge, move, same, switches);
	case EVENT_NOT_TAKEN:
	case EVENT_INSN:
		return MOVE_WITHIN;
	default:
		return MOVE_OTHER;
	}
}

static uint32_t kernel_entry_label(struct moves *moves, const struct edge *edge)
{
	bool is_syscall = edge->kind == EVENT_SYSCALL;
	const char *name = is_syscall ? "[syscall]" : "[interrupt]";

	return moves_special_label(
		moves, is_syscall ? LABEL_SYSCALL : LABEL_INTERRUPT,
		edge->flags & EDGE_NO_KERNEL_TEXT ? "[kernel]" : name,
		is_syscall && edge->detail ? syscall_name(edge->detail - 1) : NULL, 0);
}

static uint32_t other_label(struct moves *moves, const struct edge *edge)
{
	switch (edge->kind) {
	case EVENT_SYSCALL:
	case EVENT_INTERRUPT:
		return kernel_entry_label(moves, edge);
	case EVENT_OFF_CPU:
		return moves_special_label(moves, LABEL_OFF_CPU, "[off-cpu]", NULL,
					   edge->flags & EDGE_PREEMPTED ? CALL_PREEMPTED
									: CALL_BLOCKED);
	case EVENT_UNTRACED:
		return moves_special_label(moves, LABEL_UNTRACED, "[untraced]", NULL, 0);
	case EVENT_TRIGGER:
		return moves_special_label(moves, LABEL_TRIGGER, "trigger",
					   trigger_cause_name(edge->detail & 0xff), 0);
	case EVENT_PTWRITE:
		return moves_special_label(moves, LABEL_PTWRITE, "ptwrite", NULL, 0);
	case EVENT_FREQUENCY:
		return moves_special_label(moves, LABEL_FREQUENCY, "frequency", NULL, 0);
	default:
		return 0;
	}
}

int moves_prepare(struct error *err, struct moves *moves, uint32_t edge_id)
{
	const struct edge *edge = &moves->catalog->edges.items[edge_id];
	struct move *move = &moves->by_edge.items[edge_id];
	struct spot from = moves_spot(moves, edge->from), to = moves_spot(moves, edge->to);
	bool is_call = edge->kind == EVENT_CALL;

	*move = (struct move){ .return_address = is_call ? from.address + edge->size : to.address,
			       .function = to.function,
			       .from_flags = from.flags,
			       .to_flags = to.flags };
	move->action = action_of(moves->catalog, edge, move);
	if (move->action == MOVE_CALL)
		move->label = callee_label(moves, edge, 0);
	else if (move->action == MOVE_JUMP)
		move->label = callee_label(moves, edge, CALL_TAIL);
	else if (move->action == MOVE_OTHER)
		move->label = other_label(moves, edge);
	if (move->action == MOVE_JUMP && to.flags & SPOT_ENTRY &&
	    !(from.flags & (SPOT_COLD | SPOT_LAZY_STUB)))
		move->plain_jump_label = moves_function_label(moves, edge->to, 0);
	if (moves->labels->failed)
		return error_memory(err);
	return is_call ? number_call_site(err, moves, edge, move) : 0;
}

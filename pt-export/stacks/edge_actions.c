#include "pt-export/stacks/edge_actions.h"

#include <inttypes.h>

#include "common/util/checksum.h"
#include "pt-export/stacks/runtimes.h"
#include "pt-export/timeline/jit_names.h"
#include "pt-export/timeline/namesakes.h"

#define UNBOUNDED_FUNCTION_BIT UINT32_C(0x80000000)
/* HotSpot's verified entry point lies within this many bytes of a method's start. */
#define ENTRY_CHECKS_SIZE 0x60

void edge_actions_free(struct edge_actions *actions)
{
	array_free(&actions->by_edge);
	array_free(&actions->location_labels);
	array_free(&actions->inlined_labels);
	array_free(&actions->functions);
	map_free(&actions->call_sites);
	map_free(&actions->taken_names);
	map_free(&actions->jit_functions);
	buffer_free(&actions->scratch);
}

int edge_actions_grow(struct error *err, struct edge_actions *actions)
{
	const struct catalog *catalog = actions->catalog;

	if (ARRAY_EXTEND(err, &actions->by_edge, catalog->edges.count) < 0 ||
	    ARRAY_EXTEND(err, &actions->location_labels, catalog->locations.count) < 0 ||
	    ARRAY_EXTEND(err, &actions->inlined_labels, catalog->inlined_calls.count) < 0)
		return -1;
	return ARRAY_EXTEND(err, &actions->functions, catalog->functions.count);
}

static const struct function *function_at(const struct catalog *catalog, uint32_t location)
{
	return &catalog->functions.items[catalog->locations.items[location].function];
}

struct endpoint edge_actions_address(const struct edge_actions *actions, uint32_t location_id)
{
	const struct catalog *catalog = actions->catalog;
	const struct location *location = &catalog->locations.items[location_id];
	const struct function *function = function_at(catalog, location_id);
	uint32_t image_kind = catalog->images.items[location->image].kind;
	const struct function_facts *facts = &actions->functions.items[location->function];
	struct endpoint code = { location->address, location_id,
				 facts->same_as ?: location->function, facts->flags };

	if (function->flags & FUNCTION_UNBOUNDED) {
		code.function = location_id | UNBOUNDED_FUNCTION_BIT;
		code.flags |= CODE_UNBOUNDED;
	} else if (function->flags & FUNCTION_COLD ||
		   catalog_place(catalog, location_id)->flags & PLACE_COLD) {
		code.flags |= CODE_COLD;
	} else if (location->function && location->link_address == function->start) {
		code.flags |= CODE_ENTRY;
	}
	if (function->flags & (FUNCTION_STUB | FUNCTION_LAZY_STUB))
		code.flags |= CODE_STUB;
	if (function->flags & FUNCTION_LAZY_STUB)
		code.flags |= CODE_LAZY_STUB;
	if (image_kind == IMAGE_JIT || image_kind == IMAGE_RAW)
		code.flags |= CODE_GENERATED;
	if (image_kind == IMAGE_JIT && location->link_address - function->start < ENTRY_CHECKS_SIZE)
		code.flags |= CODE_NEAR_ENTRY;
	return code;
}

bool edge_actions_is_jit(const struct edge_actions *actions, uint32_t function)
{
	if (function & UNBOUNDED_FUNCTION_BIT)
		function = actions->catalog->locations.items[function & ~UNBOUNDED_FUNCTION_BIT]
				   .function;
	return actions->functions.items[function].flags & CODE_JIT;
}

static uint32_t add_name(struct edge_actions *actions, uint32_t name)
{
	return labels_add_text(actions->labels, catalog_name(actions->catalog, name));
}

static uint32_t add_scratch(struct edge_actions *actions)
{
	uint32_t text = labels_add_text(actions->labels, buffer_text(&actions->scratch));

	actions->labels->failed |= actions->scratch.failed;
	actions->scratch.size = 0;
	return text;
}

static struct function_origin origin_of(const struct catalog *catalog, uint32_t location)
{
	const struct image *image =
		&catalog->images.items[catalog->locations.items[location].image];
	const char *path = catalog_string(catalog, image->path);
	struct span identity = image->build_id.size
				       ? SPAN_OF(image->build_id)
				       : (struct span){ (const uint8_t *)path, strlen(path) };

	return (struct function_origin){
		image->size << 32 | checksum_bytes(0, identity), path,
		catalog_name(catalog, catalog_place(catalog, location)->definition)
	};
}

/* The name id of the function at the location. All tiers of a JIT function share one name. Sets
 * `tier` to a word for the tier, or to NULL. */
static uint32_t add_function_name(struct edge_actions *actions, uint32_t location,
				  const char **tier)
{
	const char *name =
		catalog_name(actions->catalog, catalog_place(actions->catalog, location)->name);

	*tier = jit_name_split_tier(name, &actions->scratch);
	if (*name && !*tier)
		return namesakes_add(actions->labels, &actions->taken_names, name,
				     origin_of(actions->catalog, location));
	if (!*name)
		catalog_nameless(actions->catalog, location, &actions->scratch);
	return add_scratch(actions);
}

uint32_t edge_actions_function_label(struct edge_actions *actions, uint32_t location,
				     uint32_t flags)
{
	const struct catalog *catalog = actions->catalog;
	uint32_t *label = &actions->location_labels.items[location];

	if (!*label) {
		const struct place *place = catalog_place(catalog, location);
		uint32_t path =
			catalog->images.items[catalog->locations.items[location].image].path;
		const char *tier;
		uint32_t name = add_function_name(actions, location, &tier);

		*label = labels_add(actions->labels,
				    (struct label){
					    .name = name,
					    .detail = labels_add_text(actions->labels, tier ?: ""),
					    .object = labels_add_text(
						    actions->labels, catalog_string(catalog, path)),
					    .file = add_name(actions, place->function_file),
					    .line = place->function_line,
				    });
	}
	return labels_add_flags(actions->labels, *label, flags);
}

uint32_t edge_actions_inlined_label(struct edge_actions *actions, uint32_t inlined_call)
{
	const struct inlined_call *call = &actions->catalog->inlined_calls.items[inlined_call];
	uint32_t *label = &actions->inlined_labels.items[inlined_call];

	if (!*label)
		*label = labels_add(actions->labels,
				    (struct label){ .flags = CALL_INLINED,
						    .name = add_name(actions, call->name),
						    .call_file = add_name(actions, call->call_file),
						    .call_line = call->call_line });
	return *label;
}

uint32_t edge_actions_special_label(struct edge_actions *actions, enum label_kind kind,
				    const char *name, const char *detail, uint32_t flags)
{
	struct labels *labels = actions->labels;

	return labels_add(
		labels, (struct label){ .kind = kind,
					.flags = flags,
					.name = labels_add_text(labels, name),
					.detail = labels_add_text(labels, detail ? detail : "") });
}

/* Appends name+0xoffset (file:line). */
static void describe_location(struct edge_actions *actions, uint32_t name, uint32_t location)
{
	const struct catalog *catalog = actions->catalog;
	const struct place *place = catalog_place(catalog, location);

	buffer_printf(&actions->scratch, "%s", labels_text(actions->labels, name));
	if (!(edge_actions_address(actions, location).flags & CODE_UNBOUNDED))
		buffer_printf(&actions->scratch, "%s+0x%" PRIx64,
			      edge_actions_address(actions, location).flags & CODE_COLD ? ".cold"
											: "",
			      catalog->locations.items[location].link_address -
				      function_at(catalog, location)->start);
	if (place->file)
		buffer_printf(&actions->scratch, " (%s:%u)", catalog_name(catalog, place->file),
			      place->line);
}

uint32_t edge_actions_branch_label(struct edge_actions *actions, uint32_t edge_id)
{
	const struct edge *edge = &actions->catalog->edges.items[edge_id];
	struct edge_action *action = &actions->by_edge.items[edge_id];
	bool conditional = edge->kind == EVENT_TAKEN || edge->kind == EVENT_NOT_TAKEN;
	bool indirect = (edge->kind == EVENT_CALL || edge->kind == EVENT_JUMP) &&
			edge->flags & EDGE_INDIRECT && !(action->from_flags & CODE_STUB);

	if (action->branch_label || !(conditional || indirect))
		return action->branch_label;

	const char *tier;
	uint32_t from_name = add_function_name(actions, edge->from, &tier);
	uint32_t to_name = add_function_name(actions, edge->to, &tier);

	describe_location(actions, from_name, edge->from);
	buffer_printf(&actions->scratch, "%s",
		      indirect			  ? " went to "
		      : edge->kind == EVENT_TAKEN ? " was taken, to "
						  : " was not taken, and led to ");
	describe_location(actions, to_name, edge->to);
	action->branch_label =
		labels_add(actions->labels,
			   (struct label){ .kind = LABEL_BRANCH, .name = add_scratch(actions) });
	return action->branch_label;
}

static uint64_t call_site_key(const struct location *location, uint64_t offset)
{
	return (location->link_address + offset) ^ (uint64_t)location->function << 40;
}

uint64_t edge_actions_call_site_bit(const struct edge_actions *actions, struct endpoint code)
{
	return map_get(&actions->call_sites,
		       call_site_key(&actions->catalog->locations.items[code.location], 0));
}

static int number_call_site(struct error *err, struct edge_actions *actions,
			    const struct edge *edge, struct edge_action *action)
{
	const struct location *from = &actions->catalog->locations.items[edge->from];
	uint64_t key = call_site_key(from, edge->size), bit = map_get(&actions->call_sites, key);

	action->call_site = bit ? __builtin_ctzll(bit)
				: actions->functions.items[from->function].call_site_count++ % 64;
	return map_put(err, &actions->call_sites, key, UINT64_C(1) << action->call_site);
}

/* The label of the frame at an edge's target, with the line of the call. */
static uint32_t callee_label(struct edge_actions *actions, const struct edge *edge, uint32_t flags)
{
	const struct place *source = catalog_place(actions->catalog, edge->from);
	uint32_t id = edge_actions_function_label(actions, edge->to, flags);

	if (!id || !source->file)
		return id;

	struct label label = *labels_get(actions->labels, id);

	label.call_file = add_name(actions, source->file);
	label.call_line = source->line;
	return labels_add(actions->labels, label);
}

/* Whether a function calls a helper within its own bounds. An inline retpoline does this. So does
 * HotSpot, whose helpers lie after the code that calls them, while a recursion goes back to an
 * entry point. */
static bool calls_into_itself(const struct catalog *catalog, const struct edge *edge,
			      const struct edge_action *action)
{
	const struct location *from = &catalog->locations.items[edge->from];
	const struct location *to = &catalog->locations.items[edge->to];

	if (!from->function || from->function != to->function ||
	    action->to_flags & (CODE_ENTRY | CODE_UNBOUNDED))
		return false;
	if (action->to_flags & CODE_JIT)
		return to->address > from->address;
	return !(action->to_flags & CODE_GENERATED);
}

static enum action_kind kind_of_call(const struct catalog *catalog, const struct edge *edge,
				     const struct edge_action *action, bool switches)
{
	/* A PLT entry calls a shared retpoline only to jump through it. */
	if (edge->flags & EDGE_PUSH_ONLY || action->from_flags & action->to_flags & CODE_STUB)
		return action->from_flags & CODE_LAZY_STUB ? ACTION_JUMP : ACTION_WITHIN;
	if (action->to_flags & CODE_STUB || calls_into_itself(catalog, edge, action))
		return ACTION_CALL_STUB;
	if ((switches && edge->flags & EDGE_INDIRECT) ||
	    function_at(catalog, edge->to)->flags & FUNCTION_PARKS_CALLERS)
		return ACTION_SWITCH;
	if (action->to_flags & CODE_REBUILDS_FRAME || action->from_flags & CODE_SEARCHES_FRAMES ||
	    (edge->flags & EDGE_INDIRECT &&
	     !(action->to_flags & (CODE_ENTRY | CODE_UNBOUNDED | CODE_GENERATED))))
		return ACTION_CALL_UNUSUAL;
	return ACTION_CALL;
}

static enum action_kind kind_of_jump(const struct edge *edge, const struct edge_action *action,
				     bool same_function, bool switches)
{
	bool same_code = same_function && !(edge->flags & EDGE_RETPOLINE);
	bool calls_itself = edge->flags & EDGE_INDIRECT && action->to_flags & CODE_ENTRY;
	bool changes_tier = !same_function && action->to_flags & CODE_JIT &&
			    action->from_function == action->function;

	if (edge->flags & EDGE_ACTS_AS_CALL)
		return ACTION_CALL_UNUSUAL;
	if (edge->flags & EDGE_ACTS_AS_RETURN && action->from_flags & CODE_JIT)
		return ACTION_RETURN_UNUSUAL;
	if (action->to_flags & CODE_STUB || edge->flags & EDGE_INTO_COLD || changes_tier ||
	    (same_code && !calls_itself))
		return ACTION_WITHIN;
	return switches && edge->flags & EDGE_INDIRECT ? ACTION_SWITCH : ACTION_JUMP;
}

/* True for a branch from a function into a piece that was outlined from it, or a jump back. A call
 * that a piece makes to itself is the function's recursion. */
static bool joins_outlined_piece(const struct catalog *catalog, const struct edge *edge)
{
	const struct location *source = &catalog->locations.items[edge->from],
			      *target = &catalog->locations.items[edge->to];
	const struct place *from = catalog_place(catalog, edge->from),
			   *to = catalog_place(catalog, edge->to);
	bool is_jump = edge->kind == EVENT_JUMP || edge->kind == EVENT_TAKEN;

	if (!from->definition || from->definition != to->definition ||
	    source->image != target->image || source->function == target->function)
		return false;
	if (edge->kind == EVENT_CALL)
		return to->flags && !from->flags;
	return is_jump && (from->flags | to->flags) & PLACE_OUTLINED;
}

static enum action_kind kind_of_edge(const struct catalog *catalog, const struct edge *edge,
				     const struct edge_action *action)
{
	uint32_t from_function = catalog->locations.items[edge->from].function;
	bool same = from_function && from_function == catalog->locations.items[edge->to].function;
	bool switches = function_at(catalog, edge->from)->flags & FUNCTION_SWITCHES_STACKS &&
			!(catalog_source(catalog)->flags & SOURCE_HOOKS);

	if (action->effect || edge->flags & EDGE_SWITCHES)
		return ACTION_SWITCH;
	if (edge->flags & EDGE_UNWINDS)
		return ACTION_RETURN_UNUSUAL;
	if (joins_outlined_piece(catalog, edge))
		return edge->kind == EVENT_CALL ? ACTION_CALL_STUB : ACTION_WITHIN;
	switch (edge->kind) {
	case EVENT_CALL:
		return kind_of_call(catalog, edge, action, switches);
	case EVENT_RETURN:
		if ((edge->flags & (EDGE_RETPOLINE | EDGE_RETURN_THUNK)) == EDGE_RETPOLINE)
			return kind_of_jump(edge, action, same, false);
		if (action->from_flags & CODE_DEOPTIMIZES)
			return ACTION_RETURN_UNUSUAL;
		return switches ? ACTION_SWITCH : ACTION_RETURN;
	case EVENT_JUMP:
	case EVENT_TAKEN:
		return kind_of_jump(edge, action, same, switches);
	case EVENT_NOT_TAKEN:
	case EVENT_INSN:
		return ACTION_WITHIN;
	default:
		return ACTION_OTHER;
	}
}

static uint32_t kernel_entry_label(struct edge_actions *actions, const struct edge *edge)
{
	bool is_syscall = edge->kind == EVENT_SYSCALL;
	const char *name = is_syscall ? "[syscall]" : "[interrupt]";

	return edge_actions_special_label(
		actions, is_syscall ? LABEL_SYSCALL : LABEL_INTERRUPT,
		edge->flags & EDGE_NO_KERNEL_TEXT ? "[kernel]" : name,
		is_syscall && edge->detail ? syscall_name(edge->detail - 1) : NULL, 0);
}

/* The label has the object, file and line at which the trigger fired, where those are known. */
static uint32_t trigger_label(struct edge_actions *actions, const struct edge *edge)
{
	const struct catalog *catalog = actions->catalog;
	const struct place *place = catalog_place(catalog, edge->from);
	const struct image *image =
		&catalog->images.items[catalog->locations.items[edge->from].image];
	struct labels *labels = actions->labels;

	return labels_add(
		labels,
		(struct label){
			.kind = LABEL_TRIGGER,
			.name = labels_add_text(labels, "trigger"),
			.object = labels_add_text(labels, catalog_string(catalog, image->path)),
			.detail = labels_add_text(labels, trigger_cause_name(edge->detail & 0xff)),
			.file = labels_add_text(labels, catalog_name(catalog, place->file)),
			.line = place->line,
			.arguments = labels_add_text(labels, catalog_string(catalog, edge->text)),
		});
}

static uint32_t other_label(struct edge_actions *actions, const struct edge *edge)
{
	switch (edge->kind) {
	case EVENT_SYSCALL:
	case EVENT_INTERRUPT:
		return kernel_entry_label(actions, edge);
	case EVENT_OFF_CPU:
		return edge_actions_special_label(actions, LABEL_OFF_CPU, "[off-cpu]", NULL,
						  edge->flags & EDGE_PREEMPTED ? CALL_PREEMPTED
									       : CALL_BLOCKED);
	case EVENT_UNTRACED:
		return edge_actions_special_label(actions, LABEL_UNTRACED, "[untraced]", NULL, 0);
	case EVENT_TRIGGER:
		return trigger_label(actions, edge);
	case EVENT_PTWRITE:
		return edge_actions_special_label(actions, LABEL_PTWRITE, "ptwrite", NULL, 0);
	case EVENT_FREQUENCY:
		return edge_actions_special_label(actions, LABEL_FREQUENCY, "frequency", NULL, 0);
	default:
		return 0;
	}
}

static int learn_function(struct error *err, struct edge_actions *actions, uint32_t location_id)
{
	const struct catalog *catalog = actions->catalog;
	const struct location *location = &catalog->locations.items[location_id];
	const struct place *place = catalog_place(catalog, location_id);
	struct function_facts *facts = &actions->functions.items[location->function];
	bool is_jit = catalog->images.items[location->image].kind == IMAGE_JIT;
	const char *tier;

	if (facts->same_as || !location->function)
		return 0;
	facts->same_as = location->function;
	facts->flags = (is_jit ? CODE_JIT : 0) |
		       runtime_code_flags(catalog_name(catalog, place->name), is_jit);
	if (!is_jit || !place->name)
		return 0;

	uint32_t name = add_function_name(actions, location_id, &tier);

	facts->same_as = map_get(&actions->jit_functions, name) ?: location->function;
	return map_put(err, &actions->jit_functions, name, facts->same_as);
}

/* Whether branch_jump would treat the edge as a simple tail call, or as the end of a stub. */
static bool is_plain_jump(const struct edge *edge, const struct edge_action *action)
{
	return action->kind == ACTION_JUMP && action->to_flags & CODE_ENTRY &&
	       !(action->from_flags & (CODE_COLD | CODE_LAZY_STUB)) &&
	       !(edge->flags & EDGE_ACTS_AS_RETURN) &&
	       !(action->from_flags & (CODE_JIT | CODE_THROWS) &&
		 edge->flags & (EDGE_INDIRECT | EDGE_RETPOLINE));
}

int edge_actions_prepare(struct error *err, struct edge_actions *actions, uint32_t edge_id)
{
	const struct edge *edge = &actions->catalog->edges.items[edge_id];
	struct edge_action *action = &actions->by_edge.items[edge_id];

	if (learn_function(err, actions, edge->from) < 0 ||
	    learn_function(err, actions, edge->to) < 0)
		return -1;

	struct endpoint from = edge_actions_address(actions, edge->from),
			to = edge_actions_address(actions, edge->to);
	bool is_call = edge->kind == EVENT_CALL;

	*action = (struct edge_action){ .return_address =
						is_call ? from.address + edge->size : to.address,
					.function = to.function,
					.from_function = from.function,
					.from_flags = from.flags,
					.to_flags = to.flags,
					.effect = runtime_effect_step(actions->catalog, edge) };
	action->kind = kind_of_edge(actions->catalog, edge, action);
	if (action->kind == ACTION_CALL || action->kind == ACTION_CALL_UNUSUAL ||
	    action->effect == EFFECT_START)
		action->label =
			callee_label(actions, edge, edge->flags & EDGE_SIGNAL ? CALL_SIGNAL : 0);
	else if (action->kind == ACTION_JUMP || action->effect)
		action->label = callee_label(actions, edge, CALL_TAIL);
	else if (action->kind == ACTION_OTHER)
		action->label = other_label(actions, edge);
	if (is_plain_jump(edge, action))
		action->plain_jump_label = edge_actions_function_label(actions, edge->to, 0);
	if (actions->labels->failed)
		return error_memory(err);
	return is_call ? number_call_site(err, actions, edge, action) : 0;
}

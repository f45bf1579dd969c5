#include "pt-decode/pt/flow/branch_edge.h"

#include "pt-decode/code/frame_jumps.h"

struct edge_key edge_of_branch(enum detail_level level, const struct code_address *from,
			       struct instruction branch, enum cpu_mode mode,
			       const struct code_address *to, bool is_taken)
{
	static const struct {
		uint8_t kind;
		uint16_t flags;
	} by_class[] = {
		[CLASS_JUMP] = { EVENT_JUMP, 0 },
		[CLASS_CALL] = { EVENT_CALL, 0 },
		[CLASS_CONDITIONAL] = { EVENT_JUMP, EDGE_CONDITIONAL },
		[CLASS_RETURN] = { EVENT_RETURN, 0 },
		[CLASS_INDIRECT_JUMP] = { EVENT_JUMP, EDGE_INDIRECT },
		[CLASS_INDIRECT_CALL] = { EVENT_CALL, EDGE_INDIRECT },
		[CLASS_SYSCALL] = { EVENT_SYSCALL, 0 },
		[CLASS_TRAP] = { EVENT_INTERRUPT, 0 },
		[CLASS_KERNEL_RETURN] = { EVENT_RESUME, 0 },
		[CLASS_VM_ENTRY] = { EVENT_JUMP, EDGE_FAR },
		[CLASS_FAR] = { EVENT_JUMP, EDGE_FAR },
	};
	struct edge_key edge = { .from = *from,
				 .kind = by_class[branch.class].kind,
				 .flags = by_class[branch.class].flags,
				 .size = branch.size,
				 .has_from = true,
				 .has_to = to != NULL,
				 .mode = mode };

	if (to)
		edge.to = *to;
	if (branch.class == CLASS_INDIRECT_JUMP) {
		edge.flags |= frame_jump_flags(from);
		if (edge.flags != EDGE_INDIRECT || (to && is_function_entry(to)))
			return edge;
	}
	if (branch.class == CLASS_CONDITIONAL && level >= LEVEL_BRANCHES) {
		edge.kind = is_taken ? EVENT_TAKEN : EVENT_NOT_TAKEN;
		edge.flags = 0;
	} else if (edge.kind == EVENT_JUMP && branch.class < CLASS_SYSCALL &&
		   (!is_taken || (to && !level_shows_jump(level, from, to)))) {
		edge.kind = EVENT_NONE;
	}
	return edge;
}

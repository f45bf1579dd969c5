/* The slow walk: one instruction at a time. It handles everything that the graph does not, and all
 * of --engine libipt. */
#pragma once

#include "pt-decode/pt/flow/flow_state.h"

/* The token position of the next token, and of a direct branch just before it. */
static inline uint32_t flow_token_position(const struct flow *flow)
{
	return 2 * (uint32_t)flow->cursor.next_token;
}

static inline uint32_t flow_position_before(const struct flow *flow)
{
	return flow_token_position(flow) - 1;
}

void walk_emit(struct flow *flow, uint32_t position, const struct edge_key *edge);
/* An edge of the given kind; NULL leaves a location out. */
struct edge_key walk_edge(struct flow *flow, enum event_kind kind, const uint64_t *from,
			  const uint64_t *to);
void walk_emit_value(struct flow *flow, struct edge_key edge, uint64_t value);

/* True for kernel code when the recording has none of it. */
bool walk_is_blind_at(const struct flow *flow, uint64_t address);
/* Changes the address spaces or the mode. Nodes belong to one mapping and mode, so those on the
 * return stack are looked up again. */
void walk_set_view(struct flow *flow, const struct space *user, const struct space *kernel,
		   enum cpu_mode mode);
/* Continues at a known address, in the CPU mode that was announced for it. */
void walk_continue_at(struct flow *flow, uint64_t address);

/* Where a walk may end before the next branch that needs trace. */
struct goal {
	const uint64_t *address;
	enum instruction_class class; /* CLASS_OTHER for none */
	/* If set, the walk stops at a direct branch that may have turned tracing off. */
	const struct async_event *disable;
};

enum walk_end {
	WALK_AT_BRANCH, /* at a branch, which has not run yet */
	WALK_AT_GOAL,
	WALK_NO_CODE,
	WALK_BAD_CODE,
	WALK_ENDLESS, /* in a loop that needs no trace; its events have been taken back */
};

enum walk_end walk_to(struct flow *flow, struct goal goal, struct instruction *stopped_at);
/* Like walk_to, but undoes the walk if a branch comes before the goal. */
enum walk_end walk_tentatively(struct flow *flow, struct goal goal);
/* Counts and lists the branch at which the trace and the code disagree. */
void walk_into_mismatch(struct flow *flow, struct instruction branch);

/* Runs an instruction that is not a branch. */
void walk_over(struct flow *flow, struct instruction instruction);
/* Runs a branch with the outcome that the next token gives. Returns false if they do not fit. */
bool walk_branch(struct flow *flow, struct instruction branch, struct probe_outcome outcome);
/* Runs the branch that turned tracing off. */
void walk_out(struct flow *flow, struct instruction branch, const struct async_event *disable);

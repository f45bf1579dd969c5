/* Follows a slice's tokens through the code, and lists what happened. */
#pragma once

#include "pt-decode/flow/graph.h"
#include "pt-decode/flow/guide.h"

/* Who runs, and in what code, from a time on. */
struct context {
	uint64_t tsc;
	struct traced_thread *thread;
	uint64_t tenure; /* differs for each time that a thread is put on the CPU */
	struct space *user, *kernel;
};

struct tenure_change {
	size_t first_event;
	const struct context *context;
};

enum flow_state {
	FLOW_OFF, /* tracing is disabled */
	FLOW_ON,
	FLOW_LOST, /* in a gap */
	FLOW_BLIND, /* in a kernel whose text is missing */
};

struct flow {
	const struct settings *settings;
	struct code_view view;
	struct graph graph;
	struct guide guide;
	struct track track;
	struct intern edge_keys;

	/* Set before each job. */
	const struct context *context, *contexts_end;
	bool is_fresh; /* nothing links the next slice to earlier trace */

	/* What a slice yields, beside track.events. */
	ARRAY(uint64_t) values; /* a gap's is the moment of its end */
	ARRAY(uint64_t) instruction_counts; /* one for each event, with --counts */
	ARRAY(struct tenure_change) tenure_changes;
	uint64_t instruction_count;

	enum flow_state state;
	enum cpu_mode next_mode;
	size_t context_position; /* of the first token that belongs to the next context */
	size_t first_deferral;
	uint32_t unreported_ratio;
	struct open_gap {
		struct edge_key edge;
		size_t event, value;
		uint32_t disabled_moment; /* when tracing went off inside the gap, or 0 */
	} gap;
};

void flow_init(struct flow *flow, struct error *err, const struct settings *settings);
void flow_deinit(struct flow *flow);

/* track.tokens must hold the slice. Unless `is_last`, more trace may follow, and a gap that is
 * still open is held back with all that came after its start. Returns 0 or -1. */
int flow_run(struct flow *flow, const struct slice *slice, bool is_last);

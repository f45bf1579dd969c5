/* Follows a segment's tokens through the code, and lists what happened. */
#pragma once

#include "pt-decode/pt/flow/decode_cursor.h"
#include "pt-decode/pt/flow/libipt_backend.h"

/* The thread that runs, and its address spaces, from `tsc` on. */
struct context {
	uint64_t tsc;
	struct traced_thread *thread;
	uint64_t interval; /* the start of the on-CPU interval, which identifies it */
	struct space *user, *kernel;
};

struct interval_change {
	size_t first_event;
	const struct context *context;
};

enum flow_state {
	FLOW_OFF, /* tracing is disabled */
	FLOW_ON,
	FLOW_LOST, /* in a gap */
	FLOW_BLIND, /* in a kernel whose text is missing */
};

/* What the flows of one worker have learnt, and what their raw events refer to. */
struct known_code {
	struct code_cache cache;
	struct graph graph;
	struct intern edge_keys;
	ARRAY(struct checkpoint *) checkpoints;
	struct map checkpoint_by_tsc; /* that of its segment's PSB */
};

struct edge_key known_code_edge(const struct known_code *code, const struct raw_event *event);

struct flow {
	const struct settings *settings;
	struct known_code *code;
	struct code_view view;
	struct libipt_backend libipt;
	struct decode_cursor cursor;

	/* Set before each segment, with cursor.tokens. */
	struct psb_segment segment;
	const struct context *context, *contexts_end;
	bool has_one_context; /* in the whole job */
	size_t skippable_size; /* the events of this many bytes are only to be counted */
	bool is_fresh; /* nothing links it to earlier trace */
	/* If false, more trace may follow. Then a gap that is still open at the end is held back,
	 * with all events after its start. */
	bool is_last;
	/* Carried over from the segment before: a clock ratio that still needs its frequency
	 * event. */
	uint32_t unreported_ratio;

	/* What a segment yields, beside cursor.events. */
	/* of the events that have one; a gap's is its end, as a token position */
	ARRAY(uint64_t) values;
	size_t skipped_events; /* those before a checkpoint, which are not in the list */
	ARRAY(struct interval_change) interval_changes;

	enum flow_state state;
	enum cpu_mode next_mode;
	size_t next_context_token; /* the first token that belongs to the next context */
	size_t first_deferral; /* the first token whose TIP came late, or SIZE_MAX */
	uint32_t first_unreported_ratio; /* these two are as at the segment's start */
	bool was_fresh;
	size_t graph_first_event;
	bool is_on_graph; /* waiting for graph_run */
	size_t graph_start; /* the token at which the cursor went on the graph */
	struct open_gap {
		struct edge_key edge;
		size_t event, value;
		uint32_t disabled_position; /* when tracing went off inside the gap, or 0 */
	} gap;
};

void flow_init(struct flow *flow, struct error *err, const struct settings *settings,
	       struct known_code *code);
void flow_deinit(struct flow *flow);

/* Each follows the segment as far as it can without the graph. They return 0 at its end, -1, or 1
 * if the cursor waits for graph_run; flow_resume must follow once that gives it back. */
int flow_begin(struct flow *flow);
int flow_resume(struct flow *flow);

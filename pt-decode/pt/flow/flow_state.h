/* The state of a flow, which flow.h drives and the slow walk changes. */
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
	struct map checkpoint_by_tsc; /* by the TSC of the segment's PSB */
};

struct flow {
	const struct settings *settings;
	struct known_code *code;
	struct code_view view;
	struct libipt_backend libipt;
	struct decode_cursor cursor;

	/* Set before each segment, with cursor.tokens. */
	struct psb_segment segment;
	const struct context *context, *contexts_end;
	bool has_one_context; /* the whole job has only one context */
	/* An earlier job has written the events of this many bytes, so they need only be
	 * counted. */
	size_t skippable_size;
	bool is_fresh; /* the segment does not continue any earlier trace */
	/* If false, more trace may follow. Then a gap that is still open at the end is held back,
	 * with all events after its start. */
	bool is_last;
	/* Carried over from the previous segment: a clock ratio that still needs its frequency
	 * event. */
	uint32_t unreported_ratio;

	/* What a segment yields, besides cursor.events. `values` has an entry for each event that
	 * has a value. A gap's value is its end, as a token position. */
	ARRAY(uint64_t) values;
	size_t skipped_events; /* the events before a checkpoint, which are not in cursor.events */
	ARRAY(struct interval_change) interval_changes;

	enum flow_state state;
	enum cpu_mode next_mode;
	size_t next_context_token; /* the first token that belongs to the next context */
	size_t first_deferral; /* the first token whose TIP came late, or SIZE_MAX */
	/* `unreported_ratio` and `is_fresh` as they were at the segment's start. */
	uint32_t first_unreported_ratio;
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

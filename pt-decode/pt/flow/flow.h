/* Follows a PSB segment's tokens through the code, and lists the events.
 *
 * A FLOW decodes one segment. It hands its cursor to the graph (graph_run.h) for ordinary branches,
 * and takes it back to handle any other token with the slow walk (follow.h, walk.h). */
#pragma once

#include "pt-decode/pt/flow/flow_state.h"

struct edge_key known_code_edge(const struct known_code *code, const struct raw_event *event);

void flow_init(struct flow *flow, struct error *err, const struct settings *settings,
	       struct known_code *code);
void flow_deinit(struct flow *flow);

/* Both follow the segment as far as they can without the graph. They return 0 at its end, -1, or 1
 * if the cursor waits for graph_run. Call flow_resume once graph_run gives the cursor back. */
int flow_begin(struct flow *flow);
int flow_resume(struct flow *flow);

/* What the program's code says about an edge. It is worked out once for each edge, here, because
 * later stages do not have the code. */
#pragma once

#include "pt-decode/code/edge_key.h"

/* Adds retpolines, cold parts and landing pads. */
void edge_add_facts(const struct edge_key *key, struct edge *edge);

/* If missing or wrong code caused the gap, appends the file's name and the remedy to `text`. */
void edge_explain_gap(const struct edge_key *key, struct buffer *text);

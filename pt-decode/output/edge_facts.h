/* What the code tells of an edge. It is worked out once for each, while the code is at hand. */
#pragma once

#include "pt-decode/code/edge_key.h"

/* Adds retpolines, cold parts, landing pads and system call numbers. */
void edge_add_facts(const struct edge_key *key, struct edge *edge);

/* For a gap that missing or wrong code caused: the file and the remedy. Else nothing. */
void edge_explain_gap(const struct edge_key *key, struct buffer *text);

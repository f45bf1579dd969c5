/* Reads a PSB segment's packets into tokens. */
#pragma once

#include "pt-decode/pt/packets/tokens.h"

/* `earliest_tsc` dates a segment whose PSB+ has no time. */
int tokens_read(struct error *err, struct tokens *tokens, const struct trace_config *config,
		const struct psb_segment *segment, uint64_t earliest_tsc);
void tokens_deinit(struct tokens *tokens);

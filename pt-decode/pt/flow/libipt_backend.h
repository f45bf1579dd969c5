/* The libipt back end, for --engine libipt: Intel's decoder decides where each instruction leads.
 *
 * libipt decodes the PSB segment's own bytes for as long as it can. After an error, an erratum or a
 * packet that it does not know, it is asked about one branch at a time instead, with the outcome
 * from the tokens. */
#pragma once

#include "pt-decode/code/libipt_probe.h"
#include "pt-decode/pt/flow/code_view.h"
#include "pt-decode/pt/packets/tokens.h"

struct libipt_backend {
	struct code_view *view;
	struct pt_insn_decoder *decoder; /* NULL while it is asked about single branches */
	int status;
	bool has_next, next_is_interruption;
	struct pt_insn next;
	bool stacks_may_differ;
	bool disagrees; /* libipt disagrees with the tokens in this segment, for no known reason */
};

void libipt_backend_begin(struct libipt_backend *libipt, const struct psb_segment *segment,
			  bool can_read_it);
/* Switches to asking about single branches. Call this for anything that libipt handles differently
 * from us. */
void libipt_backend_drop_decoder(struct libipt_backend *libipt);

/* Runs the instruction at `address`, and returns where it leads. `expected` is where the tokens and
 * Zydis say that it leads. */
uint64_t libipt_backend_run(struct libipt_backend *libipt, uint64_t address,
			    struct instruction instruction, struct probe_outcome outcome,
			    uint64_t expected);

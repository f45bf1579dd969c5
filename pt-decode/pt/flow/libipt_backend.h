/* The libipt engine: Intel's decoder says where each instruction leads, and its word holds.
 *
 * It reads the slice's own bytes for as long as it can. After an error, an erratum or a packet that
 * it lacks, it is asked about one branch at a time instead, with the outcome from the tokens. */
#pragma once

#include "pt-decode/code/libipt_probe.h"
#include "pt-decode/pt/flow/code_view.h"
#include "pt-decode/pt/packets/tokens.h"

struct libipt_backend {
	struct code_view *view;
	struct pt_insn_decoder *decoder; /* NULL while it goes by single branches */
	int status;
	bool has_next, next_is_interruption;
	struct pt_insn next;
	bool stacks_may_differ;
	bool lost_its_way; /* in this slice, for no reason that the tokens show */
};

void libipt_backend_begin(struct libipt_backend *libipt, const struct psb_segment *segment,
			  bool can_read_it);
/* Call it for anything in the trace that libipt takes in another way than we do. */
void libipt_backend_leave_bytes(struct libipt_backend *libipt);

/* Runs the instruction at `address`. `expected` is where the tokens and Zydis say it leads. */
uint64_t libipt_backend_run(struct libipt_backend *libipt, uint64_t address,
			    struct instruction instruction, struct probe_outcome outcome,
			    uint64_t expected);

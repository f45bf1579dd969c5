/* Asks libipt about one instruction, by giving it a trace that holds nothing else. */
#pragma once

#include <intel-pt.h>

#include "pt-decode/code/cpu_mode.h"

/* What the trace says at the instruction, if it is a branch that needs trace. */
struct probe_outcome {
	enum {
		PROBE_NOTHING,
		PROBE_BIT,
		PROBE_TARGET
	} kind;
	uint64_t value;
};

/* Runs the instruction in `code`. Returns its size, or 0 if libipt cannot follow it. */
size_t libipt_probe(struct span code, uint64_t address, enum cpu_mode mode,
		    struct probe_outcome outcome, uint64_t *next_address);

/* libipt measures instructions by their form alone, so it knows some that Zydis does not. Returns 0
 * for a branch. */
uint8_t libipt_plain_instruction_size(struct span code, enum cpu_mode mode);

/* The next instruction, past any events. Returns libipt's status; `status` is the previous one. An
 * event that interrupts the flow ends the search, with its address in `instruction->ip`, a size of
 * 0, and `interrupted` set. */
int libipt_next(struct pt_insn_decoder *decoder, int status, struct pt_insn *instruction,
		bool *interrupted);

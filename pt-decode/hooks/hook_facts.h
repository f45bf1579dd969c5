/* What the program's code says about a hook record. It is worked out once for each pair of hook
 * site and return address.
 *
 * A function is SHOWN if it has hooks and they were not switched off. Events name a caller only if
 * it is shown. A call of any other function has no known start or end, so its time counts as its
 * caller's. */
#pragma once

#include "common/ptrec/hook_record.h"
#include "pt-decode/output/definitions.h"
#include "pt-decode/samples/rules.h"

enum caller_kind {
	CALLER_SHOWN,
	CALLER_HIDDEN,
	CALLER_SIGNAL, /* the kernel, calling a signal handler */
	CALLER_NONE, /* no call comes before the return address, so a fiber begins here */
};

struct hook_facts {
	struct code_address
		at; /* the function's entry, or the return or jump after an exit's site */
	struct code_address call, after_call;
	/* Start addresses; 0 for a cold part, or where the code is unknown. */
	uint64_t function, caller;
	uint64_t tail_callee; /* where a direct tail call leads; 0 for an indirect one */
	/* The distance from this call's slot up to the caller's; 0 if it is not fixed. */
	uint64_t caller_frame;
	enum caller_kind caller_kind;
	uint8_t kind; /* enum hook_record_kind */
	bool is_off, is_direct_call;
	uint32_t edges[2]; /* indexed by whether the edge names the caller; 0 until defined */
};

/* Set `definitions`, and zero the rest. */
struct hook_code {
	struct definitions *definitions;
	struct intern switched_off, keys;
	ARRAY(struct hook_facts *) facts; /* by key */
	struct rule_store rules;
};

void hook_code_free(struct hook_code *code);
int hook_code_switch_off(struct error *err, struct hook_code *code, const struct code_image *image,
			 uint64_t address);
/* `space` may be NULL. `ret` lasts as long as `code`. */
int hook_code_look_up(struct error *err, struct hook_code *code, const struct space *space,
		      const struct hook_record *record, struct hook_facts **ret);
/* Gives the id of the call edge for an entry, or of the return edge for an exit. */
int hook_code_edge(struct error *err, struct hook_code *code, struct hook_facts *facts,
		   bool names_caller, uint32_t *ret);

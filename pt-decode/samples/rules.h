/* Unwind rules: how to get from a frame's registers to its caller's. Each is found once for an
 * address, in the first of these that covers it: the image's .eh_frame or .debug_frame, Go's table
 * of frame sizes, the instructions there, and last of all the frame pointer. */
#pragma once

#include "common/util/hash.h"
#include "pt-decode/code/space.h"
#include "pt-decode/samples/machine.h"

enum rule_kind {
	RULE_UNKNOWN, /* the stack is cut short here */
	RULE_OUTERMOST, /* a thread's or a goroutine's first function */
	RULE_TABLE,
	RULE_FRAME_SIZE,
	RULE_FRAME_POINTER,
	RULE_SIGNAL_CONTEXT, /* a signal trampoline that has no unwind entry */
};

enum {
	BASE_CFA = REGISTER_COUNT,
	BASE_EXPRESSION
};

/* Where the caller's value of a register is. Nearly always that is a base plus an offset. */
struct register_rule {
	uint64_t offset;
	uint32_t first, count; /* BASE_EXPRESSION: these operations of the store */
	uint8_t number;
	uint8_t base; /* a register, BASE_CFA or BASE_EXPRESSION */
	bool is_value; /* else it is the address where the value is saved */
};

/* What a function of Go's runtime does with stacks. */
enum go_role {
	GO_NONE, /* it is not Go's */
	GO_PLAIN,
	GO_SAVES_GOROUTINE, /* and calls something on the system stack */
	GO_PLACEHOLDER, /* never runs: a goroutine that was saved so is said to go on there */
	GO_BORROWS_STACK, /* moves to the system stack for the vDSO, and saves nothing */
	GO_SYSTEM_ROOT, /* the first function on a system stack, or on a signal stack */
};

struct unwind_rule {
	enum rule_kind kind;
	enum go_role go_role;
	bool is_signal_trampoline;
	bool keeps_frame_pointer; /* %rbp points at the caller's, and above that is the return
				     address */
	/* The C library's call of main or of a thread's start routine. Frame pointers end there. */
	bool starts_thread;
	bool is_hook; /* of the instrument engine: its call was patched in, and is not in the file
		       */
	bool has_stale_goroutine; /* Go code that is about to load R14 anew */
	bool caller_was_interrupted; /* so that its address is no return address */
	bool lacks_frame; /* RULE_FRAME_POINTER, in a function that never makes a frame of its own
			   */
	uint32_t frame_size; /* RULE_FRAME_SIZE: the bytes below the return address */
	struct register_rule cfa; /* RULE_TABLE, as are those below */
	uint32_t first_register, register_count;
};

/* Zero it to start. */
struct rule_store {
	struct map tables_by_image;
	ARRAY(struct image_tables *) tables;
	ARRAY(struct register_rule) registers;
	ARRAY(Dwarf_Op) ops;
};

void rule_store_deinit(struct rule_store *store);

/* `is_call` says that the site is the last byte of a call, and not the start of an instruction. A
 * damaged table gives RULE_UNKNOWN; this fails only for want of memory. */
int rule_find(struct error *err, struct rule_store *store, const struct code_address *site,
	      bool is_call, struct unwind_rule *ret);

/* Moves the machine to the caller's frame. False if the sample does not hold what that takes. */
bool rule_apply(const struct rule_store *store, const struct unwind_rule *rule,
		struct machine *machine);

static inline bool rule_needs_frame_pointer(const struct unwind_rule *rule)
{
	return rule->kind == RULE_FRAME_POINTER ||
	       (rule->kind == RULE_TABLE && rule->cfa.base == REGISTER_BP);
}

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
	uint32_t first, count; /* with BASE_EXPRESSION: a range of rule_store.ops */
	uint8_t number;
	uint8_t base; /* a register, BASE_CFA or BASE_EXPRESSION */
	bool is_value; /* if false, the rule gives the address where the value is saved */
};

/* What a function of Go's runtime does with stacks. */
enum go_role {
	GO_NONE, /* the function is not Go code */
	GO_PLAIN,
	GO_SAVES_GOROUTINE, /* and calls something on the system stack */
	/* Never runs: it is the resume address of a goroutine that was saved that way. */
	GO_PLACEHOLDER,
	GO_BORROWS_STACK, /* moves to the system stack for the vDSO, and saves nothing */
	GO_SYSTEM_ROOT, /* the first function on a system stack, or on a signal stack */
};

struct unwind_rule {
	enum rule_kind kind;
	enum go_role go_role;
	bool is_signal_trampoline;
	/* %rbp points at the caller's %rbp, with the return address above it. */
	bool keeps_frame_pointer;
	/* The C library's call of main or of a thread's start routine. Frame pointers end there. */
	bool starts_thread;
	/* A hook of the instrument engine. Its call was patched in, so it is not in the file. */
	bool is_hook;
	bool has_stale_goroutine; /* Go code that is about to load R14 anew */
	bool caller_was_interrupted; /* so the caller's address is not a return address */
	bool lacks_frame; /* RULE_FRAME_POINTER, in a function that never makes a frame of its own
			   */
	uint32_t frame_size; /* RULE_FRAME_SIZE: the bytes below the return address */
	struct register_rule cfa; /* this and the two below are for RULE_TABLE */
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
 * damaged table gives RULE_UNKNOWN; this fails only if memory runs out. */
int rule_find(struct error *err, struct rule_store *store, const struct code_address *site,
	      bool is_call, struct unwind_rule *ret);

/* Moves the machine to the caller's frame. False if the sample lacks the registers or the stack for
 * that. */
bool rule_apply(const struct rule_store *store, const struct unwind_rule *rule,
		struct machine *machine);

static inline bool rule_needs_frame_pointer(const struct unwind_rule *rule)
{
	return rule->kind == RULE_FRAME_POINTER ||
	       (rule->kind == RULE_TABLE && rule->cfa.base == REGISTER_BP);
}

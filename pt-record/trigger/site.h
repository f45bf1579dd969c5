/* A site is one address that an engine watches for the trigger, with what a hit there means. */
#pragma once

#include "common/util/hash.h"
#include "pt-record/settings/settings.h"
#include "pt-record/trigger/operand.h"

enum site_role {
	SITE_ENTRY, /* of a function, whose call is the span */
	SITE_FROM, /* starts a span that SITE_UNTIL ends */
	SITE_UNTIL,
	SITE_RET, /* a return instruction of a SITE_ENTRY's function */
	SITE_NONLOCAL_JUMP, /* the end of a longjmp, or of an exception's unwinding */
	SITE_GO_RECOVERY, /* a goroutine is about to go on after a panic */
};

/* For SITE_NONLOCAL_JUMP and SITE_GO_RECOVERY, in the order in which they get spare breakpoints. */
enum jump_kind {
	JUMP_THROW,
	JUMP_RESUME, /* of an exception, after a destructor */
	JUMP_LONGJMP,
	JUMP_RARE,
};

enum site_runtime {
	RUNTIME_NATIVE,
	RUNTIME_GO, /* the call's stack can move, and R14 names its goroutine */
	RUNTIME_JIT,
};

/* The first instruction at or after a site that the kernel emulates, so that a uprobe there is
 * cheap. See common/arch/disassembly.h. */
struct cheap_place {
	bool exists;
	uint32_t distance;
	int32_t stack_change;
	struct operand arguments[ARGUMENT_LIMIT];
};

struct site {
	/* First a link-time address, then a file offset, then a run-time address. */
	uint64_t address;
	enum site_role role;
	enum site_runtime runtime;
	uint32_t prologue; /* how far into its function the address is */
	bool strings_have_lengths; /* in the next argument, as in Go */
	int64_t semaphore; /* of a USDT probe: its distance from the address, or 0 */
	struct operand arguments[ARGUMENT_LIMIT];

	/* site_plan.h fills in the rest. */
	bool has_all_returns; /* each of its calls that returns does so at a SITE_RET */
	bool jumps_back; /* its tail calls can lead to it again */
	bool may_be_patched; /* an instruction of 64-bit code is known to start here */
	enum jump_kind jump;
	struct cheap_place cheap;
};

static inline bool site_starts_span(const struct site *site)
{
	return site->role == SITE_ENTRY || site->role == SITE_FROM;
}

/* Whether a call may come to an entry again by a jump. */
static inline bool site_may_tail_call(const struct site *site)
{
	return !site->has_all_returns && site->runtime != RUNTIME_GO;
}

/* False for the sites that only serve to see calls end. */
static inline bool site_was_named(const struct site *site)
{
	return site_starts_span(site) || site->role == SITE_UNTIL;
}

typedef ARRAY(struct site) site_list;

enum calling_convention {
	CONVENTION_SYSTEM_V,
	CONVENTION_GO,
	CONVENTION_HOTSPOT
};

/* The entry of a function whose arguments are in registers. */
struct site site_of_function(uint64_t address, enum calling_convention convention);

/* The sites of all traced processes, by run-time address. A zeroed table is empty. */
struct site_table {
	site_list sites;
	struct map numbers; /* from 1 */
};

int site_table_put(struct error *err, struct site_table *table, const struct site *site);
/* NULL if there is none. The pointer is valid until the next site is put. */
const struct site *site_table_find(const struct site_table *table, uint64_t address);
void site_table_remove(struct site_table *table, uint64_t address);
void site_table_free(struct site_table *table);

/* A thread has reached a site, or a return address that is being watched. */
struct call_event {
	uint32_t pid, tid, cpu;
	uint64_t time, address;
	uint64_t registers[GPR_COUNT];
	struct span stack; /* a copy from the stack pointer up, which lasts only for the callback */
	uint32_t stack_room; /* the size of stack that was asked for, if enough to unwind; else 0 */
	uint64_t return_address; /* the word at the stack pointer, or 0 */
	bool is_32_bit; /* then the stack pointer is as if the return address took eight bytes */
	bool is_stopped; /* the thread is stopped for us, so its memory has not changed */
};

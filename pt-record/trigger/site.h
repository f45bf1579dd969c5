/* A site is one address that an engine watches for the trigger, with what a hit there means. */
#pragma once

#include "common/util/hash.h"
#include "pt-record/settings/settings.h"

/* In the order in which a perf sample has them. */
enum general_register {
	GPR_AX,
	GPR_BX,
	GPR_CX,
	GPR_DX,
	GPR_SI,
	GPR_DI,
	GPR_BP,
	GPR_SP,
	GPR_R8,
	GPR_R9,
	GPR_R10,
	GPR_R11,
	GPR_R12,
	GPR_R13,
	GPR_R14,
	GPR_R15,
	GPR_COUNT
};

/* Where an argument is when a site is reached. */
struct operand {
	enum PACKED {
		OPERAND_UNKNOWN,
		OPERAND_REGISTER,
		OPERAND_CONSTANT,
		OPERAND_MEMORY, /* at `value` bytes from where the register points */
	} kind;
	uint8_t general_register;
	uint8_t size; /* in bytes */
	bool is_signed;
	int64_t value;
};

enum site_role {
	SITE_ENTRY, /* of a call that ends where its return address is reached */
	SITE_FROM, /* starts a call that one of the next two ends */
	SITE_UNTIL,
	SITE_RET, /* the function's own return instruction */
};

enum site_runtime {
	RUNTIME_NATIVE,
	RUNTIME_GO, /* the call's stack can move, and R14 names its goroutine */
	RUNTIME_JIT,
};

struct site {
	uint64_t address; /* a link-time address, a file offset or a run-time address, in turn */
	enum site_role role;
	enum site_runtime runtime;
	uint32_t prologue; /* how far into its function the address is */
	bool strings_have_lengths; /* in the next argument, as in Go */
	int64_t semaphore; /* of a USDT probe: its distance from the address, or 0 */
	struct operand arguments[ARGUMENT_LIMIT];
};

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
/* NULL if there is none. It holds until the next site is put. */
const struct site *site_table_find(const struct site_table *table, uint64_t address);
void site_table_remove(struct site_table *table, uint64_t address);
void site_table_free(struct site_table *table);

/* Whether a call's return will be seen. */
enum return_watch {
	WATCH_DOUBTFUL, /* its return address has not been watched all along */
	WATCH_FROM_START,
	WATCH_DEFERRED, /* not yet, on purpose: only if the call is late */
	WATCH_SLOT, /* it is late, and the stack slot of its return address is watched */
};

/* A thread has reached a site, or a return address that is being watched. */
struct call_event {
	uint32_t pid, tid, cpu;
	uint64_t time, address;
	uint64_t source; /* the id of the perf event, if one saw it */
	uint64_t registers[GPR_COUNT];
	struct span stack; /* a copy from the stack pointer up, which lasts only for the callback */
	uint32_t stack_room; /* how much was asked for, if that is enough to unwind; else 0 */
	/* The rest holds only at a site. */
	uint64_t return_address;
	enum return_watch watch;
	bool is_32_bit; /* then the stack pointer is as if the return address took eight bytes */
	bool is_stopped; /* the thread waits for us, so that its memory is as it was */
};

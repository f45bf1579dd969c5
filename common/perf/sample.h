/* The kernel's PERF_RECORD_SAMPLE, as perf_event_open(2) lays it out. */
#pragma once

#include <asm/perf_regs.h>
#include <linux/perf_event.h>

#include "common/util/buffer.h"
#include "common/util/cursor.h"

/* The fields of perf_event_attr that decide what a sample holds. */
struct sample_layout {
	uint64_t sample_type, read_format, branch_sample_type;
	uint64_t user_registers, interrupt_registers; /* masks of PERF_REG_X86_* bits */
};

/* pt-record gives a call chain a second PERF_CONTEXT_USER part where it has read the Go runtime's
 * own state. R14 then holds the user goroutine of the thread, or 0 if it has none. The part is
 * empty unless the thread had left that goroutine's stack. It then has the address at which the
 * goroutine will resume, the word on top of its stack, and the return addresses that its frame
 * pointers lead to. */
#define GOROUTINE_CHAIN_TOP_WORD 1

/* The spans point into the record. What the layout lacks is 0, empty or UNKNOWN_ID. */
struct sample {
	uint16_t misc;
	uint32_t pid, tid, cpu;
	uint64_t id, ip, time, address, period;
	struct span counters; /* for sample_next_counter */
	struct span callchain; /* u64 addresses and PERF_CONTEXT_* marks, innermost first */
	struct span raw; /* a tracepoint's fields */
	struct span branches; /* struct perf_branch_entry, the latest first */
	uint64_t register_abi; /* PERF_SAMPLE_REGS_ABI_*; none for a kernel thread */
	struct span registers; /* of user space: a u64 for each bit of `user_registers` */
	struct span stack; /* from the user stack pointer up, as far as the kernel could read it */
	uint64_t stack_room; /* how much was asked for; a copy that fills it may be cut short */
	struct span aux;
};

struct sample_layout sample_layout_of(const struct perf_event_attr *attr);

/* Reads the next sample, passing over other records. Returns false at the end, and sets the
 * cursor's `overrun` if that end is a malformed record. */
bool sample_next(struct cursor *records, const struct sample_layout *layout, struct sample *ret);
/* Takes the next of a sample's `counters`, which `format` lays out. False at their end. */
bool sample_next_counter(struct cursor *counters, uint64_t format, uint64_t *id, uint64_t *value);
/* False if the sample does not hold that PERF_REG_X86_* register. */
bool sample_register(const struct sample_layout *layout, const struct sample *sample,
		     unsigned number, uint64_t *ret);

/* The fields that sample_encode can write. */
#define SAMPLE_ENCODED_TYPES                                                               \
	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |    \
	 PERF_SAMPLE_ADDR | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN | \
	 PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

/* Appends a record with those of the fields that `sample_type` has. The stack takes only the room
 * that it needs, and loses its outer end if the record would pass the limit of 64 KiB. */
void sample_encode(struct buffer *records, uint64_t sample_type, const struct sample *sample);

#include "pt-record/spans/runtimes.h"

#include <errno.h>
#include <signal.h>

#include "common/arch/calls.h"
#include "pt-record/spans/goroutine.h"

#define GO_SEARCHED_STACK MIB

/* The stack may have moved, so each slot with the right low bits is tried, from the top. */
static enum span_evidence examine_goroutine(const struct open_span *span)
{
	struct goroutine goroutine;
	uint64_t word;

	if (!goroutine_read(span->pid, span->goroutine, &goroutine))
		return EVIDENCE_NONE;

	uint64_t lowest = goroutine.thread
				  ? goroutine.stack_low
				  : max_u64(goroutine.stack_low, goroutine.saved_stack_pointer);
	uint64_t used = goroutine.stack_high - min_u64(lowest, goroutine.stack_high);

	for (uint64_t depth = span->depth ?: GO_STACK_UNIT - span->slot % GO_STACK_UNIT;
	     depth <= used; depth += GO_STACK_UNIT) {
		if (depth > GO_SEARCHED_STACK ||
		    !memory_read_u64(span->pid, goroutine.stack_high - depth, &word))
			return EVIDENCE_NONE;
		if (word == span->return_address)
			return goroutine.thread ? EVIDENCE_LIKELY_OPEN : EVIDENCE_OPEN;
	}

	struct goroutine after;

	/* If the goroutine ran or its stack moved during the reading, the reading proves
	 * nothing. */
	return goroutine_read(span->pid, span->goroutine, &after) &&
			       memcmp(&goroutine, &after, sizeof(after)) == 0
		       ? EVIDENCE_GONE
		       : EVIDENCE_NONE;
}

/* For a 32-bit call, the slot is four bytes below the return address. */
static enum span_evidence examine_stack(const struct open_span *span)
{
	struct blocked_thread thread;
	bool is_blocked = thread_is_blocked(span->pid, span->tid, &thread);
	uint64_t word;

	if (!memory_read_u64(span->tid, span->slot, &word))
		return EVIDENCE_NONE;
	if (span->slot % sizeof(word) || (span->slot <= UINT32_MAX && word != span->return_address))
		word >>= 32;
	if (word != span->return_address ||
	    (is_blocked && thread.stack_pointer > span->slot + sizeof(word) / 2 &&
	     thread.stack_pointer - span->slot < SMALLEST_FIBER_STACK))
		return EVIDENCE_GONE;
	return is_blocked && span->slot - thread.stack_pointer < LARGEST_STACK
		       ? EVIDENCE_OPEN
		       : EVIDENCE_LIKELY_OPEN;
}

enum span_evidence span_examine(const struct open_span *span)
{
	if (kill((pid_t)span->pid, 0) < 0 && errno == ESRCH)
		return EVIDENCE_GONE;
	if (!span_is_call(span))
		return EVIDENCE_NONE;
	return span->kind == SPAN_GO_CALL ? examine_goroutine(span) : examine_stack(span);
}

static bool points_at(const struct open_span *span, uint64_t pointer)
{
	uint64_t word;

	return memory_read_u64(span->tid, pointer, &word) && word == span->function;
}

/* A call *N(%rip) does not count: GCC also emits that for a call through a function pointer
 * variable. */
bool span_is_direct_call(const struct open_span *span)
{
	uint8_t call[LONGEST_CALL], stub[LONGEST_STUB];
	int32_t distance;
	int64_t pointer;

	if (memory_read(span->tid, span->return_address - sizeof(call), call, sizeof(call)) !=
		    sizeof(call) ||
	    !ends_in_direct_call((struct span){ call, sizeof(call) }, &distance))
		return false;

	uint64_t callee = span->return_address + (uint64_t)distance;
	struct span code = { stub, memory_read(span->tid, callee, stub, sizeof(stub)) };

	return callee == span->function || callee == span->site ||
	       (starts_with_stub(code, &pointer) && points_at(span, callee + (uint64_t)pointer));
}

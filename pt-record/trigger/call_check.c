#include "pt-record/trigger/call_check.h"

#include "common/util/cursor.h"
#include "pt-record/trigger/goroutine.h"

#define SMALLEST_FIBER_STACK (8 * KIB)
#define GO_SEARCHED_STACK MIB

bool stack_has_shrunk(uint64_t slot, uint64_t above)
{
	return above > slot && above - slot < SMALLEST_FIBER_STACK;
}

/* The stack may have moved, so each slot with the right low bits is tried, from the top. */
static enum call_state check_goroutine(const struct call_event *entry)
{
	struct goroutine goroutine;
	uint64_t word;

	if (!goroutine_read(entry->pid, entry->registers[GPR_R14], &goroutine))
		return CALL_UNKNOWN;

	uint64_t lowest = goroutine.thread
				  ? goroutine.stack_low
				  : max_u64(goroutine.stack_low, goroutine.saved_stack_pointer);
	uint64_t used = goroutine.stack_high - min_u64(lowest, goroutine.stack_high);

	for (uint64_t depth = GO_STACK_UNIT - entry->registers[GPR_SP] % GO_STACK_UNIT;
	     depth <= used; depth += GO_STACK_UNIT) {
		if (depth > GO_SEARCHED_STACK ||
		    !memory_read_u64(entry->pid, goroutine.stack_high - depth, &word))
			return CALL_UNKNOWN;
		if (word == entry->return_address)
			return CALL_ON_STACK;
	}
	/* A stack that moved as we read it shows nothing. */
	return memory_read_u64(entry->pid, entry->registers[GPR_R14], &word) &&
			       word == goroutine.stack_low
		       ? CALL_GONE
		       : CALL_UNKNOWN;
}

enum call_state call_check_stack(const struct open_call *call)
{
	const struct call_event *entry = &call->entry;
	uint64_t slot = entry->registers[GPR_SP], word;
	struct blocked_thread thread;

	if (call->role != SITE_ENTRY || entry->is_32_bit)
		return CALL_UNKNOWN;
	if (call->runtime == RUNTIME_GO)
		return check_goroutine(entry);
	if (!memory_read_u64(entry->tid, slot, &word))
		return CALL_UNKNOWN;
	if (word != entry->return_address || (thread_is_blocked(entry->pid, entry->tid, &thread) &&
					      stack_has_shrunk(slot, thread.stack_pointer)))
		return CALL_GONE;
	return CALL_ON_STACK;
}

static uint64_t relative_target(struct cursor *code, uint64_t next_address)
{
	return next_address + (uint64_t)(int64_t)(int32_t)cursor_u32(code);
}

static bool table_entry_is(uint32_t tid, uint64_t entry, uint64_t function)
{
	uint64_t word;

	return memory_read_u64(tid, entry, &word) && word == function;
}

/* A PLT entry is a jmp *N(%rip), perhaps after an endbr64 and with a bnd prefix. */
static bool is_stub_of(uint32_t tid, uint64_t address, uint64_t function)
{
	uint8_t bytes[11];
	struct cursor code = cursor_over(
		(struct span){ bytes, memory_read(tid, address, bytes, sizeof(bytes)) });

	cursor_skip_prefix(&code, "\xf3\x0f\x1e\xfa");
	cursor_skip_prefix(&code, "\xf2");
	if (!cursor_skip_prefix(&code, "\xff\x25"))
		return false;

	uint64_t next = address + (uint64_t)(code.position - bytes) + sizeof(uint32_t);

	return table_entry_is(tid, relative_target(&code, next), function);
}

bool call_is_direct(const struct call_event *entry)
{
	uint8_t bytes[6];
	struct cursor code = cursor_over((struct span){ bytes, sizeof(bytes) });

	if (entry->is_32_bit || memory_read(entry->tid, entry->return_address - sizeof(bytes),
					    bytes, sizeof(bytes)) != sizeof(bytes))
		return false;
	if (cursor_skip_prefix(&code, "\xff\x15")) /* call *N(%rip), as without a PLT */
		return table_entry_is(entry->tid, relative_target(&code, entry->return_address),
				      entry->address);
	cursor_take(&code, 1);
	if (!cursor_skip_prefix(&code, "\xe8"))
		return false;

	uint64_t target = relative_target(&code, entry->return_address);

	return target == entry->address || is_stub_of(entry->tid, target, entry->address);
}

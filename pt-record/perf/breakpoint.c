#include "pt-record/perf/breakpoint.h"

#include <asm/perf_regs.h>
#include <linux/hw_breakpoint.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "pt-record/perf/event.h"

/* Nothing can be mapped here. */
#define NOWHERE 8

/* In the order of their numbers, which is the order in a sample. */
static const unsigned registers[] = { PERF_REG_X86_BX,	PERF_REG_X86_SI,  PERF_REG_X86_DI,
				      PERF_REG_X86_BP,	PERF_REG_X86_SP,  PERF_REG_X86_R12,
				      PERF_REG_X86_R13, PERF_REG_X86_R14, PERF_REG_X86_R15 };

struct breakpoint breakpoint_make(bool is_entry, bool is_inherited)
{
	struct perf_event_attr attributes = event_attributes(PERF_TYPE_BREAKPOINT, 0);

	attributes.bp_type = HW_BREAKPOINT_X;
	attributes.bp_addr = NOWHERE;
	attributes.bp_len = sizeof(long);
	attributes.wakeup_events = 1;
	attributes.inherit = is_inherited;
	attributes.remove_on_exec = 1;
	attributes.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attributes.sample_stack_user = is_entry ? sizeof(uint64_t) : 0;
	for (size_t i = 0; i < COUNT_OF(registers); i++)
		attributes.sample_regs_user |= UINT64_C(1) << registers[i];
	return (struct breakpoint){ .attributes = attributes };
}

int breakpoint_add_event(struct error *err, struct breakpoint *breakpoint,
			 const struct event_scope *scope, uint32_t tid, uint32_t cpu)
{
	int fd = scope_open_event(scope, &breakpoint->attributes, tid, cpu, -1);

	if (fd < 0)
		return 0;
	if (ARRAY_PUSH(err, &breakpoint->events, fd) == 0)
		return 1;
	close(fd);
	return -1;
}

/* The kernel wants all other attributes unchanged. Inherited events follow. */
void breakpoint_arm(struct breakpoint *breakpoint, uint64_t address)
{
	breakpoint->attributes.bp_addr = address;
	breakpoint->attributes.disabled = 0;
	breakpoint->attributes.enable_on_exec = 0;
	breakpoint->armed = address != NOWHERE;
	breakpoint->working_since = 0;
	ARRAY_EACH(fd, &breakpoint->events)
		ioctl(*fd, PERF_EVENT_IOC_MODIFY_ATTRIBUTES, &breakpoint->attributes);
}

/* It stays enabled, because it may be leading a trace event. */
void breakpoint_disarm_within(struct breakpoint *breakpoint, uint64_t start, uint64_t size)
{
	if (breakpoint->armed && breakpoint->attributes.bp_addr - start < size)
		breakpoint_arm(breakpoint, NOWHERE);
}

bool breakpoint_is_at(const struct breakpoint *breakpoint, uint64_t address)
{
	return breakpoint->armed && breakpoint->attributes.bp_addr == address;
}

bool breakpoint_is_orphaned(const struct breakpoint *breakpoint)
{
	ARRAY_EACH(fd, &breakpoint->events) {
		struct pollfd state = { .fd = *fd };

		if (poll(&state, 1, 0) <= 0)
			return false;
	}
	return true;
}

void breakpoint_close(struct breakpoint *breakpoint)
{
	ARRAY_EACH(fd, &breakpoint->events)
		close(*fd);
	array_free(&breakpoint->events);
	breakpoint->armed = false;
}

static void read_registers(struct cursor *sample, struct call_event *event)
{
	event->callee_saved[0] = cursor_u64(sample);
	event->arguments[1] = cursor_u64(sample);
	event->arguments[0] = cursor_u64(sample);
	event->callee_saved[1] = cursor_u64(sample);
	event->stack_pointer = cursor_u64(sample);
	for (size_t i = 2; i < COUNT_OF(event->callee_saved); i++)
		event->callee_saved[i] = cursor_u64(sample);
}

bool breakpoint_read_sample(struct span record, struct call_event *ret)
{
	struct cursor sample = cursor_over(record);
	struct sample_head head = event_read_sample(&sample);

	*ret = (struct call_event){ head.pid, head.tid, head.cpu, head.time,
				    .address = head.address };

	uint64_t abi = cursor_u64(&sample);

	if (abi != PERF_SAMPLE_REGS_ABI_NONE)
		read_registers(&sample, ret);
	if (!cursor_u64(&sample)) /* the size of the stack's copy */
		return false;
	ret->return_address = cursor_u64(&sample);
	if (!cursor_u64(&sample)) /* how much of it could be read */
		ret->return_address = 0;
	if (abi == PERF_SAMPLE_REGS_ABI_32) { /* as if its return address took eight bytes too */
		ret->return_address &= UINT32_MAX;
		ret->stack_pointer -= sizeof(uint32_t);
	}
	return true;
}

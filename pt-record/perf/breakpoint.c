#include "pt-record/perf/breakpoint.h"

#include <asm/perf_regs.h>
#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>

#include "pt-record/perf/event.h"

/* Nothing can be mapped here. */
#define NOWHERE 8

/* The registers of enum general_register. */
#define GENERAL_REGISTERS (UINT64_C(0xff) << PERF_REG_X86_AX | UINT64_C(0xff) << PERF_REG_X86_R8)

struct breakpoint breakpoint_make(uint32_t stack_size, bool is_inherited)
{
	struct perf_event_attr attributes = event_attributes(PERF_TYPE_BREAKPOINT, 0);

	attributes.bp_type = HW_BREAKPOINT_X;
	attributes.bp_addr = NOWHERE;
	attributes.bp_len = sizeof(long);
	attributes.wakeup_events = 1;
	attributes.inherit = is_inherited;
	attributes.remove_on_exec = 1;
	attributes.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attributes.sample_stack_user = stack_size;
	attributes.sample_regs_user = GENERAL_REGISTERS;
	return (struct breakpoint){ .attributes = attributes };
}

static int keep_event(struct error *err, struct breakpoint *breakpoint, int fd)
{
	if (fd < 0)
		return 0;
	if (ARRAY_PUSH(err, &breakpoint->events, fd) == 0)
		return 1;
	close(fd);
	return -1;
}

int breakpoint_add_event(struct error *err, struct breakpoint *breakpoint,
			 const struct event_scope *scope, uint32_t tid, uint32_t cpu)
{
	return keep_event(err, breakpoint,
			  scope_open_event(scope, &breakpoint->attributes, tid, cpu, -1));
}

int breakpoint_add_pausing_event(struct error *err, struct breakpoint *breakpoint,
				 const struct event_scope *scope, uint32_t tid, uint32_t cpu,
				 int trace)
{
	struct perf_event_attr pausing = breakpoint->attributes;

	event_set_aux_action(&pausing, AUX_PAUSE);

	int added = keep_event(err, breakpoint, scope_open_event(scope, &pausing, tid, cpu, trace));

	breakpoint->pauses_trace |= added > 0;
	return added;
}

/* The kernel requires all other attributes to match those that the event already has. */
static bool move_event(const struct breakpoint *breakpoint, int fd)
{
	struct perf_event_attr pausing = breakpoint->attributes;

	event_set_aux_action(&pausing, AUX_PAUSE);
	return (breakpoint->pauses_trace &&
		ioctl(fd, PERF_EVENT_IOC_MODIFY_ATTRIBUTES, &pausing) == 0) ||
	       ioctl(fd, PERF_EVENT_IOC_MODIFY_ATTRIBUTES, &breakpoint->attributes) == 0;
}

bool breakpoint_arm(struct breakpoint *breakpoint, uint64_t address)
{
	int refusal = 0;

	breakpoint->attributes.bp_addr = address;
	breakpoint->attributes.disabled = 0;
	breakpoint->attributes.enable_on_exec = 0;
	breakpoint->armed = address != NOWHERE;
	ARRAY_EACH(fd, &breakpoint->events) {
		if (!move_event(breakpoint, *fd) && errno != ENODEV) /* its thread has exited */
			refusal = errno;
	}
	errno = refusal;
	return !refusal;
}

void breakpoint_disarm(struct breakpoint *breakpoint)
{
	if (breakpoint->armed)
		breakpoint_arm(breakpoint, NOWHERE);
}

bool breakpoint_is_at(const struct breakpoint *breakpoint, uint64_t address)
{
	return breakpoint->armed && breakpoint->attributes.bp_addr == address;
}

void breakpoint_close(struct breakpoint *breakpoint)
{
	ARRAY_EACH(fd, &breakpoint->events)
		close(*fd);
	array_free(&breakpoint->events);
	breakpoint->armed = false;
}

const struct site *breakpoint_read_sample(struct span record, const struct site_table *sites,
					  struct call_event *ret)
{
	struct cursor sample = cursor_over(record);
	struct sample_head head = event_read_sample(&sample);
	const struct site *site = site_table_find(sites, head.address);
	uint64_t abi = cursor_u64(&sample);

	*ret = (struct call_event){ head.pid, head.tid, head.cpu, head.time,
				    .address = head.address };
	if (abi != PERF_SAMPLE_REGS_ABI_NONE)
		cursor_read(&sample, ret->registers, sizeof(ret->registers));
	ret->stack = cursor_span(&sample, cursor_u64(&sample));

	size_t room = ret->stack.size;

	ret->stack.size = min_u64(room, cursor_u64(&sample)); /* what could be read */
	ret->stack_room =
		room > ARGUMENT_STACK_SIZE && abi == PERF_SAMPLE_REGS_ABI_64 ? (uint32_t)room : 0;
	ret->is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;

	struct cursor stack = cursor_over(ret->stack);

	ret->return_address = ret->is_32_bit ? cursor_u32(&stack) : cursor_u64(&stack);
	if (ret->is_32_bit && site)
		ret->registers[GPR_SP] -= sizeof(uint32_t);
	return site;
}

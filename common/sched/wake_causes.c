#include "common/sched/wake_causes.h"

#include "common/elf/kallsyms.h"

enum role {
	ROLE_NONE,
	ROLE_TIMER,
	ROLE_DISK,
	ROLE_NETWORK,
	ROLE_LOCAL_DELIVERY, /* of packets that this machine queued for itself */
	ROLE_SENDING,
	ROLE_INTERRUPT_EXIT, /* the frames beyond it belong to the interrupted thread */
};

struct cause_function {
	uint64_t start, end;
	enum role role;
};

/* By prefix, because the compiler adds suffixes such as ".isra.0". */
static const struct {
	const char *prefix;
	enum role role;
} known[] = {
	{ "hrtimer_wakeup", ROLE_TIMER },
	{ "__hrtimer_run_queues", ROLE_TIMER },
	{ "hrtimer_interrupt", ROLE_TIMER },
	{ "call_timer_fn", ROLE_TIMER },
	{ "run_timer_softirq", ROLE_TIMER },
	{ "bio_endio", ROLE_DISK },
	{ "blk_update_request", ROLE_DISK },
	{ "blk_mq_end_request", ROLE_DISK },
	{ "__blk_mq_end_request", ROLE_DISK },
	{ "blk_mq_complete_request", ROLE_DISK },
	{ "blk_done_softirq", ROLE_DISK },
	{ "iomap_dio_complete_work", ROLE_DISK },
	{ "folio_end_writeback", ROLE_DISK },
	{ "end_page_writeback", ROLE_DISK },
	{ "net_rx_action", ROLE_NETWORK },
	{ "net_tx_action", ROLE_NETWORK },
	{ "__napi_poll", ROLE_NETWORK },
	{ "process_backlog", ROLE_LOCAL_DELIVERY },
	{ "__dev_queue_xmit", ROLE_SENDING },
	{ "irq_exit", ROLE_INTERRUPT_EXIT },
	{ "__irq_exit_rcu", ROLE_INTERRUPT_EXIT },
	{ "asm_sysvec_", ROLE_INTERRUPT_EXIT },
	{ "asm_common_interrupt", ROLE_INTERRUPT_EXIT },
};

static enum role role_of_name(struct span name)
{
	for (size_t i = 0; i < COUNT_OF(known); i++) {
		size_t length = strlen(known[i].prefix);

		if (name.size >= length && memcmp(name.data, known[i].prefix, length) == 0)
			return known[i].role;
	}
	return ROLE_NONE;
}

/* The kernel's own symbols come first, in order of address, and each reaches to the next. */
int wake_causes_load(struct error *err, struct wake_causes *causes, struct span kallsyms)
{
	struct cursor text = cursor_over(kallsyms);
	struct cause_function open = { 0 };

	for (struct kallsyms_entry entry; kallsyms_next(&text, &entry) && !entry.module.size;) {
		if (entry.address > open.start) {
			open.end = entry.address;
			if (open.role && ARRAY_PUSH(err, &causes->functions, open) < 0)
				return -1;
			open = (struct cause_function){ .start = entry.address };
		}
		if (entry.address && entry.address == open.start && !open.role)
			open.role = role_of_name(entry.name);
	}
	return 0;
}

static enum role role_at(const struct wake_causes *causes, uint64_t address)
{
	const struct cause_function *function = causes->functions.items;

	for (size_t left = causes->functions.count; left > 1; left -= left / 2)
		function += function[left / 2].start <= address ? left / 2 : 0;
	return function && function->start <= address && address < function->end ? function->role
										 : ROLE_NONE;
}

/* A packet on the loopback device or a veth is delivered by a soft interrupt that its sender runs,
 * straight after queueing it. That is the one interrupt whose thread is the true waker. */
enum wait_cause wake_cause_of(const struct wake_causes *causes, const struct sched_event *waking)
{
	struct cursor chain = cursor_over(waking->callchain);
	bool is_local = false;

	while (cursor_left(&chain) >= sizeof(uint64_t)) {
		/* A return address may lie just past its function. */
		enum role role = role_at(causes, cursor_u64(&chain) - 1);

		if (role == ROLE_INTERRUPT_EXIT)
			break;
		if (is_local && role == ROLE_SENDING)
			return waking->current.tid ? WAIT_THREAD : WAIT_NETWORK;
		is_local |= role == ROLE_LOCAL_DELIVERY;
		if (role == ROLE_TIMER && !is_local)
			return WAIT_TIMER;
		if (role == ROLE_DISK && !is_local)
			return WAIT_DISK;
		if (role == ROLE_NETWORK && !is_local)
			return WAIT_NETWORK;
	}
	if (is_local)
		return WAIT_NETWORK;
	return waking->in_interrupt || !waking->current.tid ? WAIT_INTERRUPT : WAIT_THREAD;
}

void wake_causes_free(struct wake_causes *causes)
{
	array_free(&causes->functions);
}

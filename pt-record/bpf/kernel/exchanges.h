/* Times the target's own exchanges with other servers: from a connect or a send until the answer
 * arrives. Which request waited for one is for the recorder to find. */
#pragma once

#include "pt-record/bpf/kernel/descriptors.h"
#include "pt-record/bpf/kernel/spans.h"

/* Short exchanges only show what is typical, so each CPU reports one in this many nanoseconds,
 * after a burst. */
#define EXCHANGE_INTERVAL 20000
#define EXCHANGE_BURST 2000

/* Indexed by a hash of the socket. Of two sockets that collide, the later wins. */
SIZED_MAP(exchanges, BPF_MAP_TYPE_ARRAY, uint32_t, struct exchange, BPF_F_MMAPABLE);

INLINE uint32_t slot_of(uint64_t socket)
{
	return (mix(0, socket) >> 32) % SOCKET_SLOTS;
}

APART int begin_exchange(uint64_t socket, uint32_t pid, uint32_t tid)
{
	struct exchange *exchange = element(&exchanges, slot_of(socket));
	struct kernel_state *shared = element(&state, 0);
	uint64_t inode = inode_of_socket(socket);

	if (!exchange || !shared)
		return 0;
	if (!shared->has_exchanges)
		shared->has_exchanges = true;
	if (exchange->socket != socket || exchange->inode != inode) {
		exchange->since = 0;
		exchange->socket = socket;
		exchange->inode = inode;
		read_peer_address(&exchange->peer, socket);
	}
	exchange->pid = pid;
	exchange->tid = tid;
	exchange->since = bpf_ktime_get_ns();
	return 0;
}

/* Returns whether the socket had an open exchange. */
APART int end_exchange(uint64_t socket)
{
	struct exchange *exchange = element(&exchanges, slot_of(socket));
	uint64_t since = exchange && exchange->socket == socket ? exchange->since : 0;

	if (!exchange || !since)
		return false;

	struct kernel_state *shared = element(&state, 0);
	struct cpu_state *cpu = element(&cpus, bpf_get_smp_processor_id());
	struct followed_thread *asker = bpf_map_lookup_elem(&threads, &exchange->tid);
	uint64_t now = bpf_ktime_get_ns(), inode = inode_of_socket(socket);

	exchange->since = 0;
	/* If the socket was closed unanswered, its memory may now belong to another socket. */
	if (!shared || !cpu || (inode && inode != exchange->inode))
		return false;

	struct exchange_record *record =
		now - since >= shared->threshold / STALL_DIVISOR ||
				(may_spend(&cpu->exchange_budget, now, EXCHANGE_INTERVAL,
					   EXCHANGE_BURST) &&
				 !is_fuller_than(&span_ring, 4))
			? bpf_ringbuf_reserve(&span_ring, sizeof(*record), 0)
			: NULL;

	if (!record)
		return true;
	fill_head(&record->head, RECORD_EXCHANGE, (struct ids){ exchange->pid, exchange->tid },
		  now);
	record->since = since;
	record->peer = exchange->peer;
	record->blocked_thread = asker && asker->blocked_at >= since && asker->awaits_input;
	record->had_span = asker && span_of(asker->latest_span);
	bpf_ringbuf_submit(record, wake_flag(&span_ring, false));
	return true;
}

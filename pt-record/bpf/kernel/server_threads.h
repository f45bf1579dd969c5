/* Notes in a request's trail (pt-record/spans/trail.h) what its threads do as they block and wake.
 */
#pragma once

#include "pt-record/bpf/kernel/descriptors.h"
#include "pt-record/bpf/kernel/spans.h"

/* Whether a thread that blocks in this call would wake for more data on the socket. A wait for a
 * lock may be a poll too, as PostgreSQL's is, but not one that listens to the client. */
APART int listens_to(uint64_t address, uint64_t call, uint64_t first_argument)
{
	struct socket *socket = BPF_CORE_READ((struct sock *)address, sk_socket);
	struct hlist_head *watchers = BPF_CORE_READ(socket, file, f_ep);

	if (!is_epoll_call(call)) {
		const struct list_head *waiters =
			__builtin_preserve_access_index(&socket->wq.wait.head);

		return !watchers && (is_poll_call(call) || is_receiving_call(call)) &&
		       BPF_CORE_READ(waiters, next) != waiters;
	}

	struct file *poll = (void *)file_of(bpf_get_current_task(), first_argument);
	struct hlist_node *node = BPF_CORE_READ(watchers, first);

	UNROLLED
	for (int i = 0; i < 2; i++) {
		struct epitem *item = (void *)node - bpf_core_field_offset(struct epitem, fllink);

		if (node && BPF_CORE_READ(item, ep) == BPF_CORE_READ(poll, private_data))
			return true;
		node = BPF_CORE_READ(node, next);
	}
	return false;
}

/* The client may have the first byte from now on, if the thread is inside a write. */
INLINE void note_sending(struct followed_thread *thread, const struct saved_registers *saved,
			 uint64_t now)
{
	if (is_sending_call(saved->system_call) && saved->ax == (uint64_t)-ENOSYS &&
	    (!thread->sending_at || thread->sending_to != saved->di)) {
		thread->sending_at = now;
		thread->sending_to = saved->di;
	}
}

APART int server_leaves_cpu(struct followed_thread *thread, bool is_blocked, uint64_t now)
{
	const struct saved_registers *saved = registers_of(bpf_get_current_task_btf());
	struct kernel_state *shared = element(&state, 0);
	uint64_t call = saved->system_call;

	if (!thread || !shared)
		return 0;
	note_sending(thread, saved, now);
	if (!is_blocked)
		return 0;

	struct open_span *span = span_of(thread->latest_span);
	bool is_loop_poll =
		call == __NR_io_uring_enter || (thread->turns.is_loop && is_epoll_call(call));
	bool is_in_hand = span && span->trail.taken_at && !span->trail.left_at;

	thread->helper.tid = 0;
	thread->awaits_input =
		is_poll_call(call) || is_receiving_call(call) || call == __NR_connect;
	if (span && is_in_hand) {
		span->trail.paused_at = span->trail.paused_at ?: now;
		if (!is_loop_poll && !listens_to(thread->socket, call, saved->di))
			return 0;
		span->trail.left_at = now;
		span->trail.left_for_poll = true;
	} else if (!is_loop_poll && (is_poll_of_one(call, saved->si) || !is_poll_call(call))) {
		return 0;
	}
	turns_note(&thread->turns, now, shared->threshold);
	thread->turns.is_in_poll = true;
	thread->awaits_input = false;
	return 0;
}

/* Once woken from its poll, the thread counts as busy, whether or not it has a CPU. */
INLINE void server_wakes(struct followed_thread *thread, uint64_t now)
{
	if (thread->turns.is_in_poll)
		thread->turns.last_turn = now;
	thread->turns.is_in_poll = false;
}

/* `waker` is NULL unless it is a thread of the target. */
INLINE void note_waker(struct followed_thread *thread, struct followed_thread *waker, uint32_t tid,
		       uint64_t now)
{
	/* An exiting thread is no longer in the map by the time that it wakes its joiner. */
	if (waker || (!thread->was_woken_in_interrupt && thread->waker.pid == thread->pid)) {
		thread->turns.called_at = now;
		thread->turns.was_called_for_job = !waker || !span_of(waker->latest_span);
	}
	/* A worker that never touches a socket is seen only when it wakes the event loop that
	 * does. */
	if (!waker || !thread->turns.is_in_poll || waker->turns.starts_spans ||
	    waker->pid != thread->pid)
		return;
	thread->helper.since = waker->turns.last_event;
	thread->helper.until = waker->turns.last_event = now;
	thread->helper.has_peers |= thread->helper.last_tid && thread->helper.last_tid != tid;
	thread->helper.tid = thread->helper.last_tid = tid;
}

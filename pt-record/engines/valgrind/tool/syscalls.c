/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/syscalls.h"

#include <asm/fcntl.h>
#include <asm/poll.h>
#include <linux/eventpoll.h>
#include <linux/futex.h>
#include <pub_tool_aspacemgr.h>

#include "pt-record/engines/valgrind/tool/clock_table.h"
#include "pt-record/engines/valgrind/tool/host.h"
#include "pt-record/engines/valgrind/tool/threads.h"
#include "pt-record/engines/valgrind/tool/timeouts.h"

enum {
	ATOMIC_WRITE_SIZE = 4096, /* a descriptor that is ready takes this much without waiting */
	SOCKET_DONT_WAIT = 0x40,
	SOCKET_WAIT_FOR_ALL = 0x100,
	TIME_IS_ABSOLUTE = 1,
	CLOCK_BOOT_TIME = 7,
	WAIT_NO_HANG = 1,
	RING_GET_EVENTS = 1 << 0,
	RING_WAKE_POLLER = 1 << 1,
	RING_AWAIT_ROOM = 1 << 2,
};

static UWord flags_of(const struct syscall *call)
{
	UInt argument = call->traits.flags_argument;

	return argument ? call->arguments[argument] : 0;
}

static Bool is_lock_command(UInt command)
{
	return command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK ||
	       command == F_OFD_SETLKW;
}

void syscall_classify(struct syscall *call, UInt number, const UWord *arguments)
{
	VG_(memset)(call, 0, offsetof(struct syscall, select_sets));
	call->number = number;
	call->traits = syscall_traits_of(number);
	call->deadline = NEVER;
	VG_(memcpy)(call->arguments, arguments, sizeof(call->arguments));

	enum family family = call->traits.family;

	if (family == FAMILY_READ || family == FAMILY_WRITE || family == FAMILY_CLOSE) {
		const struct descriptor *descriptor = descriptor_of((Int)arguments[0]);

		call->is_shared = descriptor->kind != DESCRIPTOR_FILE ||
				  (family == FAMILY_CLOSE && descriptor->has_lock);
		call->moves_bytes =
			family != FAMILY_CLOSE && number != __NR_accept && number != __NR_accept4;
	} else if (number == __NR_fcntl) {
		call->is_shared = is_lock_command(arguments[1]);
	} else {
		call->is_shared = family > FAMILY_SYNC;
	}
}

/* ---- Descriptors */

static Bool is_ready(Int fd, UInt events)
{
	struct pollfd entry = { fd, (Short)events, 0 };

	return SYSTEM_CALL(__NR_poll, (UWord)&entry, 1, 0) > 0;
}

static ULong derived_key(enum key_kind kind, ULong key)
{
	return key ? key_of(kind, key, 0) : 0;
}

static ULong destination_of(const struct syscall *call, const struct descriptor *descriptor)
{
	const UWord *arguments = call->arguments;
	struct vki_msghdr message;

	if (!descriptor->is_datagram)
		return descriptor->peer_key;
	if (call->number == __NR_sendto && arguments[4])
		return descriptor_key_of_address(descriptor, arguments[4], arguments[5]);
	if ((call->number == __NR_sendmsg || call->number == __NR_sendmmsg) &&
	    program_read(arguments[1], &message, sizeof(message)) && message.msg_name)
		return descriptor_key_of_address(descriptor, (Addr)message.msg_name,
						 message.msg_namelen);
	return descriptor->peer_key;
}

static void prepare_transfer(struct syscall *call, UInt events)
{
	Int fd = (Int)call->arguments[0];
	const struct descriptor *descriptor = descriptor_of(fd);
	Long status = SYSTEM_CALL(__NR_fcntl, fd, F_GETFL);
	Bool is_small_write = (call->number == __NR_write || call->number == __NR_sendto) &&
			      call->arguments[2] <= ATOMIC_WRITE_SIZE;
	Bool needs_only_readiness =
		events == POLLIN ? !(flags_of(call) & SOCKET_WAIT_FOR_ALL) : is_small_write;

	if (descriptor->kind == DESCRIPTOR_FILE) {
		call->blocking = SELDOM_BLOCKS;
		if (status & O_DIRECT || (events == POLLOUT && status & O_DSYNC))
			call->awaits = AWAITS_DISK;
		return;
	}
	call->awaits = AWAITS_DESCRIPTORS;
	call->events = events;
	if (status & O_NONBLOCK || flags_of(call) & SOCKET_DONT_WAIT)
		call->blocking = NEVER_BLOCKS;
	else if (needs_only_readiness && is_ready(fd, events))
		call->blocking = SELDOM_BLOCKS;
	if (events == POLLOUT)
		call->wakes[0] = derived_key(KEY_READABLE, destination_of(call, descriptor));
	else if (call->blocking != MAY_BLOCK || !needs_only_readiness)
		call->wakes[0] = derived_key(KEY_WRITABLE, descriptor->peer_key);
}

static void prepare_splice(struct syscall *call)
{
	call->awaits = AWAITS_DESCRIPTORS;
	call->events = POLLIN;
	call->moves_bytes = True;
	call->wakes[0] =
		derived_key(KEY_READABLE, descriptor_of((Int)call->arguments[2])->peer_key);
	call->wakes[1] =
		derived_key(KEY_WRITABLE, descriptor_of((Int)call->arguments[0])->peer_key);
}

static void prepare_connect(struct syscall *call)
{
	Int fd = (Int)call->arguments[0];
	ULong listener = descriptor_key_of_address(descriptor_of(fd), call->arguments[1],
						   call->arguments[2]);

	call->awaits = AWAITS_DESCRIPTORS;
	call->events = POLLOUT;
	call->wakes[0] = derived_key(KEY_READABLE, listener);
	if (SYSTEM_CALL(__NR_fcntl, fd, F_GETFL) & O_NONBLOCK)
		call->blocking = NEVER_BLOCKS;
}

static void prepare_close(struct syscall *call)
{
	const struct descriptor *descriptor = descriptor_of((Int)call->arguments[0]);

	call->blocking = SELDOM_BLOCKS;
	call->wakes[0] = descriptor->has_lock ? derived_key(KEY_FILE_LOCK, descriptor->key)
					      : derived_key(KEY_READABLE, descriptor->peer_key);
	call->wakes[1] = derived_key(KEY_WRITABLE, descriptor->peer_key);
}

static void prepare_lock(struct syscall *call)
{
	Bool is_flock = call->number == __NR_flock;
	UInt command = call->arguments[1];
	struct flock range = { .l_type = F_UNLCK };

	if (!is_flock && !is_lock_command(command)) {
		call->blocking = NEVER_BLOCKS;
		return;
	}

	struct descriptor *descriptor = descriptor_of((Int)call->arguments[0]);

	call->awaits = AWAITS_KEY;
	call->key = derived_key(KEY_FILE_LOCK, descriptor->key);
	if (!is_flock)
		program_read(call->arguments[2], &range, sizeof(range));
	if (is_flock ? command & LOCK_UN : range.l_type == F_UNLCK)
		call->wakes[0] = call->key;
	else
		descriptor->has_lock = True;
	if (call->wakes[0] ||
	    (is_flock ? command & LOCK_NB : command == F_SETLK || command == F_OFD_SETLK))
		call->blocking = NEVER_BLOCKS;
}

static void prepare_ring(struct syscall *call)
{
	UInt submitted = call->arguments[1], awaited = call->arguments[2];
	UWord flags = flags_of(call);

	if (submitted || flags & RING_WAKE_POLLER)
		call->wakes[0] = key_of(KEY_ANY_DESCRIPTOR, 0, 0);
	if ((awaited && flags & RING_GET_EVENTS) || flags & RING_AWAIT_ROOM)
		call->awaits = AWAITS_RING;
	else
		call->blocking = SELDOM_BLOCKS;
}

static void prepare_select(struct syscall *call)
{
	for (UInt i = 0; i < SELECT_SETS; i++)
		if (!program_read(call->arguments[1 + i], call->select_sets[i],
				  syscall_select_size(call)))
			VG_(memset)(call->select_sets[i], 0, SELECT_SET_SIZE);
}

static Bool visit_descriptor(Int fd, UInt events, watch_visitor *visit, void *context)
{
	const struct descriptor *descriptor = descriptor_of(fd);

	return descriptor->kind == DESCRIPTOR_EPOLL ? epoll_visit(fd, NULL, 0, visit, context)
						    : visit(context, descriptor, events);
}

/* The program's memory says what poll and select watch before the call, and what is ready after. */
static Bool visit_arguments(const struct syscall *call, Bool ready, watch_visitor *visit,
			    void *context)
{
	const UWord *arguments = call->arguments;
	enum family family = call->traits.family;
	UChar set[SELECT_SET_SIZE];
	struct pollfd entry;

	for (UInt i = 0; family == FAMILY_POLL && i < (UInt)arguments[1]; i++) {
		if (!program_read(arguments[0] + i * sizeof(entry), &entry, sizeof(entry)))
			break;
		if ((!ready || entry.revents) &&
		    visit_descriptor(entry.fd, ready ? entry.revents : entry.events, visit,
				     context))
			return True;
	}
	for (UInt i = 0; family == FAMILY_SELECT && i < 2; i++) {
		if (!program_read(arguments[1 + i], set, syscall_select_size(call)))
			continue;
		for (UInt fd = 0; fd < 8 * syscall_select_size(call); fd++)
			if (set[fd / 8] >> fd % 8 & 1 &&
			    visit_descriptor((Int)fd, i ? POLLOUT : POLLIN, visit, context))
				return True;
	}
	return call->events && visit_descriptor((Int)arguments[0], call->events, visit, context);
}

Bool syscall_visit_watched(const struct syscall *call, watch_visitor *visit, void *context)
{
	if (call->traits.family == FAMILY_EPOLL)
		return epoll_visit((Int)call->arguments[0], NULL, 0, visit, context);
	return visit_arguments(call, False, visit, context);
}

Bool syscall_visit_ready(const struct syscall *call, Long result, watch_visitor *visit,
			 void *context)
{
	struct epoll_event event;

	if (call->traits.family != FAMILY_EPOLL)
		return (call->events || result > 0) && visit_arguments(call, True, visit, context);
	for (Long i = 0; i < result; i++) {
		if (!program_read(call->arguments[1] + i * sizeof(event), &event, sizeof(event)))
			break;

		ULong data = event.data;

		if (epoll_visit((Int)call->arguments[0], &data, event.events, visit, context))
			return True;
	}
	return False;
}

/* ---- Futexes, signals and System V IPC */

/* A shared futex is known by its file and offset. In anonymous memory its address serves, since
 * only a fork can share that, and a fork keeps addresses. */
ULong futex_key(Addr address, Bool is_private)
{
	if (is_private)
		return key_of(KEY_PRIVATE_FUTEX, threads_pid(), address);

	const NSegment *segment = VG_(am_find_nsegment)(address);

	if (segment && segment->kind == SkFileC)
		return key_of(KEY_SHARED_FUTEX, segment->ino,
			      segment->offset + (address - segment->start));
	return key_of(KEY_SHARED_FUTEX, 0,
		      segment && segment->kind == SkShmC ? address - segment->start : address);
}

static void prepare_futex(struct syscall *call, ULong now, const struct clock_reading *reading)
{
	const UWord *arguments = call->arguments;
	Int command = (Int)arguments[1] & FUTEX_CMD_MASK;
	Bool is_private = (arguments[1] & FUTEX_PRIVATE_FLAG) != 0;
	Bool is_real_time = arguments[1] & FUTEX_CLOCK_REALTIME || command == FUTEX_LOCK_PI;
	UInt value;

	call->key = futex_key(arguments[0], is_private);
	call->awaits = AWAITS_FUTEX;
	switch (command) {
	case FUTEX_WAIT:
	case FUTEX_WAIT_BITSET:
	case FUTEX_WAIT_REQUEUE_PI:
		call->blocking = program_read(arguments[0], &value, sizeof(value)) &&
						 value == (UInt)arguments[2]
					 ? SURE_TO_BLOCK
					 : MAY_BLOCK;
		/* fall through */
	case FUTEX_LOCK_PI:
		if (command == FUTEX_WAIT)
			timeout_set(call, now);
		else
			timeout_set_absolute(
				call, is_real_time ? VKI_CLOCK_REALTIME : VKI_CLOCK_MONOTONIC, now,
				reading);
		return;
	case FUTEX_WAKE_OP:
		call->wakes[1] = futex_key(arguments[4], is_private);
		break;
	case FUTEX_REQUEUE:
	case FUTEX_CMP_REQUEUE:
	case FUTEX_CMP_REQUEUE_PI:
		call->requeues_to = futex_key(arguments[4], is_private);
		break;
	default:
		break;
	}
	call->blocking = NEVER_BLOCKS;
	call->wakes[0] = command == FUTEX_TRYLOCK_PI ? 0 : call->key;
}

static void prepare_sleep(struct syscall *call, ULong now, const struct clock_reading *reading)
{
	Bool has_clock = call->number == __NR_clock_nanosleep;
	Int clock = has_clock ? (Int)call->arguments[0] : VKI_CLOCK_MONOTONIC;

	if (clock != VKI_CLOCK_REALTIME && clock != VKI_CLOCK_MONOTONIC && clock != CLOCK_BOOT_TIME)
		return;
	call->awaits = AWAITS_TIME;
	call->blocking = SURE_TO_BLOCK;
	if (has_clock && call->arguments[1] & TIME_IS_ABSOLUTE)
		timeout_set_absolute(call, clock, now, reading);
	else
		timeout_set(call, now);
}

static void prepare_signal(struct syscall *call)
{
	Bool has_group = call->number == __NR_tgkill || call->number == __NR_rt_tgsigqueueinfo;
	Int target = (Int)call->arguments[has_group];

	call->blocking = NEVER_BLOCKS;
	call->signal = call->arguments[has_group + 1];
	if (!call->signal)
		return;
	if (has_group || call->number == __NR_tkill)
		call->wakes[0] = key_of(KEY_THREAD_SIGNAL, target, 0);
	else if (target > 0)
		call->wakes[0] = key_of(KEY_PROCESS_SIGNAL, target, 0);
	else
		call->wakes[0] = key_of(KEY_GROUP_SIGNAL, 0, 0);
}

/* A wait for a semaphore to reach zero is ended by a decrement, and any other by an increment. */
static void prepare_semaphore(struct syscall *call)
{
	struct vki_sembuf operation;

	call->awaits = AWAITS_KEY;
	for (UInt i = 0; i < (UInt)call->arguments[2]; i++) {
		if (!program_read(call->arguments[1] + i * sizeof(operation), &operation,
				  sizeof(operation)))
			break;

		ULong rises =
			key_of(KEY_SEMAPHORE_SET, (UInt)call->arguments[0], operation.sem_num);
		ULong falls = key_mix(rises, 1) | 1;

		if (operation.sem_op <= 0 && !call->key)
			call->key = operation.sem_op ? rises : falls;
		if (operation.sem_op)
			call->wakes[call->wakes[0] != 0] = operation.sem_op > 0 ? rises : falls;
	}
	if (!call->key)
		call->blocking = NEVER_BLOCKS;
}

static void prepare_message(struct syscall *call)
{
	Bool sends = call->number == __NR_msgsnd || call->number == __NR_mq_timedsend;
	ULong queue = call->number == __NR_msgsnd || call->number == __NR_msgrcv
			      ? key_of(KEY_MESSAGE_QUEUE, (UInt)call->arguments[0], 0)
			      : descriptor_of((Int)call->arguments[0])->key;

	call->awaits = AWAITS_KEY;
	call->key = derived_key(sends ? KEY_WRITABLE : KEY_READABLE, queue);
	call->wakes[0] = derived_key(sends ? KEY_READABLE : KEY_WRITABLE, queue);
}

void syscall_prepare(struct syscall *call, ULong now, const struct clock_reading *reading)
{
	enum family family = call->traits.family;

	switch (family) {
	case FAMILY_PRIVATE:
		break;
	case FAMILY_SYNC:
		call->awaits = AWAITS_DISK;
		break;
	case FAMILY_FILE:
		call->blocking = SELDOM_BLOCKS;
		break;
	case FAMILY_READ:
	case FAMILY_WRITE:
		prepare_transfer(call, family == FAMILY_READ ? POLLIN : POLLOUT);
		break;
	case FAMILY_SPLICE:
		prepare_splice(call);
		break;
	case FAMILY_CONNECT:
		prepare_connect(call);
		break;
	case FAMILY_CLOSE:
		prepare_close(call);
		break;
	case FAMILY_SELECT:
		prepare_select(call);
		/* fall through */
	case FAMILY_POLL:
	case FAMILY_EPOLL:
		call->awaits = AWAITS_DESCRIPTORS;
		timeout_set(call, now);
		if (family == FAMILY_EPOLL && call->blocking == MAY_BLOCK &&
		    is_ready((Int)call->arguments[0], POLLIN))
			call->blocking = SELDOM_BLOCKS;
		break;
	case FAMILY_FUTEX:
		prepare_futex(call, now, reading);
		break;
	case FAMILY_SLEEP:
		prepare_sleep(call, now, reading);
		break;
	case FAMILY_AWAIT_SIGNAL:
		call->awaits = AWAITS_SIGNAL;
		timeout_set(call, now);
		break;
	case FAMILY_SEND_SIGNAL:
		prepare_signal(call);
		break;
	case FAMILY_AWAIT_CHILD:
		call->awaits = AWAITS_CHILD;
		call->key = key_of(KEY_CHILD_EXIT, threads_pid(), 0);
		if (flags_of(call) & WAIT_NO_HANG)
			call->blocking = NEVER_BLOCKS;
		break;
	case FAMILY_SEMAPHORE:
		prepare_semaphore(call);
		timeout_set(call, now);
		break;
	case FAMILY_MESSAGE:
		prepare_message(call);
		break;
	case FAMILY_LOCK:
		prepare_lock(call);
		break;
	case FAMILY_RING:
		prepare_ring(call);
		break;
	case FAMILY_UNTIMED:
	case FAMILY_YIELD:
	case FAMILY_EXIT:
		call->blocking = NEVER_BLOCKS;
		break;
	}
}

/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/tool.h"

#include <pub_tool_libcfile.h>
#include <pub_tool_libcproc.h>

enum {
	INTERRUPTION_LIMIT = 1000,
	SOCKET_SEQPACKET = 5,
	SEND_NO_SIGNAL = 0x4000
};

/* Moves a descriptor out of the program's reach, and marks it close-on-exec. */
extern Int VG_(safe_fd)(Int fd);

static Int connection = -1, child_connection = -1;

Long system_call(Long number, Long first, Long second, Long third, Long fourth)
{
	register Long r10 __asm__("r10") = fourth;
	Long result = -VKI_EINTR;

	for (int tries = 0; result == -VKI_EINTR && tries < INTERRUPTION_LIMIT; tries++) {
		__asm__ volatile("syscall"
				 : "=a"(result)
				 : "a"(number), "D"(first), "S"(second), "d"(third), "r"(r10)
				 : "rcx", "r11", "memory");
	}
	return result;
}

static void close_if_open(Int *fd)
{
	if (*fd >= 0)
		VG_(close)(*fd);
	*fd = -1;
}

static void send_with(struct message *message, const void *payload, SizeT size, Int passed_fd)
{
	struct vki_iovec parts[] = { { message, sizeof(*message) }, { (void *)payload, size } };
	struct {
		struct vki_cmsghdr header;
		Int fd;
	} rights = { { sizeof(rights.header) + sizeof(Int), VKI_SOL_SOCKET, VKI_SCM_RIGHTS },
		     passed_fd };
	struct vki_msghdr header = { .msg_iov = parts, .msg_iovlen = 2 };

	if (connection < 0)
		return;
	if (passed_fd >= 0) {
		header.msg_control = &rights;
		header.msg_controllen = sizeof(rights);
	}
	message->pid = threads_current_pid();
	message->tid = threads_current_tid();
	message->horizon = threads_earliest_time();
	if (system_call(__NR_sendmsg, connection, (Long)&header, SEND_NO_SIGNAL, 0) < 0)
		close_if_open(&connection);
}

void channel_send(struct message *message, const void *payload, SizeT size)
{
	send_with(message, payload, size, -1);
}

void channel_receive(struct mapping_reply *reply)
{
	if (connection >= 0 &&
	    system_call(__NR_read, connection, (Long)reply, sizeof(*reply), 0) == sizeof(*reply))
		return;
	close_if_open(&connection);
	*reply = (struct mapping_reply){ .has_image = True };
}

Bool channel_is_open(void)
{
	return connection >= 0;
}

static void before_fork(ThreadId id)
{
	Int ends[2] = { -1, -1 };

	threads_select(id);
	trace_send();
	if (connection < 0 ||
	    system_call(__NR_socketpair, VKI_AF_UNIX, SOCKET_SEQPACKET, 0, (Long)ends) < 0)
		return;
	send_with(&(struct message){ .type = MESSAGE_CONNECTION }, NULL, 0, ends[0]);
	VG_(close)(ends[0]);
	child_connection = VG_(safe_fd)(ends[1]);
}

static void in_forked_child(ThreadId id)
{
	(void)id;
	close_if_open(&connection);
	connection = child_connection;
	child_connection = -1;
}

void channel_after_syscall(void)
{
	close_if_open(&child_connection);
}

void channel_before_exec(ULong time, Bool traced)
{
	options_pass_on(connection, time);
	if (connection >= 0)
		system_call(__NR_fcntl, connection, VKI_F_SETFD, traced ? 0 : VKI_FD_CLOEXEC, 0);
}

void channel_open(void)
{
	if (options.connection >= 0)
		connection = VG_(safe_fd)((Int)options.connection);
	VG_(atfork)(before_fork, NULL, in_forked_child);
}

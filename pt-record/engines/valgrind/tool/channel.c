/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/channel.h"

#include <pub_tool_libcfile.h>
#include <pub_tool_libcproc.h>

#include "pt-record/engines/valgrind/tool/core.h"
#include "pt-record/engines/valgrind/tool/options.h"
#include "pt-record/engines/valgrind/tool/slots.h"
#include "pt-record/engines/valgrind/tool/threads.h"

enum {
	SOCKET_SEQPACKET = 5,
	SEND_NO_SIGNAL = 0x4000
};

static Int connection = -1, child_connection = -1;

static void close_if_open(Int *fd)
{
	if (*fd >= 0)
		VG_(close)(*fd);
	*fd = -1;
}

static void lose_connection(void)
{
	if (connection >= 0 && clock_table)
		clock_table->has_ended = True;
	close_if_open(&connection);
}

static void send_with(const struct message *message, const void *payload, SizeT size, Int passed_fd)
{
	struct vki_iovec parts[] = { { (void *)message, sizeof(*message) },
				     { (void *)payload, size } };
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
	if (SYSTEM_CALL(__NR_sendmsg, connection, (UWord)&header, SEND_NO_SIGNAL) < 0)
		lose_connection();
}

static const struct message *from_selected_thread(struct message *message)
{
	message->pid = threads_pid();
	message->tid = selected->tid;
	message->horizon = threads_earliest_time();
	return message;
}

void channel_send(struct message *message, const void *payload, SizeT size)
{
	if (connection >= 0)
		send_with(from_selected_thread(message), payload, size, -1);
}

void channel_send_clock_table(Int fd)
{
	send_with(&(struct message){ .type = MESSAGE_CLOCK_TABLE }, NULL, 0, fd);
}

Bool channel_send_failure(const HChar *reason)
{
	send_with(&(struct message){ .type = MESSAGE_FAILED, .pid = VG_(getpid)() }, reason,
		  VG_(strlen)(reason), -1);
	return connection >= 0;
}

void channel_receive(struct mapping_reply *reply)
{
	if (connection >= 0 &&
	    SYSTEM_CALL(__NR_read, connection, (UWord)reply, sizeof(*reply)) == sizeof(*reply))
		return;
	lose_connection();
	*reply = (struct mapping_reply){ .has_image = True };
}

Bool channel_is_open(void)
{
	return connection >= 0;
}

void channel_before_fork(void)
{
	Int ends[2] = { -1, -1 };

	if (connection < 0 ||
	    SYSTEM_CALL(__NR_socketpair, VKI_AF_UNIX, SOCKET_SEQPACKET, 0, (UWord)ends) < 0)
		return;
	send_with(from_selected_thread(&(struct message){ .type = MESSAGE_CONNECTION }), NULL, 0,
		  ends[0]);
	VG_(close)(ends[0]);
	child_connection = VG_(safe_fd)(ends[1]);
}

void channel_after_fork_in_child(void)
{
	close_if_open(&connection);
	connection = child_connection;
	child_connection = -1;
}

void channel_after_fork_in_parent(void)
{
	close_if_open(&child_connection);
}

Int channel_descriptor(void)
{
	return connection;
}

void channel_open(void)
{
	if (options.connection >= 0)
		connection = VG_(safe_fd)((Int)options.connection);
}

/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/tool.h"

#include <asm/resource.h>
#include <pub_tool_libcassert.h>
#include <pub_tool_libcfile.h>
#include <pub_tool_libcproc.h>

#include "pt-record/engines/valgrind/tool/turns.h"

enum {
	SOCKET_SEQPACKET = 5,
	SEND_NO_SIGNAL = 0x4000
};

/* Moves a descriptor out of the program's reach, and marks it close-on-exec. */
extern Int VG_(safe_fd)(Int fd);

static Int connection = -1, child_connection = -1, table_fd = -1;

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

static const struct message *from_current_thread(struct message *message)
{
	message->pid = threads_current_pid();
	message->tid = threads_current_tid();
	message->horizon = threads_earliest_time();
	return message;
}

void channel_send(struct message *message, const void *payload, SizeT size)
{
	if (connection >= 0)
		send_with(from_current_thread(message), payload, size, -1);
}

Bool channel_send_failure(const HChar *reason)
{
	if (encoder.started)
		trace_send();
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

static void before_fork(ThreadId id)
{
	Int ends[2] = { -1, -1 };

	threads_select(id);
	trace_send();
	if (connection < 0 ||
	    SYSTEM_CALL(__NR_socketpair, VKI_AF_UNIX, SOCKET_SEQPACKET, 0, (UWord)ends) < 0)
		return;
	send_with(from_current_thread(&(struct message){ .type = MESSAGE_CONNECTION }), NULL, 0,
		  ends[0]);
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
	UWord flags = traced ? 0 : VKI_FD_CLOEXEC;

	options_pass_on(connection, table_fd, time);
	SYSTEM_CALL(__NR_fcntl, table_fd, VKI_F_SETFD, flags);
	if (connection >= 0)
		SYSTEM_CALL(__NR_fcntl, connection, VKI_F_SETFD, flags);
}

Int channel_clock_table(void)
{
	if (options.clock_table >= 0)
		return table_fd = VG_(safe_fd)((Int)options.clock_table);

	struct vki_rlimit file_size = { 0 };
	Long fd = SYSTEM_CALL(__NR_memfd_create, (UWord) "pt-record clocks");

	/* Even a file in memory must keep within ulimit -f. */
	SYSTEM_CALL(__NR_getrlimit, RLIMIT_FSIZE, (UWord)&file_size);
	if (fd < 0 || SYSTEM_CALL(__NR_ftruncate, fd,
				  earlier(sizeof(struct clock_table), file_size.rlim_cur)) < 0)
		VG_(tool_panic)("cannot make the table of clocks");
	table_fd = VG_(safe_fd)((Int)fd);
	send_with(&(struct message){ .type = MESSAGE_CLOCK_TABLE }, NULL, 0, table_fd);
	return table_fd;
}

void channel_open(void)
{
	if (options.connection >= 0)
		connection = VG_(safe_fd)((Int)options.connection);
	VG_(atfork)(before_fork, NULL, in_forked_child);
}

/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/descriptors.h"

#include <asm/fcntl.h>
#include <linux/eventpoll.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <pub_tool_libcfile.h>
#include <pub_tool_libcprint.h>
#include <pub_tool_xarray.h>

#include "pt-record/engines/valgrind/tool/host.h"

enum {
	DESCRIPTOR_LIMIT = 1 << 22,
	EPOLL_NESTING_LIMIT = 4,
	FAMILY_NETLINK = 16,
	SOCKET_DATAGRAM = 2,
	OPTION_IS_LISTENING = 30, /* SO_ACCEPTCONN */
	CLOSE_RANGE_ON_EXEC = 4,
};

struct interest {
	ULong epoll_key, data;
	Int fd;
	UInt events;
};

struct socket_address {
	union {
		struct vki_sockaddr_un local;
		struct vki_sockaddr_in v4;
		struct vki_sockaddr_in6 v6;
	};
	UInt size;
};

static struct descriptor *descriptors;
static Int limit;
static XArray *interests;

/* ---- Sockets */

static Bool ask_address(Int fd, UInt call, struct socket_address *ret)
{
	*ret = (struct socket_address){ .size = sizeof(ret->local) };
	return SYSTEM_CALL(call, fd, (UWord)ret, (UWord)&ret->size) == 0;
}

static Int socket_option(Int fd, Int option)
{
	Int value = 0, size = sizeof(value);

	SYSTEM_CALL(__NR_getsockopt, fd, VKI_SOL_SOCKET, option, (UWord)&value, (UWord)&size);
	return value;
}

static Bool is_internet(const struct socket_address *address)
{
	return address->v4.sin_family == VKI_AF_INET || address->v4.sin_family == VKI_AF_INET6;
}

/* Of an internet address only the port counts, since a socket may be bound to every interface.
 * 0 for a socket that has no name. */
static ULong key_of_name(const struct socket_address *address, Bool is_datagram)
{
	const HChar *path = address->local.sun_path;
	SizeT size = earlier(address->size, sizeof(address->local));
	ULong hash = 0;

	if (is_internet(address))
		return address->v4.sin_port
			       ? key_of(KEY_SOCKET_ADDRESS, address->v4.sin_port, is_datagram)
			       : 0;
	if (address->local.sun_family != VKI_AF_UNIX || size <= sizeof(vki_sa_family_t))
		return 0;
	/* An abstract name starts with a zero byte, and is not ended by one. */
	for (SizeT i = 0; i < size - sizeof(vki_sa_family_t) && (path[i] || !path[0]); i++)
		hash = key_mix(hash + 1, (UChar)path[i]);
	return key_of(KEY_SOCKET_ADDRESS, hash, is_datagram);
}

/* An IPv6 socket sees an IPv4 peer's address in the last word of its own kind. */
static ULong endpoint_of(const struct socket_address *address)
{
	UInt host = address->v4.sin_family == VKI_AF_INET
			    ? address->v4.sin_addr.s_addr
			    : address->v6.sin6_addr.vki_in6_u.u6_addr32[3];

	return (ULong)host << 16 | address->v4.sin_port;
}

/* Asks through netlink, as ss(8) does. Returns 0 until the peer has been accepted. */
static UInt unix_peer_inode(ULong inode)
{
	struct {
		struct nlmsghdr header;
		struct unix_diag_req body;
	} request = { { sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0 },
		      { .sdiag_family = VKI_AF_UNIX,
			.udiag_states = ~0U,
			.udiag_ino = (UInt)inode,
			.udiag_show = UDIAG_SHOW_PEER,
			.udiag_cookie = { ~0U, ~0U } } };
	struct {
		struct nlmsghdr header;
		struct unix_diag_msg body;
		struct nlattr attribute;
		UInt peer;
	} reply = { 0 };
	Long fd = SYSTEM_CALL(__NR_socket, FAMILY_NETLINK, SOCKET_DATAGRAM | O_CLOEXEC,
			      NETLINK_SOCK_DIAG);

	if (fd < 0)
		return 0;
	if (SYSTEM_CALL(__NR_write, fd, (UWord)&request, sizeof(request)) > 0)
		SYSTEM_CALL(__NR_read, fd, (UWord)&reply, sizeof(reply));
	SYSTEM_CALL(__NR_close, fd);
	if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
	    reply.attribute.nla_type != UNIX_DIAG_PEER)
		return 0;
	return reply.peer;
}

static void identify_socket(Int fd, const struct vg_stat *status, struct descriptor *socket)
{
	struct socket_address own, peer;

	if (!ask_address(fd, __NR_getsockname, &own) ||
	    (!is_internet(&own) && own.local.sun_family != VKI_AF_UNIX))
		return;
	socket->kind = is_internet(&own) ? DESCRIPTOR_NETWORK : DESCRIPTOR_LOCAL;
	socket->is_datagram = socket_option(fd, VKI_SO_TYPE) == SOCKET_DATAGRAM;

	Bool has_peer = ask_address(fd, __NR_getpeername, &peer);
	ULong own_name = key_of_name(&own, socket->is_datagram);

	if (own_name && (socket->is_datagram || !has_peer))
		socket->key = own_name;
	if (!has_peer) {
		socket->is_final =
			own_name && (socket->is_datagram || socket_option(fd, OPTION_IS_LISTENING));
	} else if (socket->is_datagram && key_of_name(&peer, True)) {
		socket->peer_key = key_of_name(&peer, True);
	} else if (is_internet(&own)) {
		socket->key = key_of(KEY_CONNECTION, endpoint_of(&own), endpoint_of(&peer));
		socket->peer_key = key_of(KEY_CONNECTION, endpoint_of(&peer), endpoint_of(&own));
	} else {
		UInt inode = unix_peer_inode(status->ino);

		socket->peer_key = inode ? key_of(KEY_INODE, status->dev, inode) : 0;
		socket->is_final = inode != 0;
	}
}

ULong descriptor_key_of_address(const struct descriptor *from, Addr address, UWord size)
{
	struct socket_address name = { .size = earlier((UInt)size, sizeof(name.local)) };

	return program_read(address, &name, name.size) ? key_of_name(&name, from->is_datagram) : 0;
}

/* ---- Other descriptors */

/* Timerfds, signalfds, epoll sets and eventfds all share one inode, so /proc must tell them
 * apart. */
static void identify_anonymous(Int fd, struct descriptor *descriptor)
{
	static const HChar id_field[] = "eventfd-id:";
	static ULong epoll_count;
	HChar path[48], text[256] = "";

	VG_(sprintf)(path, "/proc/thread-self/fd/%d", fd);
	SYSTEM_CALL(__NR_readlink, (UWord)path, (UWord)text, sizeof(text) - 1);
	if (VG_(strcmp)(text, "anon_inode:[timerfd]") == 0) {
		descriptor->kind = DESCRIPTOR_TIMER;
	} else if (VG_(strcmp)(text, "anon_inode:[signalfd]") == 0) {
		descriptor->kind = DESCRIPTOR_SIGNALS;
	} else if (VG_(strcmp)(text, "anon_inode:[eventpoll]") == 0) {
		descriptor->kind = DESCRIPTOR_EPOLL;
		descriptor->key = key_of(KEY_EPOLL, ++epoll_count, 0);
	} else if (VG_(strcmp)(text, "anon_inode:[eventfd]") == 0) {
		VG_(sprintf)(path, "/proc/thread-self/fdinfo/%d", fd);
		host_read_text(path, text, sizeof(text));

		const HChar *field = VG_(strstr)(text, id_field);

		descriptor->kind = DESCRIPTOR_LOCAL;
		if (field)
			descriptor->peer_key = descriptor->key =
				key_of(KEY_EVENTFD,
				       VG_(strtoull10)(field + sizeof(id_field) - 1, NULL), 0);
	}
}

static struct descriptor identify(Int fd, const struct vg_stat *status)
{
	struct descriptor descriptor = { .kind = DESCRIPTOR_OTHER,
					 .is_final = True,
					 .key = key_of(KEY_INODE, status->dev, status->ino) };

	if (VKI_S_ISFIFO(status->mode)) {
		descriptor.kind = DESCRIPTOR_LOCAL;
		descriptor.peer_key = descriptor.key;
	} else if (VKI_S_ISSOCK(status->mode)) {
		identify_socket(fd, status, &descriptor);
	} else if (!(status->mode & VKI_S_IFMT)) {
		identify_anonymous(fd, &descriptor);
	} else if (!VKI_S_ISCHR(status->mode)) {
		descriptor.kind = DESCRIPTOR_FILE;
	}
	return descriptor;
}

static struct descriptor *entry_of(Int fd)
{
	if (fd >= limit) {
		Int larger = 2 * fd + 16;

		descriptors =
			VG_(realloc)("descriptors", descriptors, larger * sizeof(*descriptors));
		VG_(memset)(descriptors + limit, 0, (larger - limit) * sizeof(*descriptors));
		limit = larger;
	}
	return &descriptors[fd];
}

struct descriptor *descriptor_of(Int fd)
{
	static struct descriptor not_open;
	struct vg_stat status;

	if (fd >= 0 && fd < limit && descriptors[fd].is_final)
		return &descriptors[fd];
	if (fd < 0 || fd >= DESCRIPTOR_LIMIT || VG_(fstat)(fd, &status) != 0) {
		not_open = (struct descriptor){ 0 };
		return &not_open;
	}
	*entry_of(fd) = identify(fd, &status);
	return &descriptors[fd];
}

Int descriptors_limit(void)
{
	return limit;
}

/* ---- Epoll sets */

static void remove_interests(ULong epoll_key, Int fd)
{
	for (Word i = interests ? VG_(sizeXA)(interests) : 0; i-- > 0;) {
		const struct interest *interest = VG_(indexXA)(interests, i);

		if ((!epoll_key || interest->epoll_key == epoll_key) &&
		    (fd < 0 || interest->fd == fd))
			VG_(removeIndexXA)(interests, i);
	}
}

static void change_interest(Int epoll_fd, Int operation, Int fd, Addr event_address)
{
	ULong epoll_key = descriptor_of(epoll_fd)->key;
	struct epoll_event event;

	if (!interests)
		interests =
			VG_(newXA)(VG_(malloc), "interests", VG_(free), sizeof(struct interest));
	if (operation != EPOLL_CTL_ADD)
		remove_interests(epoll_key, fd);
	if (operation != EPOLL_CTL_DEL && program_read(event_address, &event, sizeof(event)))
		VG_(addToXA)
	(interests, &(struct interest){ epoll_key, event.data, fd, event.events });
}

Bool epoll_visit(Int epoll_fd, const ULong *data, UInt events, watch_visitor *visit, void *context)
{
	static UInt depth;
	ULong epoll_key = descriptor_of(epoll_fd)->key;
	Bool found = False;

	depth++;
	for (Word i = interests ? VG_(sizeXA)(interests) : 0; !found && i-- > 0;) {
		const struct interest *interest = VG_(indexXA)(interests, i);

		if (interest->epoll_key != epoll_key || (data && interest->data != *data))
			continue;

		const struct descriptor *member = descriptor_of(interest->fd);

		if (member->kind != DESCRIPTOR_EPOLL)
			found = visit(context, member, data ? events : interest->events);
		else if (depth < EPOLL_NESTING_LIMIT)
			found = epoll_visit(interest->fd, NULL, 0, visit, context);
	}
	depth--;
	return found;
}

/* ---- Following the program's system calls */

static Bool has_copy(Int fd)
{
	for (Int other = 0; other < limit; other++)
		if (other != fd && descriptors[other].key == descriptors[fd].key)
			return True;
	return False;
}

static void forget(Int fd)
{
	if (fd < 0)
		return;
	remove_interests(0, fd);
	if (fd >= limit)
		return;
	if (descriptors[fd].kind == DESCRIPTOR_EPOLL && !has_copy(fd))
		remove_interests(descriptors[fd].key, -1);
	descriptors[fd] = (struct descriptor){ 0 };
}

static void copy(Int from, Int to)
{
	struct descriptor original = *descriptor_of(from);

	if (from == to)
		return;
	forget(to);
	*entry_of(to) = original;
}

void descriptors_after_syscall(UInt number, const UWord *arguments, UWord result)
{
	Int fd = (Int)arguments[0];

	switch (number) {
	case __NR_close:
		forget(fd);
		break;
	case __NR_close_range:
		for (UInt at = fd; at <= (UInt)arguments[1] && at < (UInt)limit; at++)
			if (!(arguments[2] & CLOSE_RANGE_ON_EXEC))
				forget((Int)at);
		break;
	case __NR_fcntl:
		if (arguments[1] == VKI_F_DUPFD || arguments[1] == VKI_F_DUPFD_CLOEXEC)
			copy(fd, (Int)result);
		break;
	case __NR_dup:
	case __NR_dup2:
	case __NR_dup3:
		copy(fd, (Int)result);
		break;
	case __NR_connect:
		descriptor_of(fd)->is_final = False;
		break;
	case __NR_epoll_ctl:
		change_interest(fd, (Int)arguments[1], (Int)arguments[2], arguments[3]);
		break;
	default:
		break;
	}
}

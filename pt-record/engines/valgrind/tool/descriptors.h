/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the program's file descriptors are, what is at their other end, and what each epoll set
 * watches. */
#pragma once

#include "pt-record/engines/valgrind/tool/keys.h"

enum descriptor_kind {
	DESCRIPTOR_UNKNOWN,
	DESCRIPTOR_FILE, /* or a directory or a disk */
	DESCRIPTOR_LOCAL, /* a pipe, an eventfd or a Unix socket */
	DESCRIPTOR_NETWORK,
	DESCRIPTOR_TIMER,
	DESCRIPTOR_SIGNALS,
	DESCRIPTOR_EPOLL,
	DESCRIPTOR_OTHER,
};

struct descriptor {
	enum descriptor_kind kind;
	Bool is_final; /* else it is a socket that has no peer yet */
	Bool is_datagram, has_lock;
	ULong key; /* those that wait on this descriptor wait for it */
	ULong peer_key; /* that of the descriptor at the other end, or 0 */
};

/* A descriptor that a call waits on, with POLLIN and POLLOUT bits. True ends the search. */
typedef Bool watch_visitor(void *context, const struct descriptor *descriptor, UInt events);

/* Never NULL. It is valid until the next call of a function here. */
struct descriptor *descriptor_of(Int fd);
/* The key of the socket that is bound to an address in the program's memory, or 0. */
ULong descriptor_key_of_address(const struct descriptor *from, Addr address, UWord size);
/* Every descriptor that has been looked up is below this. */
Int descriptors_limit(void);
/* Follows close, dup, bind, epoll_ctl and the like. */
void descriptors_after_syscall(UInt number, const UWord *arguments, UWord result);

/* Visits what the set watches. With `data`, only the entry that was given that value. */
Bool epoll_visit(Int epoll_fd, const ULong *data, UInt events, watch_visitor *visit, void *context);

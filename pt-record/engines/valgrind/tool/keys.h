/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A key names something that a thread can wait for, in a way that every process agrees on: a futex,
 * data in a pipe, room in a socket, a signal. A system call that can end such a wait computes the
 * same key as the waiter. Keys are hashes, and never 0. */
#pragma once

#include "pt-record/engines/valgrind/tool/tool.h"

enum key_kind {
	KEY_PRIVATE_FUTEX = 1,
	KEY_SHARED_FUTEX,
	KEY_INODE,
	KEY_EVENTFD,
	KEY_EPOLL,
	KEY_SOCKET_ADDRESS,
	KEY_CONNECTION,
	KEY_FILE_LOCK,
	KEY_SEMAPHORE_SET,
	KEY_MESSAGE_QUEUE,
	KEY_CHILD_EXIT, /* of the parent's pid */
	KEY_PROCESS_SIGNAL,
	KEY_THREAD_SIGNAL,
	KEY_GROUP_SIGNAL,
	KEY_ANY_DESCRIPTOR, /* which is all that is known of what an io_uring acts on */
	/* Of a descriptor's key. */
	KEY_READABLE,
	KEY_WRITABLE,
};

static inline ULong key_mix(ULong hash, ULong value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

static inline ULong key_of(enum key_kind kind, ULong first, ULong second)
{
	return key_mix(key_mix(key_mix(0, kind), first), second) | 1;
}

/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The system calls that matter to the clock, sorted into families. */
#pragma once

#include "pt-record/engines/valgrind/tool/tool.h"

enum family {
	FAMILY_PRIVATE, /* no other thread waits for it. It may block, as far as is known. */
	FAMILY_UNTIMED, /* it cannot block, or what it waits for is Valgrind's own work */
	FAMILY_FILE,
	FAMILY_SYNC,
	FAMILY_READ,
	FAMILY_WRITE,
	FAMILY_SPLICE,
	FAMILY_CONNECT,
	FAMILY_CLOSE,
	FAMILY_POLL,
	FAMILY_SELECT,
	FAMILY_EPOLL,
	FAMILY_FUTEX,
	FAMILY_SLEEP,
	FAMILY_YIELD,
	FAMILY_AWAIT_SIGNAL,
	FAMILY_SEND_SIGNAL,
	FAMILY_AWAIT_CHILD,
	FAMILY_SEMAPHORE,
	FAMILY_MESSAGE,
	FAMILY_LOCK,
	FAMILY_RING,
	FAMILY_EXIT,
};

enum timeout_form {
	TIMEOUT_NONE,
	TIMEOUT_MILLISECONDS,
	TIMEOUT_TIMESPEC,
	TIMEOUT_TIMEVAL,
};

/* Arguments count from 0. The first is never flags or a signal mask, so there 0 means none. */
struct syscall_traits {
	UChar family;
	UChar timeout_form, timeout_argument;
	UChar flags_argument, mask_argument;
};

struct syscall_traits syscall_traits_of(UInt number);

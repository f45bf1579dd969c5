/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/kernel_calls.h"

#include <libvex_guest_amd64.h>
#include <pub_tool_libcproc.h>

#include "pt-record/engines/valgrind/tool/core.h"
#include "pt-record/engines/valgrind/tool/lifecycle.h"
#include "pt-record/engines/valgrind/tool/names.h"
#include "pt-record/engines/valgrind/tool/override.h"
#include "pt-record/engines/valgrind/tool/packets.h"
#include "pt-record/engines/valgrind/tool/timeslices.h"
#include "pt-record/engines/valgrind/tool/waits.h"

enum {
	/* Of the core's enum ThreadStatus. */
	STATUS_IN_SYSTEM_CALL = 3,
	/* SsHandToKernel and SfMayBlock, of its priv_types_n_macros.h. */
	CALL_GOES_TO_KERNEL = 2,
	CALL_MAY_BLOCK = 1 << 1,
	CALL_NUMBER_LIMIT = 1024,
};

/* The core's SyscallTableEntry. */
struct call_handlers {
	void (*before)(ThreadId id, void *layout, void *arguments, const Int *status, UWord *flags);
	void *after;
};

extern ThreadId VG_(lwpid_to_vgtid)(Int tid);

static const struct call_handlers *core_handlers[CALL_NUMBER_LIMIT];
/* The thread that holds the lock and is on its way to the kernel, or NULL. */
static const struct thread *_Atomic caller;

/* ---- Before and after each call */

/* NOLINTNEXTLINE(readability-non-const-parameter): Valgrind fixes the type */
static void before_syscall(ThreadId id, UInt number, UWord *arguments, UInt count)
{
	(void)count;
	trace_select(id);
	trace_enter_kernel();
	waits_before_syscall(id, number, arguments);
	if (number == __NR_set_tid_address)
		selected->cleared_word = arguments[0];
	if (waits_call(id)->signal)
		trace_send(); /* it may be SIGKILL */
}

/* NOLINTNEXTLINE(readability-non-const-parameter): Valgrind fixes the type */
static void after_syscall(ThreadId id, UInt number, UWord *arguments, UInt count, SysRes result)
{
	(void)count;
	trace_select(id);
	lifecycle_after_syscall(result);

	Bool may_have_new_limit =
		waits_is_waiting(id) || waits_call(id)->is_shared || number == __NR_clone;

	waits_after_syscall(id, sr_isError(result) ? -(Long)sr_Err(result) : (Long)sr_Res(result));
	if (may_have_new_limit)
		timeslices_plan();
	if (number == __NR_prctl && arguments[0] == VKI_PR_SET_NAME)
		names_check();
}

void kernel_calls_init(void)
{
	VG_(needs_syscall_wrapper)(before_syscall, after_syscall);
}

/* ---- Choosing the way */

static void before_call(ThreadId id, void *layout, void *arguments, const Int *status, UWord *flags)
{
	const struct syscall *call = waits_call(id);

	/* The core makes some calls, such as mmap, within its handler. */
	caller = call->blocking == NEVER_BLOCKS ? NULL : selected;
	core_handlers[call->number]->before(id, layout, arguments, status, flags);
	if (*status != CALL_GOES_TO_KERNEL)
		caller = NULL;
	else if (syscall_may_wait_for_others(call))
		*flags |= CALL_MAY_BLOCK;
}

OVERRIDE(const struct call_handlers *, vgModuleLocal_get_linux_syscall_entry, UInt number)
{
	static struct call_handlers ours[CALL_NUMBER_LIMIT];
	const struct call_handlers *theirs = __real_vgModuleLocal_get_linux_syscall_entry(number);

	if (!theirs || number >= CALL_NUMBER_LIMIT)
		return theirs;
	core_handlers[number] = theirs;
	ours[number] = (struct call_handlers){ before_call, theirs->after };
	return &ours[number];
}

/* ---- With the lock */

/* The core's own calls come here too, and those of threads that wait for the lock. */
OVERRIDE(SysRes, vgPlain_do_syscall, UWord number, UWord a, UWord b, UWord c, UWord d, UWord e,
	 UWord f, UWord g, UWord h)
{
	const struct thread *thread = caller;

	if (!thread || waits_call(thread->id)->number != number ||
	    thread->slot->tid != SYSTEM_CALL(__NR_gettid, 0))
		return __real_vgPlain_do_syscall(number, a, b, c, d, e, f, g, h);
	caller = NULL;
	waits_begin_with_lock(thread->id);

	SysRes result = __real_vgPlain_do_syscall(number, a, b, c, d, e, f, g, h);

	waits_leave_kernel(thread->id);
	return result;
}

/* ---- Without it */

/* The core gives up its lock, makes the call, and takes the lock again. A signal takes the thread
 * from the call straight to the last step. */
OVERRIDE(void, vgPlain_release_BigLock, ThreadId id, Int status, const HChar *who)
{
	caller = NULL;
	trace_select(id);
	if (status == STATUS_IN_SYSTEM_CALL)
		waits_begin(id);
	__real_vgPlain_release_BigLock(id, status, who);
}

OVERRIDE(UWord, vgModuleLocal_do_syscall_for_client_WRK, Word number, VexGuestAMD64State *registers,
	 const vki_sigset_t *mask, vki_sigset_t *saved_mask, Word mask_size)
{
	ThreadId id = VG_(lwpid_to_vgtid)(VG_(gettid)());

	/* The process began to end while the thread waited for its turn, so no signal will come. */
	if (VG_(is_exiting)(id)) {
		registers->guest_RAX = -VKI_EINTR;
		return 0;
	}
	waits_enter_kernel(id);

	UWord failure = __real_vgModuleLocal_do_syscall_for_client_WRK(number, registers, mask,
								       saved_mask, mask_size);

	registers->guest_RAX = waits_return(id, (Long)registers->guest_RAX, mask);
	return failure;
}

OVERRIDE(void, vgPlain_acquire_BigLock, ThreadId id, const HChar *who)
{
	waits_leave_kernel(id);
	__real_vgPlain_acquire_BigLock(id, who);
}

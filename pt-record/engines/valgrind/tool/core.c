/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/core.h"

#include <libvex_guest_amd64.h>

#define STATUS_YIELDING 4 /* of the core's enum ThreadStatus */
/* Translated code counts this down at the head of each loop, and returns when it passes zero. */
#define COUNTER_OFFSET offsetof(VexGuestAMD64State, host_EvC_COUNTER)

/* The core's own functions, without the overrides in kernel_calls.c. */
void __real_vgPlain_release_BigLock(ThreadId id, Int status, const HChar *who);
void __real_vgPlain_acquire_BigLock(ThreadId id, const HChar *who);

void core_unlock(ThreadId id)
{
	__real_vgPlain_release_BigLock(id, STATUS_YIELDING, "pt-record");
}

void core_lock(ThreadId id)
{
	__real_vgPlain_acquire_BigLock(id, "pt-record");
}

void core_end_timeslice(ThreadId id)
{
	static const Int zero;

	VG_(set_shadow_regs_area)(id, 0, COUNTER_OFFSET, sizeof(zero), (const UChar *)&zero);
}

Bool core_timeslice_has_ended(ThreadId id)
{
	Int counter;

	VG_(get_shadow_regs_area)(id, (UChar *)&counter, 0, COUNTER_OFFSET, sizeof(counter));
	return counter < 0;
}

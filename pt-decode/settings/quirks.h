/* Where a recording of the software engine differs from one that a CPU would give. Released
 * recordings have these traits, so the decoder must allow for them. No other code in pt-decode asks
 * which engine made its input. */
#pragma once

#include "common/ptrec/capture.h"

struct engine_quirks {
	/* Its CBR packets only set the rate of the modelled clock, so they give no events. */
	bool has_no_frequency;
	/* It notices rewritten code only after a branch has led there, and then writes a PSB at
	 * once. The sideband for the new code is dated after that branch, whose target is the new
	 * code. */
	bool reports_rewrites_late;
	/* It saves the very bytes that ran, so a jitdump's copy of them is not needed. */
	bool saves_jit_code;
	/* A jitdump's time stamps are real, and cannot be compared with the modelled clock. The
	 * time at which the engine read the record is used instead. */
	bool has_foreign_jitdump_clock;
	bool names_stacks; /* in MNT packets: see common/pt/stack_packet.h */
};

static inline struct engine_quirks engine_quirks_of(const struct capture_info *info)
{
	bool is_software = info->modelled_time;

	return (struct engine_quirks){ is_software, is_software, is_software, is_software,
				       is_software };
}

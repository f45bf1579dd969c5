/* What the target's memory shows about a span whose end has not been seen. */
#pragma once

#include "common/util/base.h"
#include "pt-record/spans/table.h"

enum span_evidence {
	EVIDENCE_NONE, /* the memory cannot be read */
	EVIDENCE_GONE,
	/* Its return address is in place. A call that has ended can leave it there, if nothing has
	 * used that part of the stack since. */
	EVIDENCE_LIKELY_OPEN,
	/* It is in place, and its thread waits or its goroutine is parked below it. */
	EVIDENCE_OPEN,
};

/* This may wait for the target's mmap lock, as while the target forks. */
enum span_evidence span_examine(const struct open_span *span);
/* Whether the instruction before the return address can call nothing but the span's function. */
bool span_is_direct_call(const struct open_span *span);

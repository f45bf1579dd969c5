/* The file in which a JIT compiler logs its code (jit-PID.dump), as the kernel's
 * tools/perf/Documentation/jitdump-specification.txt lays it out. */
#pragma once

#include "common/util/cursor.h"

/* Start with a zeroed one. */
struct jitdump {
	bool header_read;
	bool uses_tsc; /* times are TSC ticks, not nanoseconds */
	bool malformed; /* nothing more can be read */
};

struct jitdump_code {
	uint64_t time, address;
	uint64_t moved_from; /* if not 0, known code has moved, and there is no name or code */
	uint64_t size;
	const char *name;
	struct span code;
};

/* 0 unless these are the first bytes of a jitdump. */
size_t jitdump_header_size(struct span start);
/* False at the end, with `bytes` at the start of an unfinished record, or when malformed. */
bool jitdump_next(struct jitdump *dump, struct cursor *bytes, struct jitdump_code *ret);

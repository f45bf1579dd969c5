/* The file in which a JIT compiler logs its code (jit-PID.dump), as the kernel's
 * tools/perf/Documentation/jitdump-specification.txt lays it out. */
#pragma once

#include "common/util/cursor.h"

/* Zero it before the first call of jitdump_next. */
struct jitdump {
	bool header_read;
	bool uses_tsc; /* times are TSC ticks, not nanoseconds */
	bool malformed; /* nothing more can be read */
};

struct jitdump_code {
	uint64_t time, address;
	/* If not 0, earlier code has moved from there, and `name` and `code` are empty. */
	uint64_t moved_from;
	uint64_t size;
	const char *name;
	struct span code;
};

/* 0 unless these are the first bytes of a jitdump. */
size_t jitdump_header_size(struct span start);
/* Returns false if the dump is malformed, or at the end of `bytes`. An unfinished record stays in
 * `bytes`. */
bool jitdump_next(struct jitdump *dump, struct cursor *bytes, struct jitdump_code *ret);

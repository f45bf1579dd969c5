/* The lines of /proc/PID/maps. */
#pragma once

#include "common/util/base.h"

struct memory_region {
	uint64_t start, end, offset;
	uint64_t device; /* major << 32 | minor */
	uint64_t inode; /* 0 if no file is mapped there */
	bool is_readable, is_writable, is_executable, is_shared;
};

/* Returns the rest of the line, which is the path or is empty. NULL if the line is malformed. */
char *maps_parse_line(char *line, struct memory_region *ret);

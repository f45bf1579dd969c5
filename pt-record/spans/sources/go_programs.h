/* Tells which processes run a program that is written in Go. */
#pragma once

#include "common/util/error.h"
#include "common/util/hash.h"

/* Zero it to start. */
struct go_programs {
	struct map by_inode; /* 2 for a Go program, and 1 for any other */
};

/* Sets `ret` to the inode of the process's program if that is written in Go, and else to 0. */
int go_programs_find(struct error *err, struct go_programs *programs, uint32_t pid, uint64_t *ret);
void go_programs_free(struct go_programs *programs);

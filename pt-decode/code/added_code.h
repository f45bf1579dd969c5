/* A JIT fills a page one function at a time, and the recording may hold a copy of the page after
 * each function. A copy that only adds code can replace the previous copy, which saves keeping
 * both. */
#pragma once

#include "pt-decode/code/processes.h"

/* Writes `code` over an earlier copy of the same addresses, if that changes no code that may have
 * run and no decoding job can see the copy yet. Returns false if `code` needs an image of its
 * own. */
bool added_code_merge(struct process *process, uint64_t time, uint64_t address, struct span code);

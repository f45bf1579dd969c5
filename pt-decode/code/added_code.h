/* A JIT fills a page one function at a time, and the recording may have a copy of the page after
 * each. A copy that only adds code can stand for the one before it too, so that one need not be
 * kept. */
#pragma once

#include "pt-decode/code/processes.h"

/* Writes `code` over an earlier copy of the same addresses, if that changes nothing that may have
 * run and no job can see that copy yet. Returns false if it must become an image of its own. */
bool added_code_merge(struct process *process, uint64_t time, uint64_t address, struct span code);

/* What sets Go's functions apart as triggers. */
#pragma once

#include "common/elf/symbols.h"
#include "pt-record/trigger/site.h"

/* True if the function takes its arguments in registers, as Go's do since 1.17. */
bool go_has_register_arguments(const struct elf_file *file, const struct symbol *function);
/* The length of the check with which a function begins if it may move its stack, or 0. A call that
 * fails the check starts again from the top, but each call passes it only once. */
uint32_t go_stack_check_length(const struct elf_file *file, uint64_t address);

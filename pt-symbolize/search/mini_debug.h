/* MiniDebugInfo: a symbol table in an xz-compressed ELF file, in the section .gnu_debugdata. */
#pragma once

#include "common/elf/elf_file.h"

/* NULL if the object has none, or after telling the user that it is broken. */
struct elf_file *mini_debug_open(const struct elf_file *object);

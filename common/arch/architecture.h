/* The names of architectures, as uname(2) gives them. Only x86's code and registers can be read. */
#pragma once

#include "common/util/base.h"

#define OWN_ARCHITECTURE "x86_64"

bool architecture_is_x86(const char *name);
/* For an ELF header's e_machine. "unknown" for a rare one. */
const char *architecture_of_elf(unsigned machine);

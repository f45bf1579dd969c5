/* What the command line asks for. */
#pragma once

#include "common/cli/options.h"
#include "common/elf/demangle.h"

struct settings {
	bool text, lines, inlined;
	enum demangle_style style;
	string_list debug_folders;
	const char *symfs; /* or NULL */
};

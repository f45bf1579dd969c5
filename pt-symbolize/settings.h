/* What the command line asks for. */
#pragma once

#include "common/demangle.h"
#include "common/options.h"

struct settings {
	bool text, lines, inlined;
	enum demangle_style style;
	string_list debug_folders;
	const char *symfs; /* or NULL */
};

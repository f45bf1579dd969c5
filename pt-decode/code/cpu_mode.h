/* What both Zydis and libipt must be told in order to decode an instruction. */
#pragma once

#include "common/util/base.h"

enum {
	INSTRUCTION_MOST_BYTES = 15
};

/* The values of the MODE.Exec packet. */
enum cpu_mode {
	MODE_16_BIT,
	MODE_64_BIT,
	MODE_32_BIT,
	MODE_UNKNOWN
};

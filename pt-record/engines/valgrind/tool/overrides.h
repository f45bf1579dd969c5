/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Hooks into Valgrind's core, for exits and exec, and to keep it out of the program's sight. */
#pragma once

#include "pt-record/engines/valgrind/tool/tool.h"

/* The core puts a library of its own first in LD_PRELOAD. It would show in every trace. */
void environment_remove_preload(void);

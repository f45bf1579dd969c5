/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Adds a call into the encoder to each branch of a block that Valgrind translates. Branches are
 * told by their opcodes, as in a decoder. The exits in VEX's code would not do: it also makes them
 * for `rep` and `lock`, and folds away conditions that it knows. */
#pragma once

#include "pt-record/engines/valgrind/tool/tool.h"

IRSB *instrument(VgCallbackClosure *closure, IRSB *block, const VexGuestLayout *layout,
		 const VexGuestExtents *extents, const VexArchInfo *host, IRType guest_word,
		 IRType host_word);

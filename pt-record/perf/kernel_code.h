/* The running kernel's code and symbols. Its file on disk would not do, because the kernel patches
 * itself. */
#pragma once

#include "pt-record/recording/engine.h"

/* What cannot be read is left out, with a notice. */
int kernel_code_save(struct error *err, struct recorder *recorder);

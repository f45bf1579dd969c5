/* The few parts of V8, HotSpot and the unwinder that only their names give away. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The code_flags that a function has by its name. `is_jit` says that it is in no file. */
uint32_t runtime_code_flags(const char *name, bool is_jit);

/* The few parts of V8, HotSpot, OCaml and the unwinder that only their names give away. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/ptev/catalog.h"

/* The branches of OCaml 5's runtime that effects.h follows. */
enum effect_step {
	EFFECT_NONE,
	EFFECT_START, /* calls a function on a new fiber */
	EFFECT_PERFORM, /* goes to the handler, on the parent fiber */
	EFFECT_PASS_ON, /* the handler declines, and EFFECT_PERFORM or EFFECT_UNHANDLED follows */
	EFFECT_UNHANDLED, /* goes to raise an exception, on the fiber that performed */
	EFFECT_RESUME, /* goes to a function that returns or raises in a continuation */
	EFFECT_FINISH, /* goes to the handler of the fiber's value or exception, on the parent */
};

/* The code_flags that a function has by its name. `is_jit` says that its code is in no file. */
uint32_t runtime_code_flags(const char *name, bool is_jit);
enum effect_step runtime_effect_step(const struct catalog *catalog, const struct edge *edge);

/* The marks that V8 puts between "JS:" and a function's name. */
#pragma once

#include "common/util/cursor.h"

struct v8_marks {
	const char *tier; /* NULL if there are no marks */
	bool is_for_running_loop; /* on-stack replacement: no call enters this code */
};

/* Moves the cursor past them. */
struct v8_marks v8_marks_take(struct cursor *name);

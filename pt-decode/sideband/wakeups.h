/* Turns a recording's wake-ups into events of the threads that waited, and its releases of
 * goroutines into events of the threads that made them. */
#pragma once

#include "pt-decode/sideband/threads.h"

int wakeups_take(struct error *err, struct threads *threads, struct capture_list wakeups,
		 uint32_t snapshot);

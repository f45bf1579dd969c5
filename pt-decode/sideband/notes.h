/* Turns a recording's notes into events: the stages of spans, and what waits were for. */
#pragma once

#include "pt-decode/sideband/threads.h"

int notes_take(struct error *err, struct threads *threads, struct capture_list notes,
	       uint32_t snapshot);

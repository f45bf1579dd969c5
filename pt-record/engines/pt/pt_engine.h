/* The hardware engine: Intel PT through perf_event_open. */
#pragma once

#include "pt-record/recording/engine.h"

/* `files` is needed only for address filters. */
int pt_engine_create(struct error *err, struct recorder *recorder, struct child *child,
		     const struct program_files *files, struct engine **ret);

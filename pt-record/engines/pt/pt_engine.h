/* The PT engine: Intel PT hardware, through perf_event_open. */
#pragma once

#include "pt-record/recording/engine.h"

int pt_engine_create(struct error *err, const struct engine_context *context, struct engine **ret);

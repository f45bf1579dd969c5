/* The instrument engine: every call and return, in real time, of a program that was built with
 * hooks. runtime/protocol.h explains how the hooks work. The monitor adds samples, waits and
 * wake-ups where perf events are permitted, and probes for a trigger that the hooks cannot time. */
#pragma once

#include "pt-record/recording/engine.h"

/* Whether this machine can use the engine at all. */
int instrument_engine_check(struct error *err);
/* Whether the target was built with hooks that we may switch on. If we may not, a notice says
 * why. */
bool instrument_engine_fits(const struct engine_context *context);
int instrument_engine_create(struct error *err, const struct engine_context *context,
			     struct engine **ret);

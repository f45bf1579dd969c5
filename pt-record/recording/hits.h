/* Turns what the tracker reports into hits and timed calls. */
#pragma once

#include "pt-record/recording/recorder_state.h"

/* Call this once the target is known, and before the engine is created. */
int recorder_prepare_trigger(struct error *err, struct recorder *recorder);
void recorder_report_crash(const struct capture_trigger *crash);

/* The recorder as the session and this folder see it. Engines see only engine.h. */
#pragma once

#include "pt-record/recording/recorder_state.h"

extern const struct recording_mode snapshot_mode, full_mode;

struct recorder recorder_make(const struct settings *settings, const struct recording_mode *mode);
/* Opens the output. The engine must have been created, and the header filled in. */
int recorder_open(struct error *err, struct recorder *recorder, struct patience patience);
/* Lets the engine work. */
int recorder_service(struct error *err, struct recorder *recorder, bool tick);
bool recorder_needs_ticks(const struct recorder *recorder);
/* The output is behind, and the engine can make the target wait for it. */
bool recorder_is_stalled(const struct recorder *recorder);
int recorder_stop_engine(struct error *err, struct recorder *recorder);
/* Writes the sideband and samples so far of a full recording, and then the item. */
int recorder_item(struct error *err, struct recorder *recorder, struct capture_item item);
/* Moves the samples and wake-ups of the copy to the batch, and stores the code that they need. */
int recorder_pack_samples(struct error *err, struct recorder *recorder, struct sample_copy *copy,
			  struct write_batch *batch);
void recorder_free(struct recorder *recorder);

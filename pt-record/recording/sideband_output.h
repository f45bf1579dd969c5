/* Writes the sideband records that the recording does not have yet. */
#pragma once

#include "pt-record/recording/recorder_state.h"

int recorder_write_sideband(struct error *err, struct recorder *recorder);
/* Adds the records that the recording does not have yet. */
int recorder_pack_sideband(struct error *err, struct recorder *recorder,
			   struct record_list *records, struct write_batch *batch);

/* Ends the recording, and tells the user how it went. It claims nothing about calls that it did not
 * see from end to end. */
#pragma once

#include "pt-record/recording/recorder_state.h"

/* Brings the ledger up to date with how often the trigger has fired. */
void recorder_note_outcome(const struct recorder *recorder);
/* Now and then, tells a user who may be waiting in vain what is not being timed. */
void recorder_advise(struct recorder *recorder);
/* Takes the final snapshot if one is due, and writes all that was held back. */
int recorder_finish(struct error *err, struct recorder *recorder, struct capture_trigger ending);
/* Adds the histogram of the spans so far, if calls are timed. */
int recorder_pack_histogram(struct error *err, const struct recorder *recorder,
			    struct write_batch *batch);

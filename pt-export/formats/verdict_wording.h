/* A verdict in sentences. */
#pragma once

#include "pt-export/formats/prose.h"
#include "pt-export/verdicts/slowest_call.h"

/* Writes the lines of --explain that follow its headline. */
void verdict_write(struct prose *prose, struct slowest_call *slowest);
/* If the recorder caught nothing, appends the sentences that say so and returns true. */
bool describe_silence(struct prose *prose, const struct census *census);
/* "held up by thread 7, in a > b", "ended by a timer" or "ran instead: thread 7", with a capital if
 * it begins a sentence. False, with nothing appended, if the verdict has no culprit. */
bool describe_culprit(struct prose *prose, const struct wait_index *waits,
		      const struct verdict *verdict, uint32_t own_pid, bool is_sentence);
/* Appends the file or the peer of the verdict's waits. False if there is none. */
bool describe_wait_object(struct prose *prose, const struct verdict *verdict, bool is_sentence);

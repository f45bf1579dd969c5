/* Tests the PT engine for `check`: records a small process as a user would, with a trigger and a
 * snapshot ring that the process overfills, and examines the recording. */
#pragma once

#include "common/util/buffer.h"
#include "common/util/error.h"

/* Either field may be filled in even if the trial fails. */
struct trial_report {
	struct buffer findings; /* a line: the settings that the recorder chose, and measurements */
	struct buffer messages; /* what the recorder printed */
};

int trial_run(struct error *err, struct trial_report *report);
void trial_report_free(struct trial_report *report);

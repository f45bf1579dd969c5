/* Sorts slow calls into groups by their verdicts. The calls that one incident held up are one
 * group, wherever each of them waited. */
#pragma once

#include "pt-export/verdicts/outliers.h"

/* Reorders `result->calls`, and fills `result->groups`. */
int outliers_form_groups(struct error *err, struct outliers *result);

/* What `attach` does when no process is named. */
#pragma once

#include "pt-record/settings/settings.h"

/* Asks the user for one of the processes that they may trace, and adds it to `pids`. Fails as wrong
 * usage where there is nobody to ask, or no fzf to ask with. */
int process_pick(struct error *err, id_list *pids);

/* Lists of CPUs as the kernel and perf write them: 0-3,8. */
#pragma once

#include "pt-record/settings/id_list.h"

/* Adds those that `cpus` lacks. Returns 1, 0 if the text is no such list, or -1. */
int cpu_list_parse(struct error *err, const char *text, id_list *cpus);

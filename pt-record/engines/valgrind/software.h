/* The software engine: the command under the Valgrind tool, with a ring for each thread.
 * tool/tool.h has the overview of that tool. */
#pragma once

#include "pt-record/recording/engine.h"

/* Fails, with the remedy, if the tool was not built. The caller frees the path. */
int software_find_tool(struct error *err, char **ret);
int software_engine_create(struct error *err, const struct engine_context *context,
			   struct engine **ret);

/* The sample engine: timer samples with stacks, and context switches. It needs no hardware support.
 */
#pragma once

#include "pt-record/recording/engine.h"

int sample_engine_create(struct error *err, const struct engine_context *context,
			 struct engine **ret);

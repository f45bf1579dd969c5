/* Makes samples of the stacks that the Valgrind tool copies. */
#pragma once

#include "pt-record/engines/valgrind/tool/protocol.h"
#include "pt-record/recording/engine.h"

uint64_t stack_copy_size(const struct settings *settings);
/* `payload` is a struct stack_copy, or empty if the message has none. */
int stack_copy_record(struct error *err, const struct engine_context *context,
		      enum sample_cause cause, const struct message *message, struct span payload);

/* Copies a finished temporary file to the output, compressed or not. */
#pragma once

#include "common/io/output.h"

int copy_to_output(struct error *err, int fd, uint64_t size, bool gzip, struct output *out);

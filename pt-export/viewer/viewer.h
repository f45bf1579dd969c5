/* Hands a trace to the Perfetto UI, which runs in the browser and fetches it from loopback. */
#pragma once

#include "pt-export/timeline/timeline.h"

/* Binds the port, so that a busy port is reported before any work is done. Returns the socket. */
int viewer_listen(struct error *err);
/* Starts a browser on the UI at `address`, and returns once the trace has been fetched. */
int viewer_show(struct error *err, int listener, const char *address, struct timeline *timeline,
		int trace_fd, uint64_t trace_size);

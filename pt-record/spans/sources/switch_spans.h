/* Times busy spans without BPF, from context switches, by the rules of idle_waits.h.
 *
 * A switch does not show where a thread waits. That is read from /proc, and believed once the
 * switches show that the wait outlasted the reading. A wait that ends before it has been read is
 * taken for idle. A poll that returns at once is not seen at all. */
#pragma once

#include "pt-record/spans/sources/probes.h"

/* The caller destroys `*ret` even if this failed halfway. */
int switch_spans_create(struct error *err, struct probes_context context, struct probes **ret);

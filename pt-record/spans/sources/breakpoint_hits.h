/* Probes for those who cannot use BPF: the recorder reads every hit of the hardware breakpoints,
 * and the tracker pairs them. They are also the only probes that can stop a trace at a hit. */
#pragma once

#include "pt-record/spans/sources/probes.h"

/* The caller destroys `*ret` even if this failed halfway. */
int breakpoint_hits_create(struct error *err, struct probes_context context, struct probes **ret);

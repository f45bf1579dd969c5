/* Probes that run a BPF program, which pairs the ends of spans and reports only the spans that
 * matter.
 *
 * They are uprobes where nothing stands in the way (obstacles.h), and hardware breakpoints
 * otherwise. Uprobes change with the rate of calls:
 *
 *   cold --many calls--> learning --every return address has a probe--> hot
 *     '-------------------------'--few calls, or one that cannot have any--'
 *
 * A cold trigger has probes on its own return instructions, which see every call but are slow. A
 * hot one has only those of return_probes.h. */
#pragma once

#include "pt-record/bpf/programs.h"
#include "pt-record/spans/sources/probes.h"

/* The caller destroys `*ret` even if this failed halfway. */
int kernel_spans_create(struct error *err, struct probes_context context, struct programs *programs,
			struct probes **ret);

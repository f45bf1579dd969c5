/* The source for triggers that name no code, where BPF can be had: requests, and busy spans.
 *
 * Whether a command will serve a socket is not known when it starts. Its busy spans are timed until
 * it does, or until one of them has fired. The busy spans of its first seconds are held back, so
 * that a server's start-up does not fire. */
#pragma once

#include "pt-record/bpf/programs.h"
#include "pt-record/spans/sources/probes.h"

/* The caller destroys `*ret` even if this failed halfway. */
int kernel_subjects_create(struct error *err, struct probes_context context,
			   struct programs *programs, struct probes **ret);

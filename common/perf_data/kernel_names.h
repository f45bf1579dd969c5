/* Names for the kernel frames in a perf.data's samples, from this host's /proc/kallsyms. The kernel
 * takes as long to generate that file as a large file takes to index, so a thread reads it
 * meanwhile. */
#pragma once

#include <pthread.h>

#include "common/perf/sample.h"
#include "common/util/hash.h"

/* Zero it to start. */
struct kernel_names {
	uint64_t text_start; /* where the sampled kernel's _text was, or 0 */
	struct map sampled_pages;
	bool is_reading;
	pthread_t reader;
	struct buffer kallsyms;
};

void kernel_names_deinit(struct kernel_names *names);
int kernel_names_note_sample(struct error *err, struct kernel_names *names,
			     const struct sample *sample);

/* The whole of /proc/kallsyms. Empty unless a sample was in the kernel, and this host runs that
 * release at the same address. */
struct span kernel_names_all(struct kernel_names *names, const char *release);
/* Appends those of its lines that the samples need. */
void kernel_names_pick(const struct kernel_names *names, struct span all, struct buffer *picked);

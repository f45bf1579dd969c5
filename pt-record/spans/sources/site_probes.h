/* Which probes a site gets, and what each tells the BPF program. */
#pragma once

#include "pt-record/spans/source.h"
#include "pt-record/spans/sources/uprobes.h"

/* For a probe at the site itself. */
struct probe site_probe(const struct settings *settings, const struct site *site);

/* Zero it, then set the first two. */
struct site_probes {
	struct uprobes *uprobes;
	const struct settings *settings;
	bool lose_arguments; /* while the trigger is hot, its first two may not be known */
	struct {
		uint32_t pid;
		uint64_t exact, cheap;
	} witness; /* the start that was added last; one of its two places gets an int3 */
};

/* Adds the uprobes that the files of the process lack. Sets uprobes->refusal if one cannot have
 * any. */
int site_probes_add(struct error *err, struct site_probes *probes, struct process *process,
		    const site_list *sites);
/* Likewise once they are in place, since the kernel passes over a mapping that it does not like. */
void site_probes_verify(const struct site_probes *probes);

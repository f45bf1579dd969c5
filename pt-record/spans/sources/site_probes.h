/* Which probes a site gets, and what each tells the BPF program. */
#pragma once

#include "pt-record/spans/source.h"
#include "pt-record/spans/sources/uprobes.h"

/* For a probe at the site itself. */
struct probe site_probe(const struct settings *settings, const struct site *site);

/* Zero it, then set `uprobes` and `settings`. */
struct site_probes {
	struct uprobes *uprobes;
	const struct settings *settings;
	bool lose_arguments; /* while the trigger is hot, arg0 and arg1 may not be known */
	struct {
		uint32_t pid;
		uint64_t exact, cheap;
	} last_start; /* the last start added; one of its two addresses gets an int3 */
};

/* Adds the uprobes that the files of the process lack. Sets uprobes->refusal if one cannot have
 * any. */
int site_probes_add(struct error *err, struct site_probes *probes, struct process *process,
		    const site_list *sites);
/* Call this once the probes are in place. Sets uprobes->refusal if the int3 is missing, since the
 * kernel silently skips some mappings. */
void site_probes_verify(const struct site_probes *probes);

#include "pt-record/spans/sources/release_probes.h"

#include "pt-record/trigger/go_releases.h"

/* After the probes have cost too much: how long until they are tried again, with a slow span parked
 * and without. */
#define SHORT_REST NS_PER_SECOND
#define LONG_REST (10 * NS_PER_SECOND)

/* The kernel need not single-step a call, so these probes are cheap ones. */
static int add_to_file(struct error *err, struct uprobes *uprobes, struct probed_file *file)
{
	AUTO(elf_file_closep) struct elf_file *elf = NULL;
	AUTO(array_free) release_site_list sites = { 0 };
	struct error not_elf;

	if (elf_file_from_fd(&not_elf, file->fd, "", &elf) < 0)
		return 0;
	if (go_releases_find(err, elf, &sites) < 0)
		return -1;
	ARRAY_EACH(site, &sites) {
		struct probe probe = { .witness_offset = site->witness_offset,
				       .witness_size = site->witness_size,
				       .is_in_scheduler = site->is_in_scheduler };

		if (uprobes_add(err, uprobes, file, UPROBES_RELEASES, site->offset, &probe, NULL) <
		    0)
			return -1;
	}
	return 0;
}

int release_probes_add(struct error *err, struct release_probes *probes)
{
	struct uprobes *uprobes = probes->uprobes;

	while (uprobes->programs->settings.watches_releases &&
	       probes->examined_files < uprobes->files.count) {
		if (add_to_file(err, uprobes, uprobes->files.items[probes->examined_files++]) < 0)
			return -1;
	}
	return 0;
}

static bool has_rested(const struct release_probes *probes, bool is_awaited, uint64_t now)
{
	uint64_t spent_until = probes->uprobes->programs->state->release_budget;

	if (!is_awaited)
		return !probes->removed_at || now >= probes->removed_at + LONG_REST;
	return (!probes->was_awaited || now >= probes->removed_at + SHORT_REST) &&
	       spent_until < now + RELEASE_INTERVAL * AWAITED_RELEASE_BURST / 2;
}

void release_probes_adapt(struct release_probes *probes, bool may_use_uprobes, bool is_awaited,
			  uint64_t now)
{
	struct uprobes *uprobes = probes->uprobes;
	struct kernel_state *shared = uprobes->programs->state;
	bool is_in = uprobes->is_wanted[UPROBES_RELEASES];

	if (is_in && shared->has_too_many_releases) {
		probes->removed_at = now;
		probes->was_awaited = shared->awaits_release;
		is_in = false;
	} else if (!is_in && has_rested(probes, is_awaited, now)) {
		shared->has_too_many_releases = false;
		is_in = true;
	}
	shared->awaits_release = is_awaited;
	uprobes_want(uprobes, UPROBES_RELEASES, is_in && may_use_uprobes);
}

#include "pt-record/spans/sources/site_probes.h"

#include "pt-record/system/proc.h"
#include "pt-record/system/process_memory.h"

/* Every hit is recorded with these, whatever --show-arg says. */
#define FIRST_TWO_ARGUMENTS 3U

struct probe site_probe(const struct settings *settings, const struct site *site)
{
	bool times_spans = settings_time_calls(settings);
	struct probe probe = {
		.slot_offset = site->role == SITE_NONLOCAL_JUMP ? -(int32_t)sizeof(uint64_t) : 0,
		.function_offset = times_spans ? site->prologue : 0,
		.kind = times_spans ? probe_kind_of(site) : PROBE_HIT,
		.is_in_go = site->runtime == RUNTIME_GO,
		.strings_have_lengths = site->strings_have_lengths,
		.may_tail_call = site_may_tail_call(site),
		.jumps_back = site->jumps_back,
		.has_watched_returns = site->has_all_returns,
	};

	memcpy(probe.arguments, site->arguments, sizeof(probe.arguments));
	return probe;
}

static struct probe cheap_probe(const struct settings *settings, const struct site *site)
{
	struct probe probe = site_probe(settings, site);

	probe.slot_offset -= site->cheap.stack_change;
	probe.site_offset = site->cheap.distance;
	probe.function_offset += site->cheap.distance;
	memcpy(probe.arguments, site->cheap.arguments, sizeof(probe.arguments));
	return probe;
}

/* A bit for each argument that is no longer known at the cheap place. */
static unsigned lost_arguments(const struct site *site)
{
	unsigned lost = 0;

	for (size_t i = 0; site_was_named(site) && i < ARGUMENT_LIMIT; i++)
		lost |= (site->arguments[i].kind && !site->cheap.arguments[i].kind) << i;
	return lost;
}

static unsigned shown_arguments(const struct settings *settings, const struct site *site)
{
	unsigned shown = settings_key_bit(settings, site->role == SITE_UNTIL);

	ARRAY_EACH(argument, &settings->shown_arguments) {
		bool has_length = argument->format == ARGUMENT_STRING && site->strings_have_lengths;

		if (site_starts_span(site))
			shown |= (has_length ? 3U : 1U) << argument->number;
	}
	return shown;
}

static enum uprobe_purpose purpose_of(const struct site *site)
{
	switch (site->role) {
	case SITE_RET:
		return UPROBES_COLD;
	case SITE_NONLOCAL_JUMP:
		return UPROBES_JUMPS;
	default:
		return site_starts_span(site) ? UPROBES_STARTS : UPROBES_ENDS;
	}
}

static int add_once(struct error *err, struct uprobes *uprobes, struct probed_file *file,
		    enum uprobe_purpose purpose, uint64_t offset, struct probe probe)
{
	probe.phase = purpose == UPROBES_COLD  ? PHASE_COLD
		      : purpose == UPROBES_HOT ? PHASE_HOT
					       : PHASE_ALWAYS;
	offset += probe.site_offset;
	return uprobes_find(uprobes, file, purpose, offset)
		       ? 0
		       : uprobes_add(err, uprobes, file, purpose, offset, &probe, NULL);
}

static int add_site(struct error *err, struct site_probes *probes, struct probed_file *file,
		    uint64_t offset, const struct site *site)
{
	struct uprobes *uprobes = probes->uprobes;
	const struct settings *settings = probes->settings;
	struct probe exact = site_probe(settings, site), cheap = cheap_probe(settings, site);
	unsigned lost = lost_arguments(site);

	exact.is_stepped =
		site->role != SITE_GO_RECOVERY && !(site->cheap.exists && !site->cheap.distance);
	if (!site->cheap.exists || !settings_time_calls(settings) ||
	    (lost & shown_arguments(settings, site)))
		return add_once(err, uprobes, file, purpose_of(site), offset, exact);
	if (!(lost & FIRST_TWO_ARGUMENTS) || !site_starts_span(site))
		return add_once(err, uprobes, file, purpose_of(site), offset, cheap);
	probes->lose_arguments = true;
	return add_once(err, uprobes, file, UPROBES_COLD, offset, exact) < 0
		       ? -1
		       : add_once(err, uprobes, file, UPROBES_HOT, offset, cheap);
}

/* Whether the process's code there equals the file's. A uprobe runs the file's instruction,
 * whatever the process has. An int3 may be another recorder's. */
static bool is_as_in_file(uint32_t pid, uint64_t address, const struct probed_file *file,
			  uint64_t offset)
{
	uint8_t in_memory[16], in_file[sizeof(in_memory)];
	size_t size = memory_read(pid, address, in_memory, sizeof(in_memory));
	ssize_t file_size = pread(file->fd, in_file, size, (off_t)offset);

	for (ssize_t i = 0; i < file_size; i++) {
		if (in_memory[i] != in_file[i] && in_memory[i] != BREAKPOINT_INSTRUCTION)
			return false;
	}
	return true;
}

int site_probes_add(struct error *err, struct site_probes *probes, struct process *process,
		    const site_list *sites)
{
	struct uprobes *uprobes = probes->uprobes;

	ARRAY_EACH(site, sites) {
		const struct process_mapping *mapping = process_mapping_at(process, site->address);
		size_t known_files = uprobes->files.count;
		struct probed_file *file = NULL;

		if (mapping && uprobes_file(err, uprobes, process->pid, mapping, &file) < 0)
			return -1;

		uint64_t offset = file ? site->address - mapping->start + mapping->offset : 0;

		if (site_was_named(site) &&
		    (!file || (uprobes->files.count > known_files &&
			       !is_as_in_file(process->pid, site->address, file, offset))))
			uprobes->refusal = ENOEXEC;
		else if (file && add_site(err, probes, file, offset, site) < 0)
			return -1;
		if (site_starts_span(site))
			probes->last_start = (typeof(probes->last_start)){
				process->pid, site->address, site->address + site->cheap.distance
			};
	}
	return sites->count ? uprobes_note_process(err, uprobes, process->pid, process) : 0;
}

static bool lacks_int3(uint32_t pid, uint64_t address)
{
	uint8_t byte;

	return memory_read(proc_live_thread(pid), address, &byte, 1) &&
	       byte != BREAKPOINT_INSTRUCTION;
}

void site_probes_verify(const struct site_probes *probes)
{
	if (lacks_int3(probes->last_start.pid, probes->last_start.exact) &&
	    lacks_int3(probes->last_start.pid, probes->last_start.cheap))
		probes->uprobes->refusal = ENOEXEC;
}

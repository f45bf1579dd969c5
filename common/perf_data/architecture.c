#include "common/perf_data/architecture.h"

#include "common/arch/architecture.h"
#include "common/perf_data/format.h"

#define REMEDY "; pt-tools reads only x86's, so use `perf report`"

int perf_check_magic(struct error *err, const struct perf_index *index, struct span magic)
{
	struct cursor bytes = cursor_over(magic);

	if (cursor_skip_prefix(&bytes, PERF_MAGIC_SWAPPED))
		return error_set(err, "%s is a perf.data of a big-endian machine" REMEDY,
				 index->name);
	if (cursor_skip_prefix(&bytes, PERF_MAGIC_VERSION_1))
		return error_set(
			err,
			"%s is a perf.data in the format that Linux 3.4 replaced; use `perf report`, or record with a later perf",
			index->name);
	return 0;
}

/* A sample of user code has its address twice: as its ip, and among the registers. */
static bool has_foreign_registers(const struct perf_index *index)
{
	bool is_foreign = false;

	ARRAY_EACH(entry, &index->samples) {
		struct sample_layout layout =
			sample_layout_of(&index->events.all.items[entry->taker].attr);
		uint64_t address;

		if (!(layout.sample_type & PERF_SAMPLE_REGS_USER))
			continue;
		if (layout.user_registers >> PERF_REG_X86_64_MAX)
			return true;
		struct sample sample = perf_sample_at(index, entry);

		if ((sample.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER ||
		    !sample.ip || !sample_register(&layout, &sample, PERF_REG_X86_IP, &address))
			continue;
		if (address == sample.ip)
			return false;
		is_foreign = true;
	}
	return is_foreign;
}

/* Old pipes, and files that were cut short, state no architecture. If they have no registers, only
 * their code depends on the architecture, and each ELF file is checked as it is opened. */
int perf_check_architecture(struct error *err, struct perf_index *index)
{
	const char *stated = index->info.architecture;

	if (*stated && !architecture_is_x86(stated))
		return error_set(err, "%s is a perf.data of the architecture %s" REMEDY,
				 index->name, stated);
	if (!*stated && has_foreign_registers(index))
		return error_set(
			err,
			"%s is a perf.data that states no architecture, and has the registers of another" REMEDY,
			index->name);
	index->info.architecture = *stated ? stated : OWN_ARCHITECTURE;
	return 0;
}

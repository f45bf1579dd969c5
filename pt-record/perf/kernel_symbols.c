#include "pt-record/perf/kernel_symbols.h"

#include "common/elf/kallsyms.h"
#include "common/io/files.h"
#include "common/util/notice.h"

#define SYMBOLS_SIZE_LIMIT (256 * MIB)

int kernel_symbols_save(struct error *err, struct recorder *recorder)
{
	AUTO(buffer_free) struct buffer symbols = { 0 };
	struct error unreadable;

	file_read_all(&unreadable, "/proc/kallsyms", SYMBOLS_SIZE_LIMIT, &symbols);

	struct cursor text = cursor_over(buffer_span(&symbols));

	for (struct kallsyms_entry entry; kallsyms_next(&text, &entry);) {
		if (is_kernel_address(entry.address))
			return recorder_kernel_symbols(err, recorder, buffer_span(&symbols));
	}
	notice("/proc/kallsyms hides its addresses, so kernel frames will have no names; run as root, or lower kernel.kptr_restrict");
	return 0;
}

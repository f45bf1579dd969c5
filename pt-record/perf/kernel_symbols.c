#include "pt-record/perf/kernel_symbols.h"

#include "common/elf/kallsyms.h"
#include "common/io/files.h"
#include "common/util/notice.h"
#include "pt-record/system/ledger.h"

#define SYMBOLS_SIZE_LIMIT (256 * MIB)

void kernel_symbols_read(struct buffer *ret)
{
	struct error unreadable;

	file_read_all(&unreadable, "/proc/kallsyms", SYMBOLS_SIZE_LIMIT, ret);

	struct cursor text = cursor_over(buffer_span(ret));

	for (struct kallsyms_entry entry; kallsyms_next(&text, &entry);) {
		if (is_kernel_address(entry.address))
			return;
	}
	buffer_free(ret);
	ledger_lose(LOSS_KERNEL_NAMES, 1);
	notice("/proc/kallsyms hides its addresses, so kernel frames have no names, and interrupts no cause; run as root, or lower kernel.kptr_restrict");
}

#include "pt-record/recording/kernel_functions.h"

#include <inttypes.h>

#include "common/elf/kallsyms.h"
#include "common/util/sort.h"

struct kernel_function {
	uint64_t address;
	uint32_t line; /* an offset in `lines` */
	bool was_picked;
};

int kernel_functions_load(struct error *err, struct kernel_functions *functions,
			  struct span kallsyms)
{
	struct cursor text = cursor_over(kallsyms);
	struct buffer *lines = &functions->lines;

	for (struct kallsyms_entry entry; kallsyms_next(&text, &entry);) {
		struct kernel_function function = { entry.address, .line = (uint32_t)lines->size };
		struct cursor name = cursor_over(entry.name);

		/* That prefix names the padding before each function. */
		if (!strchr("tTwW", entry.type) || cursor_skip_prefix(&name, "__pfx_"))
			continue;
		if (ARRAY_PUSH(err, &functions->by_address, function) < 0)
			return -1;
		buffer_append(lines, (char[]){ entry.type, ' ' }, 2);
		buffer_append(lines, entry.name.data, entry.name.size);
		if (entry.module.size)
			buffer_printf(lines, "\t[%.*s]", (int)entry.module.size, entry.module.data);
		buffer_append_zeros(lines, 1);
	}
	return buffer_check(err, lines) < 0 ? -1 : ARRAY_SORT_BY_START(err, &functions->by_address);
}

/* A function may have several names, which keep their order. */
static void pick(struct kernel_functions *functions, uint64_t address, struct buffer *kallsyms)
{
	struct kernel_function *all = functions->by_address.items;
	size_t end = ARRAY_COUNT_UP_TO(&functions->by_address, address), first = end;

	while (first && !all[first - 1].was_picked &&
	       all[first - 1].address == all[end - 1].address)
		first--;
	for (size_t i = first; i < end; i++) {
		all[i].was_picked = true;
		buffer_printf(kallsyms, "%016" PRIx64 " %s\n", all[i].address,
			      functions->lines.data + all[i].line);
	}
}

void kernel_functions_pick(struct kernel_functions *functions, const struct buffer *samples,
			   struct buffer *kallsyms)
{
	for (const struct packed_sample *sample = NULL;
	     (sample = packed_sample_next(samples, sample));) {
		const uint64_t *chain = packed_sample_values(sample);
		bool is_return_address = false; /* which is named by the byte before it */

		if (is_kernel_address(sample->ip))
			pick(functions, sample->ip, kallsyms);
		for (size_t i = 0; i < sample->chain_length; i++) {
			if (!is_kernel_address(chain[i]) || chain[i] >= (uint64_t)PERF_CONTEXT_MAX)
				continue;
			pick(functions, chain[i] - is_return_address, kallsyms);
			is_return_address = true;
		}
	}
}

void kernel_functions_free(struct kernel_functions *functions)
{
	array_free(&functions->by_address);
	buffer_free(&functions->lines);
}

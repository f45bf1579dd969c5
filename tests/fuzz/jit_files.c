/* Perf maps, jitdumps and kallsyms: the input is given as each, in two pieces. */
#include "pt-decode/code/code_history.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct settings settings = { .info.anchor_monotonic = 1 };
	AUTO(code_history_deinit) struct code_history history = { .settings = &settings };
	struct error err;

	for (uint32_t kind = ATTACHMENT_PERF_MAP; kind <= ATTACHMENT_KALLSYMS; kind++) {
		uint32_t pid = kind == ATTACHMENT_KALLSYMS ? UNKNOWN_ID : kind;
		struct cursor bytes = cursor_over((struct span){ data, size });
		struct process *process;
		struct space *space;
		uint64_t time = 0;

		while (cursor_left(&bytes)) {
			struct span piece =
				cursor_span(&bytes, min_u64(cursor_left(&bytes), size / 2 + 1));

			CHECK(code_history_take_attachment(
				      &err, &history,
				      &(struct capture_attachment){ kind, pid, 1,
								    blob_plain(piece) }) == 0);
		}
		CHECK(code_history_take_memory(
			      &err, &history,
			      &(struct capture_memory){
				      pid, 1, 0x1000, blob_plain((struct span){ data, size }) }) ==
		      0);
		CHECK(processes_get(&err, &history.processes, pid, &process) == 0);
		while (time != UINT64_MAX)
			CHECK(process_space_at(&err, &history.processes, process, time, &space,
					       &time) == 0);
	}
	return 0;
}

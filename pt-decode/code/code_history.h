/* Collects every item of a capture that says which code was at which address, and when. */
#pragma once

#include "pt-decode/code/processes.h"
#include "pt-decode/settings/settings.h"

struct code_history {
	const struct settings *settings;
	bool reads_local_files; /* a perf.data holds no perf maps or jitdumps */
	struct image_store images;
	struct processes processes;
	struct map patched_addresses;
	/* From the latest ATTACHMENT_ANCHOR. If 0, the anchor in the capture's header applies. */
	uint64_t anchor_time, anchor_monotonic;
};

void code_history_deinit(struct code_history *history);

int code_history_take_record(struct error *err, struct code_history *history,
			     const struct sideband_record *record);
int code_history_take_memory(struct error *err, struct code_history *history,
			     const struct capture_memory *memory);
int code_history_take_attachment(struct error *err, struct code_history *history,
				 const struct capture_attachment *attachment);

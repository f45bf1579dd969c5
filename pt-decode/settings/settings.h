/* How one recording is to be decoded. Fixed before its first trace, and shared by all threads. */
#pragma once

#include "common/ptrec/capture.h"
#include "common/util/array.h"
#include "pt-decode/settings/quirks.h"

enum detail_level {
	LEVEL_CALLS,
	LEVEL_BRANCHES,
	LEVEL_INSNS,
	LEVEL_PACKETS
};
enum decode_engine {
	ENGINE_FAST,
	ENGINE_LIBIPT
};

/* What the command line asks for. */
struct decode_options {
	enum detail_level level;
	enum decode_engine engine;
	bool counts, disassembles, as_text;
	unsigned thread_count;
	const char *symfs;
	uint64_t snapshot; /* or UINT64_MAX for all */
	uint64_t from_time, to_time;
};

/* A range that the hardware was told to trace, or to stop at. */
struct address_filter {
	bool stops;
	uint64_t start, size; /* file offsets, or addresses if there is no path */
	char *path;
};

struct settings {
	struct decode_options options;
	struct capture_info info; /* without its strings */
	struct engine_quirks quirks;
	bool is_untimed; /* the trace has no timing packets */
	ARRAY(struct address_filter) filters;
	const char *name;
};

int settings_init(struct error *err, struct settings *settings,
		  const struct decode_options *options, const struct capture_info *info,
		  const char *name);
void settings_deinit(struct settings *settings);

/* False if the trace's times cannot be compared with the sideband's. */
static inline bool settings_share_clock(const struct settings *settings)
{
	return (settings->info.tsc.mult && !settings->is_untimed) ||
	       !capture_has_packets(&settings->info);
}

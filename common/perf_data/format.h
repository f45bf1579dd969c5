/* The parts of perf.data that perf defines and the kernel's headers do not. */
#pragma once

#include "common/util/cursor.h"

#define PERF_MAGIC "PERFILE2"
#define PERF_MAGIC_SWAPPED "2ELIFREP"
#define PERF_MAGIC_VERSION_1 "PERFFILE"

/* Since Linux 6.19. In a call chain, PERF_CONTEXT_DEFERRED is followed by the cookie of a
 * PERF_RECORD_DEFERRED_CHAIN. */
#define PERF_RECORD_DEFERRED_CHAIN 22
#define PERF_CONTEXT_DEFERRED ((uint64_t)-640)

struct perf_section {
	uint64_t offset, size;
};

struct perf_file_header {
	char magic[8];
	uint64_t size; /* 16 in the pipe form, which ends here */
	uint64_t attr_size;
	struct perf_section attrs, data, event_types;
	uint64_t features[4];
};

enum {
	PERF_PIPE_HEADER_SIZE = 16
};

enum perf_tool_record {
	PERF_TOOL_ATTR = 64,
	PERF_TOOL_TRACING_DATA = 66,
	PERF_TOOL_BUILD_ID = 67,
	PERF_TOOL_FINISHED_ROUND = 68,
	PERF_TOOL_ID_INDEX = 69,
	PERF_TOOL_AUXTRACE_INFO = 70,
	PERF_TOOL_AUXTRACE = 71,
	PERF_TOOL_EVENT_UPDATE = 78,
	PERF_TOOL_FEATURE = 80,
	PERF_TOOL_COMPRESSED = 81,
	PERF_TOOL_COMPRESSED2 = 83,
};

enum perf_feature {
	PERF_FEATURE_TRACING_DATA = 1,
	PERF_FEATURE_BUILD_ID = 2,
	PERF_FEATURE_HOSTNAME = 3,
	PERF_FEATURE_OS_RELEASE = 4,
	PERF_FEATURE_ARCHITECTURE = 6,
	PERF_FEATURE_CPU_COUNT = 7,
	PERF_FEATURE_CPUID = 9,
	PERF_FEATURE_COMMAND_LINE = 11,
	PERF_FEATURE_EVENT_NAMES = 12,
	PERF_FEATURE_AUXTRACE = 18,
	PERF_FEATURE_FOLDER = 24,
};

enum {
	PERF_AUXTRACE_INTEL_PT = 1,
	PERF_UPDATE_NAME = 2,
	PERF_BUILD_ID_HAS_SIZE = 1 << 15
};

/* The words of AUXTRACE_INFO. The *_MASK ones say where a setting is, not what it is. */
enum perf_pt_info {
	PT_INFO_PMU_TYPE,
	PT_INFO_TIME_SHIFT,
	PT_INFO_TIME_MULT,
	PT_INFO_TIME_ZERO,
	PT_INFO_HAS_TIME_ZERO,
	PT_INFO_TSC_MASK,
	PT_INFO_NORETCOMP_MASK,
	PT_INFO_SWITCH_KIND,
	PT_INFO_SNAPSHOT_MODE,
	PT_INFO_PER_CPU,
	PT_INFO_MTC_MASK,
	PT_INFO_MTC_PERIOD_MASK,
	PT_INFO_TSC_CTC_NUMERATOR,
	PT_INFO_TSC_CTC_DENOMINATOR,
	PT_INFO_CYC_MASK,
	PT_INFO_NOMINAL_RATIO,
	PT_INFO_FILTER_LENGTH,
	PT_INFO_WORDS
};

/* After the record's header. The trace follows, and is not counted in the header's size. */
struct perf_auxtrace {
	uint64_t size, offset, reference_tsc;
	uint32_t ring, tid, cpu, reserved;
};

/* After the record's header; the path follows. */
struct perf_build_id {
	uint32_t pid;
	uint8_t bytes[20], size, reserved[3];
};

/* A string in a feature's section. */
static inline const char *perf_read_string(struct cursor *body)
{
	struct cursor text = cursor_over(cursor_span(body, cursor_u32(body)));

	return cursor_string(&text);
}

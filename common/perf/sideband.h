/* The kernel's perf records that say what ran where. */
#pragma once

#include <linux/perf_event.h>

#include "common/elf/elf_file.h"
#include "common/util/buffer.h"
#include "common/util/cursor.h"

/* The trailer that pt-record asks for, and that sideband_encode writes. */
#define SIDEBAND_SAMPLE_TYPE \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

/* The pid and tid of every CPU's idle task. */
#define IDLE_TID 0
/* In a context switch, as pid and tid: some thread that is not part of the recording, although the
 * CPU's ring has its trace. */
#define OTHER_PROCESSES (UNKNOWN_ID - 1)

struct sideband_record {
	struct span raw;
	uint32_t type; /* PERF_RECORD_*; MMAP and MMAP2 both fill `mmap` */
	uint16_t misc;
	uint32_t pid, tid; /* the thread that the record is about; UNKNOWN_ID for the kernel */
	uint32_t cpu; /* or UNKNOWN_ID */
	uint64_t time; /* 0 if unknown */
	uint64_t identifier;
	union {
		struct {
			uint64_t start, size, offset;
			uint64_t device, inode; /* device: major << 32 | minor */
			/* May be given in place of `device` and `inode`. */
			struct build_id build_id;
			uint32_t protection, flags;
			const char *path;
		} mmap;
		const char *comm;
		struct {
			uint32_t pid, tid;
		} parent; /* FORK, EXIT */
		struct {
			uint32_t pid, tid;
		} other; /* SWITCH_CPU_WIDE */
		struct {
			uint64_t offset, size, flags;
		} aux;
		uint64_t lost_count;
		struct {
			uint64_t address;
			struct span old_bytes, new_bytes;
		} poke;
		struct {
			uint64_t address;
			uint32_t size;
			uint16_t type, flags;
			const char *name;
		} ksymbol;
	};
};

/* Reads the next record, whose trailer is laid out by `sample_type` (0: no trailer). Returns false
 * at the end, and sets the cursor's `overrun` if that end is a malformed record. */
bool sideband_next(struct cursor *records, uint64_t sample_type, struct sideband_record *ret);

/* Appends the record as the kernel would write it with SIDEBAND_SAMPLE_TYPE. Returns false, and
 * appends nothing, for a type that tracing has no use for. */
bool sideband_encode(struct buffer *records, const struct sideband_record *record);

bool sideband_is_exec(const struct sideband_record *record);
bool sideband_is_switch(const struct sideband_record *record);
bool sideband_maps_code(const struct sideband_record *record);
/* False for "//anon", "[heap]", memfd and the like, whose code must be copied from memory. True
 * for "[vdso]", which is an ELF image. */
bool mapping_path_is_image(const char *path);
/* True for the main stack, the heap, and the page in which the kernel steps over uprobes. */
bool mapping_path_is_data(const char *path);

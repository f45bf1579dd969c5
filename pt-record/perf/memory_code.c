#include "pt-record/perf/memory_code.h"

#include <fcntl.h>

#include "common/io/files.h"
#include "common/util/notice.h"
#include "pt-record/perf/ring.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/proc.h"

enum {
	PAGES_AT_ONCE = 512,
	/* The pause between two scans, in multiples of the time that a scan took. */
	REST_WHILE_WAITING = 400,
	REST_IN_FULL_TRACE = 20,
};

#define PAGE_IS_PRESENT_OR_SWAPPED (UINT64_C(3) << 62)

struct scan {
	struct memory_code *code;
	struct recorder *recorder;
	struct map hashes, passed_over;
	uint32_t pid;
	int memory, page_map;
};

int memory_code_note(struct error *err, struct memory_code *code,
		     const struct sideband_record *record, bool needs_copy)
{
	struct sideband_record noted = *record;

	if (sideband_maps_code(record) && !needs_copy)
		noted.mmap.path = "";
	code->has_any |= needs_copy;
	code->has_new_mappings |= needs_copy;
	return processes_apply(err, &code->processes, &noted, ++code->sequence);
}

bool memory_code_is_rested(const struct memory_code *code)
{
	return clock_ns(CLOCK_MONOTONIC) >= code->rests_until;
}

static uint64_t hash_page(const uint64_t *words)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < PAGE_BYTES / sizeof(*words); i++) {
		hash = (hash ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
		hash ^= hash >> 32;
	}
	return hash | 1;
}

/* A changed page is dated at the last scan: its new code may have run any time since. */
static int scan_page(struct error *err, struct scan *scan, const struct process_mapping *mapping,
		     uint64_t address)
{
	uint64_t words[PAGE_BYTES / sizeof(uint64_t)];
	uint64_t key = address / PAGE_BYTES ^ (uint64_t)scan->pid << 40;
	bool is_new = mapping->origin.sequence > scan->code->scanned_sequence ||
		      map_get(&scan->code->passed_over, scan->pid);

	if (!file_read_at(scan->memory, words, sizeof(words), address))
		return 0;

	uint64_t hash = hash_page(words);

	if (map_put(err, &scan->hashes, key, hash) < 0)
		return -1;
	if (!is_new && map_get(&scan->code->page_hashes, key) == hash)
		return 0;
	return recorder_memory(err, scan->recorder, scan->pid,
			       is_new ? mapping->origin.time : scan->code->scanned_at, address,
			       SPAN_OF(words));
}

/* JIT compilers reserve far more than they use, and a page that was never touched has not run. */
static int scan_range(struct error *err, struct scan *scan, const struct process_mapping *mapping,
		      uint64_t start, uint64_t end)
{
	uint64_t first = start / PAGE_BYTES, count = (end - start) / PAGE_BYTES;
	uint64_t states[PAGES_AT_ONCE];

	for (uint64_t i = 0; i < count; i++) {
		if (i % PAGES_AT_ONCE == 0 &&
		    !file_read_at(scan->page_map, states,
				  min_u64(count - i, PAGES_AT_ONCE) * sizeof(*states),
				  (first + i) * sizeof(*states)))
			memset(states, 0xff, sizeof(states));
		if ((states[i % PAGES_AT_ONCE] & PAGE_IS_PRESENT_OR_SWAPPED) &&
		    scan_page(err, scan, mapping, (first + i) * PAGE_BYTES) < 0)
			return -1;
	}
	return 0;
}

static int note_unreadable(struct memory_code *code, uint32_t pid)
{
	if ((errno == EACCES || errno == EPERM) && !code->has_warned) {
		notice("the generated code of process %u cannot be read, so it will not decode; run as root",
		       pid);
		code->has_warned = true;
	}
	return 0;
}

/* The kernel does not report an munmap, and the program's data may have taken the code's place. */
static int scan_if_executable(struct error *err, struct scan *scan, const struct process *process,
			      uint32_t tid)
{
	AUTO(record_list_free) struct record_list executable = { 0 };

	if (proc_describe_code(err, process->pid, tid, &executable) < 0)
		return -1;
	ARRAY_EACH(listed, &executable.records) {
		struct sideband_record range = record_list_get(&executable, listed);

		ARRAY_EACH(mapping, &process->mappings) {
			uint64_t start = max_u64(mapping->start, range.mmap.start);
			uint64_t end = min_u64(mapping->start + mapping->size,
					       range.mmap.start + range.mmap.size);

			if (*mapping->path && start < end &&
			    scan_range(err, scan, mapping, start, end) < 0)
				return -1;
		}
	}
	return 0;
}

static bool has_code_to_copy(const struct process *process)
{
	ARRAY_EACH(mapping, &process->mappings) {
		if (*mapping->path)
			return true;
	}
	return false;
}

static int scan_process(struct error *err, struct scan *scan, const struct process *process)
{
	if (!has_code_to_copy(process))
		return 0;
	scan->code->has_any = true;
	if (!recorder_wants_code(scan->recorder, process->pid))
		return map_put(err, &scan->passed_over, process->pid, 1);

	uint32_t tid = proc_live_thread(process->pid);
	AUTO(close_fd) int memory = open(proc_path(tid, "mem").text, O_RDONLY | O_CLOEXEC);

	if (memory < 0)
		return note_unreadable(scan->code, process->pid);

	AUTO(close_fd) int page_map = open(proc_path(tid, "pagemap").text, O_RDONLY | O_CLOEXEC);

	scan->pid = process->pid;
	scan->memory = memory;
	scan->page_map = page_map;
	return scan_if_executable(err, scan, process, tid);
}

int memory_code_scan(struct error *err, struct memory_code *code, struct recorder *recorder,
		     uint64_t now)
{
	const struct map *table = &code->processes.by_pid;
	struct scan scan = { .code = code, .recorder = recorder };
	uint64_t started = clock_ns(CLOCK_MONOTONIC);
	int result = 0;

	if (!code->has_any)
		return 0;
	code->has_any = code->has_new_mappings = false;
	for (size_t i = 0; result == 0 && table->slots && i <= table->mask; i++) {
		if (table->slots[i].value)
			result = scan_process(err, &scan, (struct process *)table->slots[i].value);
	}
	map_free(&code->page_hashes);
	code->page_hashes = scan.hashes;
	map_free(&code->passed_over);
	code->passed_over = scan.passed_over;
	code->scanned_sequence = code->sequence;
	code->scanned_at = now;
	code->rests_until =
		started + (clock_ns(CLOCK_MONOTONIC) - started) *
				  (code->is_needed_soon ? REST_IN_FULL_TRACE : REST_WHILE_WAITING);
	return result;
}

void memory_code_free(struct memory_code *code)
{
	processes_free(&code->processes);
	map_free(&code->passed_over);
	map_free(&code->page_hashes);
}

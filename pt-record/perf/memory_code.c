#include "pt-record/perf/memory_code.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "common/arch/calls.h"
#include "common/io/files.h"
#include "common/util/notice.h"
#include "common/util/sort.h"
#include "pt-record/perf/ring.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/ledger.h"
#include "pt-record/system/proc.h"

enum {
	PAGES_AT_ONCE = 512,
	/* The pause between two scans, in multiples of the time that a scan took. */
	REST_WHILE_WAITING = 400,
	REST_IN_FULL_TRACE = 20,
	/* Unused rest is saved up for at most this much scanning. Without that, one slow scan as a
	 * program starts would hide its code for seconds, and for good if it exits meanwhile. */
	SCANNING_SAVED_UP = 20 * NS_PER_MS,
	THREAD_BLOCK_ALIGNMENT = 64,
};

#define PAGE_IS_PRESENT_OR_SWAPPED (UINT64_C(3) << 62)

/* The scan of one process. */
struct scan {
	struct recorder *recorder;
	struct process *process;
	struct code_ranges known; /* from the sideband */
	/* The mappings that /proc shows now. A page must be in these too, because the kernel does
	 * not report an munmap, and the program's data may have taken the code's place. */
	struct code_ranges present;
	bool all_is_executable;
	int memory, page_map;
	uint8_t page[PAGE_BYTES];
};

bool memory_code_is_rested(const struct memory_code *code)
{
	return clock_ns(CLOCK_MONOTONIC) >= code->rests_until;
}

void memory_code_rest_after(struct memory_code *code, uint64_t started, uint64_t ended)
{
	uint64_t rest = code->is_needed_soon ? REST_IN_FULL_TRACE : REST_WHILE_WAITING;
	uint64_t oldest = started - min_u64(started, SCANNING_SAVED_UP * rest);

	code->rests_until =
		min_u64(max_u64(code->rests_until, oldest), started) + (ended - started) * rest;
}

static bool read_page(struct scan *scan, uint64_t address)
{
	return file_read_at(scan->memory, scan->page, sizeof(scan->page), address);
}

static int store_page(struct error *err, struct scan *scan, uint64_t address, uint64_t time,
		      bool even_if_known)
{
	struct map *hashes = &scan->process->generated.page_hashes;
	uint64_t hash = XXH3_64bits(scan->page, sizeof(scan->page)) | 1;

	if (!even_if_known && map_get(hashes, address) == hash)
		return 0;
	if (map_put(err, hashes, address, hash) < 0)
		return -1;
	return recorder_memory(err, scan->recorder, scan->process->pid, time, address,
			       SPAN_OF(scan->page));
}

/* ---- For samples */

/* The mapping at the address, if it is the one that a sample at `time` saw. Writable memory that
 * was mapped since may be data, so it is refused. Other memory is accepted, since a JIT that
 * protects what it has written has it reported again. */
static const struct process_mapping *mapping_seen(const struct scan *scan, uint64_t address,
						  uint64_t time)
{
	const struct process_mapping *mapping = code_ranges_find(&scan->known, address);

	if (!mapping || mapping->image || !code_ranges_find(&scan->present, address))
		return NULL;
	return mapping->origin.time > time && (mapping->protection & PROT_WRITE) ? NULL : mapping;
}

/* A word on a stack may just as well point to data. One in a thousand such words follows bytes that
 * look like a call, so memory that can hold data must also have been seen to run. */
static bool is_return_address(const struct scan *scan, uint64_t address, uint64_t time)
{
	const struct process_mapping *mapping = mapping_seen(scan, address - 1, time);
	uint8_t code[LONGEST_CALL];
	int32_t distance;

	if (!mapping ||
	    (!mapping->has_run &&
	     ((mapping->protection & PROT_WRITE) || scan->all_is_executable)) ||
	    !file_read_at(scan->memory, code, sizeof(code), address - sizeof(code)))
		return false;
	return ends_in_indirect_call(SPAN_OF(code)) ||
	       (ends_in_direct_call(SPAN_OF(code), &distance) &&
		code_ranges_find(&scan->known, address + distance));
}

static int copy_sampled_pages(struct error *err, struct scan *scan)
{
	struct generated_code *generated = &scan->process->generated;
	AUTO(map_free) struct map pages = generated->executed, words = generated->on_stacks;

	generated->executed = generated->on_stacks = (struct map){ 0 };
	MAP_EACH(word, &words) {
		uint64_t page = (word->key - 1) & -PAGE_BYTES, known = map_get(&pages, page);

		if ((!known || word->value < known) &&
		    is_return_address(scan, word->key, word->value) &&
		    map_put(err, &pages, page, word->value) < 0)
			return -1;
	}
	MAP_EACH(page, &pages) {
		const struct process_mapping *mapping = mapping_seen(scan, page->key, page->value);

		if (mapping && read_page(scan, page->key) &&
		    store_page(err, scan, page->key, max_u64(page->value, mapping->origin.time),
			       false) < 0)
			return -1;
	}
	return 0;
}

/* ---- For PT */

/* The C library puts a thread's control block at the top of its stack, where it stays after the
 * thread has exited. The block's first and third words hold its own address. */
static bool tops_a_stack(const struct scan *scan, uint64_t address)
{
	size_t word = address > UINT32_MAX ? sizeof(uint64_t) : sizeof(uint32_t);

	for (size_t at = 0; at < PAGE_BYTES; at += THREAD_BLOCK_ALIGNMENT) {
		struct cursor block = cursor_within(SPAN_OF(scan->page), at, 3 * word);

		if (cursor_number(&block, word) == address + at && cursor_take(&block, word) &&
		    cursor_number(&block, word) == address + at)
			return true;
	}
	return false;
}

/* JIT compilers reserve far more than they use, and a page that was never touched has not run. The
 * scan goes downwards, so that it ends where a stack begins. A changed page is dated at the last
 * scan: its new code may have run any time since. */
static int copy_range(struct error *err, struct scan *scan, const struct process_mapping *mapping,
		      uint64_t start, uint64_t end)
{
	const struct generated_code *generated = &scan->process->generated;
	bool is_new = mapping->origin.sequence > generated->copied_sequence;
	uint64_t count = (end - start) / PAGE_BYTES, states[PAGES_AT_ONCE];

	for (uint64_t i = count; i-- > 0;) {
		uint64_t address = start + i * PAGE_BYTES, at = i % PAGES_AT_ONCE;

		if ((at == PAGES_AT_ONCE - 1 || i == count - 1) &&
		    !file_read_at(scan->page_map, states, (at + 1) * sizeof(*states),
				  (address / PAGE_BYTES - at) * sizeof(*states)))
			memset(states, 0xff, sizeof(states));
		if (!(states[at] & PAGE_IS_PRESENT_OR_SWAPPED) || !read_page(scan, address))
			continue;
		if ((mapping->protection & PROT_WRITE) && tops_a_stack(scan, address))
			break;
		if (store_page(err, scan, address,
			       is_new ? mapping->origin.time : generated->copied_at, is_new) < 0)
			return -1;
	}
	return 0;
}

static int copy_all_pages(struct error *err, struct scan *scan, uint64_t now)
{
	const struct code_range *present = scan->present.ranges;
	struct generated_code *generated = &scan->process->generated;
	uint64_t sequence = generated->copied_sequence;

	for (size_t i = 0; i < scan->known.count; i++) {
		const struct code_range *known = &scan->known.ranges[i];
		uint64_t end = known->start + known->size;
		size_t k = known->mapping->image ? 0
						 : count_up_to(present, scan->present.count,
							       sizeof(*present), end - 1);

		sequence = max_u64(sequence, known->mapping->origin.sequence);
		while (k-- > 0 && present[k].start + present[k].size > known->start) {
			if (copy_range(err, scan, known->mapping,
				       max_u64(known->start, present[k].start),
				       min_u64(end, present[k].start + present[k].size)) < 0)
				return -1;
		}
	}
	generated->copied_sequence = sequence;
	generated->copied_at = now;
	return 0;
}

/* ---- Scanning */

static int warn(struct memory_code *code, uint32_t pid, const char *problem)
{
	if (!code->has_warned) {
		ledger_lose(LOSS_CODE, 1);
		notice("the generated code of process %u will not decode, because %s", pid,
		       problem);
	}
	code->has_warned = true;
	return 0;
}

static bool has_generated_code(struct code_ranges code)
{
	for (size_t i = 0; i < code.count; i++) {
		if (!code.ranges[i].mapping->image)
			return true;
	}
	return false;
}

static int scan_process(struct error *err, struct memory_code *code,
			const struct engine_context *context, struct process *process, uint64_t now)
{
	struct scan scan = { context->recorder, process, .known = process_code_ranges(process) };
	bool needs_all = capture_has_packets(context->info);
	AUTO(processes_free) struct processes table = { 0 };

	if (!has_generated_code(scan.known))
		return 0;
	code->has_any = true;
	if (!recorder_wants_code(scan.recorder, process->pid) ||
	    (!needs_all && !process->generated.executed.count &&
	     !process->generated.on_stacks.count))
		return 0;

	uint32_t tid = proc_live_thread(process->pid);
	AUTO(close_fd) int memory = open(proc_path(tid, "mem").text, O_RDONLY | O_CLOEXEC);

	if (memory < 0)
		return errno == EACCES || errno == EPERM
			       ? warn(code, process->pid, "it cannot be read; run as root")
			       : 0;

	AUTO(close_fd) int page_map = open(proc_path(tid, "pagemap").text, O_RDONLY | O_CLOEXEC);

	scan.memory = memory;
	scan.page_map = page_map;
	scan.all_is_executable = proc_reading_implies_exec(tid);
	if (needs_all && scan.all_is_executable)
		return warn(code, process->pid,
			    "all of its data is executable too; use --engine sample");
	if (proc_read_code(err, process->pid, &table, &scan.present) < 0)
		return -1;
	return needs_all ? copy_all_pages(err, &scan, now) : copy_sampled_pages(err, &scan);
}

int memory_code_scan(struct error *err, struct memory_code *code,
		     const struct engine_context *context, uint64_t now)
{
	const struct processes *processes = recorder_processes(context->recorder);
	uint64_t started = clock_ns(CLOCK_MONOTONIC);

	if (!code->has_any)
		return 0;
	code->has_any = code->has_new_mappings = false;
	MAP_EACH(slot, &processes->by_pid) {
		if (scan_process(err, code, context, (struct process *)slot->value, now) < 0)
			return -1;
	}
	memory_code_rest_after(code, started, clock_ns(CLOCK_MONOTONIC));
	return 0;
}

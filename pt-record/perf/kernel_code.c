#include "pt-record/perf/kernel_code.h"

#include <elf.h>
#include <fcntl.h>

#include "common/elf/kallsyms.h"
#include "common/io/files.h"
#include "common/util/notice.h"
#include "pt-record/perf/ring.h"
#include "pt-record/system/ledger.h"

#define SYMBOLS_SIZE_LIMIT (256 * MIB)
#define PIECE_SIZE (16 * MIB)
/* kallsyms gives no sizes, so this much is taken after the last function of a module. */
#define LONGEST_FUNCTION (64 * KIB)
/* Where modules lie in a kernel whose base is random, as those of all distributions are. */
#define MODULES_START UINT64_C(0xffffffffc0000000)
#define MODULES_END UINT64_C(0xffffffffff000000)
#define THUNK_SEARCH_MARGIN (8 * MIB)
#define EIGHT_INT3 UINT64_C(0xcccccccccccccccc)

struct kernel_memory {
	int fd;
	ARRAY(Elf64_Phdr) segments;
};

static void kernel_memory_close(struct kernel_memory *memory)
{
	close_fd(&memory->fd);
	array_free(&memory->segments);
}

/* Returns 1, or 0 if /proc/kcore cannot be read. The file is far too large for libelf. */
static int open_kernel_memory(struct error *err, struct kernel_memory *memory)
{
	Elf64_Ehdr header;

	memory->fd = open("/proc/kcore", O_RDONLY | O_CLOEXEC);
	if (memory->fd < 0 || !file_read_at(memory->fd, &header, sizeof(header), 0))
		return 0;
	if (ARRAY_EXTEND(err, &memory->segments, header.e_phnum) < 0)
		return -1;
	return file_read_at(memory->fd, memory->segments.items, header.e_phnum * sizeof(Elf64_Phdr),
			    header.e_phoff);
}

static int save_range(struct error *err, struct recorder *recorder,
		      const struct kernel_memory *memory, uint64_t start, uint64_t end)
{
	ARRAY_EACH(segment, &memory->segments) {
		while (segment->p_type == PT_LOAD && start < end &&
		       start - segment->p_vaddr < segment->p_filesz) {
			uint64_t distance = start - segment->p_vaddr;
			size_t size = min_u64(min_u64(end - start, segment->p_filesz - distance),
					      PIECE_SIZE);
			AUTO(free_memory) uint8_t *code = malloc(size);

			if (!code)
				return error_memory(err);
			if (file_read_at(memory->fd, code, size, segment->p_offset + distance) &&
			    recorder_memory(err, recorder, UNKNOWN_ID, 0, start,
					    (struct span){ code, size }) < 0)
				return -1;
			start += size;
		}
	}
	return 0;
}

static int compare_addresses(const void *left, const void *right)
{
	return compare_u64(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* This finds modules, BPF programs and trampolines alike. */
static int list_functions(struct error *err, struct span symbols, offset_list *addresses)
{
	struct cursor text = cursor_over(symbols);

	for (struct kallsyms_entry entry; kallsyms_next(&text, &entry);) {
		if (is_kernel_address(entry.address) && strchr("tTwW", entry.type) &&
		    ARRAY_PUSH(err, addresses, entry.address) < 0)
			return -1;
	}
	ARRAY_SORT(addresses, compare_addresses);
	return 0;
}

static bool is_thunk_page(const struct kernel_memory *memory, uint64_t page)
{
	uint64_t first_bytes = 0;

	ARRAY_EACH(segment, &memory->segments) {
		if (segment->p_type == PT_LOAD && page - segment->p_vaddr < segment->p_filesz)
			file_read_at(memory->fd, &first_bytes, sizeof(first_bytes),
				     segment->p_offset + page - segment->p_vaddr);
	}
	return first_bytes == EIGHT_INT3;
}

/* The mitigation of Indirect Target Selection sends indirect calls through pages of thunks, which
 * lie among the modules and begin with int3 instructions. They have no symbols, and
 * /proc/vmallocinfo scrambles its addresses, so the pages between the functions are searched. */
static int save_thunk_pages(struct error *err, struct recorder *recorder,
			    const struct kernel_memory *memory, const offset_list *addresses)
{
	uint64_t page = MODULES_START;

	for (size_t i = 0; i <= addresses->count; i++) {
		uint64_t end = i < addresses->count ? addresses->items[i] & -PAGE_BYTES
						    : page + THUNK_SEARCH_MARGIN;

		for (; page < min_u64(end, MODULES_END); page += PAGE_BYTES) {
			if (is_thunk_page(memory, page) &&
			    save_range(err, recorder, memory, page, page + PAGE_BYTES) < 0)
				return -1;
		}
		page = max_u64(page, end + (end < MODULES_END ? LONGEST_FUNCTION : 0));
	}
	return 0;
}

static int save_functions(struct error *err, struct recorder *recorder,
			  const offset_list *addresses)
{
	AUTO(kernel_memory_close) struct kernel_memory memory = { .fd = -1 };
	int opened = open_kernel_memory(err, &memory);

	if (opened == 0) {
		ledger_lose(LOSS_KERNEL_CODE, 1);
		notice("/proc/kcore cannot be read, so time in the kernel will show without its calls; run as root, outside lockdown");
	}
	for (size_t first = 0, next; opened > 0 && first < addresses->count; first = next) {
		for (next = first + 1; next < addresses->count; next++) {
			if (addresses->items[next] - addresses->items[next - 1] >
			    LONGEST_FUNCTION + PAGE_BYTES)
				break;
		}
		if (save_range(err, recorder, &memory, addresses->items[first] & -PAGE_BYTES,
			       addresses->items[next - 1] + LONGEST_FUNCTION) < 0)
			return -1;
	}
	return opened <= 0 ? opened : save_thunk_pages(err, recorder, &memory, addresses);
}

int kernel_code_save(struct error *err, struct recorder *recorder)
{
	AUTO(buffer_free) struct buffer symbols = { 0 };
	AUTO(array_free) offset_list addresses = { 0 };
	struct error unreadable;

	if (file_read_all(&unreadable, "/proc/kallsyms", SYMBOLS_SIZE_LIMIT, &symbols) == 0 &&
	    list_functions(err, buffer_span(&symbols), &addresses) < 0)
		return -1;
	if (!addresses.count) {
		ledger_lose(LOSS_KERNEL_CODE, 1);
		notice("/proc/kallsyms hides its addresses, so time in the kernel will show without its calls; run as root, or lower kernel.kptr_restrict");
		return 0;
	}
	if (recorder_kernel_symbols(err, recorder, buffer_span(&symbols)) < 0)
		return -1;
	return save_functions(err, recorder, &addresses);
}

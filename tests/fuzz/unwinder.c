/* Unwinds from each function of an ELF file. The input's last bytes are the stack too. */
#include "pt-decode/samples/unwinder.h"

#include "tests/fuzz/fuzz.h"

enum {
	PID = 1,
	STACK_SIZE = 512,
	STARTS = 256
};

#define STACK_ADDRESS UINT64_C(0x7000000000)

static int add_part(struct error *err, void *images, const struct image_part *part)
{
	return image_store_add_part(err, images, part);
}

/* At the addresses of its offsets, as a position-independent file is linked. */
static int map_file(struct error *err, struct frame_sites *sites, const struct elf_file *file)
{
	struct capture_image identity = { .id = 1, .size = file->bytes.size, .path = "/input" };
	struct sideband_record record = { .mmap.path = identity.path };
	struct change change = { .kind = CHANGE_MAP, .mapping.end = file->bytes.size };
	struct process *process;

	if (image_store_define(err, sites->images, &identity) < 0 ||
	    image_split(err, file, 1, IMAGE_PART_NAMES | IMAGE_PART_CODE, add_part, sites->images) <
		    0 ||
	    image_store_resolve(err, sites->images, &record, &change.mapping.image) < 0 ||
	    processes_get(err, sites->processes, PID, &process) < 0)
		return -1;
	return process_change(err, sites->processes, process, change);
}

static void unwind_from(struct unwinder *unwinder, uint64_t ip, struct span stack)
{
	/* Every other sample lacks its frame pointer, as one read from /proc does. */
	const uint64_t registers[] = { STACK_ADDRESS + 64, STACK_ADDRESS, ip };
	size_t skipped = ip % 2 * sizeof(uint64_t);
	struct sample_layout layout = { .user_registers = !skipped << PERF_REG_X86_BP |
							  1 << PERF_REG_X86_SP |
							  1 << PERF_REG_X86_IP };
	struct sample sample = {
		.pid = PID,
		.register_abi = PERF_SAMPLE_REGS_ABI_64,
		.registers = { (const uint8_t *)registers + skipped, sizeof(registers) - skipped },
		.stack = stack,
	};
	struct error err;

	if (unwinder_unwind(&err, unwinder, &layout, &sample) == 0)
		CHECK(unwinder->frames.count > 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(elf_file_closep) struct elf_file *file = NULL;
	AUTO(image_store_deinit) struct image_store images = { .symfs = "/nonexistent" };
	AUTO(processes_deinit) struct processes processes = { 0 };
	AUTO(unwinder_deinit)
	struct unwinder unwinder = { .sites = { &processes, .images = &images } };
	struct error err;

	if (size < STACK_SIZE ||
	    elf_file_from_copy(&err, (struct span){ data, size }, "input", &file) < 0 ||
	    map_file(&err, &unwinder.sites, file) < 0)
		return 0;
	ARRAY_EACH(segment, &file->segments) {
		for (uint64_t i = 0; i < STARTS && segment->p_flags & PF_X; i++)
			unwind_from(&unwinder, segment->p_offset + segment->p_filesz * i / STARTS,
				    (struct span){ data + size - STACK_SIZE, STACK_SIZE });
	}
	return 0;
}

/* libipt by itself, with none of our decoder: the witness in tests, and the peer in benchmarks.
 *
 *	bare_libipt insns TRACE ELF	prints the address of each instruction in a raw trace
 *	bare_libipt blocks RECORDING	runs the block decoder over a one-process recording, reads
 *					the time at calls and returns, and prints only their counts
 */
#include <intel-pt.h>

#include "common/capture/capture_reader.h"
#include "common/io/files.h"
#include "tests/unit_check.h"

static struct error err;
static struct pt_image_section_cache *sections;
static struct pt_image *image;
static uint64_t calls, returns, errors, time_sum;

static void add_code(const char *path, uint64_t offset, uint64_t size, uint64_t address)
{
	int section = pt_iscache_add_file(sections, path, offset, size, address);

	CHECK(section >= 0 && pt_image_add_cached(image, sections, section, NULL) >= 0);
}

static void print_instructions(struct pt_config *config)
{
	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(config);
	struct pt_event event;

	CHECK(decoder && pt_insn_set_image(decoder, image) >= 0);
	for (int status; (status = pt_insn_sync_forward(decoder)) != -pte_eos;) {
		while (status >= 0) {
			struct pt_insn instruction = { 0 };

			if (status & pts_event_pending)
				status = pt_insn_event(decoder, &event, sizeof(event));
			else
				status = pt_insn_next(decoder, &instruction, sizeof(instruction));
			if (instruction.iclass != ptic_error)
				printf("0x%" PRIx64 "\n", instruction.ip);
		}
		if (status != -pte_eos)
			printf("error: %s\n", pt_errstr(pt_errcode(status)));
	}
	pt_insn_free_decoder(decoder);
}

static void run_raw(const char *trace_path, const char *elf_path)
{
	AUTO(elf_file_closep) struct elf_file *elf = NULL;
	AUTO(buffer_free) struct buffer trace = { 0 };

	CHECK(file_read_all(&err, trace_path, SIZE_MAX, &trace) == 0 &&
	      elf_file_open(&err, elf_path, &elf) == 0);
	ARRAY_EACH(segment, &elf->segments) {
		if (segment->p_type == PT_LOAD && segment->p_filesz)
			add_code(elf_path, segment->p_offset, segment->p_filesz, segment->p_vaddr);
	}
	print_instructions(&(struct pt_config){ .size = sizeof(struct pt_config),
						.begin = trace.data,
						.end = trace.data + trace.size });
}

static void count_blocks(struct pt_config *config)
{
	struct pt_block_decoder *decoder = pt_blk_alloc_decoder(config);
	struct pt_event event;

	CHECK(decoder && pt_blk_set_image(decoder, image) >= 0);
	for (int status; (status = pt_blk_sync_forward(decoder)) != -pte_eos;
	     errors += status != -pte_eos) {
		while (status >= 0) {
			struct pt_block block;
			uint64_t time;

			if (status & pts_event_pending) {
				status = pt_blk_event(decoder, &event, sizeof(event));
				continue;
			}
			status = pt_blk_next(decoder, &block, sizeof(block));
			if (!block.ninsn ||
			    (block.iclass != ptic_call && block.iclass != ptic_return))
				continue;
			++*(block.iclass == ptic_call ? &calls : &returns);
			pt_blk_time(decoder, &time, NULL, NULL);
			time_sum += time;
		}
	}
	pt_blk_free_decoder(decoder);
}

static void add_mappings(const struct capture_item *item)
{
	struct cursor records = cursor_over(item->sideband.records);
	struct sideband_record record;

	while (sideband_next(&records, item->sideband.sample_type, &record)) {
		if (sideband_maps_code(&record) && access(record.mmap.path, R_OK) == 0)
			add_code(record.mmap.path, record.mmap.offset, record.mmap.size,
				 record.mmap.start);
	}
}

static void run_recording(const char *path)
{
	AUTO(capture_closep) struct capture_reader *reader = NULL;
	AUTO(array_free) ARRAY(struct buffer) streams = { 0 };
	struct pt_config config = { .size = sizeof(config), .flags.variant.block.end_on_call = 1 };
	struct capture_item item;

	CHECK(capture_open(&err, path, &reader) == 0);
	while (capture_next(&err, reader, &item) > 0) {
		if (item.type == CAPTURE_INFO) {
			config.mtc_freq = item.info.pt_config >> PT_MTC_PERIOD_SHIFT & 0xf;
			config.nom_freq = (uint8_t)item.info.nominal_ratio;
			config.cpuid_0x15_ebx = (uint32_t)item.info.tsc_ctc_numerator;
			config.cpuid_0x15_eax = (uint32_t)item.info.tsc_ctc_denominator;
		} else if (item.type == CAPTURE_SIDEBAND) {
			add_mappings(&item);
		} else if (item.type == CAPTURE_TRACE) {
			CHECK(ARRAY_EXTEND(&err, &streams, item.trace.stream + (size_t)1) == 0);
			CHECK(blob_append(&err, item.trace.data,
					  &streams.items[item.trace.stream]) == 0);
		}
	}
	ARRAY_EACH(stream, &streams) {
		config.begin = stream->data;
		config.end = stream->data + stream->size;
		if (stream->size)
			count_blocks(&config);
		buffer_free(stream);
	}
	printf("%" PRIu64 " calls, %" PRIu64 " returns, %" PRIu64 " errors\n", calls, returns,
	       errors);
}

int main(int argc, char **argv)
{
	sections = pt_iscache_alloc(NULL);
	image = pt_image_alloc(NULL);
	/* Without room in this cache, libipt maps a file anew, and forgets its blocks, at each
	 * visit. */
	CHECK(argc >= 3 && sections && image && pt_iscache_set_limit(sections, UINT64_MAX) >= 0);
	if (strcmp(argv[1], "insns") == 0 && argc == 4)
		run_raw(argv[2], argv[3]);
	else
		run_recording(argv[2]);
	pt_image_free(image);
	pt_iscache_free(sections);
	return 0;
}

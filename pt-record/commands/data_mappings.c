#include "pt-record/commands/data_mappings.h"

#include <sys/mman.h>

#define PAGE_SIZE UINT64_C(4096)
#define KERNEL_TEXT_START UINT64_C(0xffffffff80000000)

void data_mappings_free(struct data_mappings *mappings)
{
	ARRAY_EACH(segments, &mappings->segments)
		array_free(segments);
	array_free(&mappings->segments);
	intern_free(&mappings->paths);
	buffer_free(&mappings->code_mappings);
}

void data_mappings_note_sideband(struct data_mappings *mappings, uint64_t sample_type,
				 struct span records)
{
	struct cursor rest = cursor_over(records);
	struct sideband_record record;

	while (sideband_next(&rest, sample_type, &record)) {
		if (!sideband_maps_code(&record))
			continue;
		if (record.pid == UNKNOWN_ID)
			mappings->has_kernel = true;
		else
			sideband_encode(&mappings->code_mappings, &record);
	}
}

int data_mappings_note_file(struct error *err, struct data_mappings *mappings, const char *path,
			    const struct elf_file *file)
{
	uint32_t number;

	if (intern_add(err, &mappings->paths, path, strlen(path), &number) < 0 ||
	    ARRAY_EXTEND(err, &mappings->segments, (size_t)number + 1) < 0)
		return -1;
	ARRAY_EACH(segment, &file->segments) {
		if (segment->p_type == PT_LOAD &&
		    ARRAY_PUSH(err, &mappings->segments.items[number], *segment) < 0)
			return -1;
	}
	return 0;
}

static void encode_beside(const segment_list *segments, const struct sideband_record *code,
			  struct buffer *records)
{
	uint64_t last_byte = code->mmap.size - 1, bias = 0;
	bool is_found = false;

	ARRAY_EACH(segment, segments) {
		if (!(segment->p_flags & PF_X) || segment->p_offset > code->mmap.offset + last_byte)
			continue;
		bias = code->mmap.start - code->mmap.offset -
		       (segment->p_vaddr - segment->p_offset);
		is_found = true;
	}
	ARRAY_EACH(segment, segments) {
		struct sideband_record data = *code;
		uint64_t lead = segment->p_vaddr % PAGE_SIZE;

		if (!is_found || segment->p_flags & PF_X)
			continue;
		data.misc |= PERF_RECORD_MISC_MMAP_DATA;
		data.mmap.protection = PROT_READ;
		data.mmap.start = bias + segment->p_vaddr - lead;
		data.mmap.offset = segment->p_offset - lead;
		data.mmap.size = lead + segment->p_filesz;
		sideband_encode(records, &data);
	}
}

int data_mappings_encode(struct error *err, const struct data_mappings *mappings,
			 struct buffer *records)
{
	struct cursor rest = cursor_over(buffer_span(&mappings->code_mappings));
	struct sideband_record record = {
		.type = PERF_RECORD_MMAP,
		.misc = PERF_RECORD_MISC_KERNEL,
		.pid = UNKNOWN_ID,
		.mmap = { KERNEL_TEXT_START, ~KERNEL_TEXT_START, .path = "[kernel.kallsyms]" },
	};

	if (!mappings->has_kernel)
		sideband_encode(records, &record);
	while (sideband_next(&rest, SIDEBAND_SAMPLE_TYPE, &record)) {
		uint32_t number =
			intern_find(&mappings->paths, record.mmap.path, strlen(record.mmap.path));

		if (number)
			encode_beside(&mappings->segments.items[number], &record, records);
	}
	return buffer_check(err, &mappings->code_mappings) < 0 ? -1 : buffer_check(err, records);
}

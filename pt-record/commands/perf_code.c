#include "pt-record/commands/perf_code.h"

#include "common/jit/jitdump.h"
#include "common/ptrec/local_files.h"
#include "common/ptrec/recording_chunks.h"
#include "common/util/notice.h"

#define MISSING_REPORTED 10
#define PAGE_SHIFT 12

struct mapped_image {
	uint64_t start, size;
	uint32_t image;
};

void perf_code_free(struct perf_code *code)
{
	store_close(&code->store);
	intern_free(&code->listed_paths);
	intern_free(&code->seen_files);
	array_free(&code->listed_ids);
	image_index_free(&code->images);
	array_free(&code->mappings);
	map_free(&code->sampled_pages);
	map_free(&code->embedded);
	map_free(&code->jit_files_read);
	kernel_functions_free(&code->kernel_functions);
}

/* ---- Files */

int perf_code_note_build_id(struct error *err, struct perf_code *code,
			    const struct capture_image *image)
{
	uint32_t number;

	if (intern_add(err, &code->listed_paths, image->path, strlen(image->path), &number) < 0 ||
	    ARRAY_EXTEND(err, &code->listed_ids, number + 1) < 0)
		return -1;
	code->listed_ids.items[number] = image->build_id;
	return 0;
}

static int write_part(struct error *err, void *out, const struct image_part *part)
{
	return recording_write(
		err, out,
		&(struct capture_item){ .type = CAPTURE_IMAGE_PART, .image_part = *part });
}

static int embed(struct error *err, struct perf_code *code, uint32_t id)
{
	const struct capture_image *image = image_index_find(&code->images, id);
	unsigned kinds = embedding_parts(code->embedding);
	AUTO(elf_file_closep) struct elf_file *file = NULL;
	struct error problem;

	if (!kinds || map_get(&code->embedded, id))
		return 0;
	if (map_put(err, &code->embedded, id, 1) < 0)
		return -1;
	if (local_image_open(&problem, image->path, &image->build_id, code->symfs, &file) < 0) {
		if (++code->missing_count <= MISSING_REPORTED)
			notice("no code for %s: %s", image->path, problem.message);
		return 0;
	}
	if (code->store.path)
		return store_write_file(err, &code->store, image, file, kinds, code->out);
	return image_split(err, file, id, kinds, write_part, code->out);
}

static int announce(struct error *err, struct perf_code *code, struct capture_image image)
{
	AUTO(elf_file_closep) struct elf_file *file = NULL;
	struct error reported_later;

	if (local_image_open(&reported_later, image.path, &image.build_id, code->symfs, &file) ==
	    0) {
		image.size = file->bytes.size;
		image.build_id = file->build_id;
	}
	if (image_index_add(err, &code->images, image) < 0)
		return -1;
	return recording_write(err, code->out,
			       &(struct capture_item){ .type = CAPTURE_IMAGE, .image = image });
}

static int take_file(struct error *err, struct perf_code *code,
		     const struct sideband_record *record)
{
	struct capture_image image = { .device = record->mmap.device,
				       .inode = record->mmap.inode,
				       .build_id = record->mmap.build_id,
				       .path = record->mmap.path };
	uint32_t listed = intern_find(&code->listed_paths, image.path, strlen(image.path));
	AUTO(buffer_free) struct buffer key = { 0 };

	if (!image.build_id.size && listed)
		image.build_id = code->listed_ids.items[listed];
	buffer_append(&key, (uint64_t[]){ image.device, image.inode }, 2 * sizeof(uint64_t));
	buffer_append(&key, &image.build_id, sizeof(image.build_id));
	buffer_append_string(&key, image.path);
	int is_new = buffer_check(err, &key) < 0
			     ? -1
			     : intern_add(err, &code->seen_files, key.data, key.size, &image.id);

	if (is_new < 0 || (is_new && announce(err, code, image) < 0))
		return -1;
	if (!code->has_only_samples)
		return embed(err, code, image.id);
	map_free(&code->sampled_pages);
	return ARRAY_PUSH(err, &code->mappings,
			  (struct mapped_image){ record->mmap.start, record->mmap.size, image.id });
}

static int embed_at(struct error *err, struct perf_code *code, uint64_t address)
{
	if (map_get(&code->sampled_pages, address >> PAGE_SHIFT))
		return 0;
	ARRAY_EACH(mapping, &code->mappings) {
		if (address - mapping->start < mapping->size &&
		    embed(err, code, mapping->image) < 0)
			return -1;
	}
	return map_put(err, &code->sampled_pages, address >> PAGE_SHIFT, 1);
}

/* ---- Names */

static int attach(struct error *err, struct perf_code *code, uint32_t kind, uint32_t pid,
		  const struct buffer *contents)
{
	struct capture_item item = { CAPTURE_ATTACHMENT, .attachment = { kind, .pid = pid } };

	for (struct cursor rest = cursor_over(buffer_span(contents)); cursor_left(&rest);) {
		item.attachment.data =
			blob_plain(cursor_span(&rest, min_u64(cursor_left(&rest), 4 * MIB)));
		if (recording_write(err, code->out, &item) < 0)
			return -1;
	}
	return buffer_check(err, contents);
}

static int attach_jit_file(struct error *err, struct perf_code *code,
			   const struct sideband_record *record)
{
	AUTO(buffer_free) struct buffer contents = { 0 };
	unsigned already_read = (unsigned)map_get(&code->jit_files_read, record->pid);
	unsigned kind = local_jit_file_read(record, code->symfs, already_read, &contents);

	/* Any file can be mapped under a jitdump's name. */
	if (!kind || (kind == ATTACHMENT_JITDUMP && !jitdump_header_size(buffer_span(&contents))))
		return 0;
	if (attach(err, code, kind, record->pid, &contents) < 0)
		return -1;
	return map_put(err, &code->jit_files_read, record->pid, already_read | 1u << kind);
}

int perf_code_take_attachment(struct error *err, struct perf_code *code,
			      const struct capture_item *item)
{
	AUTO(buffer_free) struct buffer text = { 0 };

	if (!code->has_only_samples || item->attachment.kind != ATTACHMENT_KALLSYMS)
		return recording_write(err, code->out, item);
	return blob_append(err, item->attachment.data, &text) < 0
		       ? -1
		       : kernel_functions_load(err, &code->kernel_functions, buffer_span(&text));
}

/* ---- Mappings and samples, which need the files and names */

int perf_code_take_mapping(struct error *err, struct perf_code *code,
			   const struct sideband_record *record)
{
	if (attach_jit_file(err, code, record) < 0)
		return -1;
	return mapping_path_is_image(record->mmap.path) && !ends_with(record->mmap.path, ".dump")
		       ? take_file(err, code, record)
		       : 0;
}

int perf_code_take_samples(struct error *err, struct perf_code *code, const struct buffer *samples)
{
	AUTO(buffer_free) struct buffer kallsyms = { 0 };

	for (const struct packed_sample *sample = NULL;
	     code->has_only_samples && (sample = packed_sample_next(samples, sample));) {
		if (embed_at(err, code, sample->ip) < 0)
			return -1;
		for (size_t i = 0; i < packed_sample_value_count(sample); i++) {
			if (embed_at(err, code, packed_sample_values(sample)[i]) < 0)
				return -1;
		}
	}
	kernel_functions_pick(&code->kernel_functions, samples, &kallsyms);
	return attach(err, code, ATTACHMENT_KALLSYMS, UNKNOWN_ID, &kallsyms);
}

#include "pt-record/recording/images.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "common/io/truncation.h"
#include "common/util/text.h"
#include "pt-record/system/proc.h"

#define COPIED_SIZE_LIMIT MIB

/* Loaders map a library in a memfd privately. JIT compilers share theirs, to write to it. */
static bool may_be_elf(const struct sideband_record *mapping)
{
	return mapping_path_is_image(mapping->mmap.path) ||
	       (starts_with(mapping->mmap.path, "/memfd:") && !(mapping->mmap.flags & MAP_SHARED));
}

/* The writer may be behind, and a plugin is often rebuilt in place as soon as it is unloaded. */
static void copy_if_small(struct elf_file **file)
{
	AUTO(elf_file_closep) struct elf_file *copy = NULL;
	struct error ignored;

	if ((*file)->bytes.size > COPIED_SIZE_LIMIT ||
	    elf_file_from_copy(&ignored, (*file)->bytes, (*file)->name, &copy) < 0 ||
	    !truncation_has_spared((*file)->bytes))
		return;
	elf_file_close(*file);
	*file = TAKE(copy);
}

static int find_slot(struct error *err, struct images *images,
		     const struct sideband_record *mapping, struct embedded_image **ret)
{
	AUTO(buffer_free) struct buffer name = { 0 };
	uint32_t number;

	buffer_append(&name, &mapping->mmap.device, sizeof(mapping->mmap.device));
	buffer_append(&name, &mapping->mmap.inode, sizeof(mapping->mmap.inode));
	buffer_append_string(&name, mapping->mmap.path);
	if (buffer_check(err, &name) < 0 ||
	    intern_add(err, &images->names, name.data, name.size, &number) < 0 ||
	    ARRAY_EXTEND(err, &images->latest, number) < 0)
		return -1;
	*ret = &images->latest.items[number - 1];
	return 0;
}

/* Takes over the file. */
static int embed(struct error *err, struct images *images, struct writer *writer,
		 const struct sideband_record *mapping, struct elf_file *file, uint32_t id,
		 uint64_t time)
{
	AUTO(write_batch_free) struct write_batch batch = { 0 };
	char *path = strdup(mapping->mmap.path);
	struct capture_image image = { id,
				       time,
				       mapping->mmap.device,
				       mapping->mmap.inode,
				       file->bytes.size,
				       file->build_id,
				       path };
	struct batch_item entry = { { CAPTURE_IMAGE, .image = image },
				    path,
				    .file = images->defers_code ? NULL : file };
	int deferred =
		images->defers_code ? deferred_code_add_file(err, &images->deferred, id, file) : 0;

	if (write_batch_add(err, &batch, entry) < 0 || deferred < 0)
		return -1;
	return path ? writer_submit(err, writer, &batch) : error_memory(err);
}

/* NULL if the file cannot be had, or is the one that `image` stands for and is not `needed_anyway`.
 */
static struct elf_file *open_if_new(const struct sideband_record *mapping,
				    const id_list *neighbours, struct embedded_image *image,
				    bool needed_anyway, bool *is_new)
{
	struct elf_file *file = NULL;
	struct error ignored;
	struct stat status;

	*is_new = !image->id;
	if (strcmp(mapping->mmap.path, "[vdso]") == 0)
		return *is_new || needed_anyway ? proc_copy_vdso(mapping) : NULL;

	AUTO(close_fd) int fd = proc_open_mapped_file(mapping, neighbours);

	if (fd < 0 || fstat(fd, &status) < 0)
		return NULL;

	/* A file that was rebuilt often gets its old inode back. */
	uint64_t modified =
		(uint64_t)status.st_mtim.tv_sec * NS_PER_SECOND + (uint64_t)status.st_mtim.tv_nsec;

	*is_new |= image->size != (uint64_t)status.st_size || image->modified != modified;
	if (!*is_new && !needed_anyway)
		return NULL;
	image->size = (uint64_t)status.st_size;
	image->modified = modified;
	return elf_file_from_fd(&ignored, fd, mapping->mmap.path, &file) < 0 ? NULL : file;
}

int images_find(struct error *err, struct images *images, struct writer *writer,
		struct target *target, const struct sideband_record *mapping,
		const id_list *neighbours, const struct embedded_image **ret)
{
	struct embedded_image *image;

	*ret = NULL;
	if (!may_be_elf(mapping))
		return 0;
	if (find_slot(err, images, mapping, &image) < 0)
		return -1;

	bool is_new;
	AUTO(elf_file_closep)
	struct elf_file *file =
		open_if_new(mapping, neighbours, image, target && !image->was_searched, &is_new);

	if (file) {
		image->sites.count = 0;
		image->was_searched = target;
		if (target &&
		    target_search(err, target, file, mapping->mmap.inode, &image->sites) < 0)
			return -1;
	}
	if (file && is_new) {
		uint64_t time = image->id ? mapping->time : 0;

		image->id = ++images->count;
		if (!images->defers_code)
			copy_if_small(&file);
		if (embed(err, images, writer, mapping, TAKE(file), image->id, time) < 0)
			return -1;
	}
	if (image->id && images->defers_code &&
	    deferred_code_note_mapping(err, &images->deferred, writer, mapping->pid, image->id) < 0)
		return -1;
	*ret = image->id ? image : NULL;
	return 0;
}

void images_free(struct images *images)
{
	ARRAY_EACH(image, &images->latest)
		array_free(&image->sites);
	array_free(&images->latest);
	intern_free(&images->names);
	deferred_code_free(&images->deferred);
}

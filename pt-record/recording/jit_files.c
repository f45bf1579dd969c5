#include "pt-record/recording/jit_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/io/files.h"
#include "pt-record/system/proc.h"

#define PIECE_LIMIT (16 * MIB)
#define SMALLEST_BUFFER 512
/* Beyond so many files, those of processes that ended before any snapshot are given up. */
#define HELD_BACK_LIMIT 1024

static bool is_followed(const struct jit_files *files, uint32_t kind, uint32_t pid)
{
	ARRAY_EACH(file, &files->files) {
		if (file->kind == kind && file->pid == pid && !file->process_ended)
			return true;
	}
	return false;
}

static void release(struct jit_file *file)
{
	free(file->name);
	buffer_free(&file->search.unfinished);
	close_fd(&file->fd);
	close_fd(&file->folder);
}

static int follow(struct error *err, struct jit_files *files, struct jit_file file)
{
	if (ARRAY_PUSH(err, &files->files, file) == 0)
		return 0;
	release(&file);
	return -1;
}

int jit_files_expect_map(struct error *err, struct jit_files *files, uint32_t pid)
{
	struct jit_file file = { .kind = ATTACHMENT_PERF_MAP, .pid = pid, .fd = -1 };

	if (is_followed(files, file.kind, pid))
		return 0;
	if (asprintf(&file.name, "perf-%u.map", proc_inner_pid(pid)) < 0)
		return error_memory(err);
	/* The process's own /tmp, which stays in reach after it has gone. */
	file.folder = open(proc_path(proc_live_thread(pid), "root/tmp").text,
			   O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (file.folder < 0)
		file.folder = open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC);
	file.owner = proc_owner(pid);
	return follow(err, files, file);
}

int jit_files_note_mapping(struct error *err, struct jit_files *files,
			   const struct sideband_record *mapping, const id_list *neighbours)
{
	const char *name = path_last_part(mapping->mmap.path);
	struct jit_file file = { .kind = ATTACHMENT_JITDUMP, .pid = mapping->pid, .folder = -1 };

	if (!starts_with(name, "jit-") || !ends_with(name, ".dump"))
		return 0;
	if (is_followed(files, file.kind, file.pid))
		return 1;
	file.fd = proc_open_mapped_file(mapping, neighbours);
	return file.fd < 0 || follow(err, files, file) == 0 ? 1 : -1;
}

void jit_files_note_exit(struct jit_files *files, uint32_t pid)
{
	ARRAY_EACH(file, &files->files)
		file->process_ended |= file->pid == pid;
}

/* Anyone can put a link in /tmp, and root must not copy what it leads to into a recording. */
static void try_to_open_map(struct jit_file *file)
{
	struct stat status;

	if (fstatat(file->folder, file->name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !S_ISREG(status.st_mode))
		return;

	AUTO(close_fd)
	int fd = openat(file->folder, file->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
	    (status.st_uid == file->owner || file->owner == UNKNOWN_ID))
		file->fd = take_fd(&fd);
}

static int read_growth(struct error *err, const struct jit_files *files, struct jit_file *file,
		       struct writer *writer, uint64_t time)
{
	struct stat status;

	if (file->fd < 0)
		try_to_open_map(file);
	if (file->fd < 0 || fstat(file->fd, &status) < 0)
		return 0;
	if ((uint64_t)status.st_size < file->offset && file->kind == ATTACHMENT_PERF_MAP)
		file->offset = 0; /* it was written anew */
	while (file->offset < (uint64_t)status.st_size) {
		AUTO(buffer_free) struct buffer piece = { 0 };
		size_t size = min_u64((uint64_t)status.st_size - file->offset, PIECE_LIMIT);
		struct capture_item item = {
			CAPTURE_ATTACHMENT, .attachment = { file->kind, file->pid, .time = time }
		};

		if (!buffer_reserve(&piece, size))
			return error_memory(err);
		if (!file_read_at(file->fd, piece.data, size, file->offset))
			return 0;
		piece.size = size;
		file->offset += size;
		if (files->target && !file->process_ended &&
		    jit_sites_search(err, files->sites, files->target, &file->search, file->kind,
				     file->pid, buffer_span(&piece)) < 0)
			return -1;
		if (writer_submit_bytes(err, writer, item, &piece) < 0)
			return -1;
	}
	return 0;
}

/* Readers wait for a line's end, since the rest may yet come. Once the process has gone, a last
 * line without one is whole, unless it stops where a buffer that was never flushed would begin. */
static int end_last_line(struct error *err, const struct jit_file *file, struct writer *writer,
			 uint64_t time)
{
	struct capture_item item = { CAPTURE_ATTACHMENT,
				     .attachment = { file->kind, file->pid, .time = time } };
	AUTO(buffer_free) struct buffer line_end = { 0 };
	char last;

	if (file->kind != ATTACHMENT_PERF_MAP || file->offset % SMALLEST_BUFFER == 0 ||
	    !file_read_at(file->fd, &last, 1, file->offset - 1) || last == '\n')
		return 0;
	buffer_append(&line_end, "\n", 1);
	return buffer_check(err, &line_end) < 0 ? -1
						: writer_submit_bytes(err, writer, item, &line_end);
}

int jit_files_read(struct error *err, struct jit_files *files, struct writer *writer, uint64_t time)
{
	for (size_t i = files->files.count; i-- > 0;) {
		struct jit_file *file = &files->files.items[i];
		bool is_held_back =
			files->deferred && !deferred_code_is_stored(files->deferred, file->pid);

		if (is_held_back && files->files.count <= HELD_BACK_LIMIT)
			continue;
		if (!is_held_back && read_growth(err, files, file, writer, time) < 0)
			return -1;
		if (file->process_ended) {
			if (!is_held_back && end_last_line(err, file, writer, time) < 0)
				return -1;
			release(file);
			*file = files->files.items[--files->files.count];
		}
	}
	return 0;
}

void jit_files_free(struct jit_files *files)
{
	ARRAY_EACH(file, &files->files)
		release(file);
	array_free(&files->files);
}

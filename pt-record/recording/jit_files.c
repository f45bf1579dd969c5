#include "pt-record/recording/jit_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/io/files.h"
#include "common/jit/jitdump.h"
#include "common/util/checksum.h"
#include "common/util/notice.h"
#include "pt-record/system/anchor.h"
#include "pt-record/system/ledger.h"
#include "pt-record/system/proc.h"
#include "pt-record/system/target_files.h"

#define PIECE_LIMIT (16 * MIB)
#define SMALLEST_BUFFER 512
/* Beyond this many files, those of processes that ended before any snapshot are given up. */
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
	file.folder = target_open_tmp(pid);
	file.owner = proc_owner(pid);
	file.process_start = proc_start_time(pid);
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
	file.fd = target_open_mapped_file(mapping, neighbours);
	return file.fd < 0 || follow(err, files, file) == 0 ? 1 : -1;
}

void jit_files_note_exit(struct jit_files *files, uint32_t pid)
{
	ARRAY_EACH(file, &files->files)
		file->process_ended |= file->pid == pid;
}

/* Anyone can put a link in /tmp, and root must not copy what it leads to into a recording. A map
 * that root owns may be from a process that has since dropped root, or from an earlier process with
 * the same pid. Returns the reason to refuse the file, or NULL. */
static const char *find_doubt(const struct jit_file *file, const struct stat *status)
{
	if (!S_ISREG(status->st_mode))
		return "it is not a regular file";
	if (status->st_uid == file->owner && file->owner != 0)
		return NULL;
	if (status->st_nlink > 1)
		return "it has several links";
	if (status->st_uid == file->owner || file->owner == UNKNOWN_ID)
		return NULL;
	if (status->st_uid != 0)
		return "another user owns it";
	return (uint64_t)(status->st_mtime + 1) * NS_PER_SECOND < file->process_start
		       ? "root wrote it before the process began"
		       : NULL;
}

static void try_to_open_map(struct jit_file *file)
{
	AUTO(close_fd)
	int handle = openat(file->folder, file->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;

	if (handle < 0 || fstat(handle, &status) < 0)
		return;

	const char *doubt = find_doubt(file, &status);

	/* The process may have changed its user since we last looked. */
	if (doubt && status.st_uid == proc_owner(file->pid)) {
		file->owner = status.st_uid;
		doubt = find_doubt(file, &status);
	}
	if (!doubt)
		file->fd = target_open_regular(take_fd(&handle));
	if (file->fd >= 0 || file->was_refused)
		return;
	file->was_refused = true;
	ledger_lose(LOSS_NAMES, 1);
	notice("/tmp/%s is not used, because %s; the generated code of process %u will have no names",
	       file->name, doubt ?: "it cannot be read", file->pid);
}

/* Any file can be mapped under a jitdump's name. */
static bool may_be_stored(const struct jit_file *file, uint64_t size)
{
	uint8_t start[4 * KIB];

	size = min_u64(size, sizeof(start));
	return file->kind != ATTACHMENT_JITDUMP || file->offset ||
	       (file_read_at(file->fd, start, size, 0) &&
		jitdump_header_size((struct span){ start, size }));
}

static int submit_old_names(struct error *err, const struct jit_file *file, uint64_t size,
			    struct capture_item item, struct writer *writer)
{
	AUTO(write_batch_free) struct write_batch batch = { 0 };
	struct batch_item entry = { .item = item };

	if (old_names_create(err, file->fd, size, file->pid, &entry.old_names) < 0 ||
	    write_batch_add(err, &batch, entry) < 0)
		return -1;
	return writer_submit(err, writer, &batch);
}

static uint32_t tail_checksum(const struct jit_file *file)
{
	uint8_t tail[SMALLEST_BUFFER];
	size_t size = min_u64(file->offset, sizeof(tail));

	return file_read_at(file->fd, tail, size, file->offset - size)
		       ? checksum_bytes(0, (struct span){ tail, size })
		       : 0;
}

/* A perf map has no times. An empty piece tells the decoder that the next lines were written after
 * its time. */
static int note_reading(struct error *err, struct jit_file *file, struct writer *writer,
			struct capture_item item, uint64_t end)
{
	AUTO(buffer_free) struct buffer nothing = { 0 };
	uint64_t unchanged_at = file->unchanged_at;

	/* The JVM rewrites its whole map each time, and the new one is usually longer. */
	if (end < file->offset || tail_checksum(file) != file->tail_checksum)
		file->offset = 0;
	file->unchanged_at = file->offset == end ? item.attachment.time : 0;
	if (!unchanged_at || file->unchanged_at)
		return 0;
	item.attachment.time = unchanged_at;
	return writer_submit_bytes(err, writer, item, &nothing);
}

/* A jitdump is dated by the monotonic clock, which NTP steers. Over hours that drifts from PT's
 * clock by far more than the time between compiling code and running it. */
static int submit_anchor(struct error *err, const struct capture_info *info, struct writer *writer)
{
	if (!info || !capture_has_packets(info) || info->modelled_time || !info->tsc.mult)
		return 0;

	struct anchor anchor = anchor_take(&info->tsc);
	struct capture_item item = { CAPTURE_ATTACHMENT,
				     .attachment = { ATTACHMENT_ANCHOR, UNKNOWN_ID,
						     .time = anchor.time } };
	AUTO(buffer_free) struct buffer monotonic = { 0 };

	buffer_append(&monotonic, &anchor.monotonic, sizeof(anchor.monotonic));
	return writer_submit_bytes(err, writer, item, &monotonic);
}

static int read_growth(struct error *err, const struct jit_files *files, struct jit_file *file,
		       struct writer *writer, uint64_t time)
{
	struct capture_item item = { CAPTURE_ATTACHMENT,
				     .attachment = { file->kind, file->pid, .time = time } };
	bool is_searched = files->target && !file->process_ended;
	struct stat status;

	if (file->fd < 0)
		try_to_open_map(file);
	if (file->fd < 0 || fstat(file->fd, &status) < 0 ||
	    !may_be_stored(file, (uint64_t)status.st_size))
		return 0;

	uint64_t end = (uint64_t)status.st_size;

	if (file->kind == ATTACHMENT_PERF_MAP && note_reading(err, file, writer, item, end) < 0)
		return -1;
	if (file->kind == ATTACHMENT_JITDUMP && file->offset < end &&
	    submit_anchor(err, files->info, writer) < 0)
		return -1;

	bool is_old = !file->offset && end > OLD_NAMES_SIZE;

	if (is_old && submit_old_names(err, file, end, item, writer) < 0)
		return -1;
	if (is_old && !is_searched)
		file->offset = end;
	while (file->offset < end) {
		AUTO(buffer_free) struct buffer piece = { 0 };
		size_t size = min_u64(end - file->offset, PIECE_LIMIT);

		if (!buffer_reserve(&piece, size))
			return error_memory(err);
		if (!file_read_at(file->fd, piece.data, size, file->offset))
			return 0;
		piece.size = size;
		file->offset += size;
		if (is_searched && jit_sites_search(err, files->sites, files->target, &file->search,
						    file->kind, file->pid, buffer_span(&piece)) < 0)
			return -1;
		if (!is_old && writer_submit_bytes(err, writer, item, &piece) < 0)
			return -1;
	}
	file->tail_checksum = tail_checksum(file);
	return 0;
}

/* Readers wait for a line's end, since the rest may yet come. Once the process has gone, a last
 * line with no newline is complete, so one is added. The exception is a file that ends at a buffer
 * boundary, whose last buffer may never have been flushed. */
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

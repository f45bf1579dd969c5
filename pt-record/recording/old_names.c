#include "pt-record/recording/old_names.h"

#include <fcntl.h>

#include "common/io/files.h"
#include "common/jit/jitdump.h"
#include "common/jit/perf_map.h"
#include "common/ptrec/recording_chunks.h"
#include "common/util/notice.h"
#include "common/util/units.h"
#include "pt-record/system/ledger.h"
#include "pt-record/system/proc.h"

#define PIECE_SIZE (4 * MIB)
/* Of the entries that are still in use, the newest are kept, up to both limits. */
#define ENTRY_LIMIT ((size_t)1 << 19)
#define SIZE_LIMIT (256 * MIB)

/* Where in the file an entry is. */
struct extent {
	uint64_t address; /* of its code; 0 if no later entry can replace it */
	uint64_t offset, size; /* the size is 0 once a later entry has replaced it */
};

struct old_names {
	int fd;
	uint32_t pid;
	uint64_t size;
	struct processes table;
	struct code_ranges code; /* empty if the process has gone */
	struct jitdump jitdump;
	ARRAY(struct extent) kept;
	struct map numbers; /* by address: the index in `kept`, plus one */
	uint64_t header_size, given_up;
};

void old_names_destroy(struct old_names *names)
{
	if (!names)
		return;
	close_fd(&names->fd);
	processes_free(&names->table);
	array_free(&names->kept);
	map_free(&names->numbers);
	free(names);
}

DEFINE_CLEANUP(struct old_names *, old_names_destroy)

int old_names_create(struct error *err, int fd, uint64_t size, uint32_t pid, struct old_names **ret)
{
	AUTO(old_names_destroyp) struct old_names *names = malloc(sizeof(*names));

	if (!names)
		return error_memory(err);
	*names = (struct old_names){ fcntl(fd, F_DUPFD_CLOEXEC, 0), pid, .size = size };
	if (names->fd < 0)
		return error_errno(err, "cannot keep the JIT names of process %u open", pid);
	if (proc_read_code(err, pid, &names->table, &names->code) < 0)
		return -1;
	*ret = TAKE(names);
	return 0;
}

/* ---- Choosing */

static int compact(struct error *err, struct old_names *names)
{
	size_t first = names->kept.count;
	uint64_t size = 0;

	for (size_t i = names->kept.count; i-- > 0;) {
		struct extent extent = names->kept.items[i];

		size += extent.size;
		if (extent.size && (size > SIZE_LIMIT || names->kept.count - first == ENTRY_LIMIT))
			names->given_up++;
		else if (extent.size)
			names->kept.items[--first] = extent;
	}
	ARRAY_REMOVE(&names->kept, 0, first);
	map_free(&names->numbers);
	for (size_t i = 0; i < names->kept.count; i++) {
		if (map_put(err, &names->numbers, names->kept.items[i].address, i + 1) < 0)
			return -1;
	}
	return 0;
}

static int note_entry(struct error *err, struct old_names *names, struct extent extent)
{
	if (names->code.count && !code_ranges_find(&names->code, extent.address))
		return 0;
	if (names->kept.count == 2 * ENTRY_LIMIT && compact(err, names) < 0)
		return -1;

	uint64_t earlier = map_get(&names->numbers, extent.address);

	if (earlier)
		names->kept.items[earlier - 1].size = 0;
	return ARRAY_PUSH(err, &names->kept, extent) < 0
		       ? -1
		       : map_put(err, &names->numbers, extent.address, names->kept.count);
}

/* Code that has moved gets its name from the entry for its old address, which must stay. */
static void pin(struct old_names *names, uint64_t address)
{
	uint64_t number = map_get(&names->numbers, address);

	if (number)
		names->kept.items[number - 1].address = 0;
	map_remove(&names->numbers, address);
}

/* Reads one entry, skipping whatever comes before it. `ret` gets its address. */
static bool next_entry(struct old_names *names, uint32_t kind, struct cursor *bytes, uint64_t *ret)
{
	struct perf_map_entry line = { 0 };
	struct jitdump_code code = { 0 };
	size_t bad_lines = 0;
	bool is_found = kind == ATTACHMENT_PERF_MAP ? perf_map_next(bytes, &line, &bad_lines)
						    : jitdump_next(&names->jitdump, bytes, &code);

	if (code.moved_from)
		pin(names, code.moved_from);
	*ret = line.start ?: code.address;
	return is_found;
}

/* Chooses the entries to keep. Sets `ret` to the offset of the entry that is still being
 * written. */
static int choose(struct error *err, struct old_names *names, uint32_t kind, uint64_t *ret)
{
	AUTO(free_memory) uint8_t *piece = malloc(PIECE_SIZE);

	if (!piece)
		return error_memory(err);
	for (uint64_t offset = 0;;) {
		size_t size = min_u64(names->size - offset, PIECE_SIZE), done = 0;
		struct cursor bytes = cursor_over((struct span){ piece, size });

		*ret = names->size;
		if (!file_read_at(names->fd, piece, size, offset))
			return 0;
		if (!offset && kind == ATTACHMENT_JITDUMP)
			done = names->header_size =
				jitdump_header_size((struct span){ piece, size });
		for (uint64_t address; next_entry(names, kind, &bytes, &address);) {
			size_t end = size - cursor_left(&bytes);

			if (note_entry(err, names,
				       (struct extent){ address, offset + done, end - done }) < 0)
				return -1;
			done = end;
		}
		done = size - cursor_left(&bytes);
		if (names->jitdump.malformed ||
		    (kind == ATTACHMENT_JITDUMP && !done && size == PIECE_SIZE))
			return 0;
		*ret = offset + done;
		if (offset + size == names->size)
			return 0;
		offset += done ?: size; /* a line that fills a whole piece is skipped */
	}
}

/* ---- Writing */

static int flush(struct error *err, struct buffer *piece, struct capture_item item,
		 struct output *out)
{
	item.attachment.data = blob_plain(buffer_span(piece));
	piece->size = 0;
	return item.attachment.data.size ? recording_write(err, out, &item) : 0;
}

static void append_extent(const struct old_names *names, uint64_t offset, uint64_t size,
			  struct buffer *piece)
{
	uint8_t *room = size ? buffer_reserve(piece, size) : NULL;

	if (room && file_read_at(names->fd, room, size, offset))
		piece->size += size;
}

int old_names_write(struct error *err, struct old_names *names, struct capture_item attachment,
		    struct output *out)
{
	AUTO(buffer_free) struct buffer piece = { 0 };
	uint64_t unfinished;

	if (choose(err, names, attachment.attachment.kind, &unfinished) < 0 ||
	    compact(err, names) < 0)
		return -1;
	append_extent(names, 0, names->header_size, &piece);
	ARRAY_EACH(extent, &names->kept) {
		append_extent(names, extent->offset, extent->size, &piece);
		if (piece.size >= PIECE_SIZE && flush(err, &piece, attachment, out) < 0)
			return -1;
	}
	append_extent(names, unfinished, names->size - unfinished, &piece);
	if (names->given_up) {
		ledger_lose(LOSS_NAMES, 1);
		notice("process %u has named too much code to store (%s), so its oldest functions may show without names",
		       names->pid, format_size(names->size).text);
	}
	return buffer_check(err, &piece) < 0 ? -1 : flush(err, &piece, attachment, out);
}

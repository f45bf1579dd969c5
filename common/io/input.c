#include "common/io/input.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>

#include "common/io/files.h"
#include "common/io/interrupt.h"
#include "common/io/tap.h"
#include "common/util/notice.h"

#define READ_AHEAD (16 * KIB)

enum packing {
	PACKING_UNKNOWN,
	PACKING_NONE,
	PACKING_GZIP,
	PACKING_ZSTD
};

struct input {
	char *name;
	int fd;
	bool is_file, ended, compression_damaged;
	struct buffer window; /* unread bytes begin at `start` */
	size_t start;
	uint64_t offset;
	struct tap tap;

	enum packing packing;
	struct buffer packed;
	size_t packed_start;
	bool packed_ended, inside_frame;
	z_stream gzip;
	ZSTD_DStream *zstd;
};

int input_adopt(struct error *err, int fd, const char *name, struct input **ret)
{
	AUTO(input_closep) struct input *in = calloc(1, sizeof(*in));
	struct stat status;

	if (!in) {
		close(fd);
		return error_memory(err);
	}
	in->fd = fd;
	in->name = strdup(name);
	if (!in->name)
		return error_memory(err);
	if (fstat(fd, &status) < 0)
		return error_errno(err, "%s", name);
	if (S_ISDIR(status.st_mode))
		return error_set(err, "%s is a folder; name a file in it", name);
	in->is_file = S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) == 0;
	if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) {
		file_widen_pipe(fd);
		interrupt_outlive_first();
	}
	*ret = TAKE(in);
	return 0;
}

int input_open(struct error *err, const char *path, struct input **ret)
{
	bool is_standard = strcmp(path, "-") == 0;

	if (is_standard && isatty(STDIN_FILENO))
		return error_usage(err, "no input: name a file or use a pipe (see --help)");
	int fd = is_standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			     : open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return error_errno(err, "cannot read %s", path);
	return input_adopt(err, fd, is_standard ? "standard input" : path, ret);
}

static void end_unpacking(struct input *in)
{
	if (in->packing == PACKING_GZIP)
		inflateEnd(&in->gzip);
	ZSTD_freeDStream(TAKE(in->zstd));
	buffer_free(&in->packed);
	in->packing = PACKING_NONE;
}

void input_close(struct input *in)
{
	if (!in)
		return;
	end_unpacking(in);
	tap_close(&in->tap);
	buffer_free(&in->window);
	close(in->fd);
	free(in->name);
	free(in);
}

const char *input_name(const struct input *in)
{
	return in->name;
}

uint64_t input_offset(const struct input *in)
{
	return in->offset;
}

bool input_compression_damaged(const struct input *in)
{
	return in->compression_damaged;
}

static int read_some(struct error *err, struct input *in, struct buffer *into, size_t most,
		     bool *ended)
{
	uint8_t *room = buffer_reserve(into, most);
	ssize_t count;

	if (!room)
		return error_memory(err);
	while ((count = tap_read(&in->tap, in->fd, room, most)) < 0) {
		if (errno == EAGAIN)
			poll(&(struct pollfd){ .fd = in->fd, .events = POLLIN }, 1, -1);
		else if (errno != EINTR)
			return error_errno(err, "cannot read %s", in->name);
	}
	into->size += (size_t)count;
	*ended = count == 0;
	return 0;
}

static int detect_packing(struct error *err, struct input *in)
{
	while (in->window.size < 4 && !in->ended) {
		if (read_some(err, in, &in->window, READ_AHEAD, &in->ended) < 0)
			return -1;
	}
	in->packing = PACKING_NONE;
	if (in->window.size < 4)
		return 0;
	if (memcmp(in->window.data, "\x1f\x8b\x08", 3) == 0) {
		if (inflateInit2(&in->gzip, 16 + MAX_WBITS) != Z_OK)
			return error_memory(err);
		in->packing = PACKING_GZIP;
	} else if (memcmp(in->window.data, "\x28\xb5\x2f\xfd", 4) == 0 ||
		   memcmp(in->window.data + 1, "\x2a\x4d\x18", 3) == 0) {
		in->zstd = ZSTD_createDStream();
		if (!in->zstd)
			return error_memory(err);
		in->packing = PACKING_ZSTD;
	} else {
		return 0;
	}
	in->packed = in->window;
	in->window = (struct buffer){ 0 };
	return 0;
}

/* Returns false if the compressed data is corrupt. */
static bool unpack_step(struct input *in, ZSTD_inBuffer *from, ZSTD_outBuffer *to)
{
	if (in->packing == PACKING_ZSTD) {
		size_t result = ZSTD_decompressStream(in->zstd, to, from);

		if (from->pos || to->pos)
			in->inside_frame = result != 0;
		return !ZSTD_isError(result);
	}
	in->gzip.next_in = (Bytef *)from->src;
	in->gzip.avail_in = (uInt)from->size;
	in->gzip.next_out = to->dst;
	in->gzip.avail_out = (uInt)to->size;
	int result = inflate(&in->gzip, Z_NO_FLUSH);

	from->pos = from->size - in->gzip.avail_in;
	to->pos = to->size - in->gzip.avail_out;
	if (from->pos || to->pos)
		in->inside_frame = result != Z_STREAM_END;
	if (result == Z_STREAM_END)
		result = inflateReset(&in->gzip);
	return result == Z_OK || result == Z_BUF_ERROR;
}

static int unpack_some(struct error *err, struct input *in, size_t most)
{
	ZSTD_inBuffer from = { in->packed.data + in->packed_start,
			       in->packed.size - in->packed_start, 0 };
	ZSTD_outBuffer to = { buffer_reserve(&in->window, most), most, 0 };

	if (!to.dst)
		return error_memory(err);
	bool is_sound = unpack_step(in, &from, &to);

	in->packed_start += from.pos;
	in->window.size += to.pos;
	if (is_sound && (from.pos || to.pos))
		return 0;
	if (is_sound && !in->packed_ended) {
		buffer_drop_front(&in->packed, in->packed_start);
		in->packed_start = 0;
		return read_some(err, in, &in->packed, 128 * KIB, &in->packed_ended);
	}
	in->ended = true;
	in->compression_damaged = !is_sound || in->inside_frame;
	if (in->compression_damaged)
		notice("%s: the %s data around it is %s; reading up to there", in->name,
		       in->packing == PACKING_GZIP ? "gzip" : "zstd",
		       is_sound ? "cut short" : "corrupt");
	return 0;
}

int input_peek(struct error *err, struct input *in, size_t size, struct span *ret)
{
	if (in->packing == PACKING_UNKNOWN && detect_packing(err, in) < 0)
		return -1;
	while (in->window.size - in->start < size && !in->ended) {
		buffer_drop_front(&in->window, in->start);
		in->start = 0;
		size_t most = size - in->window.size + READ_AHEAD;

		if ((in->packing == PACKING_NONE ? read_some(err, in, &in->window, most, &in->ended)
						 : unpack_some(err, in, most)) < 0)
			return -1;
	}
	*ret = (struct span){ in->window.data ? in->window.data + in->start : NULL,
			      in->window.size - in->start };
	return 0;
}

void input_skip(struct input *in, size_t size)
{
	in->start += size;
	in->offset += size;
}

int input_prepare_passing(struct error *err, struct input *in, const struct output *out)
{
	struct span at_hand;

	if (input_peek(err, in, 0, &at_hand) < 0)
		return -1;
	if (in->packing == PACKING_NONE)
		tap_open(&in->tap, in->fd, in->offset + at_hand.size, out);
	return 0;
}

void input_pass_on(struct input *in, size_t size, struct output *out)
{
	tap_write(&in->tap, in->offset - size,
		  (struct span){ in->window.data + in->start - size, size }, out);
}

int input_plain_file(const struct input *in)
{
	return in->is_file && in->packing == PACKING_NONE ? in->fd : -1;
}

bool input_may_block(const struct input *in)
{
	return !in->is_file && !in->ended &&
	       poll(&(struct pollfd){ .fd = in->fd, .events = POLLIN }, 1, 0) <= 0;
}

int input_rewind(struct error *err, struct input *in)
{
	if (lseek(in->fd, 0, SEEK_SET) < 0)
		return error_errno(err, "cannot read %s", in->name);
	in->window.size = in->start = in->offset = 0;
	in->ended = false;
	return 0;
}

int input_make_seekable(struct error *err, struct input *in)
{
	struct span bytes;

	if (input_peek(err, in, 1, &bytes) < 0)
		return -1;
	if (in->is_file && in->packing == PACKING_NONE)
		return in->fd;
	AUTO(close_fd) int copy = file_create_temporary(err);

	if (copy < 0)
		return -1;
	while (bytes.size) {
		if (!file_write_all(copy, bytes.data, bytes.size))
			return error_errno(
				err, "cannot copy %s to a temporary file (TMPDIR names the folder)",
				in->name);
		input_skip(in, bytes.size);
		if (input_peek(err, in, MIB, &bytes) < 0)
			return -1;
	}
	end_unpacking(in);
	close(in->fd);
	in->fd = take_fd(&copy);
	in->is_file = true;
	return input_rewind(err, in) < 0 ? -1 : in->fd;
}

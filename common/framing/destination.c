#include "common/framing/destination.h"

#include <fnmatch.h>
#include <libgen.h>
#include <sys/stat.h>

#include "common/framing/input_kind.h"
#include "common/io/input.h"

/* Sets `ret` to "a recording" or "a perf.data", or to NULL for anything else. */
static int identify_capture(struct error *err, const char *path, const char **ret)
{
	AUTO(input_closep) struct input *in = NULL;
	enum input_kind kind = INPUT_EMPTY;

	if (output_would_replace(path) &&
	    (input_open(err, path, &in) < 0 || input_identify(err, in, &kind) < 0))
		return error_append(
			err, "; it may be a recording, so it is not replaced; name another file");
	*ret = kind == INPUT_RECORDING	 ? "a recording"
	       : kind == INPUT_PERF_DATA ? "a perf.data"
					 : NULL;
	return 0;
}

/* The file at `path` is about to become FILE.old. Refuses if that would replace a capture with
 * something that is not one. */
static int spare_old_capture(struct error *err, const char *path)
{
	AUTO(free_memory) char *real = realpath(path, NULL);
	AUTO(free_memory) char *old = path_with_suffix(real ?: path, OLD_SUFFIX, 1);
	const char *in_place, *kept;

	if (!old)
		return error_memory(err);
	if (!output_would_replace(old))
		return 0;
	if (identify_capture(err, path, &in_place) < 0 ||
	    (!in_place && identify_capture(err, old, &kept) < 0))
		return -1;
	if (in_place || !kept)
		return 0;
	return error_usage(
		err,
		"%s is no recording, and would take the place of %s, which is %s; move one away",
		path, old, kept);
}

int destination_open(struct error *err, struct output *out, const char *path, unsigned flags)
{
	const char *capture = NULL;

	if (output_would_replace(path) &&
	    (flags & OUTPUT_RECORDING ? spare_old_capture(err, path)
				      : identify_capture(err, path, &capture)) < 0)
		return -1;
	if (capture)
		return error_usage(
			err, "-o %s would replace %s; name another file, or remove that one first",
			path, capture);
	return output_open(err, out, path, flags);
}

static bool is_input(const struct stat *file, const char *input)
{
	struct stat source;

	if (!input ||
	    (strcmp(input, "-") == 0 ? fstat(STDIN_FILENO, &source) : stat(input, &source)) < 0)
		return false;
	return source.st_dev == file->st_dev && source.st_ino == file->st_ino;
}

/* The folder of `perf record --threads` holds data, data.0 and so on. */
static bool is_in_input_folder(const char *path, const char *input)
{
	AUTO(free_memory) char *real = realpath(path, NULL);
	struct stat folder;

	if (!real || fnmatch("data.[0-9]*", path_last_part(real), 0) != 0)
		return false;
	return stat(dirname(real), &folder) == 0 && is_input(&folder, input);
}

int destination_spare_inputs(struct error *err, const char *path, const char *const *inputs,
			     size_t count)
{
	struct stat file;

	if (!path || strcmp(path, "-") == 0 || stat(path, &file) < 0 || !S_ISREG(file.st_mode))
		return 0;
	for (size_t i = 0; i < count; i++) {
		if (is_input(&file, inputs[i]) || is_in_input_folder(path, inputs[i]))
			return error_usage(err, "-o %s would replace the input; name another file",
					   path);
	}
	return 0;
}

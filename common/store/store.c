#include "common/store/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "common/io/files.h"
#include "common/ptrec/recording_chunks.h"

#define ENTRY_SUFFIX ".ptcode"
#define ID_SUFFIX ".ptstore"

const char *store_chosen(const char *option)
{
	const char *path = option ?: getenv("PT_STORE");

	return path && *path ? path : NULL;
}

static bool is_number_with_suffix(const char *name, size_t digits, const char *suffix)
{
	return strspn(name, "0123456789abcdef") == digits && strcmp(name + digits, suffix) == 0;
}

static struct store_entry_name id_file_name(uint64_t id)
{
	struct store_entry_name name;

	snprintf(name.text, sizeof(name.text), "%016" PRIx64 ID_SUFFIX, id);
	return name;
}

bool store_has_id(const struct store *store, uint64_t id)
{
	return faccessat(store->lock, id_file_name(id).text, F_OK, 0) == 0;
}

/* Returns 0 if the store has no id and cannot be written to. */
static uint64_t find_or_make_id(const struct store *store)
{
	AUTO(closedirp) DIR *folder = opendir(store->path);
	uint64_t id = 0;

	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		if (is_number_with_suffix(entry->d_name, 2 * sizeof(id), ID_SUFFIX))
			return strtoull(entry->d_name, NULL, 16);
	}
	if (getrandom(&id, sizeof(id), 0) != sizeof(id))
		return 0;
	return mknodat(store->lock, id_file_name(id).text, S_IFREG | 0666, 0) == 0 ? id : 0;
}

int store_open(struct error *err, struct store *store, const char *path, enum store_access access)
{
	if (access == STORE_ADD && mkdir(path, 0700) < 0 && errno != EEXIST)
		return error_errno(err, "cannot make the store %s", path);
	AUTO(close_fd) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return error_errno(err, "cannot open the store %s", path);
	if (flock(fd, access == STORE_ADD ? LOCK_SH : LOCK_EX | LOCK_NB) < 0)
		return errno == EWOULDBLOCK
			       ? error_set(
					 err,
					 "a recording is being written to the store %s; try again when it has ended",
					 path)
			       : error_errno(err, "cannot lock the store %s", path);
	*store = (struct store){ path, .lock = take_fd(&fd) };
	if (access == STORE_ADD)
		store->id = find_or_make_id(store);
	return 0;
}

void store_close(struct store *store)
{
	if (TAKE(store->path))
		close(store->lock);
}

struct store_entry_name store_entry_name(const struct content_hash *hash)
{
	struct build_id as_id = { sizeof(hash->bytes), { 0 } };
	struct store_entry_name name;

	memcpy(as_id.bytes, hash->bytes, sizeof(hash->bytes));
	snprintf(name.text, sizeof(name.text), "%.32s" ENTRY_SUFFIX, build_id_format(&as_id).text);
	return name;
}

bool store_is_entry_name(const char *name)
{
	return is_number_with_suffix(name, 2 * sizeof(struct content_hash), ENTRY_SUFFIX);
}

static int entry_path(struct error *err, const char *store_path, const struct content_hash *hash,
		      char path[PATH_MAX])
{
	if (snprintf(path, PATH_MAX, "%s/%s", store_path, store_entry_name(hash).text) >= PATH_MAX)
		return error_set(err, "the path of the store is too long: %s", store_path);
	return 0;
}

/* ---- The hash. It does not depend on where the content is cut into parts. */

struct hasher {
	XXH3_state_t *state;
	struct buffer plain;
	uint64_t run[2]; /* the kind of the last part, and the offset where it ended */
};

static void hasher_free(struct hasher *hasher)
{
	XXH3_freeState(hasher->state);
	buffer_free(&hasher->plain);
}

static int hasher_init(struct error *err, struct hasher *hasher)
{
	hasher->state = XXH3_createState();
	return hasher->state && XXH3_128bits_reset(hasher->state) == XXH_OK ? 0 : error_memory(err);
}

static int hasher_add(struct error *err, struct hasher *hasher, const struct image_part *part)
{
	uint64_t start[] = { part->kind, part->offset };
	struct span bytes = part->data.bytes;

	if (part->data.compressed) {
		hasher->plain.size = 0;
		if (blob_append(err, part->data, &hasher->plain) < 0)
			return -1;
		bytes = buffer_span(&hasher->plain);
	}
	if (memcmp(start, hasher->run, sizeof(start)) != 0)
		XXH3_128bits_update(hasher->state, start, sizeof(start));
	XXH3_128bits_update(hasher->state, bytes.data, bytes.size);
	hasher->run[0] = part->kind;
	hasher->run[1] = part->offset + bytes.size;
	return 0;
}

static struct content_hash hasher_result(const struct hasher *hasher)
{
	XXH128_canonical_t canonical;
	struct content_hash hash;

	XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(hasher->state));
	memcpy(hash.bytes, canonical.digest, sizeof(hash.bytes));
	return hash;
}

/* ---- Reading */

int store_entry_open(struct error *err, struct store_entry *entry, const char *store_path,
		     const struct capture_reference *reference)
{
	char path[PATH_MAX];
	int fd;

	*entry = (struct store_entry){ { .format = &recording_format, .is_quiet = true },
				       .reference = *reference };
	if (entry_path(err, store_path, &reference->hash, path) < 0 ||
	    (fd = file_open_regular(err, path)) < 0)
		return -1;
	return input_adopt(err, fd, path, &entry->chunks.in);
}

void store_entry_close(struct store_entry *entry)
{
	input_close(TAKE(entry->chunks.in));
}

int store_entry_next(struct error *err, struct store_entry *entry, struct image_part *ret)
{
	AUTO(buffer_free) struct buffer scratch = { 0 };
	const char *name = input_name(entry->chunks.in);
	struct capture_item item;
	struct chunk chunk;
	int result;

	while ((result = chunk_next(err, &entry->chunks, &chunk)) > 0 && !entry->chunks.damaged) {
		if (result != CHUNK_READ)
			continue;
		if (chunk.header.type == CHUNK_END && entry->is_named)
			return 0;
		if (recording_parse(&chunk, &scratch, &item) != RECORDING_ITEM)
			break;
		if (item.type == CAPTURE_REFERENCE)
			entry->is_named = memcmp(&item.reference.hash, &entry->reference.hash,
						 sizeof(item.reference.hash)) == 0;
		if (item.type != CAPTURE_IMAGE_PART)
			continue;
		if (!entry->is_named)
			return error_damaged(err, "%s holds other code than its name says", name);
		*ret = item.image_part;
		ret->image = entry->reference.image;
		return 1;
	}
	return error_damaged(err, "%s is damaged", name);
}

int store_blame_image(struct error *err, const struct capture_image *image)
{
	if (!image)
		return error_prepend(err, "the store lacks the code of a file: ");
	return error_prepend(err, "the store lacks the code of %s (build id %s): ", image->path,
			     image->build_id.size ? build_id_format(&image->build_id).text
						  : "unknown");
}

/* Adds the size of the content to `size`. Without a hasher, nothing is decompressed. */
static int read_through(struct error *err, const char *store_path,
			const struct capture_reference *reference, struct hasher *hasher,
			uint64_t *size)
{
	AUTO(store_entry_close) struct store_entry entry = { 0 };
	struct image_part part;
	int result;

	if (store_entry_open(err, &entry, store_path, reference) < 0)
		return -1;
	while ((result = store_entry_next(err, &entry, &part)) > 0) {
		*size += part.data.size;
		if (hasher && hasher_add(err, hasher, &part) < 0)
			return -1;
	}
	return result;
}

int store_entry_verify(struct error *err, const char *store_path,
		       const struct capture_reference *reference)
{
	AUTO(hasher_free) struct hasher hasher = { 0 };
	uint64_t size = 0;

	if (hasher_init(err, &hasher) < 0 ||
	    read_through(err, store_path, reference, &hasher, &size) < 0)
		return -1;
	struct content_hash hash = hasher_result(&hasher);

	if (memcmp(&hash, &reference->hash, sizeof(hash)) != 0)
		return error_damaged(err, "%s/%s holds other code than its name says", store_path,
				     store_entry_name(&reference->hash).text);
	return 0;
}

/* ---- Writing */

static int write_entry(struct error *err, const struct store *store,
		       const struct capture_image *image, const struct image_part *parts,
		       size_t count, const struct capture_reference *reference)
{
	AUTO(output_deinit) struct output out = { 0 };
	struct capture_item head[] = {
		{ CAPTURE_INFO, .info.writer = "pt-record " PT_TOOLS_VERSION },
		{ CAPTURE_IMAGE,
		  .image = { 1, .size = image->size, image->build_id, image->path } },
		{ CAPTURE_REFERENCE, .reference = { 1, .hash = reference->hash } },
	};
	char path[PATH_MAX];

	if (entry_path(err, store->path, &reference->hash, path) < 0 ||
	    output_open(err, &out, path, 0) < 0)
		return -1;
	for (size_t i = 0; i < COUNT_OF(head) + count; i++) {
		struct capture_item item = { .type = CAPTURE_IMAGE_PART };

		if (i < COUNT_OF(head)) {
			item = head[i];
		} else {
			item.image_part = parts[i - COUNT_OF(head)];
			item.image_part.image = 1;
		}
		if (recording_write(err, &out, &item) < 0)
			return -1;
	}
	chunk_write_end(&out, false);
	/* The order on disk matters: first the entry's contents, then its name, and only then any
	 * reference to it. */
	if (output_deliver(err, &out) < 0 || output_finish(err, &out) < 0)
		return -1;
	return fsync(store->lock) < 0 ? error_errno(err, "cannot write %s", path) : 0;
}

int store_write_parts(struct error *err, const struct store *store,
		      const struct capture_image *image, const struct image_part *parts,
		      size_t count, struct output *recording)
{
	AUTO(hasher_free) struct hasher hasher = { 0 };
	uint64_t size = 0, stored_size = 0;
	struct error unusable;

	if (hasher_init(err, &hasher) < 0)
		return -1;
	for (size_t i = 0; i < count; i++) {
		size += parts[i].data.size;
		if (hasher_add(err, &hasher, &parts[i]) < 0)
			return -1;
	}
	struct capture_item item = {
		CAPTURE_REFERENCE, .reference = { image->id, hasher_result(&hasher), store->id }
	};

	/* The checksums find a changed part, and the size a missing one. Hashing the entry would
	 * take ten times as long. */
	if ((read_through(&unusable, store->path, &item.reference, NULL, &stored_size) < 0 ||
	     stored_size != size) &&
	    write_entry(err, store, image, parts, count, &item.reference) < 0)
		return -1;
	return recording_write(err, recording, &item);
}

typedef ARRAY(struct image_part) part_list;

static int list_part(struct error *err, void *parts, const struct image_part *part)
{
	return ARRAY_PUSH(err, (part_list *)parts, *part);
}

int store_write_file(struct error *err, const struct store *store,
		     const struct capture_image *image, const struct elf_file *file, unsigned kinds,
		     struct output *recording)
{
	AUTO(array_free) part_list parts = { 0 };

	if (image_split(err, file, image->id, kinds, list_part, &parts) < 0)
		return -1;
	return store_write_parts(err, store, image, parts.items, parts.count, recording);
}

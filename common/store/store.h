/* A folder of code that many recordings share: docs/recording-format.md.
 *
 * Each entry is the embedded parts of one ELF file, as a small recording that is named after their
 * hash. An entry appears whole or not at all and never changes, so writers need no coordination,
 * and two stores merge by copying.
 *
 * Two stores may well hold the same code. So each has a random id, kept as the name of an empty
 * file, and a reference carries the id of the store that it was made for. A merged store has
 * several. */
#pragma once

#include <dirent.h>
#include <limits.h>

#include "common/ptrec/capture.h"

DEFINE_CLEANUP(DIR *, closedir)

/* Zeroed, it is closed. */
struct store {
	const char *path;
	int lock; /* a descriptor of the folder, open while `path` is set */
	uint64_t id; /* for new references */
};

enum store_access {
	STORE_ADD, /* makes the folder if need be; any number may add at once */
	STORE_PRUNE, /* fails while another process may be adding */
};

struct store_entry_name {
	char text[48];
};

/* The --store option's value, else PT_STORE's, else NULL. */
const char *store_chosen(const char *option);

int store_open(struct error *err, struct store *store, const char *path, enum store_access access);
void store_close(struct store *store);
bool store_has_id(const struct store *store, uint64_t id);

/* Both add the image to the store, unless an intact entry has the same content. Then they write a
 * reference to the entry into `recording`. */
int store_write_parts(struct error *err, const struct store *store,
		      const struct capture_image *image, const struct image_part *parts,
		      size_t count, struct output *recording);
int store_write_file(struct error *err, const struct store *store,
		     const struct capture_image *image, const struct elf_file *file, unsigned kinds,
		     struct output *recording);

struct store_entry_name store_entry_name(const struct content_hash *hash);
bool store_is_entry_name(const char *name);

/* Reads one entry's parts. Zeroed, it is closed. */
struct store_entry {
	struct chunk_reader chunks;
	struct capture_reference reference;
	bool is_named; /* the file's own reference has matched `reference` */
};

/* Fails with errno_value ENOENT if the store lacks the entry. */
int store_entry_open(struct error *err, struct store_entry *entry, const char *store_path,
		     const struct capture_reference *reference);
/* Returns 1 with a part that is valid until the next call, 0 at the end, or -1 if the entry is
 * damaged or holds other content. */
int store_entry_next(struct error *err, struct store_entry *entry, struct image_part *ret);
void store_entry_close(struct store_entry *entry);

/* Prefixes an error about an entry with the name of the file that the entry stands for. `image` may
 * be NULL. Returns -1. */
int store_blame_image(struct error *err, const struct capture_image *image);

/* Decompresses the entry and compares its content with its name. */
int store_entry_verify(struct error *err, const char *store_path,
		       const struct capture_reference *reference);

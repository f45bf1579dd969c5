/* Supplies a capture reader with the image parts that a recording keeps in a store. */
#pragma once

#include "common/ptrec/image_index.h"
#include "common/store/store.h"

/* Zeroed, it leaves references as they are. */
struct stored_code {
	bool is_wanted, needs_all;
	const char *path; /* NULL if the user named no store */
	bool has_asked_for_path;
	struct image_index images;
	uint32_t image; /* of the last reference */
	struct store_entry entry; /* open while its parts are being given */
	struct part_file *file;
};

void stored_code_deinit(struct stored_code *stored);
/* Call this for each of the recording's own items. Damage is noted in `recording`. */
int stored_code_note(struct error *err, struct stored_code *stored, struct chunk_reader *recording,
		     const struct capture_item *item);
/* Returns 1 with the next part of the last reference, 0 if it has no more, or -1. */
int stored_code_next(struct error *err, struct stored_code *stored, struct chunk_reader *recording,
		     struct capture_item *ret);

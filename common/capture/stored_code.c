#include "common/capture/stored_code.h"

#include "common/util/notice.h"

/* Parts past this offset are left in the entry's file instead of being copied. That keeps a
 * descriptor open, which is not worth it for a small entry. */
#define COPIED_SIZE MIB

static void close_entry(struct stored_code *stored)
{
	store_entry_close(&stored->entry);
	part_file_release(TAKE(stored->file));
}

void stored_code_deinit(struct stored_code *stored)
{
	close_entry(stored);
	image_index_free(&stored->images);
}

static void report(struct stored_code *stored, struct chunk_reader *recording,
		   struct error *problem)
{
	recording->damaged |= stored->needs_all || problem->status == EXIT_DAMAGED;
	store_blame_image(problem, image_index_find(&stored->images, stored->image));
	if (!recording->is_quiet)
		notice("%s: %s", input_name(recording->in), problem->message);
	close_entry(stored);
}

static void open_entry(struct stored_code *stored, struct chunk_reader *recording,
		       const struct capture_reference *reference)
{
	struct error problem;

	if (stored->path) {
		if ((stored->needs_all &&
		     store_entry_verify(&problem, stored->path, reference) < 0) ||
		    store_entry_open(&problem, &stored->entry, stored->path, reference) < 0)
			report(stored, recording, &problem);
		return;
	}
	recording->damaged |= stored->needs_all;
	if (stored->has_asked_for_path || recording->is_quiet)
		return;
	stored->has_asked_for_path = true;
	notice("%s keeps its code in a store; name that with --store or PT_STORE",
	       input_name(recording->in));
}

int stored_code_note(struct error *err, struct stored_code *stored, struct chunk_reader *recording,
		     const struct capture_item *item)
{
	if (!stored->is_wanted)
		return 0;
	if (item->type == CAPTURE_INFO)
		image_index_free(&stored->images);
	if (item->type == CAPTURE_REFERENCE) {
		stored->image = item->reference.image;
		open_entry(stored, recording, &item->reference);
	}
	return item->type == CAPTURE_IMAGE ? image_index_add(err, &stored->images, item->image) : 0;
}

int stored_code_next(struct error *err, struct stored_code *stored, struct chunk_reader *recording,
		     struct capture_item *ret)
{
	struct input *in = stored->entry.chunks.in;
	struct image_part part;
	struct error problem;
	int result = in ? store_entry_next(&problem, &stored->entry, &part) : 0;

	if (result < 0)
		report(stored, recording, &problem);
	if (result <= 0) {
		close_entry(stored);
		return 0;
	}
	if (!stored->file && input_offset(in) > COPIED_SIZE && input_plain_file(in) >= 0 &&
	    part_file_create(err, input_plain_file(in), &stored->file) < 0)
		return -1;
	part.file = stored->file;
	part.position = input_offset(in) - part.data.bytes.size;
	*ret = (struct capture_item){ CAPTURE_IMAGE_PART, .image_part = part };
	return 1;
}

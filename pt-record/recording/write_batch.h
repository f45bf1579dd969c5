/* Items on their way to the writer, with the bytes that they refer to. A zeroed batch is empty. */
#pragma once

#include "common/ptrec/capture.h"
#include "pt-record/recording/old_names.h"

struct batch_item {
	struct capture_item item; /* samples are still packed */
	void *owned; /* freed with the item */
	bool is_from_start; /* for a TRACE: its ring has lost nothing yet */
	/* For an IMAGE that is already announced: the file whose parts to write. */
	struct elf_file *file;
	struct old_names *old_names; /* for an ATTACHMENT: where its data is to come from */
};

struct write_batch {
	ARRAY(struct batch_item) items;
	size_t size; /* of the memory held */
};

/* These two take ownership of what `entry` and `bytes` own, even on failure. */
int write_batch_add(struct error *err, struct write_batch *batch, struct batch_item entry);
/* For an item of a type that has bytes; `item` need not point at them. */
int write_batch_add_bytes(struct error *err, struct write_batch *batch, struct capture_item item,
			  struct buffer *bytes);
/* Moves the items of `from` to the end of `batch`. */
int write_batch_join(struct error *err, struct write_batch *batch, struct write_batch *from);
void write_batch_free(struct write_batch *batch);

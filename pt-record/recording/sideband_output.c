#include "pt-record/recording/sideband_output.h"

#define SIDEBAND_PIECE_SIZE (4 * MIB)

int recorder_pack_sideband(struct error *err, struct recorder *recorder,
			   struct record_list *records, struct write_batch *batch)
{
	AUTO(buffer_free) struct buffer piece = { 0 };
	struct capture_item item = { .type = CAPTURE_SIDEBAND };

	if (images_announce(err, &recorder->images, recorder->writer) < 0)
		return -1;
	record_list_sort(records);
	ARRAY_EACH(listed, &records->records) {
		if (listed->sequence > recorder->written_sequence)
			buffer_append(&piece, records->bytes.data + listed->offset, listed->size);
		if (piece.size >= SIDEBAND_PIECE_SIZE &&
		    write_batch_add_bytes(err, batch, item, &piece) < 0)
			return -1;
	}
	record_list_clear(records);
	return piece.size ? write_batch_add_bytes(err, batch, item, &piece)
			  : buffer_check(err, &piece);
}

int recorder_write_sideband(struct error *err, struct recorder *recorder)
{
	AUTO(write_batch_free) struct write_batch batch = { 0 };

	if (!recorder->unwritten.records.count)
		return 0;
	if (recorder_pack_sideband(err, recorder, &recorder->unwritten, &batch) < 0)
		return -1;
	return writer_submit(err, recorder->writer, &batch);
}

#include "common/ptrec/trace_split.h"

#include "common/pt/psb.h"

static uint64_t psb_time(const struct capture_trace *trace, const struct tsc_conversion *conversion,
			 size_t offset, uint64_t otherwise)
{
	uint64_t tsc = psb_tsc(trace->data.bytes, offset, trace->reference_tsc);

	return tsc ? tsc_to_ns(conversion, tsc) : otherwise;
}

int trace_split(struct error *err, const struct capture_trace *whole,
		const struct tsc_conversion *conversion,
		int (*take)(struct error *err, void *context, const struct capture_trace *piece),
		void *context)
{
	struct span bytes = whole->data.bytes;
	struct capture_trace piece = *whole;

	if (psb_is_at(bytes, 0))
		piece.first_time = psb_time(whole, conversion, 0, whole->first_time);
	for (size_t start = 0, end; start < bytes.size; start = end) {
		struct span reach = { bytes.data,
				      min_u64(bytes.size, start + 16 * TRACE_PIECE_SIZE) };

		end = psb_find(reach, start + TRACE_PIECE_SIZE);
		uint64_t cut_time = end < reach.size ? psb_time(whole, conversion, end, 0) : 0;

		piece.data = blob_plain((struct span){ bytes.data + start, end - start });
		piece.offset = whole->offset + start;
		piece.last_time = cut_time ?: whole->last_time;
		if (take(err, context, &piece) < 0)
			return -1;
		piece.first_time = cut_time ?: piece.first_time;
		piece.flags = 0;
	}
	return 0;
}

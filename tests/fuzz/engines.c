/* The fast engine against libipt. The input is a 16-bit size, that much code, then trace. */
#include "common/ptrec/recording_chunks.h"
#include "pt-decode/input/decoder.h"
#include "tests/fuzz/fuzz.h"

#define CODE_ADDRESS UINT64_C(0x7f0000fff000)

static void decode(struct span code, struct span trace, struct decode_options options,
		   struct buffer *events)
{
	const struct capture_item items[] = {
		{ CAPTURE_MEMORY, .memory = { 1, 0, CODE_ADDRESS, blob_plain(code) } },
		{ CAPTURE_TRACE, .trace = { 0, 0, UNKNOWN_ID, 1, 1, .last_time = UINT64_MAX,
					    .data = blob_plain(trace) } },
	};
	AUTO(output_deinit) struct output out = { 0 };
	AUTO(decoder_destroyp) struct decoder *decoder = NULL;
	struct decode_totals totals = { 0 };
	struct capture_info info;
	struct error err;

	capture_info_default(&info);
	info.tsc = (struct tsc_conversion){ 0, 1, 0 };
	info.nominal_ratio = 20;
	info.tsc_ctc_numerator = 80;
	info.tsc_ctc_denominator = 1;
	fuzz_output(&out);
	CHECK(decoder_create(&err, &options, &info, "", &out, &decoder) == 0);
	for (size_t i = 0; i < COUNT_OF(items); i++)
		CHECK(decoder_take(&err, decoder, &items[i]) == 0);
	CHECK(decoder_finish(&err, decoder, false, &totals) == 0 && output_flush(&err, &out) == 0);
	buffer_append_zeros(events, out.flushed);
	CHECK(file_read_at(out.fd, events->data, events->size, 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct decode_options options = { .level = size % LEVEL_PACKETS,
					  .counts = size % 2,
					  .thread_count = 1,
					  .snapshot = UINT64_MAX,
					  .to_time = UINT64_MAX };
	AUTO(buffer_free) struct buffer fast = { 0 }, reference = { 0 };
	struct cursor input = cursor_over((struct span){ data, size });
	struct span code = cursor_span(&input, cursor_u16(&input)), trace = cursor_rest(&input);

	decode(code, trace, options, &fast);
	options.engine = ENGINE_LIBIPT;
	decode(code, trace, options, &reference);
	if (fast.size != reference.size || memcmp(fast.data, reference.data, fast.size) != 0)
		abort();
	return 0;
}

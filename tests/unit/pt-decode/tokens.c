/* The vector code against its slow twins, on segments of random packets. */
#include "common/pt/psb.h"
#include "common/util/buffer.h"
#include "pt-decode/pt/packets/token_clock.h"
#include "pt-decode/pt/packets/token_reader.h"
#include "tests/unit_check.h"

static uint64_t random_below(uint64_t limit)
{
	static uint64_t state = 1;

	state = state * UINT64_C(6364136223846793005) + 1;
	return (state >> 24) % limit;
}

#define APPEND(trace, ...) \
	buffer_append(trace, (uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))

static uint8_t random_byte(void)
{
	return (uint8_t)random_below(256);
}

static void add_status(struct buffer *trace)
{
	for (int i = 0; i < PSB_SIZE / 2; i++)
		APPEND(trace, 0x02, 0x82);
	APPEND(trace, 0x19, 1, 2, 3, 4, random_byte(), 0, 0); /* TSC */
	APPEND(trace, 0x02, 0x73, 0, 0, 0, 0, 0); /* TMA */
	APPEND(trace, 0x02, 0x03, 30, 0); /* CBR */
	APPEND(trace, 0x5d, 0, 0x10, 0x40, 0); /* FUP */
	APPEND(trace, 0x02, 0x23);
}

static void add_rare_packet(struct buffer *trace)
{
	switch (random_below(5)) {
	case 0: /* a CYC of three bytes */
		APPEND(trace, random_byte() | 7, random_byte() | 1, random_byte() & 0xfe);
		break;
	case 1: /* SKD007's OVF inside a CYC, and a FUP */
		APPEND(trace, random_byte() | 7, 0x02, 0xf3, 0x3d, 0, 0x10);
		break;
	case 2: /* a long TNT */
		APPEND(trace, 0x02, 0xa3, random_byte(), random_byte(), 1, 0, 0, 0);
		break;
	case 3: /* a sleep */
		APPEND(trace, 0x01, 0x19, 1, 2, 3, random_byte(), random_byte(), 0, 0, 0x31, 0,
		       0x10);
		break;
	default: /* a TIP without an address, and a TIP.PGE */
		APPEND(trace, 0x0d, 0x31, 0, 0x10);
	}
}

static void add_packet(struct buffer *trace, size_t kind, uint8_t *crystal)
{
	static const uint8_t compressions[] = { 1, 2, 3, 4, 6 };
	uint8_t compression = compressions[random_below(COUNT_OF(compressions))];

	switch (kind) {
	case 0:
		APPEND(trace, 2 * (2 + random_below(126)));
		break;
	case 1:
		APPEND(trace, compression << 5 | 0x0d);
		for (size_t i = 0; i < ADDRESS_SIZES[compression]; i++)
			APPEND(trace, random_byte());
		break;
	case 2:
		APPEND(trace, (random_byte() & 0xf8) | 3);
		break;
	case 3:
		APPEND(trace, random_byte() | 7, random_byte() & 0xfe);
		break;
	case 4:
		APPEND(trace, 0x59, *crystal += 1 + !random_below(8));
		break;
	case 5:
		APPEND(trace, 0);
		break;
	default:
		add_rare_packet(trace);
	}
}

/* Each segment has its own mix, so that some have long runs of one kind. */
static void add_packets(struct buffer *trace)
{
	uint64_t weights[7] = { [6] = random_below(2) }, total = weights[6];
	uint8_t crystal = 0;

	for (size_t kind = 0; kind < 6; kind++)
		total += weights[kind] = random_below(3) ? 1 + random_below(100) : !kind;
	for (size_t count = random_below(6000); count; count--) {
		size_t kind = 0;

		for (uint64_t pick = random_below(total); pick >= weights[kind]; kind++)
			pick -= weights[kind];
		add_packet(trace, kind, &crystal);
	}
}

#define CHECK_SAME(a, b, count) CHECK(!(count) || memcmp(a, b, (count) * sizeof(*(a))) == 0)

static void check_same_tokens(const struct tokens *got, const struct tokens *wanted)
{
	CHECK_EQUAL(got->list.count, wanted->list.count);
	CHECK_EQUAL(got->targets.count, wanted->targets.count);
	CHECK_EQUAL(got->async_events.count, wanted->async_events.count);
	CHECK_EQUAL(got->timestamps.count, wanted->timestamps.count);
	CHECK_SAME(got->list.items, wanted->list.items, got->list.count);
	CHECK_SAME(got->targets.items, wanted->targets.items, got->targets.count);
	CHECK_SAME(got->timestamps.tsc, wanted->timestamps.tsc, got->timestamps.count);
	CHECK_SAME(got->timestamps.token_index, wanted->timestamps.token_index,
		   got->timestamps.count);
	CHECK_SAME(got->timestamps.cycles, wanted->timestamps.cycles, got->timestamps.count);
}

/* Returns how many positions had a low time. */
static size_t check_times(const struct tokens *tokens)
{
	AUTO(token_clock_deinit) struct token_clock token_clock = { 0 };
	uint64_t last = 0;
	size_t count = 0;
	struct error err;

	token_clock_begin(&token_clock, &tokens->timestamps,
			  (struct tsc_conversion){ 77, 715827882, 31 });
	for (uint32_t position = 0; position + 1 < 2 * tokens->list.count; position++) {
		uint64_t time = token_clock_time(&token_clock, position);

		CHECK(time >= last);
		last = time;
		if (token_clock_prepare(&err, &token_clock, position, position) != 1)
			continue;
		CHECK_EQUAL(token_clock_low_time(token_clock.token_times.items, position),
			    (uint32_t)time);
		count++;
	}
	return count;
}

int main(void)
{
	AUTO(tokens_deinit) struct tokens plain = { 0 };
	AUTO(tokens_deinit) struct tokens wide = { 0 };
	AUTO(buffer_free) struct buffer trace = { 0 };
	size_t low_times = 0;
	struct error err;

	for (int round = 0; round < 500; round++) {
		struct trace_config config = { .clock = { 3, 125, 1, round % 4 ? 20 : 0 },
					       .errata.skd007 = true };

		trace.size = 0;
		add_status(&trace);
		add_packets(&trace);
		struct psb_segment segment = { buffer_span(&trace), .size = trace.size };

		CHECK(tokens_read(&err, &plain, &config, &segment, 0) == 0);
		low_times += check_times(&plain);
		config.reads_wide = cpu_reads_wide_packets();
		CHECK(tokens_read(&err, &wide, &config, &segment, 0) == 0);
		check_same_tokens(&wide, &plain);
	}
	CHECK(low_times > 1000000);
	if (!cpu_reads_wide_packets())
		SKIP("this CPU has no AVX-512 VBMI2, so only the times were checked");
	return 0;
}

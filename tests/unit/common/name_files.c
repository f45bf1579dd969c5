/* Perf maps, kallsyms and jitdump files, each fed in two pieces that meet at every byte. */
#include "common/elf/kallsyms.h"
#include "common/jit/jitdump.h"
#include "common/jit/perf_map.h"
#include "common/util/buffer.h"
#include "tests/unit_check.h"

struct reading {
	struct buffer seen;
	struct jitdump dump;
	size_t bad_lines;
};

typedef void reader(struct cursor *bytes, bool is_whole, struct reading *reading);

static void read_perf_map(struct cursor *bytes, bool is_whole, struct reading *reading)
{
	struct perf_map_entry entry;

	while (perf_map_next(bytes, &entry, &reading->bad_lines))
		buffer_printf(&reading->seen, "%" PRIx64 "+%" PRIx64 "=%.*s|", entry.start,
			      entry.size, (int)entry.name.size, entry.name.data);
	if (is_whole)
		buffer_printf(&reading->seen, "%zu bad", reading->bad_lines);
}

static void read_kallsyms(struct cursor *bytes, bool is_whole, struct reading *reading)
{
	struct kallsyms_entry entry;

	(void)is_whole;
	while (kallsyms_next(bytes, &entry))
		buffer_printf(&reading->seen, "%" PRIx64 ",%c,%.*s,%.*s|", entry.address,
			      entry.type, (int)entry.name.size, entry.name.data,
			      (int)entry.module.size, entry.module.data);
}

static void read_jitdump(struct cursor *bytes, bool is_whole, struct reading *reading)
{
	struct jitdump_code code;

	while (jitdump_next(&reading->dump, bytes, &code))
		buffer_printf(
			&reading->seen, "%" PRIu64 ":%" PRIx64 "<%" PRIx64 "+%" PRIu64 "=%s,%.*s|",
			code.time, code.address, code.moved_from, code.size, code.name,
			(int)code.code.size, code.code.size ? (const char *)code.code.data : "");
	if (is_whole)
		buffer_printf(&reading->seen, "%s%s", reading->dump.uses_tsc ? "tsc" : "",
			      reading->dump.malformed ? " malformed" : "");
}

static void expect(reader *read_some, const void *data, size_t size, const char *wanted)
{
	for (size_t split = 0; split <= size; split++) {
		struct cursor bytes = cursor_over((struct span){ data, split });
		struct reading reading = { 0 };

		read_some(&bytes, false, &reading);
		bytes.end += size - split;
		read_some(&bytes, true, &reading);
		if (strcmp(buffer_text(&reading.seen), wanted) != 0)
			fprintf(stderr, "split at %zu: %s\n", split, buffer_text(&reading.seen));
		CHECK(strcmp(buffer_text(&reading.seen), wanted) == 0);
		buffer_free(&reading.seen);
	}
}

static void test_text_files(void)
{
	const char *map =
		"\xef\xbb\xbf"
		"1000 20 first\r\n\r\n\n0x2F00\t0X8\t JS:*f  a.js:1 \n"
		"junk\n10 10\n11112222333344445 1 wide\nffffffffffffffff 2 wraps\n30 1 last\n40 1 unfini";
	const char *bare_returns = "10 1 one\r0 2 two\r30 3 three\r";
	const char *kallsyms = "ffffffff81000000 T _text\nffffffffc0001000 t probe\t[nvme]\n"
			       "no symbol here\nffffffff81000010 T unfini";

	expect(read_perf_map, map, strlen(map),
	       "1000+20=first|2f00+8=JS:*f  a.js:1|30+1=last|4 bad");
	expect(read_perf_map, bare_returns, strlen(bare_returns),
	       "10+1=one|0+2=two|30+3=three|0 bad");
	expect(read_kallsyms, kallsyms, strlen(kallsyms),
	       "ffffffff81000000,T,_text,|ffffffffc0001000,t,probe,nvme|");
}

static void test_return_within_a_name(void)
{
	const char map[] = "10 1 one\rand more\n20 2 two\r30 3 unfini";
	struct cursor bytes = cursor_over((struct span){ (const uint8_t *)map, strlen(map) });
	struct reading reading = { 0 };

	read_perf_map(&bytes, true, &reading);
	CHECK(strcmp(buffer_text(&reading.seen), "10+1=one\rand more|20+2=two|0 bad") == 0);
	buffer_free(&reading.seen);
}

static void test_jitdump(void)
{
	/* Pairs of 32-bit fields share a word, the first in its low half. */
	uint64_t words[] = {
		0x14a695444,
		0x3e00000028,
		0,
		0,
		1, /* the header */
		64ULL << 32,
		5,
		0,
		0x1000,
		0x1000,
		4,
		1,
		0x45444f4300636261, /* "abc", "CODE" */
		24ULL << 32 | 2,
		6,
		0, /* debug information */
		64ULL << 32 | 1,
		7,
		0,
		0x2000,
		0x1000,
		0x2000,
		4,
		1, /* a move */
	};

	expect(read_jitdump, words, sizeof(words), "5:1000<0+4=abc,CODE|7:2000<1000+4=,|tsc");
	expect(read_jitdump, words, sizeof(words) - 1, "5:1000<0+4=abc,CODE|tsc");
	words[13] = 2; /* a record of no size */
	expect(read_jitdump, words, sizeof(words), "5:1000<0+4=abc,CODE|tsc malformed");
	words[10] = 5; /* more code than the record holds */
	expect(read_jitdump, words, sizeof(words), "tsc malformed");
	words[0]++;
	expect(read_jitdump, words, sizeof(words), "tsc malformed");
}

int main(void)
{
	test_text_files();
	test_return_within_a_name();
	test_jitdump();
	return 0;
}

#include "common/perf_data/kernel_names.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "common/elf/kallsyms.h"
#include "common/io/files.h"
#include "common/util/lines.h"

#define PAGE_SHIFT 12
#define PAGES_SEARCHED 256
#define BLOCK_SIZE 512
#define KALLSYMS_SIZE_LIMIT (48 * MIB)

static void wait_for_reader(struct kernel_names *names)
{
	if (names->is_reading)
		pthread_join(names->reader, NULL);
	names->is_reading = false;
}

void kernel_names_deinit(struct kernel_names *names)
{
	wait_for_reader(names);
	map_free(&names->sampled_pages);
	buffer_free(&names->kallsyms);
}

static void *read_kallsyms(void *kallsyms)
{
	struct error unreadable;

	if (file_read_all(&unreadable, "/proc/kallsyms", KALLSYMS_SIZE_LIMIT, kallsyms) < 0)
		buffer_free(kallsyms);
	return NULL;
}

int kernel_names_note_sample(struct error *err, struct kernel_names *names,
			     const struct sample *sample)
{
	struct cursor chain = cursor_over(sample->callchain);

	if (!is_kernel_address(sample->ip))
		return 0;
	if (!names->sampled_pages.count) {
		errno = pthread_create(&names->reader, NULL, read_kallsyms, &names->kallsyms);
		if (errno)
			return error_errno(err, "cannot start a thread");
		names->is_reading = true;
	}
	/* A return address is named by the byte before it. */
	for (uint64_t address = sample->ip; is_kernel_address(address);
	     address = cursor_u64(&chain)) {
		if (map_put(err, &names->sampled_pages, address >> PAGE_SHIFT, 1) < 0 ||
		    map_put(err, &names->sampled_pages, (address - 1) >> PAGE_SHIFT, 1) < 0)
			return -1;
	}
	return 0;
}

struct span kernel_names_all(struct kernel_names *names, const char *release)
{
	struct utsname host;
	char line[64];

	wait_for_reader(names);
	snprintf(line, sizeof(line), "%016" PRIx64 " T _text\n", names->text_start);
	if (!names->text_start || uname(&host) < 0 || strcmp(host.release, release) != 0 ||
	    !strstr(buffer_text(&names->kallsyms), line))
		return (struct span){ 0 };
	return buffer_span(&names->kallsyms);
}

/* Whether a sample may lie between the two symbols. Also true where that is unknown, as for
 * modules, whose symbols are in no order. */
static bool may_be_sampled(const struct kernel_names *names, const struct kallsyms_entry *first,
			   const struct kallsyms_entry *last)
{
	uint64_t start = first->address >> PAGE_SHIFT, end = last->address >> PAGE_SHIFT;

	if (last->module.size || end - start > PAGES_SEARCHED)
		return true;
	for (uint64_t page = start; page <= end; page++) {
		if (map_get(&names->sampled_pages, page))
			return true;
	}
	return false;
}

/* Works in blocks of lines, and parses only the last line of each. A symbol ends where the next
 * begins, so a block is copied together with the line before it. */
void kernel_names_pick(const struct kernel_names *names, struct span all, struct buffer *picked)
{
	struct cursor rest = cursor_over(all), line;
	const uint8_t *unpicked = rest.position;
	struct kallsyms_entry first = { 0 }, last;

	while (cursor_take(&rest, BLOCK_SIZE) && lines_next(&rest, &line)) {
		const uint8_t *last_line = rest.position;

		if (!kallsyms_next(&rest, &last))
			break;
		if (may_be_sampled(names, &first, &last)) {
			buffer_append(picked, unpicked, (size_t)(rest.position - unpicked));
			last_line = rest.position;
		}
		unpicked = last_line;
		first = last;
	}
	if (all.size)
		buffer_append(picked, unpicked, (size_t)(rest.end - unpicked));
}

/* items FILE: lists a recording's items, one JSON object a line, with trace and code in hex. */
#include <inttypes.h>
#include <stdio.h>

#include "common/capture/capture_reader.h"
#include "common/cli/tool.h"

static int print_bytes(struct error *err, struct blob blob)
{
	AUTO(buffer_free) struct buffer plain = { 0 };

	if (blob_append(err, blob, &plain) < 0)
		return -1;
	fputs(", \"bytes\": \"", stdout);
	for (size_t i = 0; i < plain.size; i++) {
		putchar_unlocked("0123456789abcdef"[plain.data[i] >> 4]);
		putchar_unlocked("0123456789abcdef"[plain.data[i] & 15]);
	}
	puts("\"}");
	return 0;
}

static void print_sideband(const struct capture_item *item)
{
	struct cursor records = cursor_over(item->sideband.records);

	for (struct sideband_record record;
	     sideband_next(&records, item->sideband.sample_type, &record);)
		printf("{\"item\": \"sideband\", \"type\": %u, \"pid\": %d, \"tid\": %d, \"time\": %" PRIu64
		       "}\n",
		       record.type, (int)record.pid, (int)record.tid, record.time);
}

static int print_item(struct error *err, const struct capture_item *item)
{
	switch (item->type) {
	case CAPTURE_SIDEBAND:
		print_sideband(item);
		return 0;
	case CAPTURE_IMAGE:
		printf("{\"item\": \"image\", \"id\": %u, \"path\": \"%s\"}\n", item->image.id,
		       strpbrk(item->image.path, "\"\\\n\t") ? "?" : item->image.path);
		return 0;
	case CAPTURE_IMAGE_PART:
		printf("{\"item\": \"part\", \"image\": %u, \"kind\": %u}\n",
		       item->image_part.image, item->image_part.kind);
		return 0;
	case CAPTURE_MEMORY:
		printf("{\"item\": \"memory\", \"address\": %" PRIu64 ", \"size\": %u",
		       item->memory.address, item->memory.code.size);
		return print_bytes(err, item->memory.pid == UNKNOWN_ID ? (struct blob){ 0 }
								       : item->memory.code);
	case CAPTURE_ATTACHMENT:
		printf("{\"item\": \"attachment\", \"kind\": %u", item->attachment.kind);
		return print_bytes(err, item->attachment.data);
	case CAPTURE_TRACE:
		printf("{\"item\": \"trace\", \"stream\": %u, \"cpu\": %u, \"flags\": %u",
		       item->trace.stream, item->trace.cpu, item->trace.flags);
		return print_bytes(err, item->trace.data);
	case CAPTURE_SNAPSHOT:
		printf("{\"item\": \"snapshot\", \"number\": %u}\n", item->snapshot.number);
		return 0;
	case CAPTURE_PAUSE:
		printf("{\"item\": \"pause\", \"from\": %" PRIu64 ", \"to\": %" PRIu64
		       ", \"cpu\": %u}\n",
		       item->pause.from, item->pause.to, item->pause.cpu);
		return 0;
	case CAPTURE_ROUND:
		printf("{\"item\": \"round\", \"time\": %" PRIu64 "}\n", item->round_time);
		return 0;
	default:
		return 0;
	}
}

static int run(struct error *err, int argc, char **argv)
{
	AUTO(capture_closep) struct capture_reader *reader = NULL;
	struct capture_item item;
	int result;

	if (argc != 2)
		return error_usage(err, "usage: items FILE");
	if (capture_open(err, argv[1], &reader) < 0)
		return -1;
	while ((result = capture_next(err, reader, &item)) > 0) {
		if (print_item(err, &item) < 0)
			return -1;
	}
	return result;
}

int main(int argc, char **argv)
{
	return tool_main("items", run, argc, argv);
}

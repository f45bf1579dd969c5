/* An event stream, through the text form and through pt-export's stacks and views. */
#include <stdio.h>

#include "common/ptev/event_text.h"
#include "pt-export/load.h"
#include "tests/fuzz/fuzz.h"

static void write_text(struct input *in, struct output *out)
{
	AUTO(event_reader_deinit) struct event_reader reader = { 0 };
	AUTO(event_text_reset) struct event_text text = { 0 };
	struct error err;

	event_reader_adopt(&reader, in);
	for (int step; (step = event_reader_next(&err, &reader)) > 0;) {
		if (step == STREAM_BEGINS)
			event_text_reset(&text);
		if (step == STREAM_BATCH)
			event_text_batch(&err, &text, &reader.catalog, &reader.batch, out);
	}
}

static void write_view(const char *path, char *option, struct output *out)
{
	AUTO(settings_free) struct settings settings = { 0 };
	AUTO(labels_free) struct labels labels = { 0 };
	AUTO(loaded_free) struct loaded loaded = { 0 };
	struct error err;

	CHECK(settings_parse(&err, &settings, 2, (char *[]){ "pt-export", option }) > 0);
	if (load(&err, &settings, &path, 1, &labels, &loaded) < 0)
		return;
	settings.request.timeline = loaded.shown;
	settings.request.out = out;
	settings.view->write(&err, &settings.request);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static char *const options[] = { "--format=perfetto",	"--format=tree",
					 "--format=report",	"--format=jsonl",
					 "--format=flamegraph", "--explain=branch",
					 "--explain=handle",	"--waits" };
	AUTO(output_deinit) struct output out = { 0 };
	struct input *in = fuzz_sealed_input(data, size);
	struct error err;
	char path[32];

	fuzz_output(&out);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", input_make_seekable(&err, in));
	write_view(path, options[size / 2 % COUNT_OF(options)], &out);
	write_text(in, &out);
	return 0;
}

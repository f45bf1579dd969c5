/* slow_perfetto: turns an event stream into a Perfetto trace without the writer's fast paths. */
#include "common/cli/tool.h"
#include "pt-export/stacks/rebuild.h"
#include "pt-export/views/view.h"

static int run(struct error *err, int argc, char **argv)
{
	AUTO(output_deinit) struct output out = { 0 };
	AUTO(labels_free) struct labels labels = { 0 };
	AUTO(timeline_destroyp) struct timeline *timeline = NULL;
	const char *path = argc > 1 ? argv[1] : "-";

	if (output_open(err, &out, NULL, OUTPUT_BINARY) < 0 ||
	    timeline_create(err, &labels, &timeline) < 0 ||
	    rebuild_file(err, path, (struct rebuild_options){ .thread_count = 1 }, timeline) < 0 ||
	    write_perfetto_slowly(err,
				  &(struct view_request){ .timeline = timeline, .out = &out }) < 0)
		return -1;
	return output_finish(err, &out);
}

int main(int argc, char **argv)
{
	return tool_main("slow_perfetto", run, argc, argv);
}

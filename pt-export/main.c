/* pt-export: rebuilds call stacks, and writes them for a viewer, a person or a script. */
#include "common/cli/jobs.h"
#include "common/cli/tool.h"
#include "common/framing/destination.h"
#include "common/io/files.h"
#include "common/util/heap.h"
#include "common/util/notice.h"
#include "pt-export/formats/copy.h"
#include "pt-export/load.h"
#include "pt-export/timeline/caveats.h"
#include "pt-export/viewer/viewer.h"

/* Damage is left out, since the reader has already reported it. */
static void tell_caveats(const struct view *view, const struct view_request *request)
{
	struct caveats caveats = caveats_of(request->timeline, request->other);
	bool shows_times = !(view->flags & VIEW_WEIGHTED) || request->weight != WEIGHT_CALLS;

	if (!(view->flags & VIEW_BARE))
		return;
	if (*caveats.text[CAVEAT_CLOCK] && shows_times && !(view->flags & VIEW_FLAGS_CLOCK))
		notice("%s", caveats.text[CAVEAT_CLOCK]);
	if (*caveats.text[CAVEAT_SAMPLING])
		notice("%s", caveats.text[CAVEAT_SAMPLING]);
	if (*caveats.text[CAVEAT_PROBES] && shows_times)
		notice("%s", caveats.text[CAVEAT_PROBES]);
	if (*caveats.text[CAVEAT_SWITCHED_OFF])
		notice("%s", caveats.text[CAVEAT_SWITCHED_OFF]);
	if (*caveats.text[CAVEAT_FIBERS])
		notice("%s", caveats.text[CAVEAT_FIBERS]);
}

static bool compresses(const struct settings *settings)
{
	return settings->output && ends_with(settings->output, ".gz");
}

/* For output that is compressed or served, and so is read again. */
static int write_through_temporary(struct error *err, const struct settings *settings,
				   struct view_request request, int listener)
{
	AUTO(output_deinit) struct output temporary = { 0 };
	struct output *out = request.out;
	int fd = file_create_temporary(err);

	request.out = &temporary;
	if (fd < 0 || output_adopt(err, &temporary, fd, "a temporary file") < 0)
		return -1;

	int result = settings->view->write(err, &request);

	if (result < 0 || output_flush(err, &temporary) < 0)
		return -1;
	if (settings->output &&
	    (copy_to_output(err, fd, temporary.flushed, compresses(settings), out) < 0 ||
	     output_finish(err, out) < 0))
		return -1;
	if (!settings->opens_viewer)
		return result;
	return viewer_show(err, listener, settings->viewer_address, request.timeline, fd,
			   temporary.flushed);
}

static bool suggests_text(const char *path)
{
	return ends_with(path, ".txt") || ends_with(path, ".json") || ends_with(path, ".csv") ||
	       ends_with(path, ".html");
}

static int open_output(struct error *err, struct settings *settings, struct output *out)
{
	bool to_terminal = !settings->output && !settings->opens_viewer && isatty(STDOUT_FILENO);

	if (!settings->view && settings->output && suggests_text(settings->output))
		notice("%s will hold Perfetto's binary format; for text, choose a --format",
		       settings->output);
	if (!settings->view)
		settings->view = view_find(NULL, to_terminal ? "report" : "perfetto");
	if (settings->opens_viewer && !settings->output)
		return 0;
	if (destination_spare_inputs(err, settings->output, settings->inputs.items,
				     settings->inputs.count) < 0 ||
	    destination_spare_inputs(err, settings->output, &settings->other_input, 1) < 0)
		return -1;
	return destination_open(
		err, out, settings->output,
		settings->view->flags & VIEW_BINARY || compresses(settings) ? OUTPUT_BINARY : 0);
}

static int export(struct error *err, struct settings *settings)
{
	AUTO(output_deinit) struct output out = { 0 };
	AUTO(labels_free) struct labels labels = { 0 };
	AUTO(loaded_free) struct loaded input = { 0 };
	AUTO(loaded_free) struct loaded other = { 0 };
	AUTO(close_fd) int listener = -1;
	int damaged, other_damaged = 0;

	if (open_output(err, settings, &out) < 0 ||
	    (settings->opens_viewer && (listener = viewer_listen(err)) < 0))
		return -1;
	damaged = load(err, settings, settings->inputs.items, settings->inputs.count, &labels,
		       &input);
	if (damaged >= 0 && settings->other_input)
		other_damaged = load(err, settings, &settings->other_input, 1, &labels, &other);
	if (damaged < 0 || other_damaged < 0)
		return -1;

	struct view_request request = settings->request;

	request.timeline = input.shown;
	request.everywhere = input.everywhere;
	request.other = other.shown;
	request.out = &out;

	bool is_direct = !compresses(settings) && !settings->opens_viewer;
	int over_limit = is_direct ? settings->view->write(err, &request)
				   : write_through_temporary(err, settings, request, listener);

	if (over_limit < 0 || (is_direct && output_finish(err, &out) < 0))
		return -1;
	tell_caveats(settings->view, &request);
	/* A verdict on damaged input is not to be trusted, so damage comes first. */
	if (damaged || other_damaged)
		return EXIT_DAMAGED;
	return over_limit ? EXIT_OVER_LIMIT : EXIT_DONE;
}

static int run(struct error *err, int argc, char **argv)
{
	AUTO(settings_free) struct settings settings = { 0 };
	int parsed = settings_parse(err, &settings, argc, argv);

	if (parsed <= 0)
		return parsed;
	/* A browser would inherit the batch scheduling policy. */
	if (!settings.opens_viewer)
		jobs_run_as_batch();
	return export(err, &settings);
}

int main(int argc, char **argv)
{
	heap_prefer_huge_pages();
	return tool_main("pt-export", run, argc, argv);
}

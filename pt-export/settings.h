/* The command line. */
#pragma once

#include "pt-export/filters/filters.h"
#include "pt-export/stacks/rebuild.h"
#include "pt-export/views/view.h"

struct settings {
	string_list inputs;
	const char *output, *other_input;
	const struct view *view; /* NULL until it is known whether the output is a terminal */
	struct view_request request; /* without its timelines and its output */
	struct rebuild_options rebuild;
	struct filter_options filters;
	bool opens_viewer;
	const char *viewer_address;
};

/* Zero `settings` first. Returns 1 to go on, 0 after answering --help or --version, or -1. */
int settings_parse(struct error *err, struct settings *settings, int argc, char **argv);
void settings_free(struct settings *settings);

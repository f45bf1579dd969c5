#include "pt-decode/settings/settings.h"

/* The kernel's syntax: "filter 0x1000/0x100@/bin/true,stop 0x2000/0x10@/bin/true". */
static int parse_filters(struct error *err, struct settings *settings, const char *text)
{
	while (*(text += strspn(text, ", "))) {
		struct address_filter filter = { .stops = !starts_with(text, "filter") };
		char *rest;

		filter.start = strtoull(text + strcspn(text, " "), &rest, 0);
		if (*rest == '/')
			filter.size = strtoull(rest + 1, &rest, 0);
		size_t path_length = *rest == '@' ? strcspn(++rest, ", ") : 0;

		if (ARRAY_PUSH(err, &settings->filters, filter) < 0)
			return -1;
		if (path_length &&
		    !(ARRAY_LAST(&settings->filters).path = strndup(rest, path_length)))
			return error_memory(err);
		text = rest + path_length;
	}
	return 0;
}

int settings_init(struct error *err, struct settings *settings,
		  const struct decode_options *options, const struct capture_info *info,
		  const char *name)
{
	*settings = (struct settings){
		.options = *options, .info = *info, .quirks = engine_quirks_of(info), .name = name
	};
	/* Hooks record nothing about branches or instructions. */
	if (info->has_hooks && options->level != LEVEL_PACKETS)
		settings->options.level = LEVEL_CALLS;
	settings->options.counts &= !info->has_hooks;
	return parse_filters(err, settings, info->filter);
}

void settings_deinit(struct settings *settings)
{
	ARRAY_EACH(filter, &settings->filters)
		free(filter->path);
	array_free(&settings->filters);
}

#include "pt-export/timeline/event_counts.h"

#include <ctype.h>
#include <stdio.h>

uint32_t event_counts_add_name(struct labels *labels, const char *name)
{
	char plain[64];

	snprintf(plain, sizeof(plain), "%s", name);
	for (char *at = plain; *at; at++) {
		if (!isalnum((unsigned char)*at) && !strchr("-.,:/=", *at))
			*at = '_';
	}
	return labels_add_text(labels, plain);
}

const char *event_counts_unit(const struct timeline *timeline)
{
	ARRAY_EACH(recording, &timeline->recordings) {
		if (recording->counted_event)
			return labels_text(timeline->labels, recording->counted_event);
	}
	return timeline->source_flags & SOURCE_EVENT_COUNTS ? "events" : NULL;
}

int event_counts_check_units(struct error *err, const struct timeline *timeline)
{
	const char *unit = event_counts_unit(timeline);

	ARRAY_EACH(recording, &timeline->recordings) {
		const char *own = recording->flags & SOURCE_EVENT_COUNTS
					  ? labels_text(timeline->labels, recording->counted_event)
					  : "time";

		if (unit && *own && strcmp(own, unit) != 0)
			return error_set(
				err,
				"the input mixes samples of %s with %s, which cannot be added up; export them one at a time",
				unit, own);
	}
	return 0;
}

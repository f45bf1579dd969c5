#include "common/perf_map.h"

#include "common/lines.h"

bool perf_map_next(struct cursor *text, struct perf_map_entry *ret, size_t *bad_lines)
{
	struct cursor line;

	while (lines_next(text, &line)) {
		if (!cursor_left(&line))
			continue;
		if (line_take_hex(&line, &ret->start) && line_take_hex(&line, &ret->size) &&
		    ret->size <= UINT64_MAX - ret->start && cursor_left(&line)) {
			ret->name = cursor_rest(&line);
			return true;
		}
		++*bad_lines;
	}
	return false;
}

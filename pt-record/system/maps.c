#include "pt-record/system/maps.h"

/* START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH */
char *maps_parse_line(char *line, struct memory_region *ret)
{
	const size_t permissions_length = strlen(" rwxp");

	ret->start = strtoull(line, &line, 16);
	if (*line != '-')
		return NULL;
	ret->end = strtoull(line + 1, &line, 16);
	if (strlen(line) <= permissions_length)
		return NULL;
	ret->is_readable = line[1] == 'r';
	ret->is_writable = line[2] == 'w';
	ret->is_executable = line[3] == 'x';
	ret->is_shared = line[4] == 's';
	ret->offset = strtoull(line + permissions_length, &line, 16);
	ret->device = strtoull(line, &line, 16) << 32;
	ret->device |= strtoull(line + (*line == ':'), &line, 16);
	ret->inode = strtoull(line, &line, 10);
	return line + strspn(line, " ");
}
